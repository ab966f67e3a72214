"""A table for people to read, and its Markdown, LaTeX and plain forms."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

_LINE_LETTERS, _PADDING_LETTERS, _WRAPPED_LETTERS = 76, 3, 12  # of small type, in the class article
_PAGE_LETTERS, _WORDS_LETTERS = 92, 14  # of a printed page; and the least that a column of words is given
_MANY_COLUMNS = 10
_BOLD = 1.2  # the width of bold letters
_LATEX = {sign: "\\" + sign for sign in "&%$#_{}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}


class Numbers(str):
    """A cell with several numbers, or with a unit. In CSV, each number has a column, named with its suffix."""

    parts: Mapping[str, float]

    @classmethod
    def of(cls, text: str, parts: Mapping[str, float]) -> Self:
        cell = cls(text)
        cell.parts = parts
        return cell


@dataclass(frozen=True)
class ReportTable:
    name: str  # of its files
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    labels: int = 1  # columns of words, before those of numbers
    shares: Sequence[Sequence[float]] = ()  # from 0 to 1, by which a page shades the first cells of numbers
    chosen: int | None = None  # the row that validation chose, which is bold

    def counting(self, unit: str) -> Self:
        """With a note on what its scores count."""
        return replace(self, note=f"Each {unit.removesuffix('s')} counts once. {self.note}".strip())

    def parts(self) -> Iterator[list[int]]:
        """The columns in groups that fit the width of paper. Each group repeats the columns of words."""
        columns = zip(*[self.header] * (not self.has_upright_headings), *self.rows, strict=True)
        widths = [2 + max(map(len, " ".join(column).split()), default=0) for column in columns]
        room = _PAGE_LETTERS - sum(max(width, _WORDS_LETTERS) for width in widths[: self.labels])
        group: list[int] = []
        for column in range(self.labels, len(widths)):
            if group and sum(widths[own] for own in (*group, column)) > room:
                yield [*range(self.labels), *group]
                group = []
            group.append(column)
        yield [*range(self.labels), *group]

    @property
    def is_grid(self) -> bool:
        """A phone shows such a table of short numbers as it is, and stacks the cells of others."""
        return self.labels == 1 and all(len(cell) <= 6 for row in self.rows for cell in row[1:])

    @property
    def has_upright_headings(self) -> bool:
        return self.is_grid and len(self.header) > _MANY_COLUMNS

    @property
    def _whole_note(self) -> str:
        return self.note + " The bold row was chosen on validation data." * (self.chosen is not None)

    def markdown(self) -> str:
        rule = ["---"] * self.labels + ["--:"] * (len(self.header) - self.labels)
        head, *rows = ([_markdown(cell) for cell in row] for row in (self.header, *self.rows))
        if self.chosen is not None:
            rows[self.chosen] = [cell and f"**{cell}**" for cell in rows[self.chosen]]
        lines = "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *rows))
        return f"**{_markdown(self.title)}** {_markdown(self._whole_note)}".strip() + f"\n\n{lines}"

    def csv(self) -> tuple[list[str], list[list[float | str]]]:
        """The header and the rows, with one number in a cell."""
        cells = [
            [cell.parts if isinstance(cell, Numbers) else {"": cell} if cell else {} for cell in row]
            for row in self.rows
        ]
        found = ({suffix: None for row in cells for suffix in row[n]} for n in range(len(self.header)))
        columns = [(n, suffix) for n, suffixes in enumerate(found) for suffix in suffixes or [""]]
        rows = [[row[n].get(suffix, "") for n, suffix in columns] for row in cells]
        return [f"{self.header[n]} {suffix}".strip() for n, suffix in columns], rows

    def latex(self) -> str:
        """For the package booktabs."""
        cells = [list(map(_latex, row)) for row in (self.header, *self.rows)]
        if self.chosen is not None:
            cells[1 + self.chosen] = [cell and rf"\textbf{{{cell}}}" for cell in cells[1 + self.chosen]]
        kinds = ["l"] * self.labels + ["r"] * (len(self.header) - self.labels)
        for column, share in self._wrapped().items():
            kinds[column] = rf"p{{{share:.2f}\linewidth}}"
            for row in cells:
                row[column] = r"\raggedright " + row[column].replace(r"\_", r"\_\allowbreak{}")
        head, *rows = (" & ".join(row) + r" \\" for row in cells)
        columns = "".join(kinds)
        caption, label = _latex(f"{self.title.rstrip('.')}. {self._whole_note}".strip()), re.sub(r"\W+", "_", self.name)
        lines = [r"\begin{table}", r"\centering\small", rf"\caption{{{caption}}}", rf"\label{{tab:{label}}}"]
        lines += [
            r"\medskip",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            head,
            r"\midrule",
            *rows,
            r"\bottomrule",
        ]
        return "\n".join([*lines, r"\end{tabular}", r"\end{table}", ""])

    def _wrapped(self) -> dict[int, float]:
        """If the table is wider than a line of LaTeX, the share of the line that each column of long text gets."""
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        if self.chosen is not None:
            widths = [
                max(width, round(_BOLD * len(cell))) for width, cell in zip(widths, self.rows[self.chosen], strict=True)
            ]
        long = [column for column, width in enumerate(widths[: self.labels]) if width > _WRAPPED_LETTERS]
        excess = sum(widths) + _PADDING_LETTERS * len(widths) - _LINE_LETTERS
        if excess <= 0 or not long:
            return {}
        width = (sum(widths[column] for column in long) - excess) / len(long)
        return dict.fromkeys(long, max(width, _WRAPPED_LETTERS) / _LINE_LETTERS)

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
