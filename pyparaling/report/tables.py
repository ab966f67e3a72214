"""A table for people to read, and its Markdown, LaTeX and plain forms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

_LATEX = {sign: "\\" + sign for sign in "&%$#_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}


@dataclass(frozen=True)
class ReportTable:
    name: str  # of its files
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    labels: int = 1  # columns of words, before those of numbers

    def counting(self, unit: str) -> Self:
        """With a note on what its scores count."""
        return replace(self, note=f"Each {unit.removesuffix('s')} counts once. {self.note}".strip())

    def markdown(self) -> str:
        rule = ["---"] * self.labels + ["--:"] * (len(self.header) - self.labels)
        head, *rows = ([_markdown(cell) for cell in row] for row in (self.header, *self.rows))
        lines = "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *rows))
        return f"**{_markdown(self.title)}** {_markdown(self.note)}".strip() + f"\n\n{lines}"

    def latex(self) -> str:
        head, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        caption = _latex(f"{self.title}. {self.note}".strip())
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
        return "\n".join([*lines, r"\hline", head, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}", ""])

    def plain(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        pads = [str.ljust] * self.labels + [str.rjust] * len(widths)
        lines = ("  ".join(pad(*cell) for pad, *cell in zip(pads, row, widths, strict=False)) for row in rows)  # type: ignore[arg-type]
        return "\n".join([self.title, *(f"  {line}".rstrip() for line in lines)])


def _markdown(text: str) -> str:
    flat = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", flat)


def _latex(text: str) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split()))
