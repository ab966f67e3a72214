"""The encoded bytes of a recording: a file, an entry of a Kaldi ark or a tar, a command's output, or a URL."""

import hashlib
import io
import os
import re
import shutil
import stat
import subprocess
import tarfile
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any, Generic, Literal, TypeVar

from pyparaling.audio.types import AudioError
from pyparaling.runtime import USER_AGENT
from pyparaling.runtime.errors import InputError

_Cached = TypeVar("_Cached")
SourceType = Literal["file", "command", "url"]  # as lhotse names them
_TEMPORARY_FILES, _TEMPORARY_BYTES = 64, 4 << 30
_URL_TIMEOUT_SECONDS = 60
_IN_ARK = re.compile(r"(?P<archive>.+):(?P<offset>\d+)", re.DOTALL)
_IN_TAR = re.compile(r"(?P<archive>.+?\.tar)[/\\](?P<member>.+)", re.DOTALL)


class SharedCache(Generic[_Cached]):
    """Keeps the values that were used last. Unlike with `lru_cache`, threads that want one value compute it once."""

    def __init__(self, max_count: int, max_bytes: int = 0, size_of: Callable[[_Cached], int] = lambda _: 0) -> None:
        self._max_count, self._max_bytes, self._size_of = max_count, max_bytes, size_of
        self._reset()
        if hasattr(os, "register_at_fork"):  # a child must not inherit a held lock, or share file positions
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._values: OrderedDict[Hashable, _Cached] = OrderedDict()
        self._pending: dict[Hashable, Future[_Cached]] = {}
        self._bytes = 0

    def get(self, key: Hashable, compute: Callable[[], _Cached], refresh: bool = False) -> _Cached:
        ours: Future[_Cached] = Future()
        with self._lock:
            if key in self._values and not refresh:
                self._values.move_to_end(key)
                return self._values[key]
            pending = self._pending.setdefault(key, ours)
        if pending is ours:
            try:
                ours.set_result(compute())
            except BaseException as error:
                ours.set_exception(error)
            with self._lock:
                del self._pending[key]
                self._remove(key)
                if ours.exception() is None:
                    self._add(key, ours.result())
        return pending.result()

    def _add(self, key: Hashable, value: _Cached) -> None:
        self._values[key] = value
        self._bytes += self._size_of(value)
        # Two always stay, because threads work on two recordings at once where one ends and the next begins.
        while len(self._values) > 2 and (len(self._values) > self._max_count or self._bytes > self._max_bytes):
            self._remove(next(iter(self._values)))

    def _remove(self, key: Hashable) -> None:
        if key in self._values:
            self._bytes -= self._size_of(self._values.pop(key))


@dataclass(frozen=True)
class Source:
    """A range of bytes in an open file."""

    name: str  # for messages
    file: IO[bytes]
    offset: int
    size: int
    version: Hashable  # differs whenever the bytes may differ
    is_whole_file: bool = False  # and no other thread has it, so a library may use its descriptor
    lock: threading.Lock = field(default_factory=threading.Lock)

    def read(self, position: int, count: int) -> bytes:
        if position >= self.size:  # a damaged header may point further than a file can seek
            return b""
        with self.lock:
            self.file.seek(self.offset + position)
            return self.file.read(min(count, self.size - position))


class SourceReader(io.RawIOBase):
    """A source as a file object with its own position. It has no name, so a decoder cannot look beside it."""

    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._source.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def temporary_source(name: str, write: Callable[[IO[bytes]], object]) -> Source:
    """Keep what `write` writes in a temporary file, which disappears with the result."""
    try:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            write(file)
            source = Source(name, file, 0, file.seek(0, os.SEEK_END), object())
        except BaseException:
            file.raw.close()  # closing the buffer would try the failed write again
            raise
    except OSError as error:  # this is no AudioError, because --skip-bad must not drop a good clip for a full disk
        raise InputError(
            f"{name}: cannot be unpacked into {tempfile.gettempdir()} ({error.strerror}); "
            "free some space, or set TMPDIR to another folder"
        ) from error
    weakref.finalize(source, file.raw.close)  # closing the buffer would seek, and a forked child shares the position
    return source


def temporary_cache() -> SharedCache[Source]:
    return SharedCache(_TEMPORARY_FILES, _TEMPORARY_BYTES, lambda source: source.size)


_fetched = temporary_cache()
_tar_indexes = SharedCache[Mapping[str, tuple[int, int]]](4096)


