"""The five aggregations, from sums that are kept as the frames stream past."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyparaling.base.arrays import Floats, Ints, compiled

# Powers are taken of the distance from a clip's first frame. That keeps them small, and a constant unit's at zero.
_ORIGIN, _FIRST, _SECOND, _THIRD, _FOURTH, _ABOVE_ZERO = range(6)
_WIDENED_AT_ONCE = 4


class Moments:
    """Of one layer, for several clips."""

    def __init__(self, clips: int, width: int) -> None:
        self._sums = np.zeros((clips, 6, width))
        self._counts = np.zeros(clips, np.int64)

    def add(self, frames: NDArray[Any], owners: Ints) -> None:
        """`owners` has rows of a clip and its number of frames. uint16 frames are the bits of bfloat16."""
        if frames.dtype == np.uint16:
            _add_bfloat16(frames, owners, self._sums, self._counts)
        else:
            _add(frames, owners, self._sums, self._counts)

    def pooled(self, pool: str) -> Floats:
        return _AGGREGATIONS[pool](self).astype(np.float32)

    def _average(self, row: int) -> Floats:
        return np.asarray(self._sums[:, row] / np.maximum(self._counts, 1)[:, None])

    def mean(self) -> Floats:
        return self._sums[:, _ORIGIN] + self._average(_FIRST)

    def std(self) -> Floats:
        return np.asarray(np.sqrt(self._variance()))

    def skewness(self) -> Floats:
        shift, variance = self._average(_FIRST), self._variance()
        third = self._average(_THIRD) - shift * (3 * variance + shift * shift)
        return _ratio(third, variance * np.sqrt(variance))

    def kurtosis(self) -> Floats:
        """Not the excess: a Gaussian has 3."""
        shift, variance = self._average(_FIRST), self._variance()
        lower = 4 * self._average(_THIRD) - 3 * shift * (2 * variance + shift * shift)
        return _ratio(self._average(_FOURTH) - shift * lower, variance * variance)

    def zero_ratio(self) -> Floats:
        """The share of frames in which the unit is above zero, as the paper has it."""
        return self._average(_ABOVE_ZERO)

    def _variance(self) -> Floats:
        return np.asarray(np.maximum(self._average(_SECOND) - np.square(self._average(_FIRST)), 0))


_AGGREGATIONS: dict[str, Callable[[Moments], Floats]] = {
    method.__name__: method
    for method in (Moments.mean, Moments.std, Moments.skewness, Moments.kurtosis, Moments.zero_ratio)
}


def pool_frames(runs: Iterable[Floats], pools: Sequence[str]) -> list[Floats]:
    """One clip's vector for each of `pools`, from its frames in any number of runs."""
    moments = None
    for run in runs:
        moments = moments or Moments(1, run.shape[1])
        moments.add(np.ascontiguousarray(run, np.float32), np.array([[0, len(run)]]))
    assert moments
    return [moments.pooled(pool)[0] for pool in pools]


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0))


@compiled
def _add(frames: Floats, owners: Ints, sums: Floats, counts: Ints) -> None:
    row = 0
    for clip, length in owners:
        _add_run(frames[row : row + length], sums[clip], counts[clip] == 0)
        counts[clip] += length
        row += length


@compiled
def _add_bfloat16(bits: NDArray[np.uint16], owners: Ints, sums: Floats, counts: Ints) -> None:
    width = bits.shape[1]
    widened = np.empty((_WIDENED_AT_ONCE, width), np.uint32)
    row = 0
    for clip, length in owners:
        for first in range(row, row + length, _WIDENED_AT_ONCE):
            count = min(_WIDENED_AT_ONCE, row + length - first)
            for frame in range(count):
                source, target = bits[first + frame], widened[frame]
                for unit in range(width):
                    target[unit] = np.uint32(source[unit]) << np.uint32(16)
            _add_run(widened.view(np.float32)[:count], sums[clip], counts[clip] == 0)
            counts[clip] += count
        row += length


@compiled
def _add_run(frames: Floats, sums: Floats, starts_clip: bool) -> None:
    if starts_clip and len(frames):
        sums[_ORIGIN] = frames[0]
    origin, first, second, third, fourth, above = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    whole = len(frames) - len(frames) % 4
    for frame in range(0, whole, 4):  # four frames for each visit to the sums, whose traffic is the cost
        w, x, y, z = frames[frame], frames[frame + 1], frames[frame + 2], frames[frame + 3]
        for unit in range(len(origin)):
            a, b, c, d = (
                w[unit] - origin[unit],
                x[unit] - origin[unit],
                y[unit] - origin[unit],
                z[unit] - origin[unit],
            )
            aa, bb, cc, dd = a * a, b * b, c * c, d * d
            first[unit] += a + b + c + d
            second[unit] += aa + bb + cc + dd
            third[unit] += aa * a + bb * b + cc * c + dd * d
            fourth[unit] += aa * aa + bb * bb + cc * cc + dd * dd
        for unit in range(len(origin)):
            above[unit] += (
                np.float32(w[unit] > 0) + np.float32(x[unit] > 0) + np.float32(y[unit] > 0) + np.float32(z[unit] > 0)
            )
    for frame in range(whole, len(frames)):
        w = frames[frame]
        for unit in range(len(origin)):
            a = w[unit] - origin[unit]
            first[unit] += a
            second[unit] += a * a
            third[unit] += a * a * a
            fourth[unit] += a * a * a * a
            above[unit] += w[unit] > 0
