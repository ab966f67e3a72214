"""Vectors in npz and CSV files, as `export` and other tools write them."""

import csv
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pyparaling.io.ark import Entry
from pyparaling.io.cells import column_key, to_number, unescaped
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError

_NOT_VALUES = ("speaker", "label")


@dataclass(frozen=True, slots=True)
class LoadedEntry(Entry):
    values: Floats = field(kw_only=True, repr=False)

    def read(self) -> Floats:
        return self.values


def read_vector_file(path: Path) -> dict[str, Entry]:
    index: dict[str, Entry] = {}
    try:
        for key, values in _of_npz(path) if path.suffix.lower() == ".npz" else _of_csv(path):
            if key in index:
                raise InputError(f"{path}: holds {key} twice; keep one")
            index[key] = LoadedEntry(key, path, len(index), values=np.asarray(values, np.float64).squeeze())
    except (ValueError, TypeError, EOFError, csv.Error, zipfile.BadZipFile) as error:
        wanted = "an npz file needs an array for each key, and a CSV file a key and then numbers in each row"
        raise InputError(f"{path}: cannot be read as vectors; {wanted}") from error
    return index


def _of_npz(path: Path) -> Iterable[tuple[str, Any]]:
    with np.load(path) as stored:
        if "keys" in stored and "vectors" in stored:
            return list(zip(map(str, stored["keys"].astype(str)), stored["vectors"], strict=True))
        return list(stored.items())


def _of_csv(path: Path) -> Iterator[tuple[str, Any]]:
    """The first column holds the keys. A header has names, or pandas' numbers from 0 up."""
    with path.open(encoding="utf-8-sig", newline="") as stream:
        rows = filter(None, csv.reader(stream))
        key, *first = next(rows, [""])
        used = [number for number, name in enumerate(first, 1) if column_key(name) not in _NOT_VALUES]
        numbers = [to_number(first[number - 1].strip()) for number in used]
        if None not in numbers and numbers != list(range(len(used))):
            yield unescaped(key), first
        for row in rows:
            if len(row) != 1 + len(first):
                raise InputError(f"{path}: the row of {row[0]!r} has {len(row)} cells, and the first {1 + len(first)}")
            yield unescaped(row[0]), [row[number] for number in used]
