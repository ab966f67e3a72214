"""The threshold on the posterior of the positive class. It is chosen on held-out training speakers."""

from typing import NamedTuple

import numpy as np

from pyparaling.base.arrays import Bools, Floats, Ints


class Threshold(NamedTuple):
    positive: int  # the index of the class
    for_clips: float
    for_speakers: float  # on the mean posterior of a speaker's clips, which varies less


def choose_threshold(posteriors: Floats, is_positive: Bools, sensitivity: float | None) -> float:
    """The highest that is expected to reach `sensitivity`, or else one at which sensitivity equals specificity.

    That point moves far less with a small sample than the one with the largest sum of the two.

    >>> choose_threshold(np.array([0.1, 0.2, 0.4, 0.9]), np.array([False, False, True, True]), None)
    0.3
    """
    positives, negatives = np.sort(posteriors[is_positive]), np.sort(posteriors[~is_positive])
    if not len(positives) or not len(negatives):
        return 0.5
    values = np.unique(posteriors)
    candidates = (np.r_[0, values] + np.r_[values, 1]) / 2
    missed, passed = np.searchsorted(positives, candidates), np.searchsorted(negatives, candidates)
    if sensitivity is None:
        best = int(np.abs(missed / len(positives) - (1 - passed / len(negatives))).argmin())
    else:  # a new positive falls below the k-th lowest of n with a chance of k / (n + 1)
        allowed = max(int((1 - sensitivity) * (len(positives) + 1) + 1e-9) - 1, 0)
        best = int(np.flatnonzero(missed <= allowed)[-1]) if missed[0] <= allowed else 0
    return round(float(candidates[best]), 9)


def apply_threshold(posteriors: Floats, positive: int, threshold: float | Floats) -> Ints:
    """From clips × classes: the positive class where it reaches the threshold, and elsewhere the likeliest other."""
    others = np.where(np.arange(posteriors.shape[1]) == positive, -1, posteriors)
    return np.where(posteriors[:, positive] >= threshold, positive, others.argmax(axis=1))


def speaker_means(values: Floats, speakers: Ints) -> tuple[Ints, Floats]:
    """From clips × columns: the position of each speaker's first clip, and speakers × columns of means."""
    _, first_rows, owners = np.unique(speakers, return_index=True, return_inverse=True)
    sums = np.zeros((len(first_rows), values.shape[1]))
    np.add.at(sums, owners, values)
    return first_rows, sums / np.bincount(owners)[:, None]
