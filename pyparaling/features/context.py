"""Features that look at neighbouring frames: Δ and ΔΔ, and windows. Edge frames are repeated, as in Kaldi."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pyparaling.base.arrays import Floats, compiled
from pyparaling.features.spectra import FBANK

DELTA_REACH = 4
_SLOPE = np.arange(-2, 3) / 10
# Rows: the frame itself, Δ and ΔΔ, each as one filter over nine static frames.
DELTA_FILTERS = np.array([np.eye(9)[DELTA_REACH], np.pad(_SLOPE, 2), np.convolve(_SLOPE, _SLOPE)], np.float32)


@dataclass(frozen=True, slots=True)
class Chunk:
    """A run of a clip's frames, with `reach` more on either side."""

    padded: Floats
    reach: int
    first: bool
    last: bool

    def __len__(self) -> int:
        return len(self.padded) - 2 * self.reach


def chunked(blocks: Iterable[Floats], reach: int, size: int = 1024) -> Iterator[Chunk]:
    """Chunks of `size` frames and a last one of the rest, however the blocks were cut."""
    pending: Floats | None = None
    first = True
    for block in blocks:
        pending = np.concatenate([block[:1].repeat(reach, axis=0) if pending is None else pending, block])
        while len(pending) > size + 2 * reach:
            yield Chunk(pending[: size + 2 * reach], reach, first, False)
            pending, first = pending[size:], False
    if pending is not None:
        yield Chunk(np.concatenate([pending, pending[-1:].repeat(reach, axis=0)]), reach, first, True)


def with_deltas(blocks: Iterable[Floats]) -> Iterator[Floats]:
    return (deltas_within(chunk.padded) for chunk in chunked(blocks, DELTA_REACH))


def hybrid_features(signal: Iterable[Floats]) -> Iterator[Floats]:
    """Blocks of frames × 123: filter banks and energy, with Δ and ΔΔ."""
    return with_deltas(FBANK.stream(signal))


def add_deltas(static: Floats) -> Floats:
    return np.concatenate(list(with_deltas([static])))


def deltas_within(padded: Floats) -> Floats:
    """Static, Δ and ΔΔ of all frames but the outer four on either side."""
    return _filtered(padded, DELTA_FILTERS)


@compiled
def _filtered(padded: Floats, filters: Floats) -> Floats:
    count, width = len(padded) - filters.shape[1] + 1, padded.shape[1]
    flat = padded.ravel()
    outputs = np.zeros((len(filters), count * width), np.float32)
    for order in range(len(filters)):
        output = outputs[order]
        for tap in range(filters.shape[1]):
            weight, shifted = filters[order, tap], flat[tap * width :]
            if weight != 0:
                for i in range(count * width):
                    output[i] += weight * shifted[i]
    by_frame = outputs.reshape(len(filters), count, width).transpose(1, 0, 2)
    return np.ascontiguousarray(by_frame).reshape(count, len(filters) * width)
