"""The figures of scores, errors and vectors."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from pyparaling.diagnostics.findings import Findings
from pyparaling.report.drawing import BLUE, GREY, MOST_NAMED, ORANGE, PALE, Picture, canvas, shortened
from pyparaling.report.result_tables import speaker_scores, studied_systems
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.metrics import METRICS
from pyparaling.scoring.results import CANDIDATE, Results, Score, SystemScore

_ROLE_COLOURS = {"candidate": BLUE, "baseline": ORANGE, "control": GREY}


def result_figures(findings: Findings) -> Iterator[Picture]:
    results = findings.results
    yield Picture("systems", "The test score of each system, with its confidence interval.", _systems(results))
    if results.systems[0].speed is not None:
        yield Picture("speed", "The test score of each system against its speed in this run.", _speed(results))
    if results.classes:
        caption = "The number of clips of each true class that were predicted as each class, shaded by their share."
        yield Picture("confusion", caption, _confusion(results))
    else:
        yield Picture("scatter", "Predicted against true values.", _scatter(findings))
    for prefix, system in studied_systems(results):
        caption = f"{system.name} by layer and aggregation. Choices were made by the dev scores alone."
        caption += f" Each test bar rests on {results.data.scored} clips."
        yield Picture(f"{prefix}layers", caption, _layers(system, results))
    if results.by_speaker:
        caption = "The score of each test speaker, with the number of clips above the bar."
        if len(results.by_speaker) > MOST_NAMED:
            caption = "How many test speakers reached each score."
        yield Picture("speakers", caption, _speakers(results))
    caption = "The first two principal components of the vectors, with a dot for each clip. Labels were not used."
    yield Picture("map", caption, _map(findings))


def _systems(results: Results) -> Figure:
    systems: list[tuple[str, str, Score]] = [(system.name, system.role, system) for system in results.systems]
    if results.fusion:
        systems.append(("fusion", CANDIDATE, results.fusion))
    figure, (axes,) = canvas(8, 0.9 + 0.28 * len(systems))
    for row, (_, role, score) in enumerate(systems):
        axes.plot(score.interval, [row, row], color=_ROLE_COLOURS[role], linewidth=2)
        axes.plot(score.score, row, "o", color=_ROLE_COLOURS[role])
    axes.axvline(results.chance, color=GREY, linestyle=":")
    axes.set_yticks(range(len(systems)), shortened([name for name, _, _ in systems]))
    axes.set(ylim=(len(systems) - 0.4, -0.6), xlabel=f"{METRICS[results.metric].title} (dotted: chance)")
    return figure


def _speed(results: Results) -> Figure:
    figure, (axes,) = canvas(8, 4)
    systems = results.systems
    for system, name, marker in zip(
        systems, shortened([system.name for system in systems]), cycle("osD^vP*X"), strict=False
    ):
        colour = _ROLE_COLOURS[system.role]
        axes.plot([system.speed] * 2, system.interval, color=colour, linewidth=1, alpha=0.5)
        axes.plot(system.speed, system.score, marker, color=colour, markersize=8, label=name)
    axes.set(xscale="log", xlabel="seconds of audio per second", ylabel=METRICS[results.metric].title)
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.margins(x=0.1)
    figure.legend(loc="outside right center")
    return figure


def _confusion(results: Results) -> Figure:
    counts, names = np.array(results.confusion), shortened(results.classes or [])
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(2.2 + 0.33 * len(names), 12)
    figure, (axes,) = canvas(side + 0.4, side)
    axes.pcolormesh(np.arange(len(names)), np.arange(len(names)), shares, cmap="Blues", vmin=0, vmax=100)
    if len(names) <= MOST_NAMED:
        for (row, column), share in np.ndenumerate(shares):
            axes.text(
                column,
                row,
                str(counts[row, column]),
                ha="center",
                va="center",
                color="white" if share > 55 else "black",
            )
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="true", ylim=(len(names) - 0.5, -0.5), aspect="equal")
    return figure


def _scatter(findings: Findings) -> Figure:
    scored = findings.plan.scored_rows(findings.dataset)
    rows = scored[:: 1 + len(scored) // 2000]
    figure, (axes,) = canvas(4.5, 4)
    targets = findings.dataset.targets[rows]
    axes.scatter(targets, findings.predictions.values[rows], 8, BLUE, alpha=0.4, linewidths=0)
    axes.axline((targets[0], targets[0]), slope=1, color=GREY, linestyle=":")
    axes.set(xlabel="true", ylabel="predicted")
    return figure


def _layers(system: SystemScore, results: Results) -> Figure:
    pools = [entry.aggregation for entry in system.by_aggregation or []]
    all_cells = system.cells or []
    longest, columns = max(len(cell.pools) for cell in all_cells), min(3, len(pools))
    rows = -(-len(pools) // columns)
    figure, panels = canvas(8, 0.5 + 2.1 * rows, rows, columns, sharey=True)
    for pool, axes in zip(pools, panels, strict=False):
        cells = [c for c in all_cells if (len(c.pools) == longest if pool == "all" else c.pools == [pool])]
        names = ["" if cell.layer is None else str(cell.layer) for cell in cells] + ["mean"]
        for shift, part, label, colour, ink in (
            (-0.2, "dev", "dev", PALE, "black"),
            (0.2, "score", "test", BLUE, "white"),
        ):
            heights = [getattr(cell, part) for cell in cells]
            bars = axes.bar(np.arange(len(names)) + shift, [*heights, np.mean(heights)], 0.4, color=colour, label=label)
            axes.bar_label(
                bars, fmt=METRICS[results.metric].format, rotation=90, label_type="center", size=6, color=ink
            )
        if results.baseline:
            axes.axhline(results.baseline.score, color=ORANGE, label=f"{results.baseline.role}, test")
        axes.set_xticks(range(len(names)), names)
        axes.set(title=pool, xlabel="layer")
    for axes in panels[len(pools) :]:
        axes.remove()
    panels[0].set_ylabel(METRICS[results.metric].title)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _speakers(results: Results) -> Figure:
    metric, values = speaker_scores(results)
    figure, (axes,) = canvas(8, 2.4)
    axes.margins(y=0.15)
    if len(values) > MOST_NAMED:
        counts, edges = np.histogram(values, 10, (0, 100) if results.classes else (0, max(values) or 1))
        axes.bar_label(axes.bar(edges[:-1], counts, 0.9 * edges[1], align="edge", color=BLUE))
        axes.set(xlabel=metric.title, ylabel="speakers")
        return figure
    ranked = sorted(zip(values, results.by_speaker, strict=True), key=lambda pair: pair[0])
    bars = axes.bar(range(len(ranked)), [value for value, _ in ranked], color=BLUE)
    axes.bar_label(bars, [entry.clips for _, entry in ranked], size=8)
    named = shortened([entry.speaker for _, entry in ranked])
    axes.set_xticks(range(len(named)), named, rotation=90 if sum(map(len, named)) > 70 else 0)
    axes.set(xlabel="speaker", ylabel=metric.title)
    return figure


def _map(findings: Findings) -> Figure:
    dataset, (rows, points) = findings.dataset, findings.projection
    figure, (left, right) = canvas(8, 3.5, 1, 2)
    if dataset.classes:
        marks = _dots(left, points, dataset.targets[rows].astype(np.int64), len(dataset.classes))
        if len(marks) <= MOST_NAMED / 2:
            figure.legend(marks, shortened(dataset.classes), loc="outside left center", markerscale=2)
    else:
        figure.colorbar(left.scatter(*points.T, 8, dataset.targets[rows], linewidths=0), location="left")
    _dots(right, points, dataset.speakers[rows] % 20, 20)
    left.set(title="by label", xticks=[], yticks=[])
    right.set(title="by speaker", xticks=[], yticks=[])
    return figure


def _dots(axes: Any, points: Floats, groups: Ints, count: int) -> list[Any]:
    palette = colormaps["tab10" if count <= 10 else "tab20"]
    return [axes.scatter(*points[groups == i].T, 9, color=palette(i % 20), linewidths=0) for i in range(count)]
