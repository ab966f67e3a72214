"""The compact network's input: a spectrum without the recording's level and broad colour, with pitch and voicing."""

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.features.pitch import track_pitch
from pyparaling.features.spectra import FrontEnd

FINE_FBANK = FrontEnd("fbank", filters=80)
VOICE_FEATURES = FINE_FBANK.width + 6
_FLOOR = 1e-5  # 50 dB under a band's mean
_CENTRES = 700 * np.expm1(FINE_FBANK.mel_edges[1:-1] / 1127)
# Each band is set against its neighbours within about 600 Hz, so formants and harmonics stay.
_NEIGHBOURS = np.exp(-0.5 * ((_CENTRES[:, None] - _CENTRES) / 600) ** 2)
_BLUR = (_NEIGHBOURS / _NEIGHBOURS.sum(axis=0)).astype(np.float32)
_LOG_USUAL_HERTZ = 5.2


def voice_frames(samples: Floats) -> Floats:
    """Of one window of sound, a frame long at least. The constants bring each column near mean 0 and deviation 1."""
    samples = samples / max(np.abs(samples).max(), np.float32(1e-9))
    power = np.exp(FINE_FBANK.compute([samples]))
    usual = power.mean(axis=0)
    floor = _FLOOR * usual[1:].mean()
    usual[1:] = usual[1:] @ _BLUR
    power /= usual + floor
    hertz, voicing = track_pitch(samples)
    melody, weight = np.log(hertz), voicing * voicing
    centre = (melody @ weight + 1e-3 * _LOG_USUAL_HERTZ) / (weight.sum() + 1e-3)
    frames = np.empty((len(power), VOICE_FEATURES), np.float32)
    frames[:, : FINE_FBANK.width] = (np.log(power + _FLOOR) + 4) / 3
    frames[:, FINE_FBANK.width :].T[:] = (
        1.5 * np.sqrt(power[:, 0]) - 1,
        3 * voicing - 1.5,
        4 * weight * (melody - _LOG_USUAL_HERTZ),
        8 * weight * (melody - centre),
        60 * weight * np.diff(melody, prepend=melody[0]).clip(-0.1, 0.1),
        np.full(len(power), 3 * (centre - _LOG_USUAL_HERTZ)),
    )
    return frames
