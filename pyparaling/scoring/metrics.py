"""Metrics, their confidence intervals and the paired test.

The unit is the speaker, since a speaker's clips are not independent. A metric is a function of sums over clips, so a
speaker is resampled by adding or removing one row of sums.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.special
import scipy.stats

from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.scoring.model import location_and_scale

CONFIDENCE = 0.95
SIGNIFICANCE = 1 - CONFIDENCE
Bounds = tuple[float, float]
_PERMUTATIONS = 9999
_FEWEST_UNITS, _FEWEST_POINTS = 3, 5  # for the interval of a correlation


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
    members = np.eye(classes)[targets.astype(np.int64)]
    return np.concatenate([members * (targets == predicted)[:, None], members], axis=1)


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


class Estimate(NamedTuple):
    value: float
    interval: Bounds


@dataclass(frozen=True)
class Statistics:
    """For predictions of one set of clips. `targets` and `units` have a value for each clip."""

    targets: Floats
    units: Ints
    classes: int  # zero for regression
    cross_validated: bool = False  # the units then trained each other's models

    @cached_property
    def unit_count(self) -> int:
        return len(np.unique(self.units))

    @property
    def smallest_p_value(self) -> float:
        """Swapping the results of no unit, or of all, gives the observed difference."""
        return min(1.0, 2 * 0.5**self.unit_count)

    def chance(self, metric: Metric) -> float:
        return metric.highest / len(np.unique(self.targets)) if self.classes else 0.0

    def score(self, metric: Metric, predicted: Floats) -> float:
        return metric(self.targets, predicted, self.classes)

    def estimate(self, metric: Metric, predicted: Floats) -> Estimate:
        return Estimate(self.score(metric, predicted), self.interval(metric, predicted))

    def interval(self, metric: Metric, predicted: Floats) -> Bounds:
        """By the jackknife over units. Where too few units allow no sound interval, it is the metric's whole range."""
        if np.isinf(metric.highest):
            return self._interval(metric, predicted, 1)
        return self._widened(partial(self._interval, metric, predicted), self.chance(metric), metric.highest)

    def _widened(self, interval_for: Callable[[float], Bounds], chance: float, highest: float) -> Bounds:
        """`interval_for` takes a factor on the variance.

        In cross-validation, two speakers who are alike by luck each help the other's score. That doubles the variance
        where there is nothing to learn (after Bengio and Grandvalet 2004), and hardly matters where there is much.
        """
        interval = interval_for(1)
        if not self.cross_validated:
            return interval
        gain = max(interval[0] - chance, 0) / max(highest - chance, 1e-9)
        return interval_for(1 + (1 - gain) ** 2)

    def _interval(self, metric: Metric, predicted: Floats, inflation: float) -> Bounds:
        sums = self._sums(metric, predicted)
        score = float(metric.from_sums(sums.sum(axis=0)))
        if metric is UAR:
            is_chance = np.ptp(predicted) == 0 and np.ptp(self.targets) > 0  # as one answer for all must be
            return (score, score) if is_chance else _uar_interval(sums, inflation)
        if np.isinf(metric.highest):
            largest_error = float(np.ptp(np.concatenate([self.targets, predicted])))
            if len(sums) < 2 or score == 0:
                return 0.0, largest_error
            factor = float(np.exp(min(_margin(_replicates(metric, sums) / score), 50)))
            return score / factor, min(score * factor, largest_error)
        is_trait = len(np.unique(np.stack([self.units, self.targets]), axis=1).T) == len(sums)  # one value a unit
        if len(sums) < (_FEWEST_POINTS if is_trait else _FEWEST_UNITS):
            return metric.lowest, metric.highest
        # Fisher's transformation keeps the interval inside the range, and makes it nearly symmetric.
        middle, reach = (metric.highest + metric.lowest) / 2, (metric.highest - metric.lowest) / 2
        values = (np.r_[score, _replicates(metric, sums)] - middle) / reach
        transformed = np.arctanh(values.clip(-1 + 1e-12, 1 - 1e-12))
        margin = _margin(transformed[1:]) * np.sqrt(inflation)
        low, high = middle + reach * np.tanh(transformed[0] + np.array([-margin, margin]))
        return min(float(low), score), max(float(high), score)

    def share(self, hits: Bools, among: Bools) -> tuple[float, Bounds]:
        """The percentage of hits among some clips, such as the sensitivity, and Korn and Graubard's interval.

        That is Clopper and Pearson's exact interval, for as many independent clips as would give the same variance.
        """
        sums = np.asarray(self._members @ np.stack([hits & among, among], axis=1, dtype=np.float64))
        sums, share = sums[sums[:, 1] > 0], float(hits[among].mean())
        if len(sums) < 2:
            return 100 * share, (0.0, 100.0)
        clips, margin = int(among.sum()), _margin(_replicates(UAR, sums) / 100)
        count = float(len(sums))
        if margin > 1e-9:
            count = float(np.clip(share * (1 - share) * (_t_quantile(clips - 1) / margin) ** 2, 1, clips))
        low = scipy.stats.beta.ppf(SIGNIFICANCE / 2, count * share, count * (1 - share) + 1) if share > 0 else 0
        high = scipy.stats.beta.isf(SIGNIFICANCE / 2, count * share + 1, count * (1 - share)) if share < 1 else 1
        return 100 * share, (100 * float(low), 100 * float(high))

    def auc(self, scores: Floats, is_positive: Bools) -> tuple[float, Bounds]:
        """The area under the ROC curve. Its variance is DeLong's, summed over units (Obuchowski 1997)."""
        ranks, influences = scipy.stats.rankdata(scores), np.zeros(len(scores))
        auc = float((ranks[is_positive].mean() - (is_positive.sum() + 1) / 2) / (~is_positive).sum())
        for side in (is_positive, ~is_positive):
            outranked = (ranks[side] - scipy.stats.rankdata(scores[side])) / (~side).sum()
            won = outranked if side is is_positive else 1 - outranked
            influences[side] = (won - auc) / side.sum()
        fewest = min(len(np.unique(self.units[side])) for side in (is_positive, ~is_positive))
        if fewest < 2:
            return auc, (0.0, 1.0)
        variance = float(np.square(self._members @ influences).sum()) * fewest / (fewest - 1)
        # No AUC varies more than a share of as many cases as the smaller side has units.
        count = max(auc * (1 - auc) / variance, fewest) if variance > 1e-12 else fewest
        low, high = self._widened(lambda inflation: _wilson(auc, count / inflation, _t_quantile(fewest - 1)), 0.5, 1)
        return auc, (float(np.clip(low, 0, auc)), float(np.clip(high, auc, 1)))

    def difference_interval(self, metric: Metric, ours: Floats, theirs: Floats) -> Bounds:
        """From the two intervals and the correlation of the two scores (Zou and Donner's method)."""
        first, second = self.score(metric, ours), self.score(metric, theirs)
        (low, high), (other_low, other_high) = self.interval(metric, ours), self.interval(metric, theirs)
        correlation = 0.0
        if self.unit_count > 2:
            replicates = [_replicates(metric, self._sums(metric, predicted)) for predicted in (ours, theirs)]
            if min(map(np.std, replicates)) > 1e-9:
                correlation = float(np.asarray(np.corrcoef(replicates))[0, 1])

        def margin(one: float, other: float) -> float:
            return float(np.sqrt(max(one * one + other * other - 2 * correlation * one * other, 0)))

        difference = first - second
        below, above = margin(first - low, other_high - second), margin(high - first, second - other_low)
        return difference - below, difference + above

    def p_value(self, metric: Metric, ours: Floats, theirs: Floats) -> float:
        """A two-sided paired permutation test: each unit's two results may be swapped. Exact for up to 13 units."""
        first, second = self._sums(metric, ours), self._sums(metric, theirs)
        changes = (second - first)[(second != first).any(axis=1)]
        is_exact = 2 ** len(changes) <= _PERMUTATIONS
        if is_exact:
            swaps = (np.arange(2 ** len(changes))[:, None] >> np.arange(len(changes))) & 1
            moved = swaps @ changes
        else:  # the first draw swaps nothing, as the data did
            random = np.random.default_rng(0)
            draws = (random.integers(2, size=len(changes)) @ changes for _ in range(_PERMUTATIONS))
            moved = np.array([np.zeros(changes.shape[1]), *draws])
        differences = np.abs(metric.from_sums(first.sum(axis=0) + moved) - metric.from_sums(second.sum(axis=0) - moved))
        return float((differences >= differences[0] - 1e-9).mean())

    def _sums(self, metric: Metric, predicted: Floats) -> Floats:
        """Units × terms."""
        return np.asarray(self._members @ metric.terms(self.targets, predicted, self.classes))

    @cached_property
    def _members(self) -> scipy.sparse.csr_array:
        units = np.unique(self.units, return_inverse=True)[1]
        return scipy.sparse.csr_array((np.ones(len(units)), (units, np.arange(len(units)))))


