"""The metrics. Each is a function of sums over clips, so that `statistics` can add and remove speakers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.stats

from pyparaling.runtime.arrays import Bools, Floats
from pyparaling.scoring.model import Prediction, location_and_scale
from pyparaling.settings.scoring import ScoreSettings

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
    ranks: int | None = None  # the class whose scores it reads, in place of the decisions

    @property
    def sign(self) -> int:
        """-1 for an error, of which less is better."""
        return -1 if np.isinf(self.highest) else 1

    def answers(self, prediction: Prediction) -> Floats:
        """What it scores."""
        if self.ranks is None:
            return prediction.values
        return np.asarray(prediction.posteriors)[:, self.ranks] if prediction.ranking is None else prediction.ranking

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


def _hits(targets: Floats, predicted: Floats, classes: int) -> Floats:
    return np.stack([100.0 * (targets == predicted), np.ones(len(targets))], axis=1)


def _hits_and_mentions(targets: Floats, predicted: Floats, classes: int) -> Floats:
    """F1 is a class's hits over the mean of its labels and its predictions."""
    terms = _hits_and_counts(targets, predicted, classes)
    terms[:, classes:] = (terms[:, classes:] + (predicted[:, None] == np.arange(classes))) / 2
    return terms


def placements(scores: Floats, is_positive: Bools) -> Floats:
    """For each clip, the share of the other side that it is ranked rightly against. Each side's mean is the AUC."""
    ranks, won = scipy.stats.rankdata(scores), np.zeros(len(scores))
    for side in (is_positive, ~is_positive):
        won[side] = (ranks[side] - scipy.stats.rankdata(scores[side])) / max((~side).sum(), 1)
    return np.where(is_positive, won, 1 - won)


def _placement_terms(positive: int, targets: Floats, scores: Floats, classes: int) -> Floats:
    """DeLong's linear form of the AUC, which is exact for the whole set."""
    sides = np.stack([targets == positive, targets != positive], axis=1)
    won = placements(scores, sides[:, 0]) if sides.any(axis=0).all() else np.full(len(scores), 0.5)
    return np.hstack([sides * (2 * won - won.mean())[:, None] / 100, sides])


def auc_of(positive: int) -> Metric:
    return Metric("auc", "ROC AUC", partial(_placement_terms, positive), _mean_recall, 0, 1, positive)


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
ACCURACY = Metric("accuracy", "accuracy", _hits, _ratio, 0, 100)
F1 = Metric("f1", "macro F1", _hits_and_mentions, _mean_recall, 0, 100)
METRICS = {metric.name: metric for metric in (UAR, ACCURACY, F1, auc_of(1), CCC, SPEARMAN, PEARSON, MAE)}


def metrics_for(classes: int) -> list[Metric]:
    """Those that are always given. The first is the usual one. No classes means regression."""
    return [UAR] if classes else [CCC, SPEARMAN, PEARSON, MAE]


def is_for_numbers(name: str) -> bool:
    return METRICS[name] in metrics_for(0)


def main_metric(classes: Sequence[str], settings: ScoreSettings) -> Metric:
    """The one by which all choices are made."""
    if settings.metric == "auc" and settings.positive is not None:
        return auc_of(classes.index(settings.positive))
    return METRICS[settings.metric] if settings.metric else metrics_for(len(classes))[0]


def diagnostic_metric(metric: Metric) -> Metric:
    """The diagnostics compare small models that weigh all classes alike, on a scale from chance to perfect."""
    return metric if metric in (CCC, SPEARMAN, PEARSON) else CCC if metric is MAE else UAR
