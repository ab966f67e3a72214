"""SENTENCES: a table, lhotse manifests or plain audio, as documents of timed sentences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import AUDIO_SUFFIXES, Audio
from pyparaling.base.errors import InputError
from pyparaling.base.tables import column_key, normalised, to_number
from pyparaling.corpora.clips import MAX_CLIPS, Clip, clean_label
from pyparaling.corpora.data import load_data
from pyparaling.corpora.manifests import holds_manifests, read_supervised
from pyparaling.corpora.options import DataOptions
from pyparaling.corpora.table import read_columns, spelled_as_on_disk
from pyparaling.summarize.pauses import cut_at_pauses

MAX_SECONDS = 1_000_000
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True, slots=True)
class Sentence:
    document: str
    start: float
    end: float
    speaker: str | None = None
    label: float | None = None  # 1: in the summary
    audio: Audio | None = None
    split: str | None = None
    fold: str | None = None
    cells: Sequence[object] = ()  # its row, as the user wrote it


@dataclass(frozen=True)
class Document:
    name: str
    sentences: Sequence[Sentence]  # in time order
    rows: Sequence[int] = field(default=(), repr=False)  # their places in the input

    @property
    def starts(self) -> Floats:
        return np.array([sentence.start for sentence in self.sentences])

    @property
    def ends(self) -> Floats:
        return np.array([sentence.end for sentence in self.sentences])

    @property
    def durations(self) -> Floats:
        return self.ends - self.starts

    @property
    def labels(self) -> Floats:
        """NaN where unlabelled."""
        return np.array([sentence.label for sentence in self.sentences], np.float64)

    @property
    def voices(self) -> np.ndarray:
        """A number for each speaker. The sentences of unknown speakers share one."""
        return np.unique([sentence.speaker or "" for sentence in self.sentences], return_inverse=True)[1]

    @property
    def has_audio(self) -> bool:
        return all(sentence.audio for sentence in self.sentences)

    def clips(self) -> list[Clip]:
        return [Clip(f"{self.name}:{n}", own.audio) for n, own in enumerate(self.sentences) if own.audio]


@dataclass(frozen=True)
class Sentences:
    header: Sequence[str]
    rows: Sequence[Sentence]

    def documents(self) -> list[Document]:
        places = defaultdict(list)
        for place, sentence in enumerate(self.rows):
            places[sentence.document].append(place)
        for own in places.values():
            own.sort(key=lambda place: (self.rows[place].start, self.rows[place].end, self.rows[place].speaker or ""))
        return [Document(name, [self.rows[place] for place in own], own) for name, own in places.items()]

    def without_audio(self) -> "Sentences":
        return Sentences(self.header, [replace(sentence, audio=None) for sentence in self.rows])


def read_sentences(source: Path, options: DataOptions) -> Sentences:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    header = ["document", "start", "end", "speaker", "file", "label"]
    if holds_manifests(source):
        found = Sentences(header, list(_from_manifests(source, options)))
    elif source.is_dir() or source.suffix.lower() in AUDIO_SUFFIXES:
        found = Sentences(header, list(_from_audio(source, options)))
    else:
        found = _from_table(source, options)
    if not 0 < len(found.rows) <= MAX_CLIPS:
        raise InputError(f"{source}: holds {len(found.rows):,} sentences; from 1 to {MAX_CLIPS:,} are needed")
    return found


def _from_table(path: Path, options: DataOptions) -> Sentences:
    table, root, sentences = read_columns(path, ["document", "start", "end"], options), path.absolute().parent, []
    files: dict[str, str] = {}
    for row in table.rows:
        document, speaker, file, label, split, part = (
            row.get(options.column(name)) for name in ("document", "speaker", "file", "label", "split", "fold")
        )
        start, end = row.seconds(options.column("start")), row.seconds(options.column("end"))
        if document is None or start is None or end is None:
            raise InputError(f"{row.place}: needs a document, a start and an end; fill the cells or delete the row")
        _check_times(start, end, row.place)
        if file and file not in files:
            files[file] = str(root / spelled_as_on_disk(file, root))
        audio = Audio(files[file], start, end, options.channel) if file else None
        cells = [row.cells.get(column_key(name), "") for name in table.header]
        speaker = speaker and normalised(speaker)
        sentences.append(
            Sentence(normalised(document), start, end, speaker, _label(label, row.place), audio, split, part, cells)
        )
    return Sentences(table.header, sentences)


def _from_manifests(source: Path, options: DataOptions) -> Iterator[Sentence]:
    for clip, segment in read_supervised(source, options):
        place, name = f"{source}, {clip.key}", str((segment.custom or {}).get("document", segment.recording_id))
        _check_times(segment.start, segment.end, place)
        audio = replace(clip.audio, channel=clip.audio.channel if options.channel is None else options.channel)
        cells = [name, segment.start, segment.end, clip.speaker, audio.source, clip.label]
        label = _label(clip.label, place)
        yield Sentence(name, segment.start, segment.end, clip.speaker, label, audio, clip.split, clip.fold, cells)


def _from_audio(source: Path, options: DataOptions) -> Iterator[Sentence]:
    for clip in load_data(source, options):
        for start, end in cut_at_pauses(clip.audio):
            audio = replace(clip.audio, start=clip.audio.start + start, end=clip.audio.start + end)
            cells = [clip.key, audio.start, audio.end, clip.speaker, audio.source, None]
            yield Sentence(clip.key, audio.start, clip.audio.start + end, clip.speaker, audio=audio, cells=cells)


def _check_times(start: float, end: float, place: str) -> None:
    if end < start:
        raise InputError(f"{place}: ends at {end:g} s, before its start at {start:g} s; correct the times")
    if end > MAX_SECONDS:
        raise InputError(f"{place}: ends past the limit of {MAX_SECONDS:,} s; count seconds from the document's start")


def _label(cell: str | None, place: str) -> float | None:
    text = clean_label(cell)
    if text is None:
        return None
    value = _WORDS.get(text.lower(), to_number(text))
    if value not in (0, 1):
        raise InputError(f"{place}: the label is {text!r}; write 1 for a sentence in the summary, and 0 for others")
    return value
