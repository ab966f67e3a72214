"""The dimensions of the networks and of their inputs."""

from dataclasses import dataclass

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.features.spectra import DELTA_CONTEXT, FBANK, STEP

# Compact and robust networks.
STRIDE, STACKED_STEPS = 4, (-1, 0, 1, 2, 3, 4)  # the network reads six steps of 10 ms at once, and advances by four
FRAME_SAMPLES = STRIDE * STEP
WINDOW_SAMPLES = 8 * SAMPLE_RATE  # longer audio is cut into windows, which the network hears apart
_SHIFTS = (1, 2, 4, 1, 2, 4, 8, 2)

# Hybrids.
CONTEXT = 7  # frames on each side of the frame that is classified
WINDOW_FRAMES = 2 * CONTEXT + 1
HYBRID_LAYER = 4  # the one that is recommended for pooling
STATIC_WINDOW_FRAMES = WINDOW_FRAMES + 2 * DELTA_CONTEXT  # from which a window and its deltas are computed
FEATURES = 3 * FBANK.width
HYBRID_INPUTS, FOLDED_INPUTS = WINDOW_FRAMES * FEATURES, STATIC_WINDOW_FRAMES * FBANK.width


@dataclass(frozen=True)
class CompactShape:
    layers: int = 8
    width: int = 512

    @property
    def residual_width(self) -> int:
        return self.width * 3 // 4

    @property
    def shifts(self) -> list[int]:
        """By layer: the distance to the earlier and the later frame that it also reads."""
        return [_SHIFTS[index % len(_SHIFTS)] for index in range(self.layers)]

    @property
    def middle_layers(self) -> range:
        """The first layers are too shallow to pool, and the last too close to the teacher."""
        return range(1 + self.layers // 4, 1 + self.layers - self.layers // 4)

    @property
    def upper_layers(self) -> range:
        """Those that a robust network pools. They have shed the most of the channel."""
        return range(1 + self.layers // 2, 1 + self.layers)

    @property
    def activity_layer(self) -> int:
        """The layer from which a robust network predicts speech activity."""
        return self.middle_layers[0]


@dataclass(frozen=True)
class HybridShape:
    layers: int = 5
    width: int = 1024
