"""Text files and tables, in and out."""

import csv
import io
import math
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from pyparaling.base.errors import InputError, some_of

MAX_TEXT_BYTES = 1 << 30
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_SEPARATORS = ",;\t|"
_HEADER_WITHIN_ROWS = 100
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class NoHeaderError(InputError):
    """No row of a table names the columns that were asked for."""


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # file and row number, for messages
    cells: dict[str, str]  # by folded column name
    decimal_comma: bool = False

    def get(self, column: str) -> str | None:
        return self.cells.get(column_key(column)) or None

    def number(self, column: str) -> float | None:
        return to_number(self.get(column) or "", self.decimal_comma)

    def seconds(self, column: str) -> float | None:
        text = self.get(column)
        if text is None:
            return None
        value = self.number(column)
        if value is None or value < 0:
            raise InputError(f"{self.place}: {column} is {text!r}; write seconds from 0 up, such as 1234.5")
        return value


@dataclass(frozen=True)
class Table:
    header: list[str]  # as written
    rows: list[Row]

    def has(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.header)


def column_key(name: str) -> str:
    return name.strip().casefold()


def to_number(text: str, decimal_comma: bool = False) -> float | None:
    """The value of `text`; None if it is no number, or if it may be read in two ways, as 1,234 may."""
    if decimal_comma or not _THOUSANDS_OR_DECIMALS.fullmatch(text):
        text = text.replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def read_text(path: Path, encoding: str = "utf-8") -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_TEXT_BYTES >> 30} GiB for text; split it")
    remedy = "name its encoding with --encoding, such as cp1252 or utf-16"
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(f"{path}: not {encoding} text; {remedy}") from error
    except LookupError as error:
        raise InputError(f"--encoding: {encoding!r} is not a known encoding") from error
    if "\0" in text:
        raise InputError(f"{path}: not {encoding} text; {remedy}")
    return text


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[str, str]]:
    """The lines that are not blank, each after its place."""
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if line.strip():
            yield f"{path}, line {number}", line.strip()


def read_pairs(path: Path, encoding: str = "utf-8") -> dict[str, str]:
    """A file of Kaldi's kind: on each line a key, then the rest."""
    pairs: dict[str, str] = {}
    for place, line in read_lines(path, encoding):
        key, value = [*line.split(maxsplit=1), ""][:2]
        if pairs.setdefault(key, value) != value:
            raise InputError(f"{place}: {key} is listed twice, with {pairs[key]!r} and {value!r}; keep one")
    return pairs


def write_pairs(path: Path, pairs: Iterable[tuple[str, str]]) -> None:
    # Code point order is the byte order of UTF-8, which Kaldi wants.
    lines = (f"{key} {' '.join(value.splitlines())}".rstrip() + "\n" for key, value in sorted(pairs))
    path.write_text("".join(lines), "utf-8", "surrogateescape")


def read_table(path: Path, required: Sequence[str], encoding: str = "utf-8") -> Table:
    header, rows = open_table(path, required, encoding)
    return Table(header, list(rows))


def open_table(path: Path, required: Sequence[str], encoding: str = "utf-8") -> tuple[list[str], Iterator[Row]]:
    """The first row that names all `required` columns, and the rows below it, one at a time."""
    wanted = set(map(column_key, required))
    for separator, grid in _grids(path, encoding):
        with suppress(csv.Error):  # under a wrong separator, quotation marks need not pair up
            for number, header in zip(range(1, _HEADER_WITHIN_ROWS), grid, strict=False):
                if wanted <= set(map(column_key, header)):
                    header = [name.strip() for name in header]
                    return header, _rows(path, header, enumerate(grid, number + 1), separator)
    raise NoHeaderError(
        f"{path}: no row names the column{'s' * (len(required) > 1)} {some_of(required)}; "
        "add a header, or name your columns with the --*-column options"
    )


def _rows(path: Path, header: list[str], grid: Iterable[tuple[int, list[str]]], separator: str) -> Iterator[Row]:
    names = [column_key(name) for name in header]
    if repeated := sorted({name for name in names if name and names.count(name) > 1}):
        raise InputError(f"{path}: more than one column is named {some_of(repeated)}; rename one")
    try:
        for number, raw in grid:
            cells = [_unquoted(cell.strip()) for cell in raw]
            if not any(cells) or list(map(column_key, cells)) == names:
                continue
            place = f"{path}, row {number}"
            if any(cells[len(names) :]):
                raise InputError(f"{place}: more cells than the header has; quote cells that hold {separator!r}")
            if any(_swallowed_rows(cell, separator, len(names)) for cell in cells):
                raise InputError(f"{place}: a quotation mark opens and swallows the rows below; close or double it")
            yield Row(place, dict(zip(names, cells, strict=False)), separator == ";")
    except csv.Error as error:
        raise InputError(f"{path}: its quotation marks do not pair up ({error})") from error


def _swallowed_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a cell's later lines all have the shape of the table's rows."""
    later = [line for line in cell.split("\n")[1:] if line]
    return bool(separator and later) and all(line.count(separator) >= width - 1 for line in later)


def _grids(path: Path, encoding: str) -> Iterator[tuple[str, Iterator[list[str]]]]:
    """Each way of seeing the file as rows of cells: by sheet, or by separator."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        import openpyxl

        try:
            workbook = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        except (zipfile.BadZipFile, KeyError) as error:
            raise InputError(f"{path}: not a readable workbook; save it again as xlsx or CSV") from error
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some programs state a wrong size
            yield "", (["" if cell is None else str(cell) for cell in row] for row in sheet.values)
        return
    text = read_text(path, encoding)
    for separator in _SEPARATORS:
        yield separator, csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _unquoted(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def normalised(text: str) -> str:
    """One spelling for accents, which macOS and Windows compose differently."""
    return unicodedata.normalize("NFC", text)


def write_rows(stream: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """CSV in which no text is taken for a formula: such a cell gets the apostrophe that spreadsheets use."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_as_text, header))
    writer.writerows(map(_as_text, row) for row in rows)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        write_rows(stream, header, rows)


def _as_text(cell: object) -> object:
    risky = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) and to_number(cell, True) is None
    return f"'{cell}" if risky else cell
