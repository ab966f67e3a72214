"""SENTENCES: a table, lhotse manifests or plain audio, read as timed sentences."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy.ndimage

from pyparaling.audio.loader import read_blocks
from pyparaling.audio.types import AUDIO_SUFFIXES, SAMPLE_RATE, Audio
from pyparaling.data.clips import MAX_CLIPS, DataOptions
from pyparaling.data.loading import load_data
from pyparaling.data.manifests import holds_manifests, read_supervised
from pyparaling.features.spectra import FBANK, FRAMES_PER_SECOND, STEP, WINDOW
from pyparaling.features.vad import speech_segments
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError
from pyparaling.summarize.documents import Sentence
from pyparaling.summarize.table import check_times, open_sentence_table, parse_label

log = logging.getLogger(__name__)

_HEADER = ("document", "start", "end", "speaker", "file", "label")  # for sources that are not tables
_PAUSE_SECONDS, _LONGEST_SECONDS = 0.3, 20.0
_CONVINCING_SECONDS = 1.0  # the detector often takes the onset of a tone or a vowel for a moment of speech
# For cutting by energy, in frames.
_PAUSE, _LONGEST = round(_PAUSE_SECONDS * FRAMES_PER_SECOND), round(_LONGEST_SECONDS * FRAMES_PER_SECOND)
_SHORTEST = 15
_MARGIN = 8  # kept on either side, for soft onsets
_SURROUNDINGS = 3000
_DECIBEL = np.log(10) / 10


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


def cut_at_pauses(audio: Audio) -> list[tuple[float, float]]:
    """Return the start and end of each sentence, in seconds, by voice activity detection."""
    segments = list(speech_segments(read_blocks(audio), min_pause=_PAUSE_SECONDS, max_length=_LONGEST_SECONDS))
    if any(end - start >= _CONVINCING_SECONDS for start, end in segments):
        return [(round(start, 3), round(end, 3)) for start, end in segments]
    log.warning("%s: holds no speech that lasts a second, so it is cut wherever it is quiet", audio.source)
    return _cut_by_energy(audio)


def _cut_by_energy(audio: Audio) -> list[tuple[float, float]]:
    """Audio of even loudness is cut only to limit the length of its pieces."""
    energy = np.concatenate([frames[:, 0].copy() for frames in FBANK.stream(read_blocks(audio))])
    energy = scipy.ndimage.uniform_filter1d(energy.clip(min=0), 3)
    loud = np.flatnonzero(energy > _threshold(energy))
    breaks = np.flatnonzero(np.diff(loud) > _PAUSE)
    runs = zip(np.r_[loud[:1], loud[breaks + 1]].tolist(), np.r_[loud[breaks], loud[-1:]].tolist(), strict=True)
    spans = [(max(a - _MARGIN, 0), min(b + _MARGIN, len(energy))) for a, b in runs if b - a >= _SHORTEST]
    smoothed = scipy.ndimage.uniform_filter1d(energy, _SHORTEST)
    pieces = [piece for span in spans or [(0, len(energy))] for piece in _within_length(*span, smoothed)]
    tail = (WINDOW - STEP) / SAMPLE_RATE
    return [(a / FRAMES_PER_SECOND, round(b / FRAMES_PER_SECOND + tail * (b == len(energy)), 3)) for a, b in pieces]


def _threshold(energy: Floats) -> Floats:
    """Return a threshold for each frame that follows the level around it, so that soft passages are kept."""
    centres = np.arange(0, len(energy), _SURROUNDINGS // 4)
    around = (energy[max(0, centre - _SURROUNDINGS // 2) : centre + _SURROUNDINGS // 2] for centre in centres)
    floor, peak = np.array([np.percentile(part, [5, 95]) for part in around]).T
    level = np.maximum(floor + np.maximum(0.3 * (peak - floor), 6 * _DECIBEL), peak - 35 * _DECIBEL)
    return np.asarray(np.interp(np.arange(len(energy)), centres, level))


def _within_length(first: int, last: int, energy: Floats) -> Iterator[tuple[int, int]]:
    while last - first > _LONGEST:
        earliest, latest = first + _LONGEST // 4, min(first + _LONGEST, last - _LONGEST // 4)
        cut = earliest + int(energy[earliest:latest].argmin())
        yield first, cut
        first = cut
    yield first, last
