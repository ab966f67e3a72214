"""The result tables, and their Markdown, LaTeX and plain forms."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pyparaling.base.stored import Json
from pyparaling.report.wording import METRIC_NAMES, baseline_name, blocks_in_words, number, span

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
}
_LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"} | {
    sign: "\\" + sign for sign in "&%$#_{}"
}
_LOOKING = "Test scores here are for looking at: only what dev chose is a result."


@dataclass(frozen=True)
class ReportTable:
    name: str  # of its files
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    labels: int = 1  # columns of words, before those of numbers

    def markdown(self) -> str:
        rule = ["---"] * self.labels + ["--:"] * (len(self.header) - self.labels)
        head, *rows = ([_markdown(cell) for cell in row] for row in (self.header, *self.rows))
        lines = "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *rows))
        return f"**{_markdown(self.title)}** {_markdown(self.note)}".strip() + f"\n\n{lines}"

    def latex(self) -> str:
        head, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        caption = _latex(f"{self.title}. {self.note}".strip())
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{columns}}}",
        ]
        return "\n".join([*lines, r"\hline", head, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}", ""])

    def plain(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        pads = [str.ljust] * self.labels + [str.rjust] * len(widths)
        lines = ("  ".join(pad(*cell) for pad, *cell in zip(pads, row, widths, strict=False)) for row in rows)  # type: ignore[arg-type]
        return "\n".join([self.title, *(f"  {line}".rstrip() for line in lines)])


def result_tables(results: Json) -> list[ReportTable]:
    tables = [_systems(results), _confusion(results) if "classes" in results else _regression(results)]
    if results["seeds"]:
        tables.append(_seeds(results))
    for prefix, system in studied(results):
        tables += _study(prefix, system, results["metric"])
    if results["by_speaker"]:
        metric = "uar" if "classes" in results else "mae"
        rows = [[own["speaker"], str(own["clips"]), number(own[metric], metric)] for own in results["by_speaker"]]
        tables.append(ReportTable("speakers", "By speaker", ["speaker", "clips", METRIC_NAMES[metric]], rows))
    note = "SYNTHETIC DATA. " * results["synthetic"] + "Standardised per speaker. " * bool(results["scaling_speakers"])
    return [ReportTable(**vars(table) | {"note": (note + table.note).strip()}) for table in tables]


def studied(results: Json) -> Iterator[tuple[str, Json]]:
    """The systems whose blocks were chosen, each after the prefix of its files. The result's own has none."""
    repeats = {name for family in results["seeds"] for name in family["systems"][1:]}
    for place, system in enumerate(results["systems"], 1):
        if "cells" in system and system["name"] == results["system"]:
            yield "", system
        elif "cells" in system and system["role"] != "control" and system["name"] not in repeats:
            yield f"system{place}_", system


def _figures(entry: Json, metric: str) -> list[str]:
    return [number(entry["dev"], metric), number(entry["score"], metric), span(entry["interval"], metric)]


def _systems(results: Json) -> ReportTable:
    metric, baseline = results["metric"], results["baseline"]
    named = [(system["name"], system["role"], system) for system in results["systems"]]
    if len({choice["system"] for choice in results["choices"]}) > 1:
        named.insert(0, ("the best on dev, fold by fold", "result", results))
    if baseline and len(baseline["systems"]) > 1:
        named.append((baseline_name(baseline), baseline["role"], baseline | {"blocks": []}))
    if results["fusion"]:
        named.append(("fusion", "fusion", results["fusion"] | {"blocks": []}))
    rows = [[name, role, blocks_in_words(entry["blocks"]), *_figures(entry, metric)] for name, role, entry in named]
    rows.append(["chance", "control", "", "", number(results["chance"], metric), ""])
    header = ["system", "role", "blocks", "dev", "test", "interval"]
    note = "Where folds chose differently, the blocks are the commonest choice."
    if speeds := {own["name"]: f"{own['speed']:.0f}×" for own in results["systems"] if "speed" in own}:
        header, rows = [*header, "speed"], [[*row, speeds.get(row[0], "")] for row in rows]
        note += " Speed is in seconds of audio per second."
    return ReportTable("systems", f"Systems, by {METRIC_NAMES[metric]}", header, rows, note, 3)


def _confusion(results: Json) -> ReportTable:
    rows = [
        [name, *map(str, counts), number(results["recall"][name], "uar") if name in results["recall"] else ""]
        for name, counts in zip(results["classes"], results["confusion"], strict=True)
    ]
    return ReportTable("confusion", "Confusion: true class by row", ["", *results["classes"], "recall"], rows)


def _regression(results: Json) -> ReportTable:
    rows = [[METRIC_NAMES[m], number(results[m], m), span(bounds, m)] for m, bounds in results["intervals"].items()]
    return ReportTable("scores", "Scores", ["measure", "test", "interval"], rows)


def _seeds(results: Json) -> ReportTable:
    metric = results["metric"]
    rows = [
        [
            family["systems"][0],
            ", ".join(number(score, metric) for score in family["scores"]),
            number(family["mean"], metric),
            number(family["deviation"], metric),
        ]
        for family in results["seeds"]
    ]
    return ReportTable("seeds", "Spread over training seeds", ["system", "test scores", "mean", "deviation"], rows)


def _study(prefix: str, system: Json, metric: str) -> list[ReportTable]:
    def rows(part: str, first: str) -> list[list[str]]:
        return [
            [str(entry[first]), blocks_in_words(entry["blocks"]), *_figures(entry, metric)] for entry in system[part]
        ]

    name, figures = system["name"], ["dev", "test", "interval"]
    ranked = sorted(system["cells"], key=lambda cell: -cell["dev"])
    combinations = [[blocks_in_words(cell["blocks"]), *_figures(cell, metric)] for cell in ranked]
    titles = {
        "aggregations": (
            "the best layer on dev for each aggregation",
            "aggregation",
            rows("by_aggregation", "aggregation"),
        ),
        "forward_selection": ("sequential forward selection", "step", rows("forward_selection", "step")),
    }
    tables = [
        ReportTable(prefix + file, f"{name}: {title}", [first, "blocks", *figures], body, _LOOKING, 2)
        for file, (title, first, body) in titles.items()
    ]
    return [
        *tables,
        ReportTable(
            f"{prefix}combinations",
            f"{name}: every combination",
            ["blocks", *figures],
            combinations,
            _LOOKING,
        ),
    ]


def _markdown(text: str) -> str:
    flat = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", flat)


def _latex(text: str) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split()))
