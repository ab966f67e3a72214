"""The extractor for hybrid models.

Deltas and input scaling are linear, so they are folded into the weights of the first layer. That layer then reads 23
static frames (943 values) instead of 15 frames with deltas (1845 values). The folding does not hold for the seven
frames at each edge of a clip, whose windows repeat a frame together with its deltas. These use the original layer.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyparaling.embed.blocks import block_names
from pyparaling.embed.engines import Arrays, choose_engine
from pyparaling.embed.extractor import Activations, FrameExtractor, Runtime, Signal
from pyparaling.features.spectra import DELTA_CONTEXT, DELTA_FILTERS, FBANK, Chunk, chunked, deltas_of_padded
from pyparaling.io.stored import Json
from pyparaling.nnet.shapes import CONTEXT, FEATURES, WINDOW_FRAMES
from pyparaling.nnet.stored import Network, Weights
from pyparaling.runtime.arrays import Floats, Ints

_STATIC_CONTEXT = CONTEXT + DELTA_CONTEXT
_STATIC_WINDOW_FRAMES = 2 * _STATIC_CONTEXT + 1
_CHUNK_FRAMES = 4096
_RECOMMENDED_LAYER = 4


class _Segment(NamedTuple):
    """The network's input for consecutive frames of one clip."""

    clip: int
    static_windows: Floats  # (frames, 943), for the folded first layer
    edge_rows: Ints  # (edge frames,): the frames at an edge of the clip
    edge_windows: Floats  # (edge frames, 1845), for the original first layer


class HybridExtractor(FrameExtractor):
    def __init__(self, network: Network, description: Json, runtime: Runtime) -> None:
        self.network, self.description, self.layers = network, description, range(1, network.shape["layers"] + 1)
        self.recommended = block_names([min(_RECOMMENDED_LAYER, len(self.layers))], ["mean", "std", "zero_ratio"])
        self._mean, self._deviation = network.weights["mean"], network.weights["deviation"]
        hidden = {name: array for name, array in network.weights.items() if name.startswith("hidden.")}
        self._engine = choose_engine(replace(network, weights=hidden | _folded(network.weights)), runtime)
        self.precision = self._engine.precision

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        batches = map(self._joined, _batched(self._segments(signals), self._engine.batch_frames))
        for segments, outputs in self._engine.run(batches, [f"layer{layer}" for layer in layers]):
            for layer, values in zip(layers, outputs, strict=True):
                yield Activations(layer, values, segments)

    def _segments(self, signals: Sequence[Signal]) -> Iterator[_Segment]:
        bands = FBANK.width
        for clip, signal in enumerate(signals):
            for chunk in _chunks(FBANK.stream(signal)):
                scaled = (chunk.padded - self._mean[:bands]) / self._deviation[:bands]
                windows = sliding_window_view(scaled.ravel(), _STATIC_WINDOW_FRAMES * bands)[::bands]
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

    def _joined(self, batch: Sequence[_Segment]) -> tuple[Ints, Arrays]:
        """The batch's `segments`, with the engine's inputs. Rows of zeros may bring it to a suitable size."""
        segments = np.array([(segment.clip, len(segment.static_windows)) for segment in batch])
        starts = np.cumsum(segments[:, 1]) - segments[:, 1]
        padding = np.zeros((-segments[:, 1].sum() % self._engine.row_step, batch[0].static_windows.shape[1]))
        return segments, [
            np.concatenate([*(segment.static_windows for segment in batch), padding], dtype=np.float32),
            np.concatenate([s.edge_rows + start for s, start in zip(batch, starts, strict=True)], dtype=np.int64),
            np.concatenate([segment.edge_windows for segment in batch], dtype=np.float32),
        ]


def _folded(weights: Weights) -> Weights:
    """The first layer as one that reads standardised static frames, without deltas."""
    weight, bands, deviation = weights["hidden.0.weight"], FBANK.width, weights["deviation"]
    by_feature = weight.reshape(-1, WINDOW_FRAMES, 3, bands) / deviation.reshape(3, bands)
    filtered = DELTA_FILTERS.T @ by_feature  # (units, frames of the window, filter taps, bands)
    folded = np.zeros((len(weight), _STATIC_WINDOW_FRAMES, bands), np.float32)
    for tap in range(DELTA_FILTERS.shape[1]):
        folded[:, tap : tap + WINDOW_FRAMES] += filtered[:, :, tap]
    # A delta filter sums to zero, so the static mean cancels, and only the deltas' means enter the bias.
    offset = (by_feature[:, :, 1:] * weights["mean"].reshape(3, bands)[1:]).sum(axis=(1, 2, 3))
    folded *= deviation[:bands]
    return {"folded.weight": folded.reshape(len(weight), -1), "folded.bias": weights["hidden.0.bias"] - offset}


def _chunks(frames: Iterable[np.ndarray]) -> Iterator[Chunk]:
    """Split frames into chunks. The last two are joined, so that the clip's final edge lies within one chunk."""
    previous = None
    for chunk in chunked(frames, _STATIC_CONTEXT, _CHUNK_FRAMES):
        if previous and chunk.is_last:
            joined = np.concatenate([previous.padded[: len(previous)], chunk.padded])
            previous = Chunk(joined, _STATIC_CONTEXT, previous.is_first, is_last=True)
            continue
        if previous:
            yield previous
        previous = chunk
    if previous:
        yield previous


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
