"""The tables that compare systems, and the layers and pooling functions within each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pyparaling.report.pages import unused_name
from pyparaling.report.tables import Numbers, ReportTable
from pyparaling.report.wording import baseline_name, choice_in_words, span
from pyparaling.scoring.metrics import Metric
from pyparaling.scoring.results import (
    CONTROL,
    BaselineScore,
    CombinationScore,
    Results,
    Score,
    SystemScore,
)

_SCORE_COLUMNS = ("dev", "test", "interval")
_NOT_RESULTS = "These test scores are for inspection. Choosing a row by them would overstate the result."


def selection_tables(results: Results, metric: Metric) -> Iterator[ReportTable]:
    if results.seeds:
        yield _seeds(results, metric)
    for prefix, system in studied_systems(results):
        yield from _study(prefix, system, [] if prefix else results.baselines, metric)


def studied_systems(results: Results) -> Iterator[tuple[str, SystemScore]]:
    """The systems whose blocks were chosen, each after the prefix of its files. The result's own has none."""
    later_seeds = {name for family in results.seeds for name in family.systems[1:]}
    taken: set[str] = set()
    for system in results.systems:
        if system.cells and system.name == results.system:
            yield "", system
        elif system.cells and system.role != CONTROL and system.name not in later_seeds:
            yield unused_name(re.sub(r"[^\w-]+", "_", system.name)[:50].strip("_"), "{}_{}", taken) + "_", system


def compared_systems(results: Results) -> list[tuple[str, str, Score]]:
    """The name, the role and the score of each."""
    named: list[tuple[str, str, Score]] = [(system.name, system.role, system) for system in results.systems]
    if results.mixture:
        named.insert(0, ("the best system of each fold", "result", results))
    selected = [own for own in results.baselines if len(own.systems) > 1 or own.frame_layers is False]
    named += [(baseline_name(own), own.role, replace(own, blocks=[])) for own in selected]
    if results.fusion:
        named.append(("fusion", "fusion", replace(results.fusion, blocks=[])))
    return named


def systems_table(results: Results, metric: Metric) -> ReportTable:
    rows = [[name, role, *_cells(score, metric)] for name, role, score in compared_systems(results)]
    rows.append(["chance", CONTROL, "", "", metric.format(results.chance), ""])
    header = ["system", "role", "blocks", *_SCORE_COLUMNS]
    note = (
        "A block is the vector of one layer and one pooling function; a selection is the folds' own "
        "choices, where those differ. All choices were made by dev, the score on validation data, and test is the "
        "score on clips that no choice has seen. A control shows what is reached without a trained network."
    )
    if (baseline := results.baseline) and len(baseline.systems) > 1:
        note += f" Each fold selects its own best {baseline.role}, so that row can be below a single {baseline.role}."
    for own in results.baselines:
        lead = f"{metric.format(own.paired.difference)} ({span(own.paired.interval, metric)})"
        p_value = "p < 0.001" if own.paired.p_value < 0.001 else f"p = {own.paired.p_value:.3f}"
        note += f" The lead over {baseline_name(own)} is {lead}, with {p_value} by a paired test."
    if results.stored_model == "given":
        note = "A block is the vector of one layer and one pooling function. Dev is the score that fit measured."
    if speeds := {s.name: Numbers.of(f"{s.speed:.0f}×", {"": round(s.speed, 1)}) for s in results.systems if s.speed}:
        header, rows = [*header, "speed"], [[*row, speeds.get(row[0], "")] for row in rows]
        note += " Speed is in seconds of audio per second."
    return ReportTable("systems", f"Systems, by {metric.title}", header, rows, note, 3, bold=("dev", "test"))


def _cells(score: Score, metric: Metric) -> list[str]:
    """The blocks, and then `_SCORE_COLUMNS`."""
    numbers = metric.format(score.dev), metric.format(score.score)
    return [choice_in_words(score), *numbers, span(score.interval, metric)]


def _seeds(results: Results, metric: Metric) -> ReportTable:
    rows = []
    for family in results.seeds:
        each = list(map(metric.format, family.scores))
        scores = Numbers.of(", ".join(each), {str(number): float(score) for number, score in enumerate(each, 1)})
        rows.append([family.systems[0], scores, metric.format(family.mean), metric.format(family.deviation)])
    return ReportTable("seeds", "Spread over training seeds", ["system", "test scores", "mean", "deviation"], rows)


def _study(prefix: str, system: SystemScore, baselines: Sequence[BaselineScore], metric: Metric) -> list[ReportTable]:
    """The paper's Tables 2 and 3, all combinations, and the grid."""

    def table(name: str, title: str, first_columns: list[str], rows: list[list[str]]) -> ReportTable:
        header, words = [*first_columns, "blocks", *_SCORE_COLUMNS], len(first_columns) + 1
        return ReportTable(
            prefix + name, f"{system.name}: {title}", header, rows, _NOT_RESULTS, words, bold=("dev", "test")
        )

    aggregations = [[entry.aggregation, *_cells(entry, metric)] for entry in system.by_aggregation or []]
    for own in baselines:
        aggregations.append([own.role + " with frame layers" * bool(own.frame_layers), *_cells(own, metric)])
    steps = [[str(s.layer or ""), str(s.step), *_cells(s, metric)] for s in system.forward_selection or []]
    combinations = [_cells(cell, metric) for cell in sorted(system.cells or [], key=lambda cell: -cell.dev)]
    return [
        table("aggregations", "the best layer for each aggregation", ["aggregation"], aggregations),
        table("forward_selection", "sequential forward selection", ["layer", "step"], steps),
        table("combinations", "every combination", [], combinations),
        *_grid(prefix, system, metric),
    ]


def cells_by_layer(system: SystemScore, aggregation: str) -> list[CombinationScore]:
    """Of one aggregation alone, or of all together."""
    cells = system.cells or []
    longest = max(len(cell.pools) for cell in cells)
    return [c for c in cells if (len(c.pools) == longest if aggregation == "all" else c.pools == [aggregation])]


def _grid(prefix: str, system: SystemScore, metric: Metric) -> Iterator[ReportTable]:
    layers, rows = sorted({cell.layer for cell in system.cells or [] if cell.layer is not None}), []
    for entry in system.by_aggregation or []:
        scores = {cell.layer: metric.format(cell.score) for cell in cells_by_layer(system, entry.aggregation)}
        if None not in scores:
            rows.append([entry.aggregation, *(scores.get(layer, "") for layer in layers), metric.format(entry.score)])
    if layers:
        header = ["aggregation", *(f"layer {layer}" for layer in layers), "selected layer"]
        title = f"{system.name}: test {metric.title} by layer and aggregation"
        yield ReportTable(f"{prefix}layers_by_pooling", title, header, rows, _NOT_RESULTS, bold=header[1:])
