"""The tables that compare systems, and the layers and pooling functions within each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pyparaling.report.pages import unused_name
from pyparaling.report.tables import Numbers, ReportTable
from pyparaling.report.wording import (
    baseline_name,
    blocks_in_words,
    choice_in_words,
    members_in_words,
    score_columns,
    span,
)
from pyparaling.runtime.errors import listed
from pyparaling.scoring.metrics import Metric
from pyparaling.scoring.results import (
    CONTROL,
    FUSION,
    BaselineScore,
    CombinationScore,
    Results,
    Score,
    SystemScore,
)

_NOT_RESULTS = "These scores are for inspection. Choosing a row by them would overstate the result."


def selection_tables(results: Results, metric: Metric) -> Iterator[ReportTable]:
    if results.seeds:
        yield _seeds(results, metric)
    for prefix, system in studied_systems(results):
        yield from _study(prefix, system, results)


def studied_systems(results: Results) -> Iterator[tuple[str, SystemScore]]:
    """The systems whose blocks were chosen, each after the prefix of its files. The result's own has none."""
    later_seeds = {name for family in results.seeds for name in family.systems[1:]}
    taken: set[str] = set()
    for system in results.systems:
        if system.cells and system.name == results.single:
            yield "", system
        elif system.cells and system.role != CONTROL and system.name not in later_seeds:
            yield unused_name(re.sub(r"[^\w-]+", "_", system.name)[:50].strip("_"), "{}_{}", taken) + "_", system


def compared_systems(results: Results) -> list[tuple[str, str, Score]]:
    """The name, the role and the score of each."""
    named: list[tuple[str, str, Score]] = [(system.name, system.role, system) for system in results.systems]
    if results.mixture and not results.fusion:
        named.insert(0, ("the best system of each fold", "result", results))
    selected = [own for own in results.baselines if len(own.systems) > 1 or own.frame_layers is False]
    shown = [(own.dev, own.score) for own in results.systems]  # one fold's choice has its row already
    named += [(baseline_name(b), b.role, replace(b, blocks=[])) for b in selected if (b.dev, b.score) not in shown]
    if results.fusion:
        last = max(n for n, (_, role, _) in enumerate(named) if role != CONTROL or results.systems[0].role == role)
        named.insert(last + 1, (FUSION, FUSION, results.fusion))
    return named


def systems_table(results: Results, metric: Metric) -> ReportTable:
    compared, (validation, scored) = compared_systems(results), score_columns(results)
    rows = [[name, role, *_cells(score, metric)] for name, role, score in compared]
    rows.append(["chance", CONTROL, "", "", metric.format(results.chance), ""])
    header = ["system", "role", "blocks", validation, scored, "interval"]
    note = f"All choices were made by the scores in the column ‘{validation}’."
    note += " A selection is the folds' own choices, where those differ." * any(s.is_selection for _, _, s in compared)
    note += " For the fusion, the blocks are its members." * bool(results.fusion)
    note += " A control shows what is reached without a trained network." * any(
        role == CONTROL for _, role, _ in compared
    )
    names = [own.name for own in results.systems]
    winner = results.system if not results.mixture else FUSION if results.fusion else compared[0][0]
    chosen = [name for name, _, _ in compared].index(winner)
    is_choice = sum(role == compared[chosen][1] for _, role, _ in compared) > 1 or winner not in names
    if (baseline := results.baseline) and len(baseline.systems) > 1 and results.scored_on == "folds":
        note += f" Each fold selects its own best {baseline.role}, so that row can be below a single {baseline.role}."
    for own in results.baselines:
        lead = f"{metric.format(own.paired.difference)} ({span(own.paired.interval, metric)})"
        p_value = "p < 0.001" if own.paired.p_value < 0.001 else f"p = {own.paired.p_value:.3f}"
        gap = "lead over" if metric.sign > 0 else "difference from"
        note += f" The {gap} {baseline_name(own)} is {lead}, with a paired {p_value}."
    if results.stored_model == "given":
        note, (header, *rows) = "", ([*row[:3], *row[4:]] for row in (header, *rows))
    if speeds := {s.name: Numbers.of(f"{s.speed:.0f}×", {"": round(s.speed, 1)}) for s in results.systems if s.speed}:
        header, rows = [*header, "speed"], [[*row, speeds.get(row[0], "")] for row in rows]
        note += " Speed is in seconds of audio per second."
    return ReportTable(
        "systems", f"Systems, by {metric.title}", header, rows, note, 3, chosen=chosen if is_choice else None
    )


