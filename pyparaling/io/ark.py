"""Kaldi's ark files, which hold arrays, and the scp files that index them. No other module imports kaldiio.

kaldiio decodes binary vectors and matrices, compressed or not. Its general readers are not used, because they
unpickle entries and run pipes. It is imported only where it is used, so that a classifier can be served without it.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pyparaling.io.ark_stream import ArkStream
from pyparaling.io.scp import read_scp
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError

_MATRIX_HEADER = struct.Struct("<5sbibi")
_MATRIX_MARK = b"\0BFM "
_INTEGERS_MARK = b"\0B\4"
_FLOATS_MARK = re.compile(rb"\0B([FD][MV]|CM[23]?) ")
_SIZED_INTEGER = np.dtype([("size", "i1"), ("value", "<i4")])
_KEY = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\S+)[ \t]")
_MAX_KEY_BYTES = 4096
_BLOCK_ROWS = 4096
_WRITE_BUFFER_BYTES = 1 << 20
_SPARE_ROWS = 3  # Kaldi lets a range end this far past the last row, because segment times are rounded
_WHOLE = slice(None)


@dataclass(frozen=True, slots=True)
class Entry:
    """The position of one array in an ark, and the part of it that an scp selects."""

    key: str
    path: Path
    offset: int
    rows: slice | None = None
    columns: slice | None = None

    def read(self) -> NDArray[Any]:
        with ArkStream(self.path) as stream:
            return self.read_from(stream)

    def read_from(self, stream: ArkStream) -> NDArray[Any]:
        stream.seek(self.offset)
        array = _read_array(stream, self.key)
        if self.rows is None and self.columns is None:
            return array
        self._check_ranges(array.shape)
        rows = array[self.rows or _WHOLE]
        return (rows[:, self.columns] if self.columns else rows).copy()  # a view would keep the whole matrix alive

    def shape(self) -> tuple[int, int]:
        """The number of rows and columns of a matrix that ArkWriter wrote."""
        with self.path.open("rb") as stream:
            stream.seek(self.offset)
            _, _, rows, _, columns = _MATRIX_HEADER.unpack(stream.read(_MATRIX_HEADER.size))
        return rows, columns

    def blocks(self) -> Iterator[NDArray[Any]]:
        """Yield a float32 matrix in blocks of rows, so that it is never held whole. Other arrays come in one piece."""
        with ArkStream(self.path) as stream:
            stream.seek(self.offset)
            shape = _whole_matrix_shape(stream)
            if shape is None:
                yield self.read_from(stream)
                return
            self._check_ranges(shape)
            rows, row_bytes = range(shape[0])[self.rows or _WHOLE], 4 * shape[1]
            stream.seek(self.offset + _MATRIX_HEADER.size + rows.start * row_bytes)
            for first in range(0, len(rows), _BLOCK_ROWS):
                data = bytearray(stream.read(min(_BLOCK_ROWS, len(rows) - first) * row_bytes))
                block = np.frombuffer(data, "<f4").reshape(-1, shape[1])
                yield np.ascontiguousarray(block[:, self.columns or _WHOLE])

    def _check_ranges(self, shape: tuple[int, ...]) -> None:
        rows_fit = not self.rows or (self.rows.start < shape[0] and self.rows.stop <= shape[0] + _SPARE_ROWS)
        columns_fit = not self.columns or (len(shape) == 2 and self.columns.stop <= shape[1])
        if not (rows_fit and columns_fit):
            raise InputError(
                f"{self.path}: the range of {self.key} lies outside its array of {' × '.join(map(str, shape))} values; "
                "correct the scp, whose ranges count from 0 and include their end"
            )


def read_index(path: Path) -> dict[str, Entry]:
    """The entries of an scp file, or of an ark, by key."""
    if path.suffix.lower() != ".scp":
        return _index_of_ark(path)
    return {key: Entry(key, *location) for key, location in read_scp(path).items()}


def read_entries(entries: Iterable[Entry]) -> Iterator[NDArray[Any]]:
    for path, neighbours in groupby(entries, lambda entry: entry.path):
        with ArkStream(path) as stream:
            yield from (entry.read_from(stream) for entry in neighbours)


def _index_of_ark(path: Path) -> dict[str, Entry]:
    index = {}
    with ArkStream(path) as stream:
        while head := stream.peek(_MAX_KEY_BYTES):
            if head.isspace():
                stream.read(len(head))
                continue
            match = _KEY.match(head)
            if not match:
                raise InputError(f"{path}: not a Kaldi ark; give an ark, or an index whose name ends in .scp")
            key = match[1].decode(errors="replace")
            if key in index:
                raise InputError(f"{path}: holds {key} twice; keep one")
            stream.read(match.end())
            index[key] = Entry(key, path, stream.tell())
            _read_array(stream, key)
    return index


def _whole_matrix_shape(stream: ArkStream) -> tuple[int, int] | None:
    """The shape of the next array, if it is a complete and uncompressed float32 matrix that is not empty."""
    header = stream.peek(_MATRIX_HEADER.size)
    if len(header) < _MATRIX_HEADER.size:
        return None
    mark, row_size, rows, column_size, columns = _MATRIX_HEADER.unpack(header)
    is_matrix = (mark, row_size, column_size) == (_MATRIX_MARK, 4, 4) and min(rows, columns) > 0
    return (rows, columns) if is_matrix and len(header) + 4 * rows * columns <= stream.remaining() else None


def _read_array(stream: ArkStream, key: str) -> NDArray[Any]:
    mark, place = stream.peek(6), f"{stream.path}: the entry {key}"
    if mark.startswith(b"PKL"):
        raise InputError(f"{place} is pickled and could run code; write it as a plain Kaldi array")
    if mark.startswith(b"NPY"):
        raise InputError(f"{place} is in NumPy's format; write it with kaldiio again, without write_function")
    if mark.startswith((b"RIFF", b"fLaC", b"AUDIO")):
        raise InputError(f"{place} is audio, not features; give the folder that holds its wav.scp as DATA")
    try:
        with np.errstate(all="ignore"):  # callers refuse values that are not finite, and name their key
            if mark.startswith(_INTEGERS_MARK):
                return _read_integers(stream)
            if _FLOATS_MARK.match(mark):
                array = np.asarray(_matio().read_matrix_or_vector(stream))
                return array if array.size else array[:0]  # a header may claim any number of empty rows
            return _read_text_array(stream)
    except (AssertionError, EOFError, OverflowError, ValueError) as error:
        raise InputError(f"{place} is cut short or is not a Kaldi array; write the ark again") from error


def _matio() -> Any:
    try:
        from kaldiio import matio
    except ModuleNotFoundError as error:
        raise InputError("ark files need kaldiio, which is not installed; run `pip install kaldiio`") from error
    return matio


def _read_integers(stream: ArkStream) -> NDArray[np.int32]:
    """kaldiio trusts the stated length, and reads the integers one by one, which takes longer than aligning them."""
    (count,) = struct.unpack("<3xi", stream.read(7))
    sized = np.frombuffer(stream.read(count * _SIZED_INTEGER.itemsize), _SIZED_INTEGER)
    if (sized["size"] != 4).any():
        raise ValueError("not a vector of int32")
    return sized["value"].copy()


def _read_text_array(stream: ArkStream) -> NDArray[Any]:
    """kaldiio takes the type from the first number, and so fails on Kaldi's `[ 0 0.5 ]`."""
    line = stream.readline().lstrip(b" \t")
    if not line.startswith(b"["):
        if not line.endswith(b"\n"):
            raise EOFError
        return np.array(line.split(), np.int32)
    line, values, widths = line[1:].rstrip(), bytearray(), set()
    is_vector = line.endswith(b"]")
    while True:
        if row := line.removesuffix(b"]").split():
            values += np.array(row, np.float32).tobytes()
            widths.add(len(row))
        if line.endswith(b"]"):
            break
        line = stream.readline().rstrip()
    if len(widths) > 1:
        raise ValueError("rows of different lengths")
    array = np.frombuffer(values, np.float32)
    return array if is_vector or not widths else array.reshape(-1, widths.pop())


class ArkWriter:
    """Writes an ark and, on closing, its scp. The scp points into `home`, the folder that the ark will be moved to."""

    def __init__(self, path: Path, home: Path | None = None) -> None:
        self._path = path
        self._home = ((home or path.parent) / path.name).absolute()
        self._stream = path.open("wb", _WRITE_BUFFER_BYTES)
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
            self._stream.write(_INTEGERS_MARK + struct.pack("<i", len(array)) + sized.tobytes())
        else:
            _matio().write_array(self._stream, array.astype(np.float32, copy=False))

    def append_rows(self, key: str, rows: Floats) -> None:
        """Add `rows` (frames × columns) to the matrix of `key`, which is the last entry or a new one."""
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
