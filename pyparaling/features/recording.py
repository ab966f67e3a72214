"""Facts about how a clip was recorded, which say nothing of the voice but may give its label away."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE

HEAD_SECONDS = 20
_FRAME = SAMPLE_RATE // 50
_SILENCE_DB, _ABOVE_NOISE_DB = 30, 6
_NOISE_PERCENTILE = 5
_LOWEST_DB = -110.0  # stands for digital silence
_SILENT_PEAK = 16 / 32768
_FULL_SCALE, _CLIPPED_SHARE = 0.98, 0.002


class Envelope(NamedTuple):
    leading_silence: float  # seconds
    trailing_silence: float
    level: float  # dBFS, of the frames that are not silence
    noise_floor: float  # dBFS, of the quietest frames that are not digital silence
    is_silent: bool
    is_clipped: bool


def measure_envelope(blocks: Iterable[Floats]) -> tuple[Envelope, Floats]:
    """Of a 16 kHz waveform in blocks. Its first `HEAD_SECONDS` are returned too, so that it is decoded only once."""
    head = rest = np.zeros(0, np.float32)
    powers, peak, clipped, total = [np.zeros(0)], 0.0, 0, 0
    for block in filter(len, blocks):
        head = np.concatenate([head, block[: HEAD_SECONDS * SAMPLE_RATE - len(head)]])
        sizes = np.abs(block)
        peak, total = max(peak, float(sizes.max())), total + len(block)
        # Audio that was turned down after clipping keeps its flat tops.
        flat = np.count_nonzero((sizes[1:] == peak) & (block[1:] == block[:-1]))
        clipped += max(int(np.count_nonzero(sizes >= _FULL_SCALE)), int(flat))
        rest = np.concatenate([rest, block])
        whole = len(rest) // _FRAME * _FRAME
        powers.append(rest[:whole].reshape(-1, _FRAME).var(axis=1))
        rest = rest[whole:]
    power = np.concatenate(powers)
    is_silent = peak < _SILENT_PEAK
    quality = is_silent, not is_silent and clipped > _CLIPPED_SHARE * total
    levels = 10 * np.log10(power + 1e-30)
    audible = levels[levels > _LOWEST_DB]
    if not len(audible):
        return Envelope(0.0, 0.0, _LOWEST_DB, _LOWEST_DB, *quality), head
    floor, loud = np.percentile(audible, [_NOISE_PERCENTILE, 99]).tolist()
    # In noise the threshold rises with it, but not so far that a steady vowel would count as silence.
    active = np.flatnonzero(levels >= max(loud - _SILENCE_DB, min(floor + _ABOVE_NOISE_DB, loud - 2 * _ABOVE_NOISE_DB)))
    leading, trailing = (float(frames * _FRAME / SAMPLE_RATE) for frames in (active[0], len(levels) - 1 - active[-1]))
    return Envelope(leading, trailing, float(10 * np.log10(power[active].mean())), floor, *quality), head
