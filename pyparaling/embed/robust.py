"""The extractor for robust networks, which adds the block `utterance` to the pooled layers of a compact network."""

from collections.abc import Iterator, Sequence

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.stored import Json
from pyparaling.embed.blocks import block_names, pools_by_layer
from pyparaling.embed.compact import CompactExtractor
from pyparaling.embed.extractor import Activations, Runtime, Signal, pooled
from pyparaling.nnet.compact_shape import FRAME_SAMPLES
from pyparaling.nnet.folder import Network
from pyparaling.nnet.projection import Projection

UTTERANCE = "utterance"


class RobustExtractor(CompactExtractor):
    _inputs_per_frame = FRAME_SAMPLES

    def __init__(self, network: Network, description: Json, runtime: Runtime) -> None:
        super().__init__(network, description, runtime)
        self.usual_layer_blocks = block_names(self.shape.upper_layers, ["mean", "std"])
        self.recommended = self.whole_blocks = [UTTERANCE]
        self.projection = Projection.stored_in(network.weights)

    def vectors(self, signals: Sequence[Signal], blocks: Sequence[str]) -> dict[str, Floats]:
        """A signal can be read only once, so one pass serves all blocks."""
        if UTTERANCE not in blocks:
            return super().vectors(signals, blocks)
        layers = sorted(pools_by_layer(blocks))
        # For each clip: the sum of its frames' weights, and by layer the weighted sums of units and of their squares.
        sums = np.zeros((len(signals), 1 + 2 * len(self.shape.upper_layers) * self.shape.width))

        def activations() -> Iterator[Activations]:
            names = ["sums", *(f"layer{layer}" for layer in layers)]
            for segments, (by_window, *outputs) in self._engine.run(self._batches(signals), names):
                for clip, row in zip(segments[:, 0].tolist(), by_window, strict=False):
                    sums[clip] += row
                yield from (Activations(layer, values, segments) for layer, values in zip(layers, outputs, strict=True))

        vectors = pooled(activations(), len(signals), blocks)
        statistics = (sums[:, 1:] / sums[:, :1]).reshape(len(signals), -1, 2, self.shape.width)
        statistics[:, :, 1] = np.sqrt(np.maximum(statistics[:, :, 1] - np.square(statistics[:, :, 0]), 0))
        joined = statistics.reshape(len(signals), -1).astype(np.float32)
        return vectors | {UTTERANCE: self.projection.apply(joined) if self.projection else joined}

    def _inputs(self, samples: Floats) -> Floats:
        return samples