def _replicates(metric: Metric, sums: Floats) -> Floats:
    """The score without each unit in turn."""
    return metric.from_sums(sums.sum(axis=0) - sums)


def _margin(replicates: Floats) -> float:
    """The jackknife's standard error, times Student's t."""
    degrees = len(replicates) - 1
    return float(np.sqrt(degrees * replicates.var())) * _t_quantile(degrees)


def _uar_interval(sums: Floats, inflation: float) -> Bounds:
    """Wilson's interval for as many independent clips as would give the variance of a stratified jackknife."""
    hits, counts = np.split(sums, 2, axis=1)
    hits, counts = hits[:, counts.any(axis=0)], counts[:, counts.any(axis=0)]
    classes, totals = counts.shape[1], counts.sum(axis=0)
    recalls = hits.sum(axis=0) / totals
    influences = ((hits - recalls * counts) / np.maximum(totals - counts, 1)).sum(axis=1) / classes
    # The units that have one class form its stratum, and all others form the last one.
    strata = np.where(np.count_nonzero(counts, axis=1) == 1, counts.argmax(axis=1), classes)
    strata[np.bincount(strata)[strata] == 1] = classes
    variances, degrees, shrunk = [], [], recalls.copy()
    for stratum in np.flatnonzero(np.bincount(strata) > 1):
        size = np.count_nonzero(strata == stratum)
        variance = (size - 1) * influences[strata == stratum].var()
        if stratum < classes and variance < 1e-12:  # a few speakers who agree do not show that all would
            weight = counts[strata == stratum, stratum].sum() / totals[stratum]  # their share of the class
            recall = (size * recalls[stratum] + 1) / (size + 2)
            shrunk[stratum] += weight * (recall - recalls[stratum])
            variance = weight**2 * recall * (1 - recall) / size / classes**2
        variances.append(variance)
        degrees.append(size - 1)
    if not variances:
        return UAR.lowest, UAR.highest
    variance, degree_count = sum(variances), float(sum(degrees))
    if variance > 1e-12:  # Welch and Satterthwaite's degrees of freedom
        degree_count = variance**2 / (np.square(variances) / degrees).sum()
    variance = max(variance, (recalls * (1 - recalls) / totals).sum() / classes**2)  # that of independent clips
    score, clips = recalls.mean(), classes**2 / (1 / totals).sum()
    if variance > 1e-12:
        clips = shrunk.mean() * (1 - shrunk.mean()) / variance
    low, high = _wilson(score, clips / inflation, _t_quantile(degree_count))
    # A class that only one unit has may have any recall in others.
    lone = np.count_nonzero(counts, axis=0) == 1
    low, high = low - recalls[lone].sum() / classes, high + (1 - recalls[lone]).sum() / classes
    return 100 * float(np.clip(low, 0, score)), 100 * float(np.clip(high, score, 1))


def _t_quantile(degrees: float) -> float:
    return float(scipy.special.stdtrit(degrees, 1 - SIGNIFICANCE / 2))


def _wilson(share: float, count: float, quantile: float) -> Bounds:
    weight = quantile**2 / count
    centre = (share + weight / 2) / (1 + weight)
    margin = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return centre - margin, centre + margin
