"""From a head's outputs, one for each pair of classes, to votes and to posteriors."""

from itertools import combinations

import numpy as np

from pyparaling.base.arrays import Floats, Ints

SUREST = 1e-6  # no pair's probability is nearer to 0 or 1


def class_pairs(classes: int) -> Ints:
    """
    >>> class_pairs(3).tolist()
    [[0, 1], [0, 2], [1, 2]]
    """
    return np.array(list(combinations(range(classes), 2)))


def vote(outputs: Floats, classes: int) -> Floats:
    """(…, outputs) to the class with most votes, and among those the one with the widest margins; or to the value."""
    return vote_totals(outputs, classes).argmax(axis=-1) if classes else outputs[..., 0]


def vote_totals(outputs: Floats, classes: int) -> Floats:
    """(…, outputs) to (…, classes) of votes, plus less than a third of a vote for the margins."""
    first, second = np.eye(classes, dtype=np.float32)[class_pairs(classes).T]
    margins = outputs @ (first - second)
    votes = (outputs > 0) @ first + (outputs <= 0) @ second
    return np.asarray(votes + margins / (3 * (np.abs(margins) + 1)))


def posteriors(outputs: Floats, sigmoids: Floats, classes: int) -> Floats:
    """From clips × pairs of outputs to clips × classes, by the coupling of Wu et al. (2004)."""
    first, second = class_pairs(classes).T
    logits = outputs * sigmoids[:, 0] + sigmoids[:, 1]
    wins = np.zeros((len(outputs), classes, classes))
    wins[:, first, second] = np.exp(-np.logaddexp(0, -logits)).clip(SUREST, 1 - SUREST)
    wins[:, second, first] = 1 - wins[:, first, second]
    system = np.ones((len(outputs), classes + 1, classes + 1))
    system[:, :-1, :-1], system[:, -1, -1] = -wins * wins.transpose(0, 2, 1), 0
    system[:, range(classes), range(classes)] = np.square(wins).sum(axis=1)
    return np.asarray(np.linalg.solve(system, np.eye(classes + 1)[None, :, -1:])[:, :-1, 0].clip(0, 1))
