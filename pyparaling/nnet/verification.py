"""How well vectors tell speakers apart: LDA, cosine scoring and the equal error rate."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
from sklearn.metrics import roc_curve

from pyparaling.base.arrays import Bools, Floats
from pyparaling.base.stored import Json

_MOST_DIRECTIONS = 200
_SHRINKAGE = 0.1


def equal_error_rate(scores: Floats, same: Bools) -> float:
    """In percent.

    >>> equal_error_rate(np.array([1, 2, 3, 4]), np.array([False, True, False, True]))
    50.0
    """
    false_alarms, hits, _ = roc_curve(same, scores)
    return float(100 * np.interp(0, false_alarms - (1 - hits), false_alarms))


def verify(known: Floats, known_speakers: Sequence[str], trials: Floats, speakers: Sequence[str]) -> Json:
    """Score every pair of `trials`, under an LDA learned from the `known` vectors."""
    names, owners = np.unique(known_speakers, return_inverse=True)
    centre = known.mean(axis=0)
    means = np.array([known[owners == number].mean(axis=0) for number in range(len(names))])
    within = np.cov((known - means[owners]).T, bias=True)
    within += (_SHRINKAGE * np.trace(within) / len(within) + 1e-9) * np.eye(len(within))
    _, directions = scipy.linalg.eigh(np.cov(means.T), within)
    projected = (trials - centre) @ directions[:, -min(len(names) - 1, _MOST_DIRECTIONS) :]
    projected /= np.linalg.norm(projected, axis=1, keepdims=True) + 1e-12
    first, second = np.triu_indices(len(trials), 1)
    ids = np.unique(speakers, return_inverse=True)[1]
    rate = equal_error_rate((projected @ projected.T)[first, second], ids[first] == ids[second])
    return {"equal_error_rate": rate, "speakers": len(set(speakers)), "clips": len(trials)}
