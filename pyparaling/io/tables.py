"""Reading a table in any format: finding its header, and giving its rows with cells by column name."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pyparaling.io.cells import UnusableCell, column_key, file_suffix, shows_decimal_commas, to_number, to_seconds
from pyparaling.io.grids import JSON_SUFFIXES, Frame, FrameGrid, Grid, JsonLines, Records, delimited_grids
from pyparaling.io.text import TextFile, normalised, read_lines
from pyparaling.io.workbooks import WORKBOOK_SUFFIXES, Sheet, visible_sheets
from pyparaling.runtime.errors import InputError, log, some_of

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", *WORKBOOK_SUFFIXES)
LISTED_COLUMNS = 30  # in a message
_UNREAD_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".pkl", ".sav", ".zip")
_IMPOSSIBLE_SECONDS = 1e15  # larger times would overflow when they are turned into samples
_MISSING_TIME = "NaT"  # as pandas and audformat write it
DataSource = Path | Frame


class NoHeaderError(InputError):
    """No row of a table names the columns that were asked for."""


@dataclass(slots=True)
class Row:
    origin: str  # such as "a.csv, row"
    position: int  # counted from 1, as a spreadsheet shows it
    cells: dict[str, str]  # by `column_key`
    decimal_comma: bool = False  # whether 2,107 is 2.107 in this table

    @property
    def place(self) -> str:
        return f"{self.origin} {self.position}"

    def get(self, column: str) -> str | None:
        cell = self.cells.get(column_key(column))
        if isinstance(cell, UnusableCell):
            raise InputError(f"{self.place}: {column} {cell.cause}")
        return cell or None

    def number(self, column: str) -> float | None:
        return to_number(self.get(column) or "", self.decimal_comma)

    def seconds(self, column: str) -> float | None:
        text = self.get(column)
        if text is None or text == _MISSING_TIME:
            return None
        value = to_seconds(text, self.decimal_comma)
        if value is None or not 0 <= value < _IMPOSSIBLE_SECONDS:
            raise InputError(f"{self.place}: {column} is {text!r}; write a time from 0 up, such as 62.5 or 0:01:02.5")
        return value


@dataclass(frozen=True)
class Table:
    header: list[str]  # as written
    rows: list[Row]

    def has(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.header)


class _Header(NamedTuple):
    grid: Grid
    row: int  # its index in the grid
    known_names: int  # counted up to two, which no title or note has


def read_table(path: Path, required: Sequence[str], encoding: str = "utf-8") -> Table:
    header, rows = open_table(path, required, encoding)
    return Table(header, list(rows))


def open_table(
    path: DataSource, required: Sequence[str | tuple[str, ...]], encoding: str = "utf-8", optional: Collection[str] = ()
) -> tuple[list[str], Iterator[Row]]:
    """The header, and the rows below it, one at a time. The table's size is checked before any row is given.

    The header has all `required` columns; a tuple stands for any one of its names. Where several rows qualify,
    the `optional` columns tell the header from a title.
    """
    choices = [(names,) if isinstance(names, str) else names for names in required]
    grids = _grids(path, encoding)
    headers = [best for grid in grids if (best := _best_header(grid, choices, optional))]
    if not headers:
        raise _no_header(path, [names[0] for names in choices], grids)
    chosen = max(headers, key=lambda header: header.known_names)
    if isinstance(chosen.grid, Sheet):
        _check_other_sheets(path, chosen, headers, grids)
    _warn_of_rows_above(chosen)
    header, records = chosen.grid.below(chosen.row)
    keys = [column_key(name) for name in header]
    if repeated := sorted(key for key, count in Counter(keys).items() if key and count > 1):
        raise InputError(f"{path}: more than one column is named {some_of(repeated)}; rename one")
    return header, _rows(chosen.grid, keys, records)


def read_two_columns(path: Path, encoding: str = "utf-8") -> list[tuple[str, str]]:
    """The first two columns of a table, which needs no header. Text with no other separator is split at spaces."""
    grids = [grid for grid in _grids(path, encoding) if any(len(row) > 1 and row[1] for row in grid.top)]
    if grids:  # further columns hold notes, but a separator that gives just two is the likelier one
        grid = min(grids, key=lambda grid: any(next(filter(any, grid.top))[2:]))
        header, records = grid.below(next(index for index, row in enumerate(grid.top) if any(row)))
        rows = [header, *(cells for _, cells in records)]
        return [(row[0], row[1] if len(row) > 1 else "") for row in rows]
    pairs = []
    for place, line in read_lines(path, encoding):
        cells = line.split()
        if len(cells) != 2:
            raise InputError(f"{place}: does not have two columns; write lines such as anger,angry")
        pairs.append((cells[0], cells[1]))
    return pairs


def _grids(path: DataSource, encoding: str) -> Sequence[Grid]:
    if isinstance(path, Frame):
        return [FrameGrid(path)]
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNREAD_SUFFIXES:
        raise InputError(f"{path}: {suffix} files are not read; save the table as CSV or xlsx")
    if suffix in WORKBOOK_SUFFIXES:
        return visible_sheets(path)
    file = TextFile(path, encoding)
    return [JsonLines(file)] if suffix in JSON_SUFFIXES else delimited_grids(file)


def _best_header(grid: Grid, choices: Sequence[tuple[str, ...]], optional: Collection[str]) -> _Header | None:
    required = [set(map(column_key, names)) for names in choices]
    known = set(map(column_key, optional)) | {column_key(names[0]) for names in choices}
    headers = []
    for index, row in enumerate(grid.top):
        keys = {column_key(cell) for cell in set(row)}
        if all(keys & names for names in required):
            headers.append(_Header(grid, index, min(2, len(keys & known))))
    # A row with a single cell may be a title, such as "Audio".
    return max(headers, key=lambda header: (header.known_names, any(grid.top[header.row][1:])), default=None)


def _no_header(path: DataSource, required: Sequence[str], grids: Sequence[Grid]) -> NoHeaderError:
    def fullest_row(grid: Grid) -> list[str]:
        return max(([cell for cell in row if cell] for row in grid.top[:10]), key=len, default=[])

    found = max(map(fullest_row, grids), key=len, default=[])
    lacking = [name for name in required if column_key(name) not in map(column_key, found)] or required
    if not found:
        seen = "its visible sheets are empty" if str(path).lower().endswith(WORKBOOK_SUFFIXES) else "it is empty"
    else:
        seen = f"the columns found are {some_of((cell[:40] for cell in found), LISTED_COLUMNS)}"
    plural = "s" * (len(lacking) > 1)
    return NoHeaderError(f"{path}: no row names the column{plural} {some_of(lacking)} ({seen}); correct the header")


def _check_other_sheets(path: DataSource, chosen: _Header, headers: Sequence[_Header], grids: Sequence[Grid]) -> None:
    def titles(sheets: Sequence[Grid]) -> str:
        return some_of(repr(sheet.title) for sheet in sheets if isinstance(sheet, Sheet))

    tables = [header.grid for header in headers if header.known_names == chosen.known_names]
    if len(tables) > 1:
        raise InputError(
            f"{path}: the sheets {titles(tables)} each hold a table; "
            "join them in one sheet, or hide all but the one to read"
        )
    if others := [grid for grid in grids if grid is not chosen.grid and any(map(any, grid.top))]:
        log.warning("%s: only the sheet %s is read, and not %s", path, titles([chosen.grid]), titles(others))


def _warn_of_rows_above(header: _Header) -> None:
    """Sorting a sheet can move its header down among the rows."""
    top = header.grid.top
    first_below = next((row for row in top[header.row + 1 :] if any(row)), [])
    suffixes = [(index, suffix) for index, cell in enumerate(first_below) if (suffix := file_suffix(cell))]
    for number, row in enumerate(top[: header.row], 1):
        if any(index < len(row) and file_suffix(row[index]) == suffix for index, suffix in suffixes):
            log.warning("%s %d: names a file, but is not read; move the header above it", header.grid.place, number)
            return


def _rows(grid: Grid, keys: list[str], records: Records) -> Iterator[Row]:
    decimal_comma = grid.decimal_comma or shows_decimal_commas(cell for row in grid.top for cell in row)
    for number, cells in records:
        repeats_header = normalised(cells[0].casefold()) == keys[0] and list(map(column_key, cells)) == keys
        if not repeats_header:
            yield Row(grid.place, number, dict(zip(keys, cells, strict=False)), decimal_comma)
