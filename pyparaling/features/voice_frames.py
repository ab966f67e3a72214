"""The compact network's input: filter banks normalised for gain and channel response, with F0 and voicing."""

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.features.pitch import track_pitch
from pyparaling.features.spectra import FrontEnd

FINE_FBANK = FrontEnd("fbank", filters=80)
VOICE_FEATURES = FINE_FBANK.width + 6
BAND_FLOOR = 1e-5  # 50 dB under a band's mean
_CENTRE_HERTZ = 700 * np.expm1(FINE_FBANK.mel_edges[1:-1] / 1127)
# The channel response is estimated over about 600 Hz, so dividing by it keeps formants and harmonics.
_GAUSSIANS = np.exp(-0.5 * ((_CENTRE_HERTZ[:, None] - _CENTRE_HERTZ) / 600) ** 2)
CHANNEL_SMOOTHING = (_GAUSSIANS / _GAUSSIANS.sum(axis=0)).astype(np.float32)
TYPICAL_LOG_F0 = 5.2  # 180 Hz


def voice_frames(samples: Floats) -> Floats:
    """From a waveform of shape (samples,), at least one frame long, to features of shape (frames, VOICE_FEATURES).

    The constants bring each column near mean 0 and standard deviation 1.
    """
    samples = samples / max(np.abs(samples).max(), np.float32(1e-9))
    power = np.exp(FINE_FBANK.compute([samples]))
    mean_power = power.mean(axis=0)
    floor = BAND_FLOOR * mean_power[1:].mean()
    mean_power[1:] = mean_power[1:] @ CHANNEL_SMOOTHING
    power /= mean_power + floor
    hertz, voicing = track_pitch(samples)
    log_f0, weight = np.log(hertz), voicing * voicing
    mean_log_f0 = (log_f0 @ weight + 1e-3 * TYPICAL_LOG_F0) / (weight.sum() + 1e-3)
    frames = np.empty((len(power), VOICE_FEATURES), np.float32)
    frames[:, : FINE_FBANK.width] = (np.log(power + BAND_FLOOR) + 4) / 3
    frames[:, FINE_FBANK.width :].T[:] = (
        1.5 * np.sqrt(power[:, 0]) - 1,  # amplitude
        3 * voicing - 1.5,
        4 * weight * (log_f0 - TYPICAL_LOG_F0),  # absolute F0
        8 * weight * (log_f0 - mean_log_f0),  # relative F0
        60 * weight * np.diff(log_f0, prepend=log_f0[0]).clip(-0.1, 0.1),  # F0 slope
        np.full(len(power), 3 * (mean_log_f0 - TYPICAL_LOG_F0)),  # mean F0
    )
    return frames
