"""The figures of a report: scores, errors, vectors, a detector's curves, and what a classifier hears."""

import math
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullFormatter
from sklearn.metrics import roc_curve

from pyparaling.diagnostics.findings import Findings
from pyparaling.report.result_tables import cells_by_layer, compared_systems, speaker_scores, studied_systems
from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.scoring.metrics import METRICS
from pyparaling.scoring.model import Prediction
from pyparaling.scoring.results import Explanation, Figures, Results, SystemScore

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label with a dollar sign is no formula
    "svg.fonttype": "none",
    "svg.hashsalt": "pyparaling",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
BLUE, PALE, ORANGE, GREY = "#0072b2", "#a6cfe8", "#d55e00", "#8a8f98"
MOST_NAMED = 30
_LONGEST_NAME = 28
_ROLE_COLOURS = {"candidate": BLUE, "baseline": ORANGE, "control": GREY, "result": BLUE, "fusion": BLUE}
_Level = tuple[str, Figures | Results, Bools, Prediction]  # a name, its figures, the truth, and the predictions


class Picture(NamedTuple):
    name: str
    caption: str
    figure: Figure


def result_figures(findings: Findings) -> Iterator[Picture]:
    results = findings.results
    caption = "The test score of each system, with its confidence interval."
    yield Picture("systems", caption + " Each clip counts once." * bool(results.speaker_level), _systems(results))
    if results.systems[0].speed is not None:
        yield Picture("speed", "The test score of each system against its speed in this run.", _speed(results))
    if results.learning_curve:
        caption = "The test score against the training clips. The number of training speakers stands beside each point."
        yield Picture("learning_curve", caption, _learning_curve(results))
    if results.classes:
        caption = "The number of clips of each true class that were predicted as each class, shaded by their share."
        yield Picture("confusion", caption, _confusion(results))
    else:
        yield Picture("scatter", "Predicted against true values.", _scatter(findings))
    for prefix, system in studied_systems(results):
        caption = f"{system.name} by layer and aggregation. Choices were made by the dev scores alone."
        caption += f" Each test bar rests on {results.data.scored} clips, and has its confidence interval."
        yield Picture(f"{prefix}layers", caption, _layers(system, results))
    if results.by_speaker:
        caption = "The score of each test speaker, with the number of clips beside the bar."
        if len(results.by_speaker) > MOST_NAMED:
            caption = "How many test speakers reached each score."
        yield Picture("speakers", caption, _speakers(results))
    caption = "The first two principal components of the vectors, with a dot for each clip. Labels were not used."
    yield Picture("map", caption, _map(findings))
    if levels := list(_levels(findings)):
        caption = "The ROC curve. The dot is what the decisions reached on the test speakers."
        yield Picture("roc", caption, _roc(levels))
        caption = (
            "Calibration, with the number of cases beside each point. The posteriors assume equally common classes, "
            "so both classes are given the same weight here."
        )
        yield Picture("calibration", caption, _calibration(levels, results))
    explanation = results.explanation
    if explanation and len(explanation.measures[0].with_scores) <= MOST_NAMED:
        caption = "Spearman's correlation of each voice measure with the true labels, and with the classifier's scores."
        yield Picture("measures", caption, _correlations(explanation))


def save_pdf(figure: Figure, path: Path) -> set[str]:
    """Return the characters that no installed font has."""
    texts, usual = figure.findobj(Text), font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    characters = {letter for text in texts for letter in text.get_text() if not letter.isspace()}
    families = {letter: _family_with(letter) for letter in characters if not usual.get_char_index(ord(letter))}
    further = sorted(filter(None, set(families.values())))
    for text in texts if further else ():
        text.set_fontfamily([*text.get_fontfamily(), *further])
    with matplotlib.rc_context({"pdf.fonttype": 3 if further else 42}):  # type 42 cannot hold many CJK fonts
        figure.savefig(path, metadata={"CreationDate": None})
    return {letter for letter, family in families.items() if not family}


