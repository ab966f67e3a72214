"""The front end of the robust network, in tensor operations: normalised filter banks, F0 and voicing.

Audio is cut into steps of 10 ms. The spectrum of a step is taken over 25 ms around it, and its periodicity over 50 ms.
The columns are those of `voice_frames`, so that compact-v1's weights can be the start of training. But pauses do not
count in the normalisation, and F0 comes from a softmax over periods instead of a Viterbi search.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.features.pitch import BAND_FLOOR, CHANNEL_SMOOTHING, FINE_FBANK, TYPICAL_LOG_F0
from pyparaling.features.spectra import FFT_SIZE, STEP, WINDOW
from pyparaling.runtime.arrays import Floats

PITCH_STEPS = SMOOTHING_STEPS = (-2, -1, 0, 1, 2)
_BLOCKS, _WINDOW_BLOCKS = 4, range(-3, 7)  # a step is four blocks, and its window reaches three further on each side
BINS = FFT_SIZE // 2
TINY = 1e-20  # keeps digital silence from dividing by zero
QUIET = 3e-3  # a step 25 dB under the typical level counts half in the normalisation
SHARPNESS = 80.0  # of the softmax that takes the place of a search for the best period
VOICING_GAIN = 1.35  # brings the voicing of a steady vowel near 1
F0_PRIOR = 0.08  # the cost of a squared distance from the window's mean log F0
_DECIMATION, _PITCH_FFT_SIZE, _PITCH_BINS = 4, 320, 112
_PITCH_RATE, _PITCH_WINDOW = SAMPLE_RATE // _DECIMATION, len(PITCH_STEPS) * STEP // _DECIMATION
LOG_F0 = np.log(55 * 2 ** (np.arange(89) / 24)).astype(np.float32)  # the candidates, up to 700 Hz
SMOOTHING = np.array([[1, 3, 4, 3, 1]], np.float32) / 12


class Windows:
    """Windows of audio laid end to end, so that one batch holds many clips without padding them to one length."""

    def __init__(self, ids: Tensor) -> None:
        """`ids` has the window of each row, and rises from 0."""
        self.ids = ids
        self._indices: dict[tuple[int, ...], Tensor] = {}

    @cached_property
    def membership(self) -> Tensor:
        """With shape (windows, rows)."""
        count: Any = self.ids[-1] + 1
        return (torch.arange(count, device=self.ids.device)[:, None] == self.ids).float()

    def finer(self, factor: int) -> "Windows":
        return Windows((self.ids[:, None] + self.ids.new_zeros(factor)).view(-1))

    def shares(self, weights: Tensor) -> Tensor:
        """From `weights` of shape (rows, 1) to each row's share of each window, with shape (windows, rows)."""
        weighted = self.membership * weights.view(1, -1)
        return weighted / weighted.sum(dim=1, keepdim=True)

    def neighbours(self, values: Tensor, offsets: Sequence[int], stride: int = 1) -> Tensor:
        """From (rows, columns) to (rows / stride, offsets × columns). Neighbours outside a row's window are zero."""
        if (key := (stride, *offsets)) not in self._indices:
            rows = torch.arange(0, self.ids.shape[0], stride, dtype=torch.int64, device=values.device)[:, None]
            indices, margin = rows + rows.new_tensor(offsets), max(map(abs, offsets))
            inside = nn.functional.pad(self.ids, (margin, margin), value=-1)[indices + margin] == self.ids[rows]
            self._indices[key] = torch.where(inside, indices + 1, 0)
        # Plain indexing would be exported as GatherND, which is slower than Gather.
        return nn.functional.embedding(self._indices[key], nn.functional.pad(values, (0, 0, 1, 0))).flatten(1)


