"""The hybrid's hidden layers, on the fast path.

Δ, ΔΔ and the input scaling are linear, so they fold into the first layer, which then reads 23 static frames
(943 values) in place of 15 full ones (1845). Only a clip's outer seven frames differ, since their windows repeat
a frame together with its deltas; they take the layer as it was trained.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from pyparaling.base.stored import Json
from pyparaling.embed.blocks import block_names
from pyparaling.embed.dense import BATCH_FRAMES, Dense, as_array, rounded_up
from pyparaling.embed.extractor import Activations, FrameExtractor, Runtime, Signal
from pyparaling.embed.int8 import Int8Dense, choose_precision
from pyparaling.features.context import DELTA_FILTERS, DELTA_REACH, Chunk, chunked, deltas_within
from pyparaling.features.spectra import FBANK
from pyparaling.nnet.devices import choose_device
from pyparaling.nnet.hybrid import FEATURES, REACH, SPAN, Hybrid, window_view

_STATIC_REACH = REACH + DELTA_REACH
_STATIC_SPAN = 2 * _STATIC_REACH + 1
_CHUNK_FRAMES = 4096
_RECOMMENDED_LAYER = 4

_Piece = tuple[int, Tensor, np.ndarray, np.ndarray]  # clip, static windows, rows at an edge, their full windows


class HybridExtractor(FrameExtractor):
    def __init__(self, network: Hybrid, description: Json, runtime: Runtime) -> None:
        self.description, self.layers = description, range(1, len(network.hidden) + 1)
        self.recommended = block_names([min(_RECOMMENDED_LAYER, len(self.layers))], ["mean", "std", "zero_ratio"])
        self._device = choose_device(runtime.device)
        self.precision = choose_precision(runtime.precision, self._device)
        self._dtype = torch.float32 if self.precision == "float32" else torch.bfloat16
        self._mean, self._deviation = network.mean.numpy(), network.deviation.numpy()
        plain = [(layer.weight.detach(), layer.bias.detach()) for layer in network.layers()]
        # The first layer stays in floats: deltas are small differences, which eight bits would drown.
        self._dense = [
            Int8Dense(*layer) if self.precision == "int8" and depth else Dense(*layer, self._dtype, self._device)
            for depth, layer in enumerate(plain)
        ]
        self._folded = Dense(*self._fold(*plain[0]), self._dtype, self._device)

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        for batch in _batched(self._pieces(signals)):
            owners = np.array([(clip, len(windows)) for clip, windows, _, _ in batch])
            values = self._first_layer(batch)
            for layer in range(1, max(layers) + 1):
                values = self._dense[layer - 1](values) if layer > 1 else values
                if layer in layers:
                    yield Activations(layer, as_array(values), owners)

    def _fold(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The first layer for static frames, scaled by their own mean and deviation."""
        bands, taps = FBANK.width, DELTA_FILTERS.shape[1]
        by_feature = weight.reshape(-1, SPAN, 3, bands) / torch.from_numpy(self._deviation).view(3, bands)
        filtered = torch.einsum("usob,ot->ustb", by_feature, torch.from_numpy(DELTA_FILTERS))
        folded = torch.zeros(len(weight), _STATIC_SPAN, bands)
        for tap in range(taps):
            folded[:, tap : tap + SPAN] += filtered[:, :, tap]
        # A delta filter sums to zero, so the static mean leaves it untouched; only the deltas' own means remain.
        offset = (by_feature[:, :, 1:] * torch.from_numpy(self._mean).view(3, bands)[1:]).sum(dim=(1, 2, 3))
        return (folded * torch.from_numpy(self._deviation[:bands])).flatten(1), bias - offset

    def _pieces(self, signals: Sequence[Signal]) -> Iterator[_Piece]:
        bands = FBANK.width
        for clip, signal in enumerate(signals):
            for chunk in _chunks(FBANK.stream(signal)):
                scaled = torch.from_numpy((chunk.padded - self._mean[:bands]) / self._deviation[:bands])
                yield clip, window_view(scaled.to(self._dtype), _STATIC_SPAN), *self._edges(chunk)

    def _edges(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        count = len(chunk)
        rows = np.arange(count)
        rows = rows[(chunk.first & (rows < REACH)) | (chunk.last & (rows >= count - REACH))]
        if not len(rows):
            return rows, np.zeros((0, SPAN * FEATURES), np.float32)
        places = rows[:, None] + np.arange(SPAN)
        places = places.clip(REACH if chunk.first else None, count + REACH - 1 if chunk.last else len(chunk.padded))
        windows = (deltas_within(chunk.padded)[places] - self._mean) / self._deviation
        return rows, windows.reshape(len(rows), -1)

    def _first_layer(self, batch: Sequence[_Piece]) -> Tensor:
        starts = np.cumsum([0] + [len(piece[1]) for piece in batch])
        values = self._folded(self._padded([piece[1] for piece in batch]))
        rows = np.concatenate([start + piece[2] for start, piece in zip(starts, batch, strict=False)])
        if len(rows):
            edges = self._padded([torch.from_numpy(piece[3]) for piece in batch])
            values[torch.from_numpy(rows)] = self._dense[0](edges)[: len(rows)]
        return values

    def _padded(self, parts: Sequence[Tensor]) -> Tensor:
        inputs = torch.empty((rounded_up(sum(map(len, parts))), parts[0].shape[1]), dtype=self._dtype)
        row = 0
        for part in parts:
            inputs[row : row + len(part)] = part
            row += len(part)
        inputs[row:] = 0
        return inputs.to(self._device)


def _chunks(frames: Iterable[np.ndarray]) -> Iterator[Chunk]:
    """Chunks of which only the first and the last lie within a window's reach of the clip's edges."""
    held = None
    for chunk in chunked(frames, _STATIC_REACH, _CHUNK_FRAMES):
        if held and chunk.last:
            joined = np.concatenate([held.padded[: len(held)], chunk.padded])
            held = Chunk(joined, _STATIC_REACH, held.first, True)
            continue
        if held:
            yield held
        held = chunk
    if held:
        yield held


def _batched(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    """Full batches, across clips."""
    batch: list[_Piece] = []
    room = BATCH_FRAMES
    for clip, windows, rows, edges in pieces:
        first = 0
        while first < len(windows):
            last = min(len(windows), first + room)
            within = slice(*np.searchsorted(rows, [first, last]))
            batch.append((clip, windows[first:last], rows[within] - first, edges[within]))
            room, first = room - (last - first), last
            if not room:
                yield batch
                batch, room = [], BATCH_FRAMES
    if batch:
        yield batch
