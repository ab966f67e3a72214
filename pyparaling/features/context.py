"""Features that use neighbouring frames: deltas and delta-deltas. Edge frames are repeated, as in Kaldi."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pyparaling.base.arrays import Floats, compiled
from pyparaling.features.spectra import FBANK

DELTA_CONTEXT = 4  # frames of context on each side
_SLOPE = np.arange(-2, 3) / 10
# Shape (3, 9): the static frame, Δ and ΔΔ, each as one filter over nine static frames.
DELTA_FILTERS = np.array([np.eye(9)[DELTA_CONTEXT], np.pad(_SLOPE, 2), np.convolve(_SLOPE, _SLOPE)], np.float32)


@dataclass(frozen=True, slots=True)
class Chunk:
    """Consecutive frames of a clip, with `context` more frames on each side."""

    padded: Floats  # (context + frames + context, features)
    context: int
    is_first: bool  # of its clip
    is_last: bool

    def __len__(self) -> int:
        return len(self.padded) - 2 * self.context


def chunked(stream: Iterable[Floats], context: int, size: int = 1024) -> Iterator[Chunk]:
    """Regroup a stream of (frames, features) arrays into chunks of `size` frames. The last chunk may be shorter."""
    pending: Floats | None = None
    is_first = True
    for frames in stream:
        if pending is None:
            pending = frames[:1].repeat(context, axis=0)
        pending = np.concatenate([pending, frames])
        while len(pending) > size + 2 * context:
            yield Chunk(pending[: size + 2 * context], context, is_first, is_last=False)
            pending, is_first = pending[size:], False
    if pending is not None:
        yield Chunk(np.concatenate([pending, pending[-1:].repeat(context, axis=0)]), context, is_first, is_last=True)


def with_deltas(stream: Iterable[Floats]) -> Iterator[Floats]:
    """Append Δ and ΔΔ to a stream of (frames, features) arrays."""
    return (deltas_of_padded(chunk.padded) for chunk in chunked(stream, DELTA_CONTEXT))


def hybrid_features(signal: Iterable[Floats]) -> Iterator[Floats]:
    """Stream arrays of shape (frames, 123): filter banks and energy, with Δ and ΔΔ."""
    return with_deltas(FBANK.stream(signal))


def add_deltas(static: Floats) -> Floats:
    """From shape (frames, features) to (frames, 3 * features)."""
    return np.concatenate(list(with_deltas([static])))


def deltas_of_padded(padded: Floats) -> Floats:
    """From shape (frames + 8, features) to (frames, 3 * features): the outer frames are only context."""
    return _apply_filters(padded, DELTA_FILTERS)


@compiled
def _apply_filters(padded: Floats, filters: Floats) -> Floats:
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
