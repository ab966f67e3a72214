"""`nnet.front_end` in a graph."""

import numpy as np

from pyparaling.features import voice_filters as filters
from pyparaling.features.spectra import FFT_SIZE, STEP, WINDOW
from pyparaling.features.voice_filters import FLOOR, TINY, TYPICAL_LOG_F0
from pyparaling.graphs.builder import Value, join
from pyparaling.graphs.windows import Windows
from pyparaling.runtime.arrays import Floats


def front_end(samples: Value, steps: Windows) -> tuple[Value, Value]:
    """From (steps * STEP,) samples to features (steps, 87), and each step's weight by its energy (steps, 1)."""
    spans = steps.neighbours(samples.reshape(-1, STEP), filters.SPECTRUM_STEPS)
    power = _power(spans, filters.MARGIN, *filters.fourier(WINDOW, FFT_SIZE, filters.BINS)) @ filters.BANDS + TINY
    energy = power.columns(0, 1)
    relative = energy / (steps.shares(energy.op("Sqrt")) @ energy)[steps.ids]
    weights = relative / (relative + filters.QUIET)
    power = power / (steps.shares(weights) @ power @ filters.CHANNEL)[steps.ids]
    log_f0, voicing, mean_log_f0 = _pitch(spans, weights, steps)
    confidence = voicing.square()
    slope = (log_f0 - steps.neighbours(log_f0, [-1])).op("Clip", -0.1, 0.1)
    columns = [
        (power + FLOOR).op("Log") * (1 / 3) + 1.5,
        1.5 * power.columns(0, 1).op("Sqrt") - 1.0,
        3.0 * voicing - 1.5,
        4.0 * confidence * log_f0,
        8.0 * confidence * (log_f0 - mean_log_f0),
        60.0 * confidence * slope,
        3.0 * mean_log_f0,
    ]
    return join(columns), weights


def _power(spans: Value, margin: int, cosines: Floats, sines: Floats) -> Value:
    """The power spectrum of what lies within the margins. Cosines are even and sines odd, which halves the work."""
    half = len(cosines) // 2
    middle = margin + half
    first, mirrored = spans.columns(margin, middle), spans.slice(1, middle + half - 1, middle - 1, -1)
    return ((first + mirrored) @ cosines[:half]).square() + ((first - mirrored) @ sines[:half]).square()


def _pitch(spans: Value, weights: Value, steps: Windows) -> tuple[Value, Value, Value]:
    decimated = spans @ np.pad(filters.DECIMATOR, ((filters.MARGIN, filters.MARGIN), (0, 0)))
    power = _power(steps.neighbours(decimated, filters.PITCH_STEPS), 0, *np.hsplit(filters.PITCH_FOURIER, 2))
    energy, correlations = (power.op("Sqrt") @ filters.CORRELATOR).split([1, len(filters.LOG_F0)])
    correlations = correlations * (weights / (energy + TINY))
    around = steps.neighbours(correlations, filters.SMOOTHING_STEPS).reshape(0, len(filters.SMOOTHING), -1)
    scores = spans.graph.op("MatMul", filters.SHARPNESS * filters.SMOOTHING[None], around).op("Flatten")
    candidates = filters.LOG_F0 - np.float32(TYPICAL_LOG_F0)

    def estimate(scores: Value) -> tuple[Value, Value, Value]:
        shares = scores.op("Softmax")
        log_f0 = (shares * candidates).sum(1)
        voicing = (filters.VOICING_GAIN * (shares * correlations).sum(1)).op("Clip", 0.0, 1.0)
        return log_f0, voicing, steps.shares(voicing.square().square() + 1e-6) @ log_f0

    *_, centres = estimate(scores)
    penalties = filters.SHARPNESS * filters.F0_PRIOR * (centres - candidates).square()
    log_f0, voicing, centres = estimate(scores - penalties[steps.ids])
    return log_f0, voicing, centres[steps.ids]
