"""The extractor for hybrid models.

Deltas and input scaling are linear, so they are folded into the weights of the first layer. That layer then reads 23
static frames (943 values) instead of 15 frames with deltas (1845 values). The folding does not hold for the seven
frames at each edge of a clip, whose windows repeat a frame together with its deltas. These use the original layer.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyparaling.embed.blocks import block_names
from pyparaling.embed.engines import Batch, NetworkExtractor
from pyparaling.embed.extractor import Runtime, Signal
from pyparaling.features.spectra import DELTA_CONTEXT, FBANK, Chunk, chunked, deltas_of_padded
from pyparaling.nnet.stored import CONTEXT, FEATURES, HYBRID_LAYER, STATIC_WINDOW_FRAMES, WINDOW_FRAMES, Network
from pyparaling.runtime.arrays import Floats, Ints, Json

_CHUNK_FRAMES = 4096


class _Segment(NamedTuple):
    """The network's input for consecutive frames of one clip."""

    clip: int
    static_windows: Floats  # (frames, 943), for the folded first layer
    edge_rows: Ints  # (edge frames,): the frames at an edge of the clip
    edge_windows: Floats  # (edge frames, 1845), for the original first layer


class HybridExtractor(NetworkExtractor):
    def __init__(self, network: Network, description: Json, runtime: Runtime) -> None:
        super().__init__(network, description, runtime)
        self.recommended = block_names([min(HYBRID_LAYER, len(self.layers))], ["mean", "std", "zero_ratio"])
        self._mean, self._deviation = network.weights["mean"], network.weights["deviation"]

    def _batches(self, signals: Sequence[Signal]) -> Iterator[Batch]:
        return map(self._joined, _batched(self._segments(signals), self._engine.batch_frames))

    def _segments(self, signals: Sequence[Signal]) -> Iterator[_Segment]:
        bands = FBANK.width
        for clip, signal in enumerate(signals):
            # A last chunk is the whole clip, or is longer than its context. So it holds all of the final edge.
            for chunk in chunked(FBANK.stream(signal), CONTEXT + DELTA_CONTEXT, _CHUNK_FRAMES):
                scaled = (chunk.padded - self._mean[:bands]) / self._deviation[:bands]
                windows = sliding_window_view(scaled.ravel(), STATIC_WINDOW_FRAMES * bands)[::bands]
                yield _Segment(clip, windows, *self._edges(chunk))

    def _edges(self, chunk: Chunk) -> tuple[Ints, Floats]:
        """The chunk's frames at an edge of the clip, and their windows with deltas."""
        count = len(chunk)
        rows = np.arange(count)
        at_start = chunk.is_first & (rows < CONTEXT)
        at_end = chunk.is_last & (rows >= count - CONTEXT)
        rows = rows[at_start | at_end]
        if not len(rows):
            return rows, np.zeros((0, WINDOW_FRAMES * FEATURES), np.float32)
        lowest = CONTEXT if chunk.is_first else None
        highest = count + CONTEXT - 1 if chunk.is_last else len(chunk.padded)
        indices = (rows[:, None] + np.arange(WINDOW_FRAMES)).clip(lowest, highest)
        windows = (deltas_of_padded(chunk.padded)[indices] - self._mean) / self._deviation
        return rows, windows.reshape(len(rows), -1)

    def _joined(self, batch: Sequence[_Segment]) -> Batch:
        """Rows of zeros, and repeated edge frames, may bring it to a suitable size."""
        segments = np.array([(segment.clip, len(segment.static_windows)) for segment in batch])
        starts, step = np.cumsum(segments[:, 1]) - segments[:, 1], self._engine.row_step
        padding = np.zeros((-segments[:, 1].sum() % step, batch[0].static_windows.shape[1]))
        rows = np.concatenate([s.edge_rows + start for s, start in zip(batch, starts, strict=True)], dtype=np.int64)
        edges = np.resize(np.arange(len(rows)), len(rows) + -len(rows) % step)
        return segments, [
            np.concatenate([*(segment.static_windows for segment in batch), padding], dtype=np.float32),
            rows[edges],
            np.concatenate([segment.edge_windows for segment in batch], dtype=np.float32)[edges],
        ]


def _batched(segments: Iterable[_Segment], size: int) -> Iterator[list[_Segment]]:
    """Regroup the segments into batches of `size` frames, which may span several clips."""
    batch: list[_Segment] = []
    free_rows = size
    for clip, windows, rows, edges in segments:
        first = 0
        while first < len(windows):
            last = min(len(windows), first + free_rows)
            within = slice(*np.searchsorted(rows, [first, last]))
            batch.append(_Segment(clip, windows[first:last], rows[within] - first, edges[within]))
            free_rows, first = free_rows - (last - first), last
            if not free_rows:
                yield batch
                batch, free_rows = [], size
    if batch:
        yield batch
