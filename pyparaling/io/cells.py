"""The cells of a table: column names, numbers and times; and CSV output in which no text is taken for a formula."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from pyparaling.io.text import normalised

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_FILE_SUFFIX = re.compile(r"\S(\.[A-Za-z][A-Za-z0-9]{1,3})$")
_PLACEHOLDER = re.compile(r"#?n[/.]?a\.?|<na>|nan|null|\\n|#(?:ref|value|div/0)!|#name\?|-(?:1|9{2,})(?:[.,]0+)?")
_CLOCK = re.compile(r"(?:(?:(\d{1,6}) days?,? )?(\d{1,6}):(?=[0-5]?\d:))?(\d{1,6}):([0-5]?\d(?:[.,]\d+)?)")


class UnusableCell(str):
    """A cell of a workbook that has no proper value. It is an error only if its column is used."""

    cause: str


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """The form in which column names are compared."""
    return normalised(name.strip().casefold())


def to_number(text: str, decimal_comma: bool = False) -> float | None:
    """The value of `text`. None if it is not a number, or if it can be read in two ways, as 1,234 can."""
    if decimal_comma or not has_ambiguous_comma(text):
        text = text.replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def is_placeholder(cell: str) -> bool:
    """Whether spreadsheets, R, pandas, databases or statistics programs write it for a missing value."""
    return _PLACEHOLDER.fullmatch(cell.lower()) is not None


def has_ambiguous_comma(text: str) -> bool:
    return _THOUSANDS_OR_DECIMALS.fullmatch(text) is not None


def shows_decimal_commas(cells: Iterable[str]) -> bool:
    """Whether some number can only have a decimal comma, as 0,5 does, and none has a decimal point."""
    numbers = [cell for cell in cells if ("," in cell or "." in cell) and to_number(cell) is not None]
    return bool(numbers) and not any("." in number for number in numbers)


def to_seconds(text: str, decimal_comma: bool = False) -> float | None:
    """
    >>> [to_seconds(text) for text in ("62.5", "1:02.5", "0:01:02,500", "0 days 00:01:02.500000", "soon")]
    [62.5, 62.5, 62.5, 62.5, None]
    """
    if text == "0 days":  # pandas leaves out the time of day in a column that has only zeros
        return 0.0
    clock = _CLOCK.fullmatch(text) if ":" in text else None
    if clock is None:
        return to_number(text, decimal_comma)
    days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
    return round(((days * 24 + hours) * 60 + minutes) * 60 + seconds, 9)


def file_suffix(cell: str) -> str | None:
    """The extension, if the cell looks like a file's name."""
    match = _FILE_SUFFIX.search(cell[-6:])
    return match[1] if match else None


def escaped(cell: str) -> str:
    """Text that would be taken for a formula gets the apostrophe that spreadsheets use."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) and to_number(cell, True) is None else cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell.startswith(_FORMULA_STARTS, 1) else cell


def write_rows(stream: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_as_text, header))
    writer.writerows(map(_as_text, row) for row in rows)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        write_rows(stream, header, rows)


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Before Python 3.13 the csv module does not quote a carriage return, which would then end the row.
    return escaped(cell).replace("\r\n", "\n").replace("\r", "\n")
