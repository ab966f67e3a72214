"""The figures of a report: the systems' scores, a study's layers, and a detector's curves."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullFormatter
from sklearn.metrics import roc_curve

from pyparaling.diagnostics.findings import Findings
from pyparaling.report.system_tables import cells_by_layer, compared_systems, studied_systems
from pyparaling.report.wording import score_columns, scored_clips
from pyparaling.runtime.arrays import Bools
from pyparaling.runtime.errors import log, some_of
from pyparaling.scoring.model import Prediction
from pyparaling.scoring.results import Figures, Results, SystemScore

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label with a dollar sign is no formula
    "svg.fonttype": "none",
    "svg.hashsalt": "pyparaling",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
BLUE, PALE, ORANGE, GREY = "#0072b2", "#a6cfe8", "#d55e00", "#8a8f98"
_LINE_LETTERS = 28  # of a name
_ROLE_COLOURS = {"candidate": BLUE, "baseline": ORANGE, "control": GREY, "result": BLUE, "fusion": BLUE}
_Level = tuple[str, Figures | Results, Bools, Prediction]  # a name, its figures, the truth, and the predictions


def write_figures(findings: Findings, folder: Path) -> dict[str, str]:
    """Write each as a PDF, and return each as SVG in base64, by its name."""
    folder.mkdir()
    drawings, lacking = {}, set[str]()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page draws its text in the browser's fonts
        for name, figure in result_figures(findings):
            if findings.results.synthetic:
                figure.supxlabel("synthetic data", color=ORANGE)
            lacking |= save_pdf(figure, folder / f"{name}.pdf")
            figure.set_layout_engine("none")
            figure.savefig(drawing := io.BytesIO(), format="svg", metadata={"Date": None})
            drawings[name] = base64.b64encode(drawing.getvalue()).decode()
    if lacking:
        log.warning(
            "no installed font has %s, so the PDF figures show boxes; install one, such as Noto Sans CJK, "
            "delete the font list in %s, and run again with --force",
            some_of(map(repr, sorted(lacking))),
            matplotlib.get_cachedir(),
        )
    return drawings


def result_figures(findings: Findings) -> Iterator[tuple[str, Figure]]:
    """A figure costs more time than all the tables, so there is one only where a table would not do."""
    results = findings.results
    yield "systems", _systems(results)
    if results.systems[0].speed is not None:
        yield "speed", _speed(results)
    if results.learning_curve:
        yield "learning_curve", _learning_curve(results)
    if not results.classes:
        yield "scatter", _scatter(findings)
    for prefix, system in studied_systems(results):
        yield f"{prefix}layers", _layers(system, results)
    if levels := list(_levels(findings)):
        yield "roc", _roc(levels)
        yield "calibration", _calibration(levels, results)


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


def _systems(results: Results) -> Figure:
    """It is narrow, with each name above its interval, so that it can be read on a phone."""
    systems = compared_systems(results)
    figure, (axes,) = canvas(5, 0.7 + 0.4 * len(systems))
    for row, (name, role, score) in enumerate(systems):
        axes.plot(score.interval, [row, row], color=_ROLE_COLOURS[role], linewidth=2)
        axes.plot(score.score, row, "o", color=_ROLE_COLOURS[role])
        text = f"{name}: {results.main.format(score.score)}"
        label = axes.text(0.01, row - 0.2, text, transform=axes.get_yaxis_transform(), in_layout=False, wrap=True)
        label.set_bbox({"color": "white", "pad": 0})  # the line of chance passes behind it
    axes.axvline(results.chance, color=GREY, linestyle=":")
    axes.spines["left"].set_visible(False)
    axes.set(
        ylim=(len(systems) - 0.6, -0.7),
        yticks=[],
        xlabel=f"{results.main.title} on {scored_clips(results)} (dotted: chance)",
    )
    return figure


def _score_against(axes: Any, quantity: str, results: Results) -> None:
    axes.set(xscale="log", xlabel=quantity, ylabel=results.main.title)
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())


def _speed(results: Results) -> Figure:
    figure, (axes,) = canvas(8, 4)
    names = [textwrap.fill(system.name, _LINE_LETTERS) for system in results.systems]
    for system, name, marker in zip(results.systems, names, cycle("osD^vP*X"), strict=False):
        colour = _ROLE_COLOURS[system.role]
        axes.plot([system.speed] * 2, system.interval, color=colour, linewidth=1, alpha=0.5)
        axes.plot(system.speed, system.score, marker, color=colour, markersize=8, label=name)
    _score_against(axes, "seconds of audio per second", results)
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
    _score_against(axes, "training clips", results)
    axes.legend(loc="lower right")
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
    metric, (validation, scored) = results.main, score_columns(results)
    pools = [entry.aggregation for entry in system.by_aggregation or []]
    columns = min(3, len(pools))
    rows = -(-len(pools) // columns)
    figure, panels = canvas(8, 0.5 + 2.1 * rows, rows, columns, sharey=True)
    for pool, axes in zip(pools, panels, strict=False):
        cells = cells_by_layer(system, pool)
        names = ["" if cell.layer is None else str(cell.layer) for cell in cells] + ["mean"]
        left = -0.2, [cell.dev for cell in cells], validation, PALE, "black"
        for shift, heights, label, colour, ink in left, (0.2, [cell.score for cell in cells], scored, BLUE, "white"):
            bars = axes.bar(np.arange(len(names)) + shift, [*heights, np.mean(heights)], 0.4, color=colour, label=label)
            axes.bar_label(bars, fmt=metric.format, rotation=90, label_type="center", size=6, color=ink)
        axes.vlines(np.arange(len(cells)) + 0.2, *np.reshape([c.interval for c in cells], (-1, 2)).T, "black", lw=0.8)
        for own, dashes in zip(results.baselines, ("-", "--"), strict=False):
            label = own.role + " with frame layers" * bool(own.frame_layers)
            axes.axhline(own.score, color=ORANGE, linestyle=dashes, label=f"{label}, {scored}")
        axes.set_xticks(range(len(names)), names)
        axes.set(title=pool, xlabel="layer")
    for axes in panels[len(pools) :]:
        axes.remove()
    panels[0].set_ylabel(metric.title)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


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
        yield level.unit, level, truth, speakers.predictions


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
    name = textwrap.fill(positive, _LINE_LETTERS)
    axes.set(xlabel=f"posterior of {name}", ylabel="share that has this class", aspect="equal")
    axes.legend(loc="upper left")
    return figure
