"""The names and labels in an ARFF file, Weka's format, in which the ComParE challenges gave out features until 2017."""

import re
from collections.abc import Collection
from pathlib import Path

from pyparaling.io.cells import column_key
from pyparaling.io.tables import Row, Table
from pyparaling.io.text import read_lines
from pyparaling.runtime.errors import InputError

_QUOTED = r"'(?:\\.|[^'\\])*'|\"(?:\\.|[^\"\\])*\""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|,)\s*({_QUOTED}|[^,]*)")
_NUMERIC = ("numeric", "real", "integer")


def read_arff(path: Path, wanted: Collection[str], encoding: str = "utf-8") -> Table:
    """The table without its features. Of the numeric attributes, it has only the `wanted` ones and the last."""
    lines = ((place, line) for place, line in read_lines(path, encoding) if not line.startswith("%"))
    attributes = []
    for _, line in lines:
        if line.lower().startswith("@data"):
            break
        if match := _ATTRIBUTE.match(line):
            attributes.append((_unquoted(match[1]), match[2].lower().startswith(_NUMERIC)))
    if not attributes:
        raise InputError(f"{path}: declares no @attribute, so it is not an ARFF file")
    keys = set(map(column_key, wanted))
    kept = {  # the name stands first, and the labels are counted from the end
        number and number - len(attributes): name
        for number, (name, is_numeric) in enumerate(attributes)
        if not is_numeric or column_key(name) in keys or number == len(attributes) - 1
    }
    rows = []
    for place, line in lines:
        cells = line.split(",")
        if len(cells) != len(attributes):  # the pattern is slower, and only a quoted comma needs it
            cells = _CELL.findall(line)
        if len(cells) < len(attributes):
            raise InputError(f"{place}: has {len(cells)} values for {len(attributes)} attributes; copy the file again")
        origin, _, position = place.rpartition(" ")
        rows.append(Row(origin, int(position), {column_key(name): _unquoted(cells[n]) for n, name in kept.items()}))
    return Table(list(kept.values()), rows)


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return re.sub(r"\\(['\"\\%])", r"\1", cell[1:-1]) if re.fullmatch(_QUOTED, cell) else cell