def _family_with(character: str) -> str | None:
    return next((name for name, path in _fonts() if font_manager.get_font(path).get_char_index(ord(character))), None)


@cache
def _fonts() -> list[tuple[str, str]]:
    """Upright fonts of normal weight, without the one that draws a box for every character."""
    fonts = [font for font in font_manager.fontManager.ttflist if font.style == "normal" and font.weight == 400]
    return sorted((f.name, f.fname) for f in fonts if not f.name.startswith("Last Resort") and Path(f.fname).exists())


def canvas(width: float, height: float, rows: int = 1, columns: int = 1, **shared: Any) -> tuple[Figure, list[Any]]:
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())


def shortened(names: Sequence[str]) -> list[str]:
    """Long names lose their middles, or else what all have in common, as long as they still differ.

    >>> shortened([f"a very long name of speaker {number} in the first session" for number in (1, 2)])
    ['…1 in the first session', '…2 in the first session']
    """
    shared, half = len(re.sub(r"[^\W_]*$", "", os.path.commonprefix(list(names)))), _LONGEST_NAME // 2  # noqa: RUF071
    for own in (names, ["…" + name[shared:].lstrip() if shared else name for name in names]):
        short = [name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}" for name in own]
        if len(set(short)) == len(set(names)):
            return short
    return [textwrap.fill(name, 2 * _LONGEST_NAME) for name in names]


def _systems(results: Results) -> Figure:
    """It is narrow, with each name above its interval, so that it can be read on a phone."""
    systems = compared_systems(results)
    figure, (axes,) = canvas(5, 0.7 + 0.4 * len(systems))
    for row, (name, role, score) in enumerate(systems):
        axes.plot(score.interval, [row, row], color=_ROLE_COLOURS[role], linewidth=2)
        axes.plot(score.score, row, "o", color=_ROLE_COLOURS[role])
        text = f"{name}: {METRICS[results.metric].format(score.score)}"
        axes.text(0.01, row - 0.2, text, transform=axes.get_yaxis_transform(), in_layout=False, wrap=True)
    axes.axvline(results.chance, color=GREY, linestyle=":")
    axes.spines["left"].set_visible(False)
    axes.set(ylim=(len(systems) - 0.6, -0.7), yticks=[], xlabel=f"{METRICS[results.metric].title} (dotted: chance)")
    return figure


def _inches(names: Sequence[str]) -> float:
    """About the width of the longest."""
    return 0.07 * max(len(line) for name in ["-", *names] for line in name.splitlines())


def _speed(results: Results) -> Figure:
    figure, (axes,) = canvas(8, 4)
    names = shortened([system.name for system in results.systems])
    for system, name, marker in zip(results.systems, names, cycle("osD^vP*X"), strict=False):
        colour = _ROLE_COLOURS[system.role]
        axes.plot([system.speed] * 2, system.interval, color=colour, linewidth=1, alpha=0.5)
        axes.plot(system.speed, system.score, marker, color=colour, markersize=8, label=name)
    axes.set(xscale="log", xlabel="seconds of audio per second", ylabel=METRICS[results.metric].title)
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.margins(x=0.1)
    figure.legend(loc="outside right center")
    return figure


def _learning_curve(results: Results) -> Figure:
    figure, (axes,) = canvas(6, 3.5)
    for fewer, colour, offset in (("speakers", BLUE, -11), ("clips", ORANGE, 5)):
        if points := [point for point in results.learning_curve or [] if point.fewer == fewer]:
            clips = [point.clips for point in points]
            axes.fill_between(clips, *np.array([point.interval for point in points]).T, color=colour, alpha=0.12, lw=0)
            axes.plot(clips, [point.score for point in points], "o-", color=colour, label=f"fewer {fewer}")
            for p in points:
                axes.annotate(str(p.speakers), (p.clips, p.score), (4, offset), textcoords="offset points", c=colour)
    axes.set(xscale="log", xlabel="training clips", ylabel=METRICS[results.metric].title)
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.legend(loc="lower right")
    return figure


