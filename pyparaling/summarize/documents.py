"""Documents of timed sentences, their summaries, and a temporary file that keeps one document at a time in memory."""

import hashlib
import pickle
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import IO, NamedTuple, Self

import numpy as np

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.runtime.errors import InputError

_IN_MEMORY_BYTES = 4 << 20  # a smaller table never touches the disk


class Sentence(NamedTuple):
    document: str
    start: float
    end: float
    speaker: str | None = None
    label: float | None = None  # 1 if it is in the reference summary, else 0
    audio: Audio | None = None
    split: str | None = None
    fold: str | None = None
    text: str | None = None  # shown and scored, but never used to choose
    cells: Sequence[object] = ()  # its row, as the user wrote it
    from_run: bool = False  # whether its cells `score` and `selected` hold what a run writes
    is_speech: bool = True  # else it was cut from audio in which none was found


class Summary(NamedTuple):
    """The result for one document, with one value per sentence."""

    scores: Floats
    selected: Bools


@dataclass(frozen=True)
class Document:
    name: str
    sentences: Sequence[Sentence]  # in time order
    rows: Sequence[int] = ()  # their indices in the input

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[int, Sentence]]) -> Self:
        """Sort one document's sentences by time. Each comes after its index in the input."""
        ordered = sorted(rows, key=lambda row: (row[1].start, row[1].end, row[1].speaker or ""))
        indices, sentences = zip(*ordered, strict=True)
        return cls(sentences[0].document, sentences, indices)

    @cached_property
    def starts(self) -> Floats:
        return np.array([sentence.start for sentence in self.sentences])

    @cached_property
    def ends(self) -> Floats:
        return np.array([sentence.end for sentence in self.sentences])

    @cached_property
    def durations(self) -> Floats:
        return self.ends - self.starts

    @cached_property
    def labels(self) -> Floats:
        """1 or 0 for each sentence, or NaN where it is unlabelled."""
        return np.array([sentence.label for sentence in self.sentences], np.float64)

    @property
    def speakers(self) -> Ints:
        """A speaker number for each sentence. All sentences without a speaker share one number."""
        return np.unique([sentence.speaker or "" for sentence in self.sentences], return_inverse=True)[1]

    @property
    def has_labels(self) -> bool:
        return not np.isnan(self.labels).all()

    @property
    def has_audio(self) -> bool:
        return all(sentence.audio for sentence in self.sentences)

    def clips(self) -> list[Clip]:
        numbered = enumerate(self.sentences)
        return [Clip(f"{self.name}:{number}", sentence.audio) for number, sentence in numbered if sentence.audio]


def group_documents(sentences: Iterable[Sentence]) -> list[Document]:
    """Return the documents in the order in which they first appear."""
    rows = defaultdict(list)
    for index, sentence in enumerate(sentences):
        rows[sentence.document].append((index, sentence))
    return [Document.from_rows(group) for group in rows.values()]


class SentenceSpool:
    """Gives the sentences back in their order, or by document. Rows of different documents may be mixed."""

    def __init__(self, sentences: Iterable[Sentence], file: IO[bytes]) -> None:
        self._file, self._offsets, self._rows = file, array("q", [0]), dict[str, "array[int]"]()
        self.has_audio = False
        state = hashlib.sha256()
        for index, sentence in enumerate(sentences):
            self._append(pickle.dumps(sentence))  # safe, since only this process can reach the file
            self._rows.setdefault(sentence.document, array("i")).append(index)
            self.has_audio |= sentence.audio is not None
            state.update(ascii(sentence).encode())
        self.fingerprint = state.hexdigest()

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[Sentence]:
        return map(self._sentence, range(len(self)))

    def documents(self) -> Iterator[Document]:
        """Yield the documents in the order in which they first appear."""
        for rows in self._rows.values():
            yield Document.from_rows((index, self._sentence(index)) for index in rows)

    def _append(self, record: bytes) -> None:
        try:
            self._file.write(record)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"{tempfile.gettempdir()}: cannot hold a copy of the sentences ({error.strerror}); "
                "free some space, or name another folder in TMPDIR"
            ) from error
        self._offsets.append(self._offsets[-1] + len(record))

    def _sentence(self, index: int) -> Sentence:
        self._file.seek(self._offsets[index])
        sentence: Sentence = pickle.loads(self._file.read(self._offsets[index + 1] - self._offsets[index]))
        return sentence


@contextmanager
def spooled(sentences: Iterable[Sentence]) -> Iterator[SentenceSpool]:
    file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
    try:
        yield SentenceSpool(sentences, file)
    finally:
        with suppress(OSError):  # on a full disk, closing tries the failed write again
            file.close()
