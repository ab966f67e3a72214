"""The dimensions of the networks. Importing this does not import torch."""

from dataclasses import dataclass

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.features.spectra import FBANK, STEP

STRIDE, STACKED_STEPS = 4, (-1, 0, 1, 2, 3, 4)  # the network reads six steps of 10 ms at once, and advances by four
FRAME_SAMPLES = STRIDE * STEP
WINDOW_SAMPLES = 8 * SAMPLE_RATE  # longer audio is cut into windows, which the network hears apart
WEIGHT_LIMIT = 63  # each row of a robust network's matrices holds whole multiples of one step, up to this many
CONTEXT_GAIN = 0.2  # the context projection's inputs share a sign, so without this it would learn too fast
ACTIVITY_FLOOR = 1e-3  # audio without speech is pooled evenly
_SHIFTS = (1, 2, 4, 1, 2, 4, 8, 2)
CONTEXT = 7  # frames on each side of the frame that is classified
WINDOW_FRAMES = 2 * CONTEXT + 1
FEATURES = 3 * FBANK.width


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
