"""The extractor for hybrid models.

Deltas and input scaling are linear, so they are folded into the weights of the first layer. That layer then reads 23
static frames (943 values) instead of 15 frames with deltas (1845 values). The folding does not hold for the seven
frames at each edge of a clip, whose windows repeat a frame together with its deltas. These use the original layer.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.stored import Json
from pyparaling.embed.blocks import block_names
from pyparaling.embed.dense import BATCH_FRAMES, Dense, as_array, padded_batch_size
from pyparaling.embed.extractor import Activations, FrameExtractor, Runtime, Signal
from pyparaling.embed.int8 import Int8Dense, choose_precision
from pyparaling.features.context import DELTA_CONTEXT, DELTA_FILTERS, Chunk, chunked, deltas_of_padded
from pyparaling.features.spectra import FBANK
from pyparaling.nnet.devices import choose_device
from pyparaling.nnet.hybrid import CONTEXT, FEATURES, WINDOW_FRAMES, Hybrid, window_view

_STATIC_CONTEXT = CONTEXT + DELTA_CONTEXT
_STATIC_WINDOW_FRAMES = 2 * _STATIC_CONTEXT + 1
_CHUNK_FRAMES = 4096
_RECOMMENDED_LAYER = 4


class _Segment(NamedTuple):
    """The network's input for consecutive frames of one clip."""

    clip: int
    static_windows: Tensor  # (frames, 943), for the folded first layer
    edge_rows: Ints  # (edge frames,): the frames at an edge of the clip
    edge_windows: Floats  # (edge frames, 1845), for the original first layer


class HybridExtractor(FrameExtractor):
    def __init__(self, network: Hybrid, description: Json, runtime: Runtime) -> None:
        self.description, self.layers = description, range(1, len(network.hidden) + 1)
        self.recommended = block_names([min(_RECOMMENDED_LAYER, len(self.layers))], ["mean", "std", "zero_ratio"])
        self._device = choose_device(runtime.device)
        self.precision = choose_precision(runtime.precision, self._device)
        self._dtype = torch.float32 if self.precision == "float32" else torch.bfloat16
        self._mean, self._deviation = network.mean.numpy(), network.deviation.numpy()
        parameters = [(layer.weight.detach(), layer.bias.detach()) for layer in network.layers()]
        # The first layer is never quantised: deltas are small differences, which eight bits cannot resolve.
        self._dense = [
            Int8Dense(*layer) if self.precision == "int8" and depth else Dense(*layer, self._dtype, self._device)
            for depth, layer in enumerate(parameters)
        ]
        self._folded = Dense(*self._fold(*parameters[0]), self._dtype, self._device)

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        for batch in _batched(self._segments(signals)):
            segments = np.array([(segment.clip, len(segment.static_windows)) for segment in batch])
            values = self._first_layer(batch)
            for layer in range(1, max(layers) + 1):
                if layer > 1:
                    values = self._dense[layer - 1](values)
                if layer in layers:
                    yield Activations(layer, as_array(values), segments)

    def _fold(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Turn the first layer into one that reads standardised static frames, without deltas."""
        bands, taps = FBANK.width, DELTA_FILTERS.shape[1]
        by_feature = weight.reshape(-1, WINDOW_FRAMES, 3, bands) / torch.from_numpy(self._deviation).view(3, bands)
        # The axes are u: unit, s: frame of the window, o: order of the delta, b: band, t: filter tap.
        filtered = torch.einsum("usob,ot->ustb", by_feature, torch.from_numpy(DELTA_FILTERS))
        folded = torch.zeros(len(weight), _STATIC_WINDOW_FRAMES, bands)
        for tap in range(taps):
            folded[:, tap : tap + WINDOW_FRAMES] += filtered[:, :, tap]
        # A delta filter sums to zero, so the static mean cancels, and only the deltas' means enter the bias.
        offset = (by_feature[:, :, 1:] * torch.from_numpy(self._mean).view(3, bands)[1:]).sum(dim=(1, 2, 3))
        return (folded * torch.from_numpy(self._deviation[:bands])).flatten(1), bias - offset

    def _segments(self, signals: Sequence[Signal]) -> Iterator[_Segment]:
        bands = FBANK.width
        for clip, signal in enumerate(signals):
            for chunk in _chunks(FBANK.stream(signal)):
                scaled = torch.from_numpy((chunk.padded - self._mean[:bands]) / self._deviation[:bands])
                yield _Segment(clip, window_view(scaled.to(self._dtype), _STATIC_WINDOW_FRAMES), *self._edges(chunk))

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

    def _first_layer(self, batch: Sequence[_Segment]) -> Tensor:
        starts = np.cumsum([0] + [len(segment.static_windows) for segment in batch])
        values = self._folded(self._join_and_pad([segment.static_windows for segment in batch]))
        rows = np.concatenate([start + segment.edge_rows for start, segment in zip(starts, batch, strict=False)])
        if len(rows):
            edges = self._join_and_pad([torch.from_numpy(segment.edge_windows) for segment in batch])
            values[torch.from_numpy(rows)] = self._dense[0](edges)[: len(rows)]
        return values

    def _join_and_pad(self, parts: Sequence[Tensor]) -> Tensor:
        inputs = torch.empty((padded_batch_size(sum(map(len, parts))), parts[0].shape[1]), dtype=self._dtype)
        row = 0
        for part in parts:
            inputs[row : row + len(part)] = part
            row += len(part)
        inputs[row:] = 0
        return inputs.to(self._device)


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


def _batched(segments: Iterable[_Segment]) -> Iterator[list[_Segment]]:
    """Regroup the segments into batches of BATCH_FRAMES frames, which may span several clips."""
    batch: list[_Segment] = []
    free_rows = BATCH_FRAMES
    for clip, windows, rows, edges in segments:
        first = 0
        while first < len(windows):
            last = min(len(windows), first + free_rows)
            within = slice(*np.searchsorted(rows, [first, last]))
            batch.append(_Segment(clip, windows[first:last], rows[within] - first, edges[within]))
            free_rows, first = free_rows - (last - first), last
            if not free_rows:
                yield batch
                batch, free_rows = [], BATCH_FRAMES
    if batch:
        yield batch
