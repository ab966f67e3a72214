"""Documents of timed sentences, and their summaries."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pyparaling.base.arrays import Bools, Floats, Ints
from pyparaling.base.audio import Audio
from pyparaling.corpora.clips import Clip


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
