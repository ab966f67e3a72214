"""The figures of a detector, and of what a classifier hears."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from pyparaling.diagnostics.findings import Findings
from pyparaling.report.drawing import BLUE, GREY, MOST_NAMED, ORANGE, Picture, canvas, shortened
from pyparaling.runtime.arrays import Bools, Floats
from pyparaling.scoring.results import Explanation, Figures, Results

_Level = tuple[str, Figures | Results, Bools, Floats]  # a name, its figures, the truth, and the posteriors


def study_figures(findings: Findings) -> Iterator[Picture]:
    if levels := list(_levels(findings)):
        caption = "The ROC curve. The dot is what the decisions reached on the test speakers."
        yield Picture("roc", caption, _roc(levels))
        caption = (
            "Calibration, with the number of cases beside each point. The posteriors assume equally common classes, "
            "so both classes are given the same weight here."
        )
        yield Picture("calibration", caption, _calibration(levels, findings.results.positive or ""))
    explanation = findings.results.explanation
    if explanation and len(explanation.measures[0].with_scores) <= MOST_NAMED:
        caption = "Spearman's correlation of each voice measure with the true labels, and with the classifier's scores."
        yield Picture("measures", caption, _correlations(explanation))


def _levels(findings: Findings) -> Iterator[_Level]:
    dataset, results = findings.dataset, findings.results
    if results.positive is None or "auc" not in results.metrics or findings.predictions.posteriors is None:
        return
    positive, rows = dataset.classes.index(results.positive), findings.plan.scored_rows(dataset)
    speakers, level = findings.speakers, results.speaker_level
    if not level or level.speakers < len(rows):
        yield "clips", results, dataset.targets[rows] == positive, findings.predictions.posteriors[rows, positive]
    if speakers and level and speakers.predictions.posteriors is not None:
        truth = dataset.targets[speakers.rows] == positive
        yield "speakers", level, truth, speakers.predictions.posteriors[:, positive]


def _roc(levels: list[_Level]) -> Figure:
    figure, (axes,) = canvas(4, 3.8)
    for (name, figures, truth, posteriors), colour in zip(levels, (BLUE, ORANGE), strict=False):
        false_alarms, hits, _ = roc_curve(truth, posteriors)
        label = f"{len(truth)} {name}, AUC {figures.metrics['auc']:.3f}"
        axes.plot(100 * false_alarms, 100 * hits, color=colour, label=label)
        axes.plot(100 - figures.metrics["specificity"], figures.metrics["sensitivity"], "o", color=colour)
    axes.plot([0, 100], [0, 100], ":", color=GREY)
    axes.set(xlabel="100 − specificity (%)", ylabel="sensitivity (%)", aspect="equal")
    axes.legend(loc="lower right")
    return figure


def _calibration(levels: list[_Level], positive: str) -> Figure:
    figure, (axes,) = canvas(4, 3.8)
    for (name, _, truth, posteriors), colour, offset in zip(levels, (BLUE, ORANGE), (5, -11), strict=False):
        weights = np.where(truth, 1 / truth.sum(), 1 / (~truth).sum())
        bins = np.minimum(posteriors * 10, 9).astype(np.int64)
        members = [bins == number for number in np.unique(bins)]
        points = [[np.average(values[own], weights=weights[own]) for values in (posteriors, truth)] for own in members]
        axes.plot(*np.transpose(points), "o-", color=colour, label=name, markersize=4)
        for point, own in zip(points, members, strict=True):
            axes.annotate(own.sum(), point, (0, offset), textcoords="offset points", ha="center", color=colour, size=8)
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.set(xlabel=f"posterior of {shortened([positive])[0]}", ylabel="share that has this class", aspect="equal")
    axes.legend(loc="upper left")
    return figure


def _correlations(explanation: Explanation) -> Figure:
    measures = [measure for measure in explanation.measures if measure.clips] or explanation.measures
    outputs = list(measures[0].with_scores)
    figure, panels = canvas(min(3 + 0.7 * len(outputs), 16), 3.9, 1, 2, sharey=True)
    for axes, title, part in zip(panels, ("true labels", "classifier"), ("with_labels", "with_scores"), strict=True):
        values = np.array([[getattr(measure, part).get(name, 0) for name in outputs] for measure in measures])
        axes.pcolormesh(
            np.arange(len(outputs) + 1) - 0.5,
            np.arange(len(measures) + 1) - 0.5,
            values,
            cmap="RdBu_r",
            vmin=-1,
            vmax=1,
        )
        for (row, column), value in np.ndenumerate(values if len(outputs) <= 12 else []):
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{round(value, 1) + 0:.1f}", ha="center", va="center", color=colour, size=8)
        axes.set_xticks(range(len(outputs)), shortened(outputs), rotation=45, ha="right")
        axes.set(title=title, ylim=(len(measures) - 0.5, -0.5))
    panels[0].set_yticks(range(len(measures)), [measure.title.partition(" (")[0] for measure in measures])
    return figure
