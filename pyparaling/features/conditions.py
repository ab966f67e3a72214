"""Rough measures of recording conditions, which show when audio is unlike a classifier's training data."""

from typing import NamedTuple

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE

_FRAME = 512
_BANDS = 32
_BAND_HZ = SAMPLE_RATE / 2 / _BANDS
_REFERENCE_BANDS = slice(6, 13)  # 1500 to 3250 Hz, which even a telephone passes
_BANDWIDTH_DROP_DB = 35
_NOISE_PERCENTILE, _SPEECH_PERCENTILE = 10, 95
_MIN_FRAMES = 10
_MAX_SNR_DB = 50.0  # less noise than this makes no difference


class Conditions(NamedTuple):
    bandwidth_hz: float
    snr_db: float


def measure_conditions(samples: Floats) -> Conditions | None:
    """Measure 16 kHz samples, or return None if they are too short or digitally silent.

    The bandwidth ends with the highest band that is within 35 dB of the level around 2 kHz. The signal-to-noise
    ratio (SNR) compares the loud frames with the noise floor, which is the sum of each band's quiet frames.
    """
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    frames = frames[np.ptp(frames, axis=1) > 0]
    if len(frames) < _MIN_FRAMES:
        return None
    windowed = (frames - frames.mean(axis=1, keepdims=True)) * np.hanning(_FRAME)
    power = np.abs(np.fft.rfft(windowed)[:, 1:]) ** 2
    bands = power.reshape(len(frames), _BANDS, -1).sum(axis=2) + 1e-30
    spectrum = bands.mean(axis=0)
    audible = spectrum >= np.median(spectrum[_REFERENCE_BANDS]) * 10 ** (-_BANDWIDTH_DROP_DB / 10)
    noise = np.percentile(bands, _NOISE_PERCENTILE, axis=0).sum()
    speech = np.percentile(bands.sum(axis=1), _SPEECH_PERCENTILE)
    snr = min(float(10 * np.log10(speech / noise)), _MAX_SNR_DB)
    return Conditions(float((np.flatnonzero(audible)[-1] + 1) * _BAND_HZ), snr)
