"""The interface and the limits of all table formats, and the simplest of them: JSON lines."""

import json
import re
from collections.abc import Iterator
from typing import Protocol

from pyparaling.io.cells import column_key
from pyparaling.io.text import BLOCK_CHARACTERS, TextFile
from pyparaling.runtime.errors import InputError

MAX_ROWS = 2_000_000
MAX_CELLS = 100_000_000
MAX_LINES = 4 * MAX_ROWS  # with blank lines, and line breaks in cells
MAX_LINE_CHARACTERS = BLOCK_CHARACTERS
HEADER_WITHIN_ROWS = 100

Records = Iterator[tuple[int, list[str]]]  # each row's number in the file, and its trimmed cells
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


class Grid(Protocol):
    """One way to see a file as rows of cells: a sheet of a workbook, or text split at one separator."""

    place: str  # what a row's number follows in a message
    decimal_comma: bool  # whether the format itself implies decimal commas
    top: list[list[str]]  # the first rows, among which the header is

    def below(self, header_index: int) -> tuple[list[str], Records]:
        """The header at this index of `top`, and the rows below it that are not blank."""
        ...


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
            raise InputError(
                f"{file.path}: has more than the limit of {MAX_ROWS:,} rows ({MAX_LINES:,} lines); split it"
            )


class JsonLines:
    decimal_comma = False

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
