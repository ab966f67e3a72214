"""The bytes of an ark, gzipped or not, behind a reader that a damaged header cannot make allocate memory."""

import gzip
import io
import os
import zlib
from functools import partial
from pathlib import Path
from typing import IO, BinaryIO, Self

from pyparaling.audio.sources import SourceReader, file_version, temporary_cache, temporary_source
from pyparaling.runtime.errors import InputError

MAX_UNPACKED_BYTES = 1 << 30
_MAX_LINE_BYTES = 1 << 24
_CHUNK_BYTES = 1 << 20
_GZIP_MARK = b"\x1f\x8b"
_unpacked = temporary_cache()  # seeking backwards in a gzip file would unpack it again each time


class ArkStream:
    """An open ark. In a gzipped one, positions count the unpacked bytes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stream: BinaryIO = path.open("rb")
        status = os.fstat(self._stream.fileno())
        self._size = status.st_size
        if self.peek(len(_GZIP_MARK)) == _GZIP_MARK:
            self._stream.close()
            version = path.absolute(), file_version(status)
            copy = _unpacked.get(version, lambda: temporary_source(str(path), partial(_unpack, path)))
            self._stream, self._size = io.BufferedReader(SourceReader(copy)), copy.size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    def tell(self) -> int:
        return self._stream.tell()

    def seek(self, offset: int) -> None:
        self._stream.seek(min(offset, self._size))

    def remaining(self) -> int:
        return self._size - self._stream.tell()

    def peek(self, count: int) -> bytes:
        """Return up to `count` bytes without moving past them."""
        data = self._stream.read(count)
        self._stream.seek(-len(data), os.SEEK_CUR)
        return data

    def read(self, count: int) -> bytes:
        """Return exactly `count` bytes, or raise EOFError."""
        if count < 0 or (count > _CHUNK_BYTES and count > self.remaining()):
            raise EOFError
        data = self._stream.read(count)
        if len(data) < count:
            raise EOFError
        return data

    def readline(self) -> bytes:
        """Return the next line, or raise EOFError if there is none or it is too long to be a row of numbers."""
        line = self._stream.readline(_MAX_LINE_BYTES)
        if not 0 < len(line) < _MAX_LINE_BYTES:
            raise EOFError
        return line


def _unpack(path: Path, copy: IO[bytes]) -> None:
    try:
        with gzip.open(path) as packed:
            while copy.tell() <= MAX_UNPACKED_BYTES and (chunk := packed.read(_CHUNK_BYTES)):
                copy.write(chunk)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: the gzip file is damaged or cut short; copy or write it again") from error
    if copy.tell() > MAX_UNPACKED_BYTES:
        raise InputError(f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB; gunzip it first")
