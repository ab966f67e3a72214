"""The front end of the robust network, in tensor operations: normalised filter banks, F0 and voicing.

The columns are those of `voice_frames`, so that a compact network's weights can be the start of training. But pauses
do not count in the normalisation, and F0 comes from a softmax over periods instead of a Viterbi search.
"""

import torch
from torch import Tensor, nn

from pyparaling.features import voice_filters as filters
from pyparaling.features.spectra import FFT_SIZE, STEP, WINDOW
from pyparaling.features.voice_filters import FLOOR, TINY, TYPICAL_LOG_F0
from pyparaling.nnet.windows import Windows
from pyparaling.runtime.arrays import Floats


def front_end(samples: Tensor, steps: Windows) -> tuple[Tensor, Tensor]:
    """From (steps * STEP,) of float32 to features (steps, 87), and each step's weight by its energy (steps, 1)."""
    spans = steps.neighbours(samples.view(-1, STEP), filters.SPECTRUM_STEPS).flatten(1)
    frames = spans[:, filters.MARGIN : filters.MARGIN + WINDOW]
    spectra = torch.fft.rfft(frames * _like(filters.hann(WINDOW), frames), FFT_SIZE)[:, : filters.BINS]
    power = (spectra.real.square() + spectra.imag.square()) @ _like(filters.BANDS, frames) + TINY
    energy = power[:, :1]
    relative = energy / steps.mean(energy, energy.sqrt())
    weights = relative / (relative + filters.QUIET)
    power = power / (steps.mean(power, weights) @ _like(filters.CHANNEL, frames))
    log_f0, voicing, mean_log_f0 = _pitch(frames, weights, steps)
    confidence = voicing.square()
    slope = (log_f0 - steps.neighbours(log_f0, [-1])[:, 0]).clamp(-0.1, 0.1)
    columns = [  # the constants bring each near mean 0 and standard deviation 1
        ((power + FLOOR).log() + 4.5) / 3,
        1.5 * power[:, :1].sqrt() - 1,
        3 * voicing - 1.5,
        4 * confidence * log_f0,
        8 * confidence * (log_f0 - mean_log_f0),
        60 * confidence * slope,
        3 * mean_log_f0,
    ]
    return torch.cat(columns, dim=1), weights


def _pitch(frames: Tensor, weights: Tensor, steps: Windows) -> tuple[Tensor, Tensor, Tensor]:
    """Log F0 relative to a typical one, voicing, and the window's mean log F0. Each has shape (steps, 1)."""
    spans = steps.neighbours(frames @ _like(filters.DECIMATOR, frames), filters.PITCH_STEPS).flatten(1)
    real, imaginary = (spans @ _like(filters.PITCH_FOURIER, frames)).chunk(2, dim=1)
    correlations = (real.square() + imaginary.square()).sqrt() @ _like(filters.CORRELATOR, frames)
    correlations = correlations[:, 1:] * weights / (correlations[:, :1] + TINY)
    scores = _like(filters.SMOOTHING, frames) @ steps.neighbours(correlations, filters.SMOOTHING_STEPS)
    candidates = _like(filters.LOG_F0, frames) - TYPICAL_LOG_F0

    def estimate(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shares = nn.functional.softmax(filters.SHARPNESS * scores, dim=1)
        log_f0 = shares @ candidates[:, None]
        voicing = (filters.VOICING_GAIN * (shares * correlations).sum(dim=1, keepdim=True)).clamp(0, 1)
        return log_f0, voicing, steps.mean(log_f0, voicing.square().square() + 1e-6)

    *_, centre = estimate(scores)
    return estimate(scores - filters.F0_PRIOR * (candidates - centre).square())


def _like(array: Floats, tensor: Tensor) -> Tensor:
    return torch.from_numpy(array).to(tensor.device)