@contextmanager
def opened_source(name: str, kind: SourceType) -> Iterator[Source]:
    if kind != "file":
        yield _fetch(name, kind)
        return
    try:
        path, status = _file_behind(name)
        if stat.S_ISFIFO(status.st_mode):
            raise AudioError(f"{name}: is a pipe; save the audio as a file")
        with open(path, "rb", buffering=0) as file:
            offset, size = (0, status.st_size) if path == name else _archive_entry(name, path, file)
            if offset + size > status.st_size:
                raise AudioError(f"{name}: truncated; write the archive again")
            yield Source(name, file, offset, size, (name, file_version(status)), is_whole_file=path == name)
    except OSError as error:
        raise AudioError(f"{name}: {error.strerror}") from error


def source_state(name: str, kind: SourceType) -> str:
    """Text that changes whenever the source does. A command is run, and a URL is fetched, to find out."""
    try:
        if kind == "file":
            status = _file_behind(name)[1]
            return f"{status.st_size} {status.st_mtime_ns}"
        source = _fetch(name, kind, refresh=True)
        return hashlib.file_digest(SourceReader(source), "sha256").hexdigest()
    except (OSError, AudioError):  # reading the audio reports this
        return "unreadable"


def archive_of(name: str) -> str | None:
    """The ark or tar that `name` points into, or None if it is an ordinary path."""
    match = None if os.path.exists(name) else _IN_TAR.fullmatch(name) or _IN_ARK.fullmatch(name)
    return match["archive"] if match and os.path.isfile(match["archive"]) else None


def tar_members(path: str) -> Mapping[str, tuple[int, int]]:
    """The offset and size of each file in an uncompressed tar."""

    def index() -> dict[str, tuple[int, int]]:
        try:
            with tarfile.open(path, "r:") as tar:
                return {member.name: (member.offset_data, member.size) for member in tar if member.isfile()}
        except tarfile.TarError as error:
            raise AudioError(f"{path}: damaged or compressed ({error}); write it again as a plain tar") from error

    return _tar_indexes.get((path, file_version(os.stat(path))), index)


def file_version(status: os.stat_result) -> Hashable:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _file_behind(name: str) -> tuple[str, os.stat_result]:
    try:
        return name, os.stat(name)
    except (FileNotFoundError, NotADirectoryError):
        if archive := archive_of(name):
            return archive, os.stat(archive)
        raise
    except ValueError as error:
        raise AudioError(f"{name!r}: not a valid path") from error


def _archive_entry(name: str, archive: str, file: IO[bytes]) -> tuple[int, int]:
    """The offset and size of the audio that `name` points to."""
    separator, entry = name[len(archive)], name[len(archive) + 1 :]
    if separator != ":":
        members = tar_members(archive)
        entry = entry if entry in members else entry.replace("\\", "/")  # Windows turns the slashes of a path
        if entry not in members:
            raise AudioError(f"{archive}: has no member {entry}")
        return members[entry]
    offset = min(int(entry), os.fstat(file.fileno()).st_size)
    file.seek(offset)
    head = file.read(16)
    if head.startswith(b"RIFF"):
        return offset, 8 + int.from_bytes(head[4:8], "little")
    if head.startswith(b"AUDIO") and len(head) == 16:  # kaldiio's entry for any format: a length, then the file
        end_of_length = 6 + head[5]
        return offset + end_of_length, int.from_bytes(head[6:end_of_length], "little")
    cause = "is pickled and could run code" if head.startswith(b"PKL") else "is not the start of a WAV or FLAC entry"
    raise AudioError(f"{name}: {cause}; write the ark and its scp again")


def _fetch(name: str, kind: SourceType, refresh: bool = False) -> Source:
    write = partial(_run if kind == "command" else _download, name)
    return _fetched.get((kind, name), lambda: temporary_source(name, write), refresh)


def _run(command: str, output: IO[bytes]) -> None:
    shell = ["bash", "-o", "pipefail", "-c", command]
    try:
        run = subprocess.run(shell, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, check=False)
    except (OSError, ValueError) as error:
        raise AudioError(f"the command `{command}` cannot be started: {error}") from error
    if run.returncode:
        message = " ".join(run.stderr.decode(errors="replace").split())[-300:]
        raise AudioError(f"the command `{command}` failed with status {run.returncode}: {message}")


def _download(url: str, output: IO[bytes]) -> None:
    from urllib.request import Request, urlopen

    from lhotse.serialization import open_best

    try:
        # lhotse needs optional packages for any URL, so only cloud storage is left to it.
        is_web = url.startswith(("http://", "https://"))
        request = Request(url, headers=USER_AGENT) if is_web else None
        with urlopen(request, timeout=_URL_TIMEOUT_SECONDS) if request else open_best(url, "rb") as response:
            shutil.copyfileobj(response, output)
    except Exception as error:  # each storage client has its own exceptions
        raise AudioError(f"{url}: cannot be fetched ({' '.join(str(error).split())[:300]})") from error
