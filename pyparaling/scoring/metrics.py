"""The metrics. Each is a function of sums over clips, so that `statistics` can add and remove speakers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.stats

from pyparaling.runtime.arrays import Floats
from pyparaling.scoring.model import location_and_scale

CONFIDENCE = 0.95
SIGNIFICANCE = 1 - CONFIDENCE
Bounds = tuple[float, float]


@dataclass(frozen=True)
class Metric:
    name: str  # the key in results.json
    title: str
    terms: Callable[[Floats, Floats, int], Floats]  # targets, predictions and the number of classes: clips × terms
    from_sums: Callable[[Floats], Floats]  # (…, terms) to (…)
    lowest: float
    highest: float

    def __call__(self, targets: Floats, predicted: Floats, classes: int = 0) -> float:
        """
        >>> UAR(np.array([0, 0, 0, 1]), np.array([0, 0, 0, 0]), classes=2)
        50.0
        """
        return float(self.from_sums(self.terms(targets, predicted, classes).sum(axis=0)))

    def format(self, value: float) -> str:
        if self.highest == 100:
            return f"{value:.1f}"
        is_extreme = np.isinf(self.highest) and value != 0 and not 0.01 < abs(value) < 1e6
        return f"{value:.3e}" if is_extreme else f"{value:.3f}"


def _hits_and_counts(targets: Floats, predicted: Floats, classes: int) -> Floats:
    terms, rows, labels = np.zeros((len(targets), 2 * classes)), np.arange(len(targets)), targets.astype(np.int64)
    terms[rows, labels], terms[rows, classes + labels] = targets == predicted, 1
    return terms


def _mean_recall(sums: Floats) -> Floats:
    """In percent, over the classes that occur."""
    hits, counts = np.split(sums, 2, axis=-1)
    return np.asarray(100 * (hits / np.maximum(counts, 1e-9)).sum(axis=-1) / np.maximum((counts > 0).sum(axis=-1), 1))


def _products(targets: Floats, predicted: Floats, classes: int) -> Floats:
    location, scale = location_and_scale(targets)
    x, y = (values / scale - location / scale for values in (targets, predicted))
    return np.stack([x, y, x * x, y * y, x * y, np.ones(len(x))], axis=1)


def _rank_products(targets: Floats, predicted: Floats, classes: int) -> Floats:
    """A resample keeps the ranks of the whole set."""
    return _products(scipy.stats.rankdata(targets), scipy.stats.rankdata(predicted), classes)


def _moments(sums: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The difference of the means, the two variances, and the covariance."""
    x, y, xx, yy, xy, _ = np.moveaxis(sums / sums[..., -1:], -1, 0)
    return x - y, np.maximum(xx - x * x, 0), np.maximum(yy - y * y, 0), xy - x * y


def _correlation(sums: Floats) -> Floats:
    _, first, second, covariance = _moments(sums)
    return np.asarray((covariance / np.sqrt(np.maximum(first * second, 1e-12))).clip(-1, 1))


def _concordance(sums: Floats) -> Floats:
    shift, first, second, covariance = _moments(sums)
    return np.asarray((2 * covariance / np.maximum(first + second + shift * shift, 1e-12)).clip(-1, 1))


def _absolute_errors(targets: Floats, predicted: Floats, classes: int) -> Floats:
    return np.asarray(np.stack([np.abs(targets - predicted), np.ones(len(targets))], axis=1) / len(targets))


def _ratio(sums: Floats) -> Floats:
    return np.asarray(sums[..., 0] / sums[..., 1])


UAR = Metric("uar", "UAR", _hits_and_counts, _mean_recall, 0, 100)
CCC = Metric("ccc", "CCC", _products, _concordance, -1, 1)
SPEARMAN = Metric("spearman", "Spearman's correlation", _rank_products, _correlation, -1, 1)
PEARSON = Metric("pearson", "Pearson's correlation", _products, _correlation, -1, 1)
MAE = Metric("mae", "mean absolute error", _absolute_errors, _ratio, 0, np.inf)
METRICS = {metric.name: metric for metric in (UAR, CCC, SPEARMAN, PEARSON, MAE)}


def metrics_for(classes: int) -> list[Metric]:
    """The first is the main one, by which all choices are made. No classes means regression."""
    return [UAR] if classes else [CCC, SPEARMAN, PEARSON, MAE]
