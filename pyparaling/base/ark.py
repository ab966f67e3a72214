"""Kaldi's ark and scp files. No other module imports kaldiio.

Entries go straight to kaldiio's array readers, because its general ones unpickle entries and run pipes.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from kaldiio import matio
from numpy.typing import NDArray

from pyparaling.base.arrays import Floats
from pyparaling.base.errors import InputError
from pyparaling.base.tables import read_pairs

_LOCATION = re.compile(r"(?P<path>.+?)(:(?P<offset>\d+))?(\[(?P<first>\d+):(?P<last>\d+)\])?")
_MATRIX_HEADER = struct.Struct("<5sbibi")
_MATRIX_MARK = b"\0BFM "
_BLOCK_ROWS = 4096
_MAX_KEY_BYTES = 4096


@dataclass(frozen=True, slots=True)
class Entry:
    """Where an array lies."""

    key: str
    path: Path
    offset: int
    rows: slice | None = None

    def read(self) -> NDArray[Any]:
        with self.path.open("rb") as stream:
            return self.read_from(stream)

    def read_from(self, stream: BinaryIO) -> NDArray[Any]:
        stream.seek(self.offset)
        array = _read_array(stream, self.path, self.key)
        return array if self.rows is None else array[self.rows]

    def shape(self) -> tuple[int, int]:
        """Of a matrix that ArkWriter wrote."""
        with self.path.open("rb") as stream:
            stream.seek(self.offset)
            _, _, rows, _, columns = _MATRIX_HEADER.unpack(stream.read(_MATRIX_HEADER.size))
        return rows, columns

    def blocks(self) -> Iterator[NDArray[Any]]:
        """A matrix in runs of rows, so that a long one is never held whole."""
        with self.path.open("rb") as stream:
            stream.seek(self.offset)
            header = stream.read(_MATRIX_HEADER.size)
            if self.rows or len(header) < _MATRIX_HEADER.size or not header.startswith(_MATRIX_MARK):
                yield self.read_from(stream)
                return
            _, _, rows, _, columns = _MATRIX_HEADER.unpack(header)
            for first in range(0, rows, _BLOCK_ROWS):
                block = np.empty((min(_BLOCK_ROWS, rows - first), columns), np.float32)
                if stream.readinto(block.data) != block.nbytes:
                    raise InputError(f"{self.path}: the entry {self.key} is cut short; write the ark again")
                yield block


def read_index(path: Path) -> dict[str, Entry]:
    """The entries of an scp file, or of an ark."""
    if path.suffix != ".scp":
        return _index_of_ark(path)
    index = {}
    arks: dict[str, Path] = {}
    for key, location in read_pairs(path).items():
        if location.endswith("|") or location.startswith("|"):
            raise InputError(f"{path}: the entry {key} is a command, which is not run; copy it into an ark first")
        match = _LOCATION.fullmatch(location)
        if not match:
            raise InputError(f"{path}: the entry {key} names no ark")
        if match["path"] not in arks:
            arks[match["path"]] = _find_ark(Path(match["path"]), path)
        rows = slice(int(match["first"]), int(match["last"]) + 1) if match["first"] else None
        index[key] = Entry(key, arks[match["path"]], int(match["offset"] or 0), rows)
    return index


def read_entries(entries: Iterable[Entry]) -> Iterator[NDArray[Any]]:
    with ExitStack() as stack:
        current = None
        for entry in entries:
            if entry.path != current:
                stack.close()
                current, stream = entry.path, stack.enter_context(entry.path.open("rb"))
            yield entry.read_from(stream)


def _find_ark(named: Path, scp: Path) -> Path:
    # An ark named like its scp and lying beside it comes first: a copied folder must not read the original.
    beside = scp.with_name(named.name)
    places = [named, *(folder / named for folder in scp.absolute().parents), beside]
    for place in [beside, *places] if named.stem == scp.stem else places:
        if place.is_file():
            return place
    raise InputError(f"{scp}: points into {named}, which does not exist")


def _index_of_ark(path: Path) -> dict[str, Entry]:
    index = {}
    with path.open("rb") as stream:
        while (head := stream.read(_MAX_KEY_BYTES)).strip():
            match = re.match(rb"\s*(\S+) ", head)
            if not match:
                raise InputError(f"{path}: not a Kaldi ark")
            key = match[1].decode(errors="replace")
            if key in index:
                raise InputError(f"{path}: holds {key} twice; keep one")
            index[key] = Entry(key, path, stream.seek(match.end() - len(head), 1))
            _read_array(stream, path, key)
    return index


def _read_array(stream: BinaryIO, path: Path, key: str) -> NDArray[Any]:
    mark = stream.read(3)
    stream.seek(-len(mark), 1)
    if mark == b"PKL":
        raise InputError(f"{path}: the entry {key} is pickled and could run code; write it as a plain Kaldi array")
    try:
        if mark == b"\0B\4":
            return _read_integers(stream)
        if mark.startswith(b"\0B"):
            return np.asarray(_read_floats(stream))
        return _read_text_array(stream)
    except (AssertionError, ValueError, RuntimeError, MemoryError, struct.error) as error:
        raise InputError(f"{path}: the entry {key} is cut short or is no Kaldi array; write the ark again") from error


def _read_floats(stream: BinaryIO) -> Any:
    start = stream.tell()
    header = stream.read(10)
    stream.seek(start)
    array = matio.read_matrix_or_vector(stream)
    # kaldiio returns a vector that the end of the file cut short without a word.
    if array.ndim == 1 and len(array) != struct.unpack("<i", header[6:])[0]:
        raise ValueError("short vector")
    return array


_SIZED_INTEGER = np.dtype([("size", "i1"), ("value", "<i4")])


def _read_integers(stream: BinaryIO) -> NDArray[np.int32]:
    """kaldiio reads these one by one, which takes longer than aligning them."""
    (count,) = struct.unpack("<i", stream.read(7)[3:])
    return np.frombuffer(stream.read(count * _SIZED_INTEGER.itemsize), _SIZED_INTEGER, count)["value"].copy()


def _read_text_array(stream: BinaryIO) -> NDArray[Any]:
    """kaldiio takes the type from the first number, and so fails on Kaldi's `[ 0 0.5 ]`."""
    lines = [stream.readline()]
    if b"[" not in lines[0]:
        if not lines[0].endswith(b"\n"):
            raise ValueError("short line")
        return np.array(lines[0].split(), np.int32)
    while b"]" not in lines[-1]:
        lines.append(stream.readline())
        if not lines[-1]:
            raise ValueError("no closing bracket")
    rows = [line.replace(b"[", b" ").replace(b"]", b" ").split() for line in lines]
    return np.array(rows[0] if len(rows) == 1 else [row for row in rows if row], np.float32)


