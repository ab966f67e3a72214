"""SENTENCES: a table, lhotse manifests or plain audio, read as timed sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pyparaling.base.audio import AUDIO_SUFFIXES
from pyparaling.base.errors import InputError
from pyparaling.corpora.clips import MAX_CLIPS
from pyparaling.corpora.data import load_data
from pyparaling.corpora.manifests import holds_manifests, read_supervised
from pyparaling.corpora.options import DataOptions
from pyparaling.summarize.documents import Sentence
from pyparaling.summarize.pauses import cut_at_pauses
from pyparaling.summarize.table import check_times, open_sentence_table, parse_label

_HEADER = ("document", "start", "end", "speaker", "file", "label")  # for sources that are not tables


@dataclass(frozen=True)
class SentenceSource:
    path: Path
    options: DataOptions
    use_audio: bool = True

    def open(self) -> tuple[Sequence[str], Iterator[Sentence]]:
        """Return the names of the sentences' cells, and the sentences one at a time."""
        if not self.path.exists():
            raise InputError(f"{self.path}: no such file or folder")
        if holds_manifests(self.path):
            return _HEADER, self._checked(_from_manifests(self.path, self.options))
        if self.path.is_dir() or self.path.suffix.lower() in AUDIO_SUFFIXES:
            return _HEADER, self._checked(_from_audio(self.path, self.options))
        header, sentences = open_sentence_table(self.path, self.options)
        return header, self._checked(sentences)

    def read(self) -> list[Sentence]:
        return [sentence._replace(cells=()) for sentence in self.open()[1]]

    def _checked(self, sentences: Iterator[Sentence]) -> Iterator[Sentence]:
        count = 0
        for count, sentence in enumerate(sentences, 1):
            if count > MAX_CLIPS:
                raise InputError(f"{self.path}: holds more than the limit of {MAX_CLIPS:,} sentences; split it")
            yield sentence if self.use_audio else sentence._replace(audio=None)
        if not count:
            raise InputError(f"{self.path}: holds no sentences; add a row for each one")


def _from_manifests(source: Path, options: DataOptions) -> Iterator[Sentence]:
    for clip, segment in read_supervised(source, options):
        place, name = f"{source}, {clip.key}", str((segment.custom or {}).get("document", segment.recording_id))
        start, end = segment.start, segment.end
        check_times(start, end, place)
        audio = clip.audio if options.channel is None else replace(clip.audio, channel=options.channel)
        cells = [name, start, end, clip.speaker, audio.source, clip.label]
        label = parse_label(clip.label, place)
        yield Sentence(name, start, end, clip.speaker, label, audio, clip.split, clip.fold, clip.text, cells)


def _from_audio(source: Path, options: DataOptions) -> Iterator[Sentence]:
    for clip in load_data(source, options):
        for span in cut_at_pauses(clip.audio):
            start, end = (clip.audio.start + time for time in span)
            audio = replace(clip.audio, start=start, end=end)
            cells = [clip.key, start, end, clip.speaker, audio.source, None]
            yield Sentence(clip.key, start, end, clip.speaker, audio=audio, cells=cells)
