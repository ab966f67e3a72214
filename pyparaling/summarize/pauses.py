"""Cutting plain audio into sentences at its pauses."""

import logging
from collections.abc import Iterator

import numpy as np
import scipy.ndimage

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE, Audio, read_blocks
from pyparaling.features.spectra import FBANK, FRAMES_PER_SECOND, STEP, WINDOW
from pyparaling.features.vad import speech_segments

log = logging.getLogger(__name__)

_PAUSE_SECONDS, _LONGEST_SECONDS = 0.3, 20.0
_CONVINCING_SECONDS = 1.0  # the detector often takes the onset of a tone or a vowel for a moment of speech
# For cutting by energy, in frames.
_PAUSE, _LONGEST = round(_PAUSE_SECONDS * FRAMES_PER_SECOND), round(_LONGEST_SECONDS * FRAMES_PER_SECOND)
_SHORTEST = 15
_MARGIN = 8  # kept on either side, for soft onsets
_SURROUNDINGS = 3000
_DECIBEL = np.log(10) / 10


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
