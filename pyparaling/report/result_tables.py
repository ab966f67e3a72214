"""The tables of a study's results, and its summary for a terminal."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pyparaling.report.study_tables import study_tables
from pyparaling.report.tables import ReportTable
from pyparaling.report.wording import baseline_name, blocks_in_words, caveats, method, span, verdict
from pyparaling.scoring.metrics import MAE, METRICS, Metric
from pyparaling.scoring.results import CONTROL, ConditionSample, Results, Score, SystemScore

_SCORE_COLUMNS = ("dev", "test", "interval")
_NOT_RESULTS = "These test scores are for inspection. Choosing a row by them would overstate the result."
_PRINTED = (
    "systems",
    "aggregations",
    "seeds",
    "confusion",
    "scores",
    "conditions",
    "levels",
    "subgroups",
    "added_value",
    "corpora",
    "corpus_pairs",
)


def result_tables(results: Results) -> list[ReportTable]:
    metric = METRICS[results.metric]
    tables = [_systems(results, metric), _confusion(results, metric) if results.classes else _regression(results)]
    if results.conditions and results.condition_sample:
        tables.append(_conditions(results.conditions, results.condition_sample, metric))
    if results.seeds:
        tables.append(_seeds(results, metric))
    for prefix, system in studied_systems(results):
        tables += _study(prefix, system, metric)
    if results.by_speaker:
        metric, values = speaker_scores(results)
        pairs = zip(results.by_speaker, values, strict=True)
        rows = [[entry.speaker, str(entry.clips), metric.format(value)] for entry, value in pairs]
        tables.append(ReportTable("speakers", "By speaker", ["speaker", "clips", metric.title], rows))
    return marked([*(table.counting("clips") for table in tables), *study_tables(results)], results)


def marked(tables: Iterable[ReportTable], results: Results) -> list[ReportTable]:
    """A table may be copied without its report, so it carries what limits its figures."""
    scale = results.settings["scale"]
    note = "SYNTHETIC DATA. " * results.synthetic + f"Standardised per {scale}. " * (scale != "train")
    return [replace(table, note=(note + table.note).strip()) for table in tables]


def speaker_scores(results: Results) -> tuple[Metric, list[float]]:
    metric = METRICS[results.metric] if results.classes else MAE
    return metric, [getattr(entry, metric.name) for entry in results.by_speaker]


def studied_systems(results: Results) -> Iterator[tuple[str, SystemScore]]:
    """The systems whose blocks were chosen, each after the prefix of its files. The result's own has none."""
    later_seeds = {name for family in results.seeds for name in family.systems[1:]}
    for number, system in enumerate(results.systems, 1):
        if system.cells and system.name == results.system:
            yield "", system
        elif system.cells and system.role != CONTROL and system.name not in later_seeds:
            yield f"system{number}_", system


def _cells(score: Score, metric: Metric) -> list[str]:
    """The blocks, and then `_SCORE_COLUMNS`."""
    numbers = metric.format(score.dev), metric.format(score.score)
    return [blocks_in_words(score.blocks), *numbers, span(score.interval, metric)]


def _systems(results: Results, metric: Metric) -> ReportTable:
    named: list[tuple[str, str, Score]] = [(system.name, system.role, system) for system in results.systems]
    if results.mixture:
        named.insert(0, ("the best system of each fold", "result", results))
    if (baseline := results.baseline) and len(baseline.systems) > 1:
        named.append((baseline_name(baseline), baseline.role, replace(baseline, blocks=[])))
    if results.fusion:
        named.append(("fusion", "fusion", replace(results.fusion, blocks=[])))
    rows = [[name, role, *_cells(score, metric)] for name, role, score in named]
    rows.append(["chance", CONTROL, "", "", metric.format(results.chance), ""])
    header = ["system", "role", "blocks", *_SCORE_COLUMNS]
    note = (
        "A block is the vector of one layer and one pooling function; if folds chose differently, the commonest "
        "choice is shown. All choices were made by dev, the score on validation data, and test is the score on "
        "clips that no choice has seen. A control shows what is reached without a trained network."
    )
    if baseline and len(baseline.systems) > 1:
        note += f" Each fold selects its own best {baseline.role}, so that row can be below a single {baseline.role}."
    if results.stored_model == "given":
        note = "A block is the vector of one layer and one pooling function. Dev is the score that fit measured."
    if speeds := {system.name: f"{system.speed:.0f}×" for system in results.systems if system.speed is not None}:
        header, rows = [*header, "speed"], [[*row, speeds.get(row[0], "")] for row in rows]
        note += " Speed is in seconds of audio per second."
    return ReportTable("systems", f"Systems, by {metric.title}", header, rows, note, 3)


def _confusion(results: Results, metric: Metric) -> ReportTable:
    classes, recall = results.classes or [], results.recall or {}
    rows = [
        [name, *map(str, counts), metric.format(recall[name]) if name in recall else ""]
        for name, counts in zip(classes, results.confusion or [], strict=True)
    ]
    return ReportTable("confusion", "Confusion matrix, with a row for each true class", ["", *classes, "recall"], rows)


def _regression(results: Results) -> ReportTable:
    rows = [
        [METRICS[name].title, METRICS[name].format(value), span(results.intervals[name], METRICS[name])]
        for name, value in results.metrics.items()
    ]
    return ReportTable("scores", "Scores", ["measure", "test", "interval"], rows)


def _conditions(scores: dict[str, float], sample: ConditionSample, metric: Metric) -> ReportTable:
    rows = [
        [name, sample.descriptions[name], metric.format(score), span(sample.intervals[name], metric)]
        for name, score in scores.items()
    ]
    note = (
        f"These scores are of a sample of {sample.clips} test clips, so the row clean may differ from the main score. "
        "No model was trained on the clips that it predicted. The degradations are simulated, so real rooms and "
        "noises may cost somewhat more."
    )
    title = f"{metric.title} under degradation"
    return ReportTable("conditions", title, ["condition", "what was done", "test", "interval"], rows, note, 2)


def _seeds(results: Results, metric: Metric) -> ReportTable:
    rows = [
        [
            family.systems[0],
            ", ".join(map(metric.format, family.scores)),
            metric.format(family.mean),
            metric.format(family.deviation),
        ]
        for family in results.seeds
    ]
    return ReportTable("seeds", "Spread over training seeds", ["system", "test scores", "mean", "deviation"], rows)


def _study(prefix: str, system: SystemScore, metric: Metric) -> list[ReportTable]:
    def table(name: str, title: str, first_columns: list[str], rows: list[list[str]]) -> ReportTable:
        header = [*first_columns, "blocks", *_SCORE_COLUMNS]
        return ReportTable(prefix + name, f"{system.name}: {title}", header, rows, _NOT_RESULTS, len(first_columns) + 1)

    aggregations = [[entry.aggregation, *_cells(entry, metric)] for entry in system.by_aggregation or []]
    steps = [[str(entry.step), *_cells(entry, metric)] for entry in system.forward_selection or []]
    combinations = [_cells(cell, metric) for cell in sorted(system.cells or [], key=lambda cell: -cell.dev)]
    return [
        table("aggregations", "the best layer for each aggregation", ["aggregation"], aggregations),
        table("forward_selection", "sequential forward selection", ["step"], steps),
        table("combinations", "every combination", [], combinations),
    ]


def summary(results: Results) -> str:
    tables = {table.name: table.plain() for table in result_tables(results)}
    closing = "\n".join([" ".join(verdict(results)), method(results), *caveats(results)])
    return "\n\n".join([*(tables[name] for name in _PRINTED if name in tables), closing])
