"""Text files, plain or gzipped, and Kaldi's files of keys and values."""

import gzip
import io
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pyparaling.runtime.errors import InputError

MAX_TEXT_BYTES = 1 << 30
BLOCK_CHARACTERS = 1 << 22


class TextFile:
    """A text file that can be read more than once, even if it is a pipe. Every line end is read as a newline."""

    def __init__(self, path: Path, encoding: str = "utf-8") -> None:
        self.path, self.encoding = path, encoding
        self._piped: bytes | None = None
        if not path.is_file():
            with path.open("rb") as stream:
                self._piped = stream.read(MAX_TEXT_BYTES + 1)
        self._check_size(path.stat().st_size if self._piped is None else len(self._piped))

    def blocks(self) -> Iterator[str]:
        """The text in blocks of `BLOCK_CHARACTERS`. Its unpacked size and its encoding are checked on the way."""
        with self._opened() as (stream, unpacked):
            while block := stream.read(BLOCK_CHARACTERS):
                self._check_size(unpacked.tell())
                if "\0" in block:
                    raise self._not_text(" (it holds NUL characters)")
                yield block

    def lines(self) -> Iterator[str]:
        """The lines with their ends. Read `blocks` first, which checks the file."""
        with self._opened() as (stream, _):
            # Files that were joined with cat have a byte-order mark at the start of each part.
            yield from (line.lstrip("\ufeff") for line in stream)

    @contextmanager
    def _opened(self) -> Iterator[tuple[IO[str], IO[bytes]]]:
        """The text, and the unpacked bytes behind it."""
        raw: IO[bytes] = self.path.open("rb") if self._piped is None else io.BytesIO(self._piped)
        unpacked: Any = gzip.GzipFile(fileobj=raw) if self.path.suffix.lower() == ".gz" else raw
        with raw:
            try:
                stream = io.TextIOWrapper(unpacked, self.encoding)
            except LookupError as error:
                raise InputError(f"--encoding: {self.encoding!r} is not a known encoding") from error
            try:
                yield stream, unpacked
            except UnicodeError as error:
                raise self._not_text() from error
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise InputError(f"{self.path}: not a complete gzip file ({error}); copy it again") from error

    def _check_size(self, size: int) -> None:
        if size > MAX_TEXT_BYTES:
            raise InputError(f"{self.path}: holds more than the limit of {MAX_TEXT_BYTES >> 30} GiB of text; split it")

    def _not_text(self, cause: str = "") -> InputError:
        return InputError(
            f"{self.path}: not {self.encoding} text{cause}; name its encoding with --encoding, such as cp1252 or utf-16"
        )


def read_text(path: Path, encoding: str = "utf-8") -> str:
    return "".join(_checked(path, encoding).lines())


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[str, str]]:
    """The place and the trimmed text of each line that is not blank."""
    name = str(path)
    for number, line in enumerate(_checked(path, encoding).lines(), 1):
        if text := line.strip():
            yield f"{name}, line {number}", text


def _checked(path: Path, encoding: str) -> TextFile:
    """Nothing is kept in memory until the whole file is known to be within the limit."""
    file = TextFile(path, encoding)
    for _ in file.blocks():
        pass
    return file


def read_pairs(path: Path, encoding: str = "utf-8") -> dict[str, str]:
    """A file such as Kaldi's utt2spk: each line has a key, and the rest of the line is its value."""
    pairs: dict[str, str] = {}
    for place, line in read_lines(path, encoding):
        key, value = [*line.split(maxsplit=1), ""][:2]
        if pairs.setdefault(key, value) != value:
            raise InputError(f"{place}: {key} is listed twice, with {pairs[key]!r} and {value!r}; keep one")
    return pairs


def write_pairs(path: Path, pairs: Iterable[tuple[str, str]]) -> None:
    # Code point order is the byte order of UTF-8, which Kaldi wants.
    lines = (f"{key} {' '.join(value.splitlines())}".rstrip() + "\n" for key, value in sorted(pairs))
    path.write_text("".join(lines), "utf-8", "surrogateescape")


def normalised(text: str) -> str:
    """One spelling for accents, which macOS and Windows compose differently."""
    return unicodedata.normalize("NFC", text)
