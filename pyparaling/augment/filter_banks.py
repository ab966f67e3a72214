"""Another voice and another microphone, made from finished features at almost no cost."""

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.features.spectra import FBANK, mel

# Standard deviations: of the vocal tract's log length, and of the gain and each ripple in log energy.
_TRACT, _GAIN, _RIPPLE = 0.04, 0.6, 0.4
_RIPPLES = np.cos(np.outer(np.arange(1, 5), np.linspace(0, np.pi, FBANK.filters)))
_CENTRES = FBANK.mel_edges[1:-1]
_UNTOUCHED = 0.25  # of the clips, since interpolating between bands blurs them


def perturbed(features: Floats, random: np.random.Generator) -> Floats:
    """Of the hybrid's 123 columns. A filter adds a constant to each band, and so leaves the deltas as they are."""
    if random.random() < _UNTOUCHED:
        return features
    moved = mel(700 * np.expm1(_CENTRES / 1127) * np.exp(random.normal(0, _TRACT)))
    places = np.interp(moved, _CENTRES, np.arange(FBANK.filters))
    warp = np.eye(FBANK.width, dtype=np.float32)
    warp[1:, 1:] = (1 - np.abs(np.arange(FBANK.filters)[:, None] - places)).clip(min=0)
    changed = (features.reshape(-1, FBANK.width) @ warp).reshape(features.shape)
    colour = random.normal(0, _RIPPLE, len(_RIPPLES)) @ _RIPPLES
    changed[:, : FBANK.width] += random.normal(0, _GAIN) + np.r_[colour[: FBANK.filters // 3].mean(), colour]
    return np.asarray(changed)
