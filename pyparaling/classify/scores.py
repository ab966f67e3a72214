"""Scores, their intervals and paired tests. Each is a function of sums over clips, which resampling only reweights."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse
import scipy.stats

from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.resampling import RESAMPLES, bootstrap_weights, interval
from pyparaling.base.stored import Json


def main_metric(classes: int) -> str:
    return "uar" if classes else "ccc"


def main_score(targets: Floats, predicted: Floats, classes: int) -> float:
    """UAR in percent: the mean recall of the classes in `targets`. For regression, Lin's concordance.

    >>> main_score(np.array([0, 0, 0, 1]), np.array([0, 0, 0, 0]), classes=2)
    50.0
    """
    terms, score = _metric(main_metric(classes), targets, predicted, classes)
    return float(score(terms.sum(axis=0)))


class Judge:
    """Scores predictions of the same clips, resampling `units`: their speakers, or themselves."""

    def __init__(self, targets: Floats, units: Ints, classes: int) -> None:
        self._targets, self._classes = targets, classes
        owners = np.unique(units, return_inverse=True)[1]
        self._by_unit = scipy.sparse.csr_array((np.ones(len(units)), (owners, np.arange(len(units)))))
        self.metrics = ("uar",) if classes else ("ccc", "spearman", "pearson", "mae")

    @cached_property
    def _weights(self) -> Floats:
        return bootstrap_weights(self._by_unit.shape[0])

    def score(self, predicted: Floats, metric: str | None = None) -> Json:
        sums, score = self._sums(predicted, metric)
        resampled = score(self._weights @ sums.astype(np.float32))
        return {"score": float(score(sums.sum(axis=0))), "interval": interval(resampled, len(sums))}

    def compare(self, ours: Floats, theirs: Floats) -> Json:
        """The difference, and the two-sided chance of one as large if each unit's two results may swap."""
        (first, score), (second, _) = self._sums(ours), self._sums(theirs)
        difference = float(score(first.sum(axis=0)) - score(second.sum(axis=0)))
        resampled = score(self._weights @ first.astype(np.float32)) - score(self._weights @ second.astype(np.float32))
        random = np.random.default_rng(0)
        moved = np.array([random.integers(2, size=len(first)) @ (second - first) for _ in range(5 * RESAMPLES)])
        swapped = score(first.sum(axis=0) + moved) - score(second.sum(axis=0) - moved)
        p_value = (1 + (np.abs(swapped) >= abs(difference) - 1e-9).sum()) / (1 + len(swapped))
        return {
            "difference": difference,
            "interval": interval(resampled, len(first)),
            "p_value": float(p_value),
        }

    def _sums(self, predicted: Floats, metric: str | None = None) -> tuple[Floats, Callable[[Floats], Floats]]:
        terms, score = _metric(metric or self.metrics[0], self._targets, predicted, self._classes)
        return self._by_unit @ terms, score


def _metric(name: str, targets: Floats, predicted: Floats, classes: int) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Terms for each clip, and the score as a function of their sums."""
    if name == "uar":
        members = np.eye(classes)[targets.astype(np.int64)]
        return np.concatenate([members * (targets == predicted)[:, None], members], axis=1), _uar
    if name == "mae":
        return np.stack([np.abs(targets - predicted), np.ones(len(targets))], axis=1), lambda s: s[..., 0] / s[..., 1]
    if name == "spearman":  # resamples keep the ranks of the whole set
        targets, predicted = scipy.stats.rankdata(targets), scipy.stats.rankdata(predicted)
    x, y = ((values - targets.mean()) / (targets.std() or 1) for values in (targets, predicted))
    return np.stack([x, y, x * x, y * y, x * y, np.ones(len(x))], axis=1), _ccc if name == "ccc" else _pearson


def _uar(sums: Floats) -> Floats:
    hits, counts = np.split(sums.astype(np.float64), 2, axis=-1)
    return np.asarray(100 * (hits / np.maximum(counts, 1)).sum(axis=-1) / (counts > 0).sum(axis=-1))


def _moments(sums: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    x, y, xx, yy, xy, _ = np.moveaxis(sums / sums[..., -1:].astype(np.float64), -1, 0)
    return x - y, np.maximum(xx - x * x, 0), np.maximum(yy - y * y, 0), xy - x * y


def _pearson(sums: Floats) -> Floats:
    _, first, second, joint = _moments(sums)
    return np.asarray((joint / np.sqrt(np.maximum(first * second, 1e-12))).clip(-1, 1))


def _ccc(sums: Floats) -> Floats:
    shift, first, second, joint = _moments(sums)
    return np.asarray(2 * joint / np.maximum(first + second + shift * shift, 1e-12))
