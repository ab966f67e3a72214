"""Tables in text: CSV, TSV and JSON lines, and the interface and the limits that workbooks share with them.

The csv module splits the text; this module makes sure that no row is lost or shifted in silence. Spreadsheets quote the
cells of a TSV, and Common Voice does not. A TSV is read as quoted if all its quotation marks stand where a spreadsheet
would put them and no quoted cell swallows its neighbours. Otherwise they are plain text.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Protocol

from pyparaling.io.cells import column_key, file_suffix, unescaped
from pyparaling.io.text import BLOCK_CHARACTERS, TextFile
from pyparaling.runtime.errors import InputError, log

MAX_ROWS = 2_000_000
MAX_CELLS = 100_000_000
MAX_LINES = 4 * MAX_ROWS  # with blank lines, and line breaks in cells
MAX_LINE_CHARACTERS = BLOCK_CHARACTERS
HEADER_WITHIN_ROWS = 100

Rows = list[list[str]]
Records = Iterator[tuple[int, list[str]]]  # each row's number in the file, and its trimmed cells
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class Grid(Protocol):
    """Rows of cells: a text file, a sheet of a workbook, or a table in memory."""

    place: str  # what a row's number follows in a message
    top: Rows  # the first rows, among which the header is

    def below(self, header_index: int) -> tuple[list[str], Records]:
        """The header at this index of `top`, and the rows below it that are not blank."""


def check_table_size(place: object, rows: int, cells: int = 0) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{place}: has more than the limit of {MAX_ROWS:,} rows; split it")
    if cells > MAX_CELLS:
        raise InputError(f"{place}: has more than the limit of {MAX_CELLS:,} cells; delete the columns not needed")


def check_lines(file: TextFile) -> None:
    """Refuse text that has too many lines, or too long a line, before any line is parsed."""
    lines = unfinished = 0
    for block in file.blocks():
        first_end = block.find("\n")
        if unfinished + (len(block) if first_end < 0 else first_end) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{file.path}, line {lines + 1}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters; "
                "put each row on a line of its own"
            )
        unfinished = unfinished + len(block) if first_end < 0 else len(block) - block.rfind("\n") - 1
        lines += block.count("\n")
        if lines > MAX_LINES:
            raise InputError(f"{file.path}: more than the limit of {MAX_ROWS:,} rows or {MAX_LINES:,} lines; split it")


class JsonLines:
    def __init__(self, file: TextFile) -> None:
        check_lines(file)
        rows = sum(1 for line in file.lines() if line.strip())
        check_table_size(file.path, rows)
        self.file, self.place = file, f"{file.path}, line"
        self._names: dict[str, str] = {}  # by column key
        for _, entry in self._entries():
            for name in entry:
                self._names.setdefault(column_key(name), name.strip())
            check_table_size(file.path, rows, rows * len(self._names))
        self.top = [list(self._names.values())]

    def below(self, header_index: int) -> tuple[list[str], Records]:
        return self.top[0], self._records()

    def _records(self) -> Records:
        for number, entry in self._entries():
            by_key = {column_key(name): _as_text(value) for name, value in entry.items()}
            if any(by_key.values()):
                yield number, [by_key.get(key, "") for key in self._names]

    def _entries(self) -> Iterator[tuple[int, dict[str, object]]]:
        # Numbers stay as they were typed. Python and pandas write NaN for a missing value.
        decoder = json.JSONDecoder(
            parse_int=str,
            parse_float=str,
            parse_constant=lambda name: None if name == "NaN" else name,
            object_pairs_hook=_without_repeats,
        )
        for number, line in enumerate(self.file.lines(), 1):
            if not line.strip():
                continue
            try:
                entry = decoder.decode(line.strip())
                if not isinstance(entry, dict):
                    raise ValueError("it has no braces around it")
                if "\\u" in line and any(_NOT_TEXT.search(name + _as_text(value)) for name, value in entry.items()):
                    raise ValueError("an escape in it is not a character")
            except (ValueError, RecursionError) as error:
                cause = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
                raise InputError(
                    f"{self.place} {number}: not a JSON object ({cause}); "
                    'write one on each line, such as {"file": "a.wav", "label": "sad"}'
                ) from error
            yield number, entry


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len({column_key(name) for name, _ in pairs}) < len(pairs):
        raise ValueError("it has a key twice")
    return dict(pairs)


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value, ensure_ascii=False)


@dataclass(eq=False)
class Frame:
    """A table in memory, such as a data frame, with its cells as text. Its rows are counted from 0."""

    header: list[str]
    rows: Rows = field(repr=False)
    title: str = "the data frame"
    audio_column: str | None = None  # the key of the column that held audio itself, and now names temporary files
    # For each of those, the path that came with it.
    origins: Mapping[str, str] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.place, self.top = f"{self.title}, row", [self.header]

    def __str__(self) -> str:
        return self.title

    def below(self, header_index: int) -> tuple[list[str], Records]:
        return self.header, ((number, row) for number, row in enumerate(self.rows) if any(row))


class _QuotingError(InputError):
    """The text cannot be read with quotation marks around its cells."""


class DelimitedText:
    def __init__(self, file: TextFile, fit: Callable[[Rows], tuple[int, ...]]) -> None:
        """The separator and the quoting are those that give the first lines the best `fit`."""
        check_lines(file)
        self.file, self.place = file, f"{file.path}, row"
        head = next(file.blocks(), "").replace("\ufeff", "")
        self._lines = head.split("\n", HEADER_WITHIN_ROWS)[:HEADER_WITHIN_ROWS]
        separators = "\t,;|" if ".tsv" in file.path.name.lower() else ",;\t|"
        dialects = [*((separator, True) for separator in separators), ("\t", False)]
        self.separator, self.quoted = max(dialects, key=lambda dialect: fit(self._first_rows(*dialect)))
        self.top = self._first_rows(self.separator, self.quoted)
        cell = rf' *"[^"]*(?:""[^"]*)*" *|[^"{self.separator}\n]*'
        self._well_quoted = re.compile(rf"(?:{cell})(?:[{self.separator}](?:{cell}))*\n?")

    def below(self, header_index: int) -> tuple[list[str], Records]:
        header = self.top[header_index]
        as_typed = [cell.strip() for cell in self._lines[header_index].split("\t")]
        may_be_unquoted = self.separator == "\t" and header == as_typed
        try:
            self._check(header_index, strict=may_be_unquoted)
        except _QuotingError:
            if not may_be_unquoted:
                raise
            self.quoted = False
            self._check(header_index, strict=False)
        return header, self._records(header_index)

    def _first_rows(self, separator: str, quoted: bool) -> Rows:
        rows = []
        with suppress(csv.Error):  # quotation marks need not pair up, and `below` names the row where they must
            for cells in self._split((line + "\n" for line in self._lines), separator, quoted):
                rows.append([cell.strip() for cell in cells])
        return rows

    def _split(self, lines: Iterable[str], separator: str, quoted: bool) -> Iterator[list[str]]:
        if quoted:
            return csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE)

    def _check(self, header_index: int, strict: bool) -> None:
        """Go through the file once, for its size and its quotation marks. `strict` allows no stray mark at all."""
        row_lines: list[str] = []

        def remembered_lines() -> Iterator[str]:
            for line in chain(self.file.lines(), ["\n"]):  # a cell that is still open at the end takes in this line
                row_lines.append(line)
                yield line

        width = len(self.top[header_index])
        number = rows = cell_count = 0
        try:
            for number, cells in enumerate(self._split(remembered_lines(), self.separator, self.quoted), 1):
                if number > header_index + 1 and any(cells):
                    rows += 1
                    if not self.quoted:
                        self._check_unquoted(number, cells, width)
                    elif '"' in row_lines[0]:
                        self._check_quoted(number, row_lines, len(cells), width, strict)
                cell_count += len(cells)
                check_table_size(self.file.path, rows, cell_count)
                row_lines.clear()
        except csv.Error as error:
            raise _QuotingError(
                f"{self.place} {number + 1}: a cell is longer than the limit of {csv.field_size_limit():,} characters; "
                "shorten it, or close the quotation mark that opens it"
            ) from error

    def _check_quoted(self, number: int, lines: list[str], cell_count: int, width: int, strict: bool) -> None:
        has_stray_mark = (strict or len(lines) > 1) and not self._well_quoted.fullmatch("".join(lines))
        joins_cells = cell_count < width == lines[0].count(self.separator) + 1
        if has_stray_mark or joins_cells or self._are_rows(lines, width):
            raise _QuotingError(
                f"{self.place} {number}: a quotation mark opens a cell that swallows the cells or rows after it; "
                "close it, or put the cell in quotation marks and double those inside"
            )

    def _are_rows(self, lines: list[str], width: int) -> bool:
        """Whether the lines that a quoted cell joins are really rows: they name files, or they have all columns."""
        if len(lines) == 1:
            return False
        rows = [[cell.strip(' \n"') for cell in line.split(self.separator)] for line in lines if line.strip()]
        file_names = Counter(index for row in rows for index, cell in enumerate(row) if file_suffix(cell))
        if file_names and max(file_names.values()) > 1:
            return True
        return file_names.total() != 1 and len(rows) > 1 and all(len(row) >= width > 1 for row in rows)

    def _check_unquoted(self, number: int, cells: list[str], width: int) -> None:
        """A piece of a quoted cell must not pass for a row."""
        if len(cells) != width and any(cell.count('"') % 2 and '"' in (cell[0], cell[-1]) for cell in cells):
            raise InputError(
                f"{self.place} {number}: has a lone quotation mark and {len(cells)} cells, where the header has "
                f"{width}; quote either every cell that holds a quotation mark, or none"
            )

    def _records(self, header_index: int) -> Records:
        header = self.top[header_index]
        named_width = max((index + 1 for index, name in enumerate(header) if name), default=0)
        widths: Counter[int] = Counter()
        first_row: dict[int, int] = {}  # of each width
        rows = enumerate(self._split(self.file.lines(), self.separator, self.quoted), 1)
        for number, raw in islice(rows, header_index + 1, None):
            cells = [unescaped(cell) if cell[:1] == "'" else cell for cell in map(str.strip, raw)]
            if not any(cells):
                continue
            if any(cells[len(header) :]):
                raise InputError(
                    f"{self.place} {number}: more cells than the header has; quote cells that hold {self.separator!r}"
                )
            widths[len(cells)] += 1
            first_row.setdefault(len(cells), number)
            yield number, cells
        # A separator at the end of every row shifts nothing. At the end of a few, it may come from within a cell.
        uneven = [width for width in widths if width < named_width or (width > len(header) and len(widths) > 1)]
        if uneven:
            log.warning(
                "%s %d: has %d cell(s), where the header has %d (%d such row(s)); check that no cell is shifted",
                *(self.place, first_row[uneven[0]], uneven[0], len(header), sum(widths[width] for width in uneven)),
            )
