"""A lhotse feature extractor."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from lhotse.features.base import FeatureExtractor, register_extractor
from lhotse.utils import compute_num_frames

from pyparaling.api.model import Model, load_model
from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.features.spectra import FRAMES_PER_SECOND, WINDOW
from pyparaling.runtime.arrays import Floats


@dataclass
class LayerConfig:
    """The settings of a `LayerExtractor`.

    Parameters
    ----------
    model : str, default "hybrid-v1"
        A model, as in `load_model`. The default has a frame every 10 ms. The frames of slower models are repeated.
    layer : int, optional
        The hidden layer, counted from 1. The default is the first of the model's recommended layers.
    precision, device : str, default "auto"
        As in `load_model`.

    Examples
    --------
    >>> from pyparaling import LayerConfig
    >>> LayerConfig(layer=2).to_dict()
    {'model': 'hybrid-v1', 'layer': 2, 'precision': 'auto', 'device': 'auto'}
    """

    model: str = "hybrid-v1"
    layer: int | None = None
    precision: str = "auto"
    device: str = "auto"

    def to_dict(self) -> dict[str, Any]:
        """Give the settings as a dict, which lhotse stores in YAML."""
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Make the settings from the result of `to_dict`."""
        return cls(**data)


class LayerExtractor(FeatureExtractor):  # type: ignore[misc]
    """A lhotse feature extractor that gives one hidden layer of a network every 10 ms.

    The first and last frames are repeated, to make the number of frames that lhotse expects.

    Parameters
    ----------
    config : LayerConfig, optional
        The model and the layer.

    Examples
    --------
    >>> from lhotse import Recording
    >>> from pyparaling import LayerConfig, LayerExtractor
    >>> cut = Recording.from_file("low.wav").to_cut()  # one second
    >>> cut.compute_features(LayerExtractor(LayerConfig(layer=4))).shape
    (100, 1024)
    """

    name = "pyparaling-layer"
    config_type = LayerConfig

    @cached_property
    def _model(self) -> Model:
        return load_model(self.config.model, precision=self.config.precision, device=self.config.device)

    def __getstate__(self) -> dict[str, Any]:
        return {"config": self.config}  # each worker process loads its own model

    @property
    def frame_shift(self) -> float:
        """The time from one frame to the next, in seconds."""
        return 1 / FRAMES_PER_SECOND

    def feature_dim(self, sampling_rate: int) -> int:
        """Give the number of units in the layer, which is the same at every sampling rate."""
        return int(self.extract(np.zeros(SAMPLE_RATE, np.float32), SAMPLE_RATE).shape[1])

    def extract(self, samples: Any, sampling_rate: int) -> Floats:
        """Compute the layer's activations.

        Parameters
        ----------
        samples : ndarray of shape (n_samples,) or (n_channels, n_samples)
            The waveform. Channels are averaged.
        sampling_rate : int
            Its sample rate, in Hz.

        Returns
        -------
        ndarray of shape (n_frames, n_units)

        Examples
        --------
        >>> import numpy as np
        >>> from pyparaling import LayerExtractor
        >>> LayerExtractor().extract(np.zeros(4000), 8000).shape
        (50, 1024)
        """
        frames = self._model.frames(samples, sampling_rate, layer=self.config.layer)
        seconds = samples.shape[-1] / sampling_rate
        count = compute_num_frames(seconds, self.frame_shift, sampling_rate)
        centres = (np.arange(count) + 0.5) * self.frame_shift
        nearest = np.round((centres - WINDOW / 2 / SAMPLE_RATE) * self._model._extractor.frames_per_second)
        return frames.take(nearest.astype(int), axis=0, mode="clip")


register_extractor(LayerExtractor)
