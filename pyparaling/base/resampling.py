"""The bootstrap, over whole speakers or documents."""

import numpy as np
import scipy.special

from pyparaling.base.arrays import Floats

RESAMPLES = 1000
CONFIDENCE = 0.95


def bootstrap_weights(units: int) -> Floats:
    """Resamples × units: how often each is drawn."""
    random = np.random.default_rng(0)
    weights = np.empty((RESAMPLES, units), np.float32)
    for row in weights:
        row[:] = np.bincount(random.integers(units, size=units), minlength=units)
    return weights


def interval(resampled: Floats, units: int) -> list[float]:
    """Hesterberg's expanded percentiles: the plain ones are too narrow for a few units."""
    tail = 0.0
    if units > 1:
        tail = scipy.special.ndtr(np.sqrt(units / (units - 1)) * scipy.special.stdtrit(units - 1, (1 - CONFIDENCE) / 2))
    return [float(bound) for bound in np.quantile(resampled, [tail, 1 - tail])]
