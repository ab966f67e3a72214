"""Posteriors under equal priors: a sigmoid for each pair of classes (Platt 1999)."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from pyparaling.base.arrays import Floats, Ints
from pyparaling.classify.pairs import class_pairs

_UNCALIBRATED = (3.0, 0.0)  # without held-out clips, a clip on the margin gets 95%
_OFFSET_PENALTY = 0.5  # against a weight of one for each speaker


def fit_sigmoids(outputs: Floats, targets: Floats, speakers: Ints, classes: int) -> Floats:
    """Pairs × (slope, offset), from clips × pairs of outputs on clips that the head was not trained on.

    An output is NaN where that head had not learned both classes of the pair.
    All pairs share one slope. A pair's own would rest on a few speakers if one class has few, and when it falls to
    zero by chance, that class is hardly ever predicted. The offsets undo the head's lean towards large classes.
    """
    pairs, parts = class_pairs(classes), []
    speaker_counts = [len(np.unique(speakers[targets == target])) for target in range(classes)]
    for pair, (first, second) in enumerate(pairs):
        rows = np.flatnonzero(((targets == first) | (targets == second)) & ~np.isnan(outputs[:, pair]))
        is_first = targets[rows] == first
        if is_first.any() and not is_first.all():
            sizes = np.where(is_first, is_first.sum(), (~is_first).sum())
            # Platt's soft targets, by the smaller class on both sides, so that neither gains from its size.
            doubt = 1 / (sizes.min() + 2)
            weights = min(speaker_counts[first], speaker_counts[second]) / sizes
            parts.append((np.full(len(rows), pair), outputs[rows, pair], np.where(is_first, 1 - doubt, doubt), weights))
    if not parts or not np.nanstd(outputs):
        return np.tile(_UNCALIBRATED, (len(pairs), 1))
    pair_of, inputs, wanted, weights = map(np.concatenate, zip(*parts, strict=True))
    spread = float(inputs.std()) or 1.0
    inputs = inputs.astype(np.float64) / spread

    def loss(parameters: Floats) -> tuple[float, Floats]:
        slope, offsets = parameters[0], parameters[1:]
        logits = slope * inputs + offsets[pair_of]
        entropy = weights @ ((1 - wanted) * logits - log_expit(logits))
        errors = weights * (expit(logits) - wanted)
        gradient = np.r_[errors @ inputs, np.bincount(pair_of, errors, len(pairs)) + _OFFSET_PENALTY * offsets]
        return float(entropy + _OFFSET_PENALTY / 2 * offsets @ offsets), gradient

    # A negative slope would reverse the head's answer, on nothing but chance in the held-out clips.
    bounds = [(0.01, None)] + [(None, None)] * len(pairs)
    found = minimize(loss, np.r_[1.0, np.zeros(len(pairs))], jac=True, method="L-BFGS-B", bounds=bounds).x
    return np.stack([np.full(len(pairs), found[0] / spread), found[1:]], axis=1)