class ArkWriter:
    """Writes an ark, and on closing its scp, whose paths point to `home`, where the ark will lie."""

    def __init__(self, path: Path, home: Path | None = None) -> None:
        self._path = path
        self._home = ((home or path.parent) / path.name).absolute()
        self._stream = path.open("wb")
        self._offsets: list[tuple[str, int]] = []
        self._open_rows = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()
        lines = (f"{key} {self._home}:{offset}\n" for key, offset in self._offsets)
        with self._path.with_suffix(".scp").open("w", encoding="utf-8", errors="surrogateescape") as scp:
            scp.writelines(lines)

    def write(self, key: str, array: NDArray[Any]) -> None:
        self._start(key)
        if array.dtype.kind == "i":
            sized = np.empty(len(array), _SIZED_INTEGER)
            sized["size"], sized["value"] = 4, array
            self._stream.write(b"\0B\4" + struct.pack("<i", len(array)) + sized.tobytes())
        else:
            matio.write_array(self._stream, array.astype(np.float32, copy=False))

    def append_rows(self, key: str, rows: Floats) -> None:
        """Add rows to the matrix of `key`, which is the last entry or a new one."""
        if not self._offsets or self._offsets[-1][0] != key:
            self._start(key)
            self._open_rows = 0
        self._open_rows += len(rows)
        self._stream.seek(self._offsets[-1][1])
        self._stream.write(_MATRIX_HEADER.pack(_MATRIX_MARK, 4, self._open_rows, 4, rows.shape[1]))
        self._stream.seek(0, 2)
        self._stream.write(np.ascontiguousarray(rows, np.float32).data)

    def copy(self, entry: Entry) -> None:
        for block in entry.blocks():
            (self.append_rows if block.ndim == 2 else self.write)(entry.key, block)

    def _start(self, key: str) -> None:
        self._stream.write(key.encode() + b" ")
        self._offsets.append((key, self._stream.tell()))
