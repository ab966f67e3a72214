"""Augmentation in the feature domain, at almost no cost: vocal tract length, gain and channel response."""

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.features.spectra import FBANK, mel

_WARP_STD = 0.04  # of the logarithm of the frequency warping factor
_GAIN_STD, _RIPPLE_STD = 0.6, 0.4  # in log energy
# Shape (4, filters): a random channel response is a weighted sum of these cosines.
_RIPPLES = np.cos(np.outer(np.arange(1, 5), np.linspace(0, np.pi, FBANK.filters)))
_CENTRE_MELS = FBANK.mel_edges[1:-1]
_UNCHANGED_SHARE = 0.25  # some clips stay as they are, because interpolation between bands blurs the spectrum


def perturb_features(features: Floats, random: np.random.Generator) -> Floats:
    """Perturb the hybrid's features, which have shape (frames, 123)."""
    if random.random() < _UNCHANGED_SHARE:
        return features
    warped_mels = mel(700 * np.expm1(_CENTRE_MELS / 1127) * np.exp(random.normal(0, _WARP_STD)))
    source_bands = np.interp(warped_mels, _CENTRE_MELS, np.arange(FBANK.filters))
    warp = np.eye(FBANK.width, dtype=np.float32)
    warp[1:, 1:] = (1 - np.abs(np.arange(FBANK.filters)[:, None] - source_bands)).clip(min=0)
    perturbed = (features.reshape(-1, FBANK.width) @ warp).reshape(features.shape)
    # A channel adds a constant to each log band, so the deltas do not change. The energy follows the low bands.
    channel_response = random.normal(0, _RIPPLE_STD, len(_RIPPLES)) @ _RIPPLES
    energy_offset = channel_response[: FBANK.filters // 3].mean()
    perturbed[:, : FBANK.width] += random.normal(0, _GAIN_STD) + np.r_[energy_offset, channel_response]
    return np.asarray(perturbed)