def front_end(samples: Tensor, steps: Windows) -> tuple[Tensor, Tensor]:
    """From (steps * STEP,) of float32 to features (steps, 87), and each step's weight by its energy (steps, 1)."""
    frames = steps.finer(_BLOCKS).neighbours(samples.view(-1, STEP // _BLOCKS), _WINDOW_BLOCKS, _BLOCKS)
    power = _power(frames, *_fourier(WINDOW, FFT_SIZE, BINS)) @ like(_bands(), frames) + TINY
    energy = power[:, :1]
    relative = energy / (steps.shares(energy.sqrt()) @ energy)[steps.ids]
    weights = relative / (relative + QUIET)
    power = power / (steps.shares(weights) @ power @ like(_channel(), frames))[steps.ids]
    log_f0, voicing, mean_log_f0 = _pitch(frames, weights, steps)
    slope = log_f0 - steps.neighbours(log_f0, [-1])
    return voice_columns(power, 4.5, log_f0, voicing, slope, mean_log_f0), weights


def voice_columns(
    power: Tensor, offset: float, log_f0: Tensor, voicing: Tensor, slope: Tensor, mean_log_f0: Tensor
) -> Tensor:
    """The constants bring each column near mean 0 and standard deviation 1."""
    confidence = voicing * voicing
    columns = [
        ((power + BAND_FLOOR).log() + offset) / 3,
        1.5 * power[:, :1].sqrt() - 1,
        3 * voicing - 1.5,
        4 * confidence * log_f0,
        8 * confidence * (log_f0 - mean_log_f0),
        60 * confidence * slope.clamp(-0.1, 0.1),
        3 * mean_log_f0,
    ]
    return torch.cat(columns, dim=1)


def like(array: NDArray[Any], tensor: Tensor) -> Tensor:
    """A constant on the tensor's device, and of its type."""
    return torch.tensor(array, dtype=tensor.dtype, device=tensor.device)


def _power(frames: Tensor, cosines: Floats, sines: Floats) -> Tensor:
    """The power spectrum, as a matrix product. Cosines are even and sines odd, which halves the work."""
    half = len(cosines) // 2
    first, mirrored = frames[:, :half], frames[:, half:].flip(1)
    # PyTorch may be set to multiply float32 as TF32, whose rounding would fill the empty bands of telephone speech.
    exact = torch.float32 if torch.onnx.is_in_onnx_export() else torch.float64
    even, odd = (first + mirrored).to(exact), (first - mirrored).to(exact)
    real, imaginary = (even @ like(cosines[:half], even)).float(), (odd @ like(sines[:half], odd)).float()
    return real * real + imaginary * imaginary


def _pitch(frames: Tensor, weights: Tensor, steps: Windows) -> tuple[Tensor, Tensor, Tensor]:
    """Log F0 relative to a typical one, voicing, and the window's mean log F0. Each has shape (steps, 1)."""
    decimated = steps.neighbours(frames @ like(_decimator(), frames), PITCH_STEPS)
    magnitudes = _power(decimated, *_fourier(_PITCH_WINDOW, _PITCH_FFT_SIZE, _PITCH_BINS)).sqrt()
    energy, correlations = (magnitudes @ like(_correlator(), frames)).tensor_split([1], dim=1)
    correlations = correlations * (weights / (energy + TINY))
    around = steps.neighbours(correlations, SMOOTHING_STEPS).view(-1, len(SMOOTHING_STEPS), len(LOG_F0))
    scores = (like(SHARPNESS * SMOOTHING, frames) @ around).flatten(1)
    candidates = like(LOG_F0 - TYPICAL_LOG_F0, frames)

    def estimate(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shares = scores.softmax(dim=1)
        log_f0 = shares @ candidates[:, None]
        voicing = (VOICING_GAIN * (shares * correlations).sum(dim=1, keepdim=True)).clamp(0, 1)
        return log_f0, voicing, steps.shares(voicing.square().square() + 1e-6) @ log_f0

    *_, centres = estimate(scores)
    log_f0, voicing, centres = estimate(scores - (SHARPNESS * F0_PRIOR * (centres - candidates).square())[steps.ids])
    return log_f0, voicing, centres[steps.ids]


@cache
def _fourier(length: int, size: int, bins: int) -> tuple[Floats, Floats]:
    """The cosines and sines of a DFT of `size` points under a Hann window, each with shape (length, bins)."""
    phases = 2 * np.pi / size * np.outer(np.arange(length) - (length - 1) / 2, np.arange(bins))
    window = np.sin(np.pi * (np.arange(length)[:, None] + 0.5) / length) ** 2
    return (window * np.cos(phases)).astype(np.float32), (window * np.sin(phases)).astype(np.float32)


@cache
def _bands() -> Floats:
    """From (BINS,) of power to the energy and the pre-emphasised mel bands. The lowest bins hold any DC offset."""
    radians = 2 * np.pi * np.arange(BINS) / FFT_SIZE
    emphasis = np.abs(1 - 0.97 * np.exp(1j * radians))[:, None] ** 2
    return np.column_stack([np.arange(BINS) > 2, emphasis * FINE_FBANK.mel_filters[:BINS]]).astype(np.float32)


@cache
def _channel() -> Floats:
    """From the mean of the bands to their divisors."""
    matrix = np.eye(FINE_FBANK.width, dtype=np.float32)
    matrix[1:, 1:] = CHANNEL_SMOOTHING + BAND_FLOOR / FINE_FBANK.filters
    return np.where(matrix > 1e-12, matrix, np.float32(0))


@cache
def _decimator() -> Floats:
    """From (WINDOW,) samples to the step in their middle at 4 kHz, with a low-pass filter at 1.6 kHz."""
    centres = (WINDOW - STEP) // 2 + np.arange(0, STEP, _DECIMATION) + 1.5
    offsets = (np.arange(WINDOW)[:, None] - centres).clip(-24, 24)
    return np.asarray(np.sinc(offsets / 5) * np.cos(np.pi * offsets / 48).round(9) ** 2 / 5, np.float32)


@cache
def _correlator() -> Floats:
    """From (_PITCH_BINS,) of magnitudes to the autocorrelation at lag 0 and at each candidate period."""
    hertz, lags = np.arange(_PITCH_BINS) * _PITCH_RATE / _PITCH_FFT_SIZE, np.r_[0, np.exp(-LOG_F0)]
    taper = np.interp(hertz, [37.5, 62.5, 700, 1400], [0, 1, 1, 0])[:, None]
    # The window weakens long lags. Undoing all of that would favour subharmonics in noise.
    window_gain = np.cos(np.pi * lags * _PITCH_RATE / _PITCH_WINDOW)
    return np.asarray(taper * np.cos(2 * np.pi * np.outer(hertz, lags)) / window_gain, np.float32)
