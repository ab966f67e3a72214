"""The bytes of an ark, gzipped or not, behind a reader that a damaged header cannot make allocate memory."""

import gzip
import io
import mmap
import os
import tempfile
import threading
import weakref
import zlib
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, Self

from pyparaling.runtime.errors import InputError

MAX_UNPACKED_BYTES = 1 << 30
_MAX_LINE_BYTES = 1 << 24
_CHUNK_BYTES = 1 << 20
_GZIP_MARK = b"\x1f\x8b"
_UNPACKING = threading.Lock()


class ArkStream:
    """An open ark. In a gzipped one, positions count the unpacked bytes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stream: BinaryIO | mmap.mmap = path.open("rb")
        stat = os.fstat(self._stream.fileno())
        self._size = stat.st_size
        if self.peek(len(_GZIP_MARK)) == _GZIP_MARK:
            self._stream.close()
            with _UNPACKING:
                unpacked = _unpacked(path.absolute(), (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
            self._stream, self._size = unpacked.open(), unpacked.size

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
        if isinstance(self._stream, mmap.mmap):
            end = self._stream.find(b"\n", self.tell(), self.tell() + _MAX_LINE_BYTES)
            line = self._stream.read(_MAX_LINE_BYTES if end < 0 else end + 1 - self.tell())
        else:
            line = self._stream.readline(_MAX_LINE_BYTES)
        if not 0 < len(line) < _MAX_LINE_BYTES:
            raise EOFError
        return line


class _UnpackedArk:
    """A temporary copy without a name. Seeking backwards in the gzip file itself would unpack it again each time."""

    def __init__(self, path: Path) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0
        try:
            with gzip.open(path) as packed:
                while self.size <= MAX_UNPACKED_BYTES and (chunk := packed.read(_CHUNK_BYTES)):
                    self.size += self._file.write(chunk)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path}: the gzip file is damaged or cut short; copy or write it again") from error
        if self.size > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{path}: unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB; unpack it with gunzip first"
            )
        self._file.flush()

    def open(self) -> BinaryIO | mmap.mmap:
        """Each mapping has its own position, so threads can read at the same time."""
        return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) if self.size else io.BytesIO()


@lru_cache(16)
def _unpacked(path: Path, version: tuple[int, ...]) -> _UnpackedArk:
    """`version` only keeps the cache from serving a file that has changed."""
    return _UnpackedArk(path)
