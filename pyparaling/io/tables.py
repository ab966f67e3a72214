"""Reading a table in any format: finding its header, and giving its rows with cells by column name."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pyparaling.io.cells import UnusableCell, column_key, file_suffix, shows_decimal_commas, to_number
from pyparaling.io.grids import JSON_SUFFIXES, DelimitedText, Frame, Grid, JsonLines, Records, Rows
from pyparaling.io.text import TextFile, normalised, read_lines
from pyparaling.io.workbooks import WORKBOOK_SUFFIXES, Sheet, visible_sheets
from pyparaling.runtime.errors import InputError, log, some_of

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", *WORKBOOK_SUFFIXES)
LISTED_COLUMNS = 30  # in a message
_UNREAD_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".pkl", ".sav", ".zip")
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


@dataclass(frozen=True)
class Table:
    header: list[str]  # as written
    rows: list[Row]

    def has(self, column: str) -> bool:
        return column_key(column) in map(column_key, self.header)


class _Fit(NamedTuple):
    """How much a row looks like the header."""

    has_required: bool
    known_names: int  # counted up to two, which no title or note has
    width: int  # with the required names, only whether it has several cells


def read_table(path: Path, required: Sequence[str]) -> Table:
    header, rows = open_table(path, required)
    return Table(header, list(rows))


def open_table(
    path: DataSource,
    required: Sequence[str | tuple[str, ...]],
    encoding: str = "utf-8",
    optional: Collection[str] = (),
    keys_of: Callable[[list[str]], list[str]] = lambda header: list(map(column_key, header)),
) -> tuple[list[str], Iterator[Row]]:
    """The header, and the rows below it, one at a time. The table's size is checked before any row is given.

    The header has all `required` columns; a tuple stands for any one of its names. Where several rows qualify,
    the `optional` columns tell the header from a title. `keys_of` turns the header into the keys of a row's cells.
    """
    choices = [[names] if isinstance(names, str) else names for names in required]
    known = {column_key(name) for name in [*optional, *(names[0] for names in choices)]}

    def fit(row: list[str]) -> _Fit:
        keys = {column_key(cell) for cell in set(row) if cell}
        has_required = all(keys.intersection(map(column_key, names)) for names in choices)
        # A row with a single cell may be a title, such as "Audio". Without a header, the fullest row is shown.
        return _Fit(has_required, min(2, len(keys & known)), any(row[1:]) if has_required else len(keys))

    grids = _grids(path, encoding, lambda rows: max(map(fit, rows), default=()))
    likeliest = {grid: max(grid.top, key=fit, default=[]) for grid in grids}
    found = max(likeliest.values(), key=fit, default=[])
    if not fit(found).has_required:
        raise _no_header(path, [names[0] for names in choices], found)
    grid = _only_table(path, grids, [grid for grid, row in likeliest.items() if fit(row)[:2] == fit(found)[:2]])
    index = grid.top.index(found)
    _warn_of_rows_above(grid, index)
    header, records = grid.below(index)
    keys = keys_of(header)
    if repeated := sorted(key for key, count in Counter(keys).items() if key and count > 1):
        raise InputError(f"{path}: more than one column is named {some_of(repeated)}; rename one")
    return header, _rows(grid, keys, records)


def read_two_columns(path: Path, encoding: str = "utf-8") -> list[tuple[str, str]]:
    """The first two columns of a table, which needs no header. Text with no other separator is split at spaces."""

    def fit(rows: Rows) -> tuple[bool, bool]:
        """Further columns hold notes, but just two are likelier."""
        return any(any(row[1:2]) for row in rows), not any(next(filter(any, rows), [])[2:])

    if grids := [grid for grid in _grids(path, encoding, fit) if fit(grid.top)[0]]:
        grid = max(grids, key=lambda grid: fit(grid.top))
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


def _grids(path: DataSource, encoding: str, fit: Callable[[Rows], tuple[int, ...]]) -> Sequence[Grid]:
    """Only a workbook has several."""
    if isinstance(path, Frame):
        return [path]
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNREAD_SUFFIXES:
        raise InputError(f"{path}: {suffix} files are not read; save the table as CSV or xlsx")
    if suffix in WORKBOOK_SUFFIXES:
        return visible_sheets(path)
    file = TextFile(path, encoding)
    return [JsonLines(file) if suffix in JSON_SUFFIXES else DelimitedText(file, fit)]


def _no_header(path: DataSource, required: Sequence[str], likeliest: list[str]) -> NoHeaderError:
    found = [cell for cell in likeliest if cell]
    lacking = [name for name in required if column_key(name) not in map(column_key, found)] or required
    if not found:
        seen = "its visible sheets are empty" if str(path).lower().endswith(WORKBOOK_SUFFIXES) else "it is empty"
    else:
        seen = f"the columns found are {some_of((cell[:40] for cell in found), LISTED_COLUMNS)}"
    plural = "s" * (len(lacking) > 1)
    return NoHeaderError(f"{path}: no row names the column{plural} {some_of(lacking)} ({seen}); correct the header")


def _only_table(path: DataSource, grids: Sequence[Grid], tables: Sequence[Grid]) -> Grid:
    def titles(sheets: Sequence[Grid]) -> str:
        return some_of(repr(sheet.title) for sheet in sheets if isinstance(sheet, Sheet))

    if len(tables) > 1:
        raise InputError(
            f"{path}: the sheets {titles(tables)} each hold a table; "
            "join them in one sheet, or hide all but the one to read"
        )
    if others := [grid for grid in grids if grid is not tables[0] and any(map(any, grid.top))]:
        log.warning("%s: only the sheet %s is read, and not %s", path, titles(tables), titles(others))
    return tables[0]


def _warn_of_rows_above(grid: Grid, header_index: int) -> None:
    """Sorting a sheet can move its header down among the rows."""
    first_below = next((row for row in grid.top[header_index + 1 :] if any(row)), [])
    suffixes = [(index, suffix) for index, cell in enumerate(first_below) if (suffix := file_suffix(cell))]
    for number, row in enumerate(grid.top[:header_index], 1):
        if any(index < len(row) and file_suffix(row[index]) == suffix for index, suffix in suffixes):
            log.warning("%s %d: names a file, but is not read; move the header above it", grid.place, number)
            return


def _rows(grid: Grid, keys: list[str], records: Records) -> Iterator[Row]:
    has_semicolons = isinstance(grid, DelimitedText) and grid.separator == ";"
    decimal_comma = has_semicolons or shows_decimal_commas(cell for row in grid.top for cell in row)
    for number, cells in records:
        repeats_header = normalised(cells[0].casefold()) == keys[0] and list(map(column_key, cells)) == keys
        if not repeats_header:
            yield Row(grid.place, number, dict(zip(keys, cells, strict=False)), decimal_comma)
