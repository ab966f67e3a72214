"""The raters in the report: a table, and a line of the verdict."""

from collections.abc import Iterator

from pyparaling.report.tables import ReportTable
from pyparaling.report.wording import span
from pyparaling.scoring.agreement import RaterScores
from pyparaling.scoring.metrics import CCC, MAE, METRICS, Bounds
from pyparaling.scoring.results import Results

_SIDES = {"human": "a single rater", "model": "the classifier"}


def raters_tables(results: Results) -> Iterator[ReportTable]:
    if not (raters := results.raters):
        return
    alpha = f"Krippendorff's alpha ({'nominal' if results.classes else 'interval'})"
    rows = [["the raters' agreement", alpha, CCC.format(raters.alpha), span(raters.alpha_interval, CCC)]]
    note = f"There are {raters.count} raters, and {raters.rated} {raters.unit} have several."
    note += f" {raters.ties} clip(s) are tied, so they have no label and count only in this table." * bool(raters.ties)
    if raters.metric:
        metric = METRICS[raters.metric]
        for name, title in (_SIDES | {"difference": "the classifier less the rater"}).items():
            interval = getattr(raters, f"{name}_interval", raters.interval)
            rows.append([title, metric.title, metric.format(getattr(raters, name)), span(interval or (), metric)])
        note += (
            " Each rater is scored against the label from the other raters, and the classifier against those same "
            "labels. The scores are averaged over raters."
        )
    yield ReportTable("raters", "The classifier and the raters", ["of", "measure", "value", "interval"], rows, note, 2)


def raters_verdict(results: Results) -> Iterator[str]:
    if not (raters := results.raters):
        return
    if raters.metric and raters.interval:
        metric = METRICS[raters.metric]
        model, human, difference = (metric.format(getattr(raters, name)) for name in ("model", "human", "difference"))
        yield _standing(raters, raters.interval, results.is_above_chance)
        yield f"Against the other raters' label, its {metric.title} is {model} and a rater's is {human},"
        yield f"a difference of {difference} ({span(raters.interval, metric)})."
    else:
        yield "Too few test clips have several raters to compare it with one."
    yield f"The raters' agreement (Krippendorff's alpha) is {raters.alpha:.2f}."


def _standing(raters: RaterScores, difference: Bounds, result_is_above_chance: bool) -> str:
    """A classifier that guesses is level with a rater who guesses, which would mislead."""
    skilled = [side for side in raters.above_chance or () if side == "human" or result_is_above_chance]
    least, most = (-difference[1], -difference[0]) if raters.metric == MAE.name else difference
    if not skilled:
        return "Neither the classifier nor a single rater is clearly better than chance."
    if least > 0 and "model" in skilled:
        return "It is above a single rater."
    if most < 0 and "human" in skilled:
        return "It is below a single rater."
    if len(skilled) == 1:
        return f"Only {_SIDES[skilled[0]]} is clearly better than chance."
    return "It is level with a single rater, as far as these data can tell."
