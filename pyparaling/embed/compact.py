"""The extractors for compact and robust networks. Windows of many clips share a batch without affecting each other."""

from collections.abc import Iterator, Sequence

import numpy as np

from pyparaling.embed.blocks import block_names, pools_by_layer
from pyparaling.embed.engines import Batch, NetworkExtractor
from pyparaling.embed.extractor import Activations, Runtime, Signal, pooled, windows_of
from pyparaling.features.pitch import voice_frames
from pyparaling.features.spectra import FRAMES_PER_SECOND
from pyparaling.nnet.stored import (
    FRAME_SAMPLES,
    STRIDE,
    WINDOW_SAMPLES,
    CompactShape,
    Network,
    Projection,
    statistics_of,
)
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.jobs import batched

UTTERANCE = "utterance"


class CompactExtractor(NetworkExtractor):
    frames_per_second = FRAMES_PER_SECOND // STRIDE
    _inputs_per_frame = STRIDE

    def __init__(self, network: Network, description: Json, runtime: Runtime) -> None:
        super().__init__(network, description, runtime)
        self.shape = CompactShape(**network.shape)
        self.recommended = block_names(self.shape.middle_layers, ["mean", "std"])

    def _inputs(self, samples: Floats) -> Floats:
        return voice_frames(samples)

    def _batches(self, signals: Sequence[Signal]) -> Iterator[Batch]:
        windows = ((clip, self._inputs(own)) for clip, s in enumerate(signals) for own in windows_of(s, WINDOW_SAMPLES))
        full = self._engine.batch_frames * self._inputs_per_frame
        return map(self._joined, batched(windows, lambda window: len(window[1]), full))

    def _joined(self, batch: Sequence[tuple[int, Floats]]) -> Batch:
        """Zeros fill each window's last frame. One more window of zeros may bring the batch to a suitable size."""
        segments = np.array([(clip, -(-len(inputs) // self._inputs_per_frame)) for clip, inputs in batch])
        lengths = np.append(segments[:, 1], -segments[:, 1].sum() % self._engine.row_step)
        joined = np.zeros((lengths.sum() * self._inputs_per_frame, *batch[0][1].shape[1:]), np.float32)
        starts = (np.cumsum(lengths) - lengths) * self._inputs_per_frame
        for start, (_, inputs) in zip(starts.tolist(), batch, strict=False):
            joined[start : start + len(inputs)] = inputs
        return segments, [joined, np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)]


class RobustExtractor(CompactExtractor):
    _inputs_per_frame = FRAME_SAMPLES

    def __init__(self, network: Network, description: Json, runtime: Runtime) -> None:
        super().__init__(network, description, runtime)
        self.usual_layer_blocks = block_names(self.shape.upper_layers, ["mean", "std"])
        self.recommended = [UTTERANCE]
        self.projection = Projection.stored_in(network.weights)

    def vectors(self, signals: Sequence[Signal], blocks: Sequence[str]) -> dict[str, Floats]:
        """A signal can be read only once, so one pass serves all blocks."""
        if UTTERANCE not in blocks:
            return super().vectors(signals, blocks)
        layers = sorted(pools_by_layer(blocks))
        sums = np.zeros((len(signals), 1 + 2 * len(self.shape.upper_layers) * self.shape.width))

        def activations() -> Iterator[Activations]:
            names = ["sums", *(f"layer{layer}" for layer in layers)]
            for segments, (by_window, *outputs) in self._engine.run(self._batches(signals), names):
                for clip, row in zip(segments[:, 0].tolist(), by_window, strict=False):
                    sums[clip] += row
                yield from (Activations(layer, values, segments) for layer, values in zip(layers, outputs, strict=True))

        vectors = pooled(activations(), len(signals), blocks)
        joined = statistics_of(sums, self.shape.width)
        return vectors | {UTTERANCE: self.projection.apply(joined) if self.projection else joined}

    def _inputs(self, samples: Floats) -> Floats:
        return samples
