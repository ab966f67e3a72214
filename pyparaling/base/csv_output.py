"""Writing CSV in which no text is taken for a formula."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from pyparaling.base.cells import escaped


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
