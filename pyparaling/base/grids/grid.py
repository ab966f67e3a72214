"""What the table formats have in common: their interface and their limits."""

from collections.abc import Iterator
from typing import Protocol

from pyparaling.base.errors import InputError
from pyparaling.base.text_files import BLOCK_CHARACTERS, TextFile

MAX_ROWS = 2_000_000
MAX_CELLS = 100_000_000
MAX_LINES = 4 * MAX_ROWS  # with blank lines, and line breaks in cells
MAX_LINE_CHARACTERS = BLOCK_CHARACTERS
HEADER_WITHIN_ROWS = 100

Records = Iterator[tuple[int, list[str]]]  # each row's number in the file, and its trimmed cells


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
