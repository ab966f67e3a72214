"""Posteriors under equal priors: a sigmoid for each pair of classes (Platt 1999), coupled (Wu et al. 2004)."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from pyparaling.base.arrays import Bools, Floats
from pyparaling.classify.svm import class_pairs

_SUREST = 1e-6
_UNCALIBRATED = (3.0, 0.0)  # for a pair with no held-out clips: a clip on the margin gets 95%


def fit_sigmoids(outputs: Floats, targets: Floats, classes: int) -> Floats:
    """A slope and an offset for each pair, from outputs on clips that the SVMs did not train on."""
    sigmoids = []
    for column, (first, second) in zip(outputs.T, class_pairs(classes), strict=True):
        rows = (targets == first) | (targets == second)
        sigmoids.append(_sigmoid(column[rows].astype(np.float64), targets[rows] == first))
    return np.array(sigmoids)


def posteriors(outputs: Floats, sigmoids: Floats, classes: int) -> Floats:
    first, second = class_pairs(classes).T
    wins = np.zeros((len(outputs), classes, classes))
    wins[:, first, second] = expit(outputs * sigmoids[:, 0] + sigmoids[:, 1]).clip(_SUREST, 1 - _SUREST)
    wins[:, second, first] = 1 - wins[:, first, second]
    system = np.ones((len(outputs), classes + 1, classes + 1))
    system[:, :-1, :-1], system[:, -1, -1] = -wins * wins.transpose(0, 2, 1), 0
    system[:, range(classes), range(classes)] = np.square(wins).sum(axis=1)
    return np.asarray(np.linalg.solve(system, np.eye(classes + 1)[None, :, -1:])[:, :-1, 0].clip(0, 1))


def _sigmoid(outputs: Floats, is_first: Bools) -> tuple[float, float]:
    counts, spread = (
        np.where(is_first, is_first.sum(), (~is_first).sum()),
        outputs.std() if len(outputs) else 0,
    )
    if is_first.all() or not is_first.any() or not spread:
        return _UNCALIBRATED
    # Platt's soft targets, by the smaller class on both sides, so that neither gains from its size.
    doubt = 1 / (counts.min() + 2)
    wanted, inputs = np.where(is_first, 1 - doubt, doubt), np.stack([outputs / spread, np.ones(len(outputs))])

    def loss(parameters: Floats) -> tuple[float, Floats]:
        logits = parameters @ inputs
        losses = -wanted * log_expit(logits) - (1 - wanted) * log_expit(-logits)
        return float((losses / counts).sum()), inputs @ ((expit(logits) - wanted) / counts)

    # A slope below zero would turn the SVM's answer round, on nothing but chance in the held-out clips.
    slope, offset = minimize(loss, [1.0, 0.0], jac=True, method="L-BFGS-B", bounds=[(0.01, None), (None, None)]).x
    return slope / spread, offset
