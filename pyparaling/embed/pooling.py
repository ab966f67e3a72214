"""The five pooling functions. They work from running sums, so a clip's frames need not be in memory together."""

from collections.abc import Iterable, Sequence

import numpy as np

from pyparaling.runtime.arrays import Floats, Ints, compiled

# The rows of the sums. Powers are taken of the difference from a clip's first frame, the origin. That keeps them
# small, and exactly zero for a constant unit.
_ORIGIN, _FIRST, _SECOND, _THIRD, _FOURTH, _ABOVE_ZERO = range(6)


class Moments:
    """The running moments of one layer, for several clips. Each pooling function returns shape (clips, width)."""

    def __init__(self, clips: int, width: int) -> None:
        self._sums = np.zeros((clips, 6, width))
        self._counts = np.zeros(clips, np.int64)

    def add(self, frames: Floats, segments: Ints) -> None:
        """`segments` has shape (segments, 2): the index of a clip, and its number of consecutive rows in `frames`."""
        _add(frames, segments, self._sums, self._counts)

    def pooled(self, pool: str) -> Floats:
        """`pool` is the name of one of the next five methods."""
        return np.asarray(getattr(self, pool)(), np.float32)

    def mean(self) -> Floats:
        return self._sums[:, _ORIGIN] + self._average(_FIRST)

    def std(self) -> Floats:
        return np.asarray(np.sqrt(self._variance()))

    def skewness(self) -> Floats:
        shift, variance = self._average(_FIRST), self._variance()
        third = self._average(_THIRD) - shift * (3 * variance + shift * shift)
        return _ratio(third, variance * np.sqrt(variance))

    def kurtosis(self) -> Floats:
        """Pearson's kurtosis, not the excess kurtosis: it is 3 for a Gaussian."""
        shift, variance = self._average(_FIRST), self._variance()
        lower_terms = 4 * self._average(_THIRD) - 3 * shift * (2 * variance + shift * shift)
        return _ratio(self._average(_FOURTH) - shift * lower_terms, variance * variance)

    def zero_ratio(self) -> Floats:
        """The share of frames in which the unit is above zero, as the paper defines it."""
        return self._average(_ABOVE_ZERO)

    def _average(self, row: int) -> Floats:
        return np.asarray(self._sums[:, row] / np.maximum(self._counts, 1)[:, None])

    def _variance(self) -> Floats:
        return np.asarray(np.maximum(self._average(_SECOND) - np.square(self._average(_FIRST)), 0))


def pool_frames(chunks: Iterable[Floats], pools: Sequence[str]) -> list[Floats]:
    """Pool one clip, given as chunks of shape (frames, width). Return a vector for each of `pools`."""
    moments = None
    for chunk in chunks:
        moments = moments or Moments(1, chunk.shape[1])
        moments.add(np.ascontiguousarray(chunk, np.float32), np.array([[0, len(chunk)]]))
    assert moments
    return [moments.pooled(pool)[0] for pool in pools]


def _ratio(numerator: Floats, denominator: Floats) -> Floats:
    return np.asarray(np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0))


@compiled
def _add(frames: Floats, segments: Ints, sums: Floats, counts: Ints) -> None:
    row = 0
    for clip, length in segments:
        _add_segment(frames[row : row + length], sums[clip], counts[clip] == 0)
        counts[clip] += length
        row += length


@compiled
def _add_segment(frames: Floats, sums: Floats, starts_clip: bool) -> None:
    """Add `frames` of shape (frames, width) to one clip's `sums`, which have shape (6, width)."""
    if starts_clip and len(frames):
        sums[_ORIGIN] = frames[0]
    origin, first, second, third, fourth, above = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    unrolled = len(frames) - len(frames) % 4
    for frame in range(0, unrolled, 4):  # unrolled, because the cost lies in reading and writing the sums
        row0, row1, row2, row3 = frames[frame], frames[frame + 1], frames[frame + 2], frames[frame + 3]
        for unit in range(len(origin)):
            base = origin[unit]
            diff0, diff1, diff2, diff3 = row0[unit] - base, row1[unit] - base, row2[unit] - base, row3[unit] - base
            square0, square1, square2, square3 = diff0 * diff0, diff1 * diff1, diff2 * diff2, diff3 * diff3
            first[unit] += diff0 + diff1 + diff2 + diff3
            second[unit] += square0 + square1 + square2 + square3
            third[unit] += square0 * diff0 + square1 * diff1 + square2 * diff2 + square3 * diff3
            fourth[unit] += square0 * square0 + square1 * square1 + square2 * square2 + square3 * square3
        for unit in range(len(origin)):
            above[unit] += (
                np.float32(row0[unit] > 0)
                + np.float32(row1[unit] > 0)
                + np.float32(row2[unit] > 0)
                + np.float32(row3[unit] > 0)
            )
    for row in frames[unrolled:]:
        for unit in range(len(origin)):
            diff = row[unit] - origin[unit]
            first[unit] += diff
            second[unit] += diff * diff
            third[unit] += diff * diff * diff
            fourth[unit] += diff * diff * diff * diff
            above[unit] += row[unit] > 0