def submission_tables(results: Results) -> Iterator[ReportTable]:
    """With test labels, the table of systems says the same."""
    if not (submission := results.submission) or results.scored_on == "test":
        return
    metric, chosen_on = results.main, submission.chosen_on
    controls = {own.name for own in results.systems if own.role == CONTROL} - {submission.system}
    systems = [own for own in submission.systems if own.system not in controls]
    rows = [
        [
            own.system,
            members_in_words(own.members) if own.members else blocks_in_words(own.blocks),
            "" if own.members else f"{own.C:g}",
            metric.format(own.dev),
        ]
        for own in systems
    ]
    note = (
        f"Each was trained on {listed(submission.trained_on)}. The last column is the {metric.title} by which "
        "all their choices were made, so it is likely to be better than that on new clips."
    )
    header, chosen = (
        ["system", "blocks or members", "C", f"{chosen_on}, tuned on it"],
        [own.system for own in systems].index(submission.system),
    )
    yield ReportTable("submissions", "The systems that predicted the test split", header, rows, note, 2, chosen=chosen)


def _cells(score: Score, metric: Metric) -> list[str]:
    """The blocks, the two scores, and the interval."""
    numbers = metric.format(score.dev), metric.format(score.score)
    return [choice_in_words(score), *numbers, span(score.interval, metric)]


def _seeds(results: Results, metric: Metric) -> ReportTable:
    rows = []
    for family in results.seeds:
        each = list(map(metric.format, family.scores))
        scores = Numbers.of(", ".join(each), {str(number): float(score) for number, score in enumerate(each, 1)})
        rows.append([family.systems[0], scores, metric.format(family.mean), metric.format(family.deviation)])
    return ReportTable("seeds", "Spread over training seeds", ["system", "scores", "mean", "deviation"], rows)


def _study(prefix: str, system: SystemScore, results: Results) -> list[ReportTable]:
    """The paper's Tables 2 and 3, all combinations, and the grid."""
    metric = results.main

    def table(name: str, title: str, columns: list[str], entries: Sequence[tuple[list[str], Score]]) -> ReportTable:
        header, rows = [*columns, "blocks", *score_columns(results), "interval"], []
        chosen = None
        for number, (words, score) in enumerate(entries):
            rows.append([*words, *_cells(score, metric)])
            is_own = not (system.is_selection or score.is_selection or isinstance(score, BaselineScore))
            chosen = number if is_own and score.blocks == system.blocks else chosen
        title = f"{system.name}: {title}, by {metric.title}"
        return ReportTable(prefix + name, title, header, rows, _NOT_RESULTS, len(columns) + 1, chosen=chosen)

    aggregations: list[tuple[list[str], Score]] = [([own.aggregation], own) for own in system.by_aggregation or []]
    for own in [] if prefix else results.baselines:
        name = own.systems[0] if len(own.systems) == 1 else own.role
        aggregations.append(([name + " with frame layers" * bool(own.frame_layers)], own))
    steps = [([str(own.layer or ""), str(own.step)], own) for own in system.forward_selection or []]
    combinations = sorted(system.cells or [], key=lambda cell: -metric.sign * cell.dev)
    return [
        table("aggregations", "the best layer for each aggregation", ["aggregation"], aggregations),
        table("forward_selection", "sequential forward selection", ["layer", "step"], steps),
        table("combinations", "every combination", [], [([], cell) for cell in combinations]),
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
        title = f"{system.name}: {metric.title} by layer and aggregation"
        yield ReportTable(f"{prefix}layers_by_pooling", title, header, rows, _NOT_RESULTS)
