"""The constants of the robust network's front end, which PyTorch and ONNX Runtime both compute from these values.

Audio is cut into steps of 10 ms. The spectrum of a step is taken over 25 ms around it, and its periodicity over 50 ms.
"""

import numpy as np

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.features.spectra import FFT_SIZE, STEP, WINDOW, FrontEnd
from pyparaling.runtime.arrays import Floats

FILTER_BANK = FrontEnd("fbank", filters=80)
SPECTRUM_STEPS, PITCH_STEPS, SMOOTHING_STEPS = (-1, 0, 1), (-2, -1, 0, 1, 2), (-2, -1, 0, 1, 2)
MARGIN = (len(SPECTRUM_STEPS) * STEP - WINDOW) // 2  # samples of those steps that lie on each side of the window
BINS = FFT_SIZE // 2
TINY = 1e-20  # keeps digital silence from dividing by zero
QUIET = 3e-3  # a step 25 dB under the typical level counts half in the normalisation
FLOOR = 1e-5  # 50 dB under a band's mean
TYPICAL_LOG_F0 = 5.2  # 180 Hz
SHARPNESS = 80.0  # of the softmax that takes the place of a search for the best period
VOICING_GAIN = 1.35  # brings the voicing of a steady vowel near 1
F0_PRIOR = 0.08  # the cost of a squared distance from the window's mean log F0
_DECIMATION, _PITCH_FFT_SIZE, _PITCH_BINS = 4, 320, 112
_PITCH_RATE, _PITCH_WINDOW = SAMPLE_RATE // _DECIMATION, len(PITCH_STEPS) * STEP // _DECIMATION


def hann(length: int) -> Floats:
    return np.asarray(np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2, np.float32)


def fourier(length: int, size: int, bins: int) -> tuple[Floats, Floats]:
    """The cosines and sines of a DFT of `size` points under a Hann window, each with shape (length, bins)."""
    phases = 2 * np.pi / size * np.outer(np.arange(length) - (length - 1) / 2, np.arange(bins))
    window = hann(length)[:, None]
    return (window * np.cos(phases)).astype(np.float32), (window * np.sin(phases)).astype(np.float32)


def _bands() -> Floats:
    """From (BINS,) of power to the energy and the pre-emphasised mel bands. The lowest bins hold any DC offset."""
    radians = 2 * np.pi * np.arange(BINS) / FFT_SIZE
    emphasis = np.abs(1 - 0.97 * np.exp(1j * radians))[:, None] ** 2
    return np.column_stack([np.arange(BINS) > 2, emphasis * FILTER_BANK.mel_filters[:BINS]]).astype(np.float32)


def _channel() -> Floats:
    """From the mean of the bands to their divisors. Smoothing over about 600 Hz keeps formants and harmonics."""
    hertz = 700 * np.expm1(FILTER_BANK.mel_edges[1:-1] / 1127)
    gaussians = np.exp(-0.5 * ((hertz[:, None] - hertz) / 600) ** 2)
    matrix = np.eye(FILTER_BANK.width, dtype=np.float32)
    matrix[1:, 1:] = gaussians / gaussians.sum(axis=0) + FLOOR / FILTER_BANK.filters
    return np.where(matrix > 1e-12, matrix, np.float32(0))


def _decimator() -> Floats:
    """From (WINDOW,) samples to the step in their middle at 4 kHz, with a low-pass filter at 1.6 kHz."""
    centres = (WINDOW - STEP) // 2 + np.arange(0, STEP, _DECIMATION) + 1.5
    offsets = (np.arange(WINDOW)[:, None] - centres).clip(-24, 24)
    return np.asarray(np.sinc(offsets / 5) * np.cos(np.pi * offsets / 48).round(9) ** 2 / 5, np.float32)


def _correlator() -> Floats:
    """From (_PITCH_BINS,) of magnitudes to the autocorrelation at lag 0 and at each candidate period."""
    hertz, lags = np.arange(_PITCH_BINS) * _PITCH_RATE / _PITCH_FFT_SIZE, np.r_[0, np.exp(-LOG_F0)]
    taper = np.interp(hertz, [37.5, 62.5, 700, 1400], [0, 1, 1, 0])[:, None]
    # The window weakens long lags. Undoing all of that would favour subharmonics in noise.
    window_gain = np.cos(np.pi * lags * _PITCH_RATE / _PITCH_WINDOW)
    return np.asarray(taper * np.cos(2 * np.pi * np.outer(hertz, lags)) / window_gain, np.float32)


LOG_F0 = np.log(55 * 2 ** (np.arange(89) / 24)).astype(np.float32)  # the candidates, up to 700 Hz
BANDS, CHANNEL, DECIMATOR, CORRELATOR = _bands(), _channel(), _decimator(), _correlator()
PITCH_FOURIER = np.hstack(fourier(_PITCH_WINDOW, _PITCH_FFT_SIZE, _PITCH_BINS))
SMOOTHING = np.array([1, 3, 4, 3, 1], np.float32) / 12