def _confusion(results: Results) -> Figure:
    counts, names = np.array(results.confusion), shortened(results.classes or [])
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(1.8 + 0.33 * len(names), 12) + _inches(names)
    figure, (axes,) = canvas(side + 1, side)
    mesh = axes.pcolormesh(np.arange(len(names)), np.arange(len(names)), shares, cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(mesh, shrink=0.6, label="share of the true class (%)")
    if len(names) <= MOST_NAMED:
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if share > 55 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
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
    metric = METRICS[results.metric]
    pools = [entry.aggregation for entry in system.by_aggregation or []]
    columns = min(3, len(pools))
    rows = -(-len(pools) // columns)
    figure, panels = canvas(8, 0.5 + 2.1 * rows, rows, columns, sharey=True)
    for pool, axes in zip(pools, panels, strict=False):
        cells = cells_by_layer(system, pool)
        names = ["" if cell.layer is None else str(cell.layer) for cell in cells] + ["mean"]
        dev, test = [cell.dev for cell in cells], [cell.score for cell in cells]
        for shift, heights, label, colour, ink in (-0.2, dev, "dev", PALE, "black"), (0.2, test, "test", BLUE, "white"):
            bars = axes.bar(np.arange(len(names)) + shift, [*heights, np.mean(heights)], 0.4, color=colour, label=label)
            axes.bar_label(bars, fmt=metric.format, rotation=90, label_type="center", size=6, color=ink)
        axes.vlines(np.arange(len(cells)) + 0.2, *np.reshape([c.interval for c in cells], (-1, 2)).T, "black", lw=0.8)
        for own, dashes in zip(results.baselines, ("-", "--"), strict=False):
            label = own.role + " with frame layers" * bool(own.frame_layers)
            axes.axhline(own.score, color=ORANGE, linestyle=dashes, label=f"{label}, test")
        axes.set_xticks(range(len(names)), names)
        axes.set(title=pool, xlabel="layer")
    for axes in panels[len(pools) :]:
        axes.remove()
    panels[0].set_ylabel(metric.title)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def _speakers(results: Results) -> Figure:
    metric, values = speaker_scores(results)
    if len(values) > MOST_NAMED:
        figure, (axes,) = canvas(8, 2.4)
        counts, edges = np.histogram(values, 10, (0, 100) if results.classes else (0, max(values) or 1))
        axes.bar_label(axes.bar(edges[:-1], counts, 0.9 * edges[1], align="edge", color=BLUE))
        axes.set(xlabel=metric.title, ylabel="speakers", ymargin=0.15)
        return figure
    ranked = sorted(zip(values, results.by_speaker, strict=True), key=lambda pair: pair[0])
    names = shortened([entry.speaker for _, entry in ranked])
    figure, (axes,) = canvas(4.5 + _inches(names), 0.7 + 0.2 * sum(1 + name.count("\n") for name in names))
    bars = axes.barh(range(len(ranked)), [value for value, _ in ranked], color=BLUE, tick_label=names)
    axes.bar_label(bars, [entry.clips for _, entry in ranked], size=8, padding=2)
    axes.set(xlabel=metric.title, ylabel="speaker", xmargin=0.08, ymargin=0.01)
    return figure


def _map(findings: Findings) -> Figure:
    dataset, (rows, points) = findings.dataset, findings.projection
    legends = [names if len(names) <= MOST_NAMED else [] for names in (dataset.classes, dataset.speaker_names)]
    lines = [math.ceil(len(names) / _legend_columns(shortened(names))) for names in legends]
    figure, (left, right) = canvas(8, 3.5 + 0.18 * max(lines), 1, 2)
    if dataset.classes:
        _dots(left, points, dataset.targets[rows].astype(np.int64), legends[0])
    else:
        dots = left.scatter(*points.T, 8, dataset.targets[rows], linewidths=0)
        figure.colorbar(dots, location="left", label=findings.results.target)
    _dots(right, points, dataset.speakers[rows], legends[1])
    left.set(title="by label", xticks=[], yticks=[])
    right.set(
        title="by speaker" + ", too many to name" * (len(dataset.speaker_names) > MOST_NAMED), xticks=[], yticks=[]
    )
    return figure


def _legend_columns(names: Sequence[str]) -> int:
    return max(1, int(3.6 / (0.5 + _inches(names))))


def _dots(axes: Any, points: Floats, groups: Ints, names: Sequence[str]) -> None:
    """Ten colours in three shapes tell thirty groups apart."""
    marks, names = [], shortened(names)
    for number in range(MOST_NAMED):
        own = points[groups % MOST_NAMED == number]
        marks.append(axes.scatter(*own.T, 10, color=f"C{number % 10}", marker="o^s"[number // 10], linewidths=0))
    if names:
        place = {"loc": "upper left", "bbox_to_anchor": (0, 0), "ncols": _legend_columns(names), "fontsize": 8}
        axes.legend(marks[: len(names)], names, markerscale=2, columnspacing=0.5, handletextpad=0, **place)


def _levels(findings: Findings) -> Iterator[_Level]:
    dataset, results = findings.dataset, findings.results
    if results.positive is None or "auc" not in results.metrics or findings.predictions.posteriors is None:
        return
    positive, rows = dataset.classes.index(results.positive), findings.plan.scored_rows(dataset)
    speakers, level = findings.speakers, results.speaker_level
    if not level or level.speakers < len(rows):
        yield "clips", results, dataset.targets[rows] == positive, findings.predictions.of(rows)
    if speakers and level:
        truth = dataset.targets[speakers.rows] == positive
        yield "speakers", level, truth, speakers.predictions


def _roc(levels: list[_Level]) -> Figure:
    figure, (axes,) = canvas(4, 3.8)
    for (name, figures, truth, predictions), colour in zip(levels, (BLUE, ORANGE), strict=False):
        false_alarms, hits, _ = roc_curve(truth, predictions.ranking)
        label = f"{len(truth)} {name}, AUC {figures.metrics['auc']:.3f}"
        axes.plot(100 * false_alarms, 100 * hits, color=colour, label=label)
        axes.plot(100 - figures.metrics["specificity"], figures.metrics["sensitivity"], "o", color=colour)
    axes.plot([0, 100], [0, 100], ":", color=GREY)
    axes.set(xlabel="100 − specificity (%)", ylabel="sensitivity (%)", aspect="equal")
    axes.legend(loc="lower right")
    return figure


def _calibration(levels: list[_Level], results: Results) -> Figure:
    positive = results.positive or ""
    figure, (axes,) = canvas(4, 3.8)
    for (name, _, truth, predictions), colour, offset in zip(levels, (BLUE, ORANGE), (5, -11), strict=False):
        posteriors = np.asarray(predictions.posteriors)[:, (results.classes or []).index(positive)]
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
    names = shortened(outputs)
    figure, panels = canvas(min(3.8 + 0.7 * len(outputs), 14), 3.6 + 0.7 * _inches(names), 1, 2, sharey=True)
    column_edges, row_edges = np.arange(len(outputs) + 1) - 0.5, np.arange(len(measures) + 1) - 0.5
    for axes, title, part in zip(panels, ("true labels", "classifier"), ("with_labels", "with_scores"), strict=True):
        values = np.array([[getattr(measure, part).get(name, 0) for name in outputs] for measure in measures])
        mesh = axes.pcolormesh(column_edges, row_edges, values, cmap="RdBu_r", vmin=-1, vmax=1)
        for (row, column), value in np.ndenumerate(values if len(outputs) <= 12 else []):
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{round(value, 1) + 0:.1f}", ha="center", va="center", color=colour, size=8)
        axes.set_xticks(range(len(outputs)), names, rotation=45, ha="right")
        axes.set(title=title, ylim=(len(measures) - 0.5, -0.5))
    figure.colorbar(mesh, ax=panels, shrink=0.7, label="correlation")
    panels[0].set_yticks(range(len(measures)), [measure.title.partition(" (")[0] for measure in measures])
    return figure
