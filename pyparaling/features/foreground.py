"""Where a clean recording holds its foreground sound, judged by energy alone."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from pyparaling.base.arrays import Floats
from pyparaling.features.spectra import STEP

_SMOOTHING_STEPS = 5
_FLOOR_SHARE = 0.35  # the threshold lies this far along the way from the noise floor to the peak, in decibels
_DEPTHS = (15, 40)  # and at least and at most this many decibels below the peak


def foreground(samples: Floats, margin_steps: int) -> NDArray[np.bool_]:
    """For each step of 10 ms, whether foreground sound lies within `margin_steps` of it."""
    steps = np.pad(samples, (0, -len(samples) % STEP)).reshape(-1, STEP)
    power = uniform_filter1d(steps.var(axis=1, dtype=np.float64), _SMOOTHING_STEPS)
    decibels = 10 * np.log10(power.clip(min=1e-20))
    peak, floor = decibels.max(), np.percentile(decibels, 10)
    threshold = peak - np.clip((1 - _FLOOR_SHARE) * (peak - floor), *_DEPTHS)
    return np.asarray(maximum_filter1d(decibels > threshold, 2 * margin_steps + 1), bool)


def trim_background(samples: Floats, margin_steps: int) -> Floats:
    """Cut off what lies more than `margin_steps` before or after the foreground."""
    steps = np.flatnonzero(foreground(samples, margin_steps))
    return samples[steps[0] * STEP : (steps[-1] + 1) * STEP]
