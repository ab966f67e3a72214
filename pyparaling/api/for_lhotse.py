"""A lhotse feature extractor."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from lhotse.features.base import FeatureExtractor, register_extractor
from lhotse.utils import compute_num_frames

from pyparaling.api.model import Model, load_model
from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE
from pyparaling.features.spectra import FRAMES_PER_SECOND, WINDOW


@dataclass
class LayerConfig:
    model: str = "hybrid-v1"  # which has a frame of its own every 10 ms
    layer: int | None = None  # the recommended one
    precision: str = "auto"
    device: str = "auto"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**data)


class LayerExtractor(FeatureExtractor):  # type: ignore[misc]
    """One hidden layer, every 10 ms. The outer frames are repeated, to make the count that lhotse expects."""

    name = "pyparaling-layer"
    config_type = LayerConfig

    @cached_property
    def _model(self) -> Model:
        return load_model(self.config.model, precision=self.config.precision, device=self.config.device)

    def __getstate__(self) -> dict[str, Any]:
        return {"config": self.config}  # each worker process loads its own model

    @property
    def frame_shift(self) -> float:
        return 1 / FRAMES_PER_SECOND

    def feature_dim(self, sampling_rate: int) -> int:
        return int(self.extract(np.zeros(SAMPLE_RATE, np.float32), SAMPLE_RATE).shape[1])

    def extract(self, samples: Any, sampling_rate: int) -> Floats:
        frames = self._model.frames(samples, sampling_rate, layer=self.config.layer)
        seconds = samples.shape[-1] / sampling_rate
        count = compute_num_frames(seconds, self.frame_shift, sampling_rate)
        centres = (np.arange(count) + 0.5) * self.frame_shift
        nearest = np.round((centres - WINDOW / 2 / SAMPLE_RATE) * self._model._extractor.frames_per_second)
        return frames.take(nearest.astype(int), axis=0, mode="clip")


register_extractor(LayerExtractor)
