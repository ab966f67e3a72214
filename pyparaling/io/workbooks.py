"""Excel workbooks, read with openpyxl."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path
from typing import Any
from xml.parsers import expat

from pyparaling.io.cells import UnusableCell, unescaped
from pyparaling.io.grids import HEADER_WITHIN_ROWS, Records, check_table_size
from pyparaling.runtime.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_UNPACKED_BYTES = 512 << 20
MAX_COMPRESSION = 100  # spreadsheets reach about 20
_SMALL_BYTES = 8 << 20  # so little may be compressed any amount
_UNNAMED_COLUMNS = 100  # further right, a column without a name is not read
_BATCH_ROWS = 100


def visible_sheets(path: Path) -> list["Sheet"]:
    with _reading(path):
        _check_size(path)
        return [Sheet(path, sheet) for sheet in _load(path, values=True).worksheets if sheet.sheet_state == "visible"]


class Sheet:
    def __init__(self, path: Path, sheet: Any) -> None:
        self.path, self.title, self._sheet = path, str(sheet.title), sheet
        self.place = f"{path}, sheet {self.title!r}, row"
        sheet.reset_dimensions()  # some programs state a wrong size
        self.top = [[_as_text(value) for value in row] for row in islice(sheet.values, HEADER_WITHIN_ROWS)]
        for row in self.top:
            while row and not row[-1]:
                row.pop()

    def below(self, header_index: int) -> tuple[list[str], Records]:
        header = self.top[header_index]
        merged = self._merged_ranges(len(header))
        columns = [index for index, name in enumerate(header) if name or index < _UNNAMED_COLUMNS]
        return [header[index] for index in columns], self._batched(self._records(header_index + 2, columns, merged))

    def _merged_ranges(self, width: int) -> list[str]:
        """Such as B2:B5. This also checks the sheet's size. openpyxl tells both only after it has loaded every cell."""
        ranges, rows, parser = [], count(), expat.ParserCreate(namespace_separator=" ")

        def note(name: str, attributes: dict[str, str]) -> None:
            if name.endswith(" row"):
                check_table_size(self.path, number := next(rows), number * width)
            elif name.endswith(" mergeCell"):
                ranges.append(attributes["ref"])

        parser.StartElementHandler = note
        with _reading(self.path), zipfile.ZipFile(self.path) as archive:
            parser.ParseFile(archive.open(self._sheet._worksheet_path))  # openpyxl does not say this in public
        return ranges

    def _batched(self, records: Records) -> Records:
        """Batches keep the handling of openpyxl's errors and warnings away from the caller's code."""
        while True:
            with _reading(self.path):
                batch = list(islice(records, _BATCH_ROWS))
            if not batch:
                return
            yield from batch

    def _records(self, first: int, columns: list[int], ranges: list[str]) -> Records:
        from openpyxl.cell.read_only import EMPTY_CELL
        from openpyxl.utils import range_boundaries

        merged_until = {(top, left - 1): bottom for left, top, _, bottom in map(range_boundaries, ranges)}
        merged: dict[int, tuple[int, str]] = {}  # for a column: the last row of its merged cell, and the text
        formulas = self._formula_rows(first, columns[-1] + 1)
        formula_number, formula_row, previous = 0, (), None
        for number, row in enumerate(self._sheet.iter_rows(min_row=first, max_col=columns[-1] + 1), first):
            check_table_size(self.path, number - first + 1)
            if row is previous:  # openpyxl fills a gap, perhaps of a million rows, with one empty tuple
                continue
            previous = row
            cells = []
            for index in columns:
                cell = row[index]
                text = "" if cell is EMPTY_CELL else _as_text(cell.value)
                if cell.data_type == "e":
                    text = _unusable(text, f"is the error {text}; correct or empty the cell")
                elif cell is not EMPTY_CELL and cell.value is None and cell.data_type == "n":
                    while formula_number < number:
                        formula_number, formula_row = next(formulas)
                    if formula_row[index] is not None:
                        text = _unusable("", "is a formula with no stored value; open the workbook and save it again")
                if (number, index) in merged_until:
                    merged[index] = merged_until[number, index], text
                cells.append(text)
            if any(cell or isinstance(cell, UnusableCell) for cell in cells):
                for position, index in enumerate(columns):
                    if index in merged and number <= merged[index][0]:
                        cells[position] = merged[index][1]
                yield number, cells

    def _formula_rows(self, first: int, width: int) -> Iterator[tuple[int, Any]]:
        """openpyxl gives either values or formulas, so the sheet is read a second time if a cell lacks its value."""
        sheet = _load(self.path, values=False)[self.title]
        sheet.reset_dimensions()
        yield from enumerate(sheet.iter_rows(min_row=first, max_col=width, values_only=True), first)


def _load(path: Path, values: bool) -> Any:
    import openpyxl

    return openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=values, keep_links=False)


def _check_size(path: Path) -> None:
    """zipfile never unpacks more than a part's stated size."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(part.file_size for part in archive.infolist())
    if unpacked > min(MAX_UNPACKED_BYTES, max(_SMALL_BYTES, MAX_COMPRESSION * path.stat().st_size)):
        raise InputError(
            f"{path}: unpacks to {unpacked >> 20:,} MiB, past the limit of {MAX_UNPACKED_BYTES >> 20} MiB "
            f"or {MAX_COMPRESSION} times its size; save the table as CSV"
        )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about features that would be lost on saving
            yield
    except (InputError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # damage surfaces from zipfile, zlib, the XML parser or openpyxl, as any kind of error
        raise InputError(f"{path}: not a readable workbook; save it as xlsx without a password, or as CSV") from error


def _as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:  # Google Sheets stores 1 as 1.0
        return str(int(value))
    # A time becomes 00:01:02.500000. Excel writes a carriage return as _x000D_.
    return "" if value is None else unescaped(str(value).replace("_x000D_", "").strip())


def _unusable(text: str, cause: str) -> str:
    cell = UnusableCell(text)
    cell.cause = cause
    return cell
