"""Plain audio, cut into sentences at its pauses."""

from collections.abc import Iterator

import numpy as np
import scipy.ndimage

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE, Audio, read_blocks
from pyparaling.features.spectra import FBANK, FRAMES_PER_SECOND, STEP, WINDOW

# In frames.
_PAUSE = 30
_SHORTEST = 15
_LONGEST = 2000
_MARGIN = 8  # kept on either side, for soft onsets
_SURROUNDINGS = 3000
_DECIBEL = np.log(10) / 10


def cut_at_pauses(audio: Audio) -> list[tuple[float, float]]:
    """Starts and ends, in seconds. Audio in which nothing stands out is cut only for its length."""
    energy = np.concatenate([frames[:, 0].copy() for frames in FBANK.stream(read_blocks(audio))])
    energy = scipy.ndimage.uniform_filter1d(energy.clip(min=0), 3)
    loud = np.flatnonzero(energy > _threshold(energy))
    breaks = np.flatnonzero(np.diff(loud) > _PAUSE)
    runs = zip(np.r_[loud[:1], loud[breaks + 1]].tolist(), np.r_[loud[breaks], loud[-1:]].tolist(), strict=True)
    spans = [(max(a - _MARGIN, 0), min(b + _MARGIN, len(energy))) for a, b in runs if b - a >= _SHORTEST]
    calm = scipy.ndimage.uniform_filter1d(energy, _SHORTEST)
    pieces = [piece for span in spans or [(0, len(energy))] for piece in _within_length(*span, calm)]
    tail = (WINDOW - STEP) / SAMPLE_RATE
    return [(a / FRAMES_PER_SECOND, round(b / FRAMES_PER_SECOND + tail * (b == len(energy)), 3)) for a, b in pieces]


def _threshold(energy: Floats) -> Floats:
    """Between the floor and the speech around each frame, so that a soft talker after a loud one is still heard."""
    centres = np.arange(0, len(energy), _SURROUNDINGS // 4)
    around = (energy[max(0, centre - _SURROUNDINGS // 2) : centre + _SURROUNDINGS // 2] for centre in centres)
    floor, speech = np.array([np.percentile(part, [5, 95]) for part in around]).T
    level = np.maximum(floor + np.maximum(0.3 * (speech - floor), 6 * _DECIBEL), speech - 35 * _DECIBEL)
    return np.asarray(np.interp(np.arange(len(energy)), centres, level))


def _within_length(first: int, last: int, energy: Floats) -> Iterator[tuple[int, int]]:
    while last - first > _LONGEST:
        earliest, latest = first + _LONGEST // 4, min(first + _LONGEST, last - _LONGEST // 4)
        cut = earliest + int(energy[earliest:latest].argmin())
        yield first, cut
        first = cut
    yield first, last
