"""Confidence intervals and the paired test.

The unit is the speaker, since a speaker's clips are not independent. A metric is a function of sums over clips, so a
speaker is resampled by adding or removing one row of sums.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.special
import scipy.stats

from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.scoring.metrics import ACCURACY, MAE, SIGNIFICANCE, UAR, Bounds, Metric, placements
from pyparaling.scoring.model import location_and_scale
from pyparaling.scoring.results import PairedTest

_PERMUTATIONS = 9999
_BISECTIONS = 12
_FEWEST_UNITS, _FEWEST_POINTS = 3, 5  # for the interval of a correlation
_CENTRED_DIGITS = 5  # in standard deviations of the labels; what is left of a constant prediction must not be ranked
# In cross-validation, the factor on the variance of the figures of a regression, the sensitivity and the specificity.
# The score of the stored classifier varies with its training speakers too. It was set by the coverage in studies of
# planted effects.
_INFLATION = 1.6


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
    training_means: Floats | None = None  # in a cross-validated regression: the mean label that each clip's fold had
    significance: float = SIGNIFICANCE  # one less the confidence of the intervals

    @cached_property
    def unit_count(self) -> int:
        return len(np.unique(self.units))

    @property
    def smallest_p_value(self) -> float:
        """Swapping the results of no unit, or of all, gives the observed difference."""
        return min(1.0, 2 * 0.5**self.unit_count)

    def chance(self, metric: Metric) -> float:
        """The best that can be expected without hearing the clips."""
        if metric is MAE:
            return MAE(self.targets, np.full(len(self.targets), np.median(self.targets)))
        counts = np.unique(self.targets, return_counts=True)[1]
        if metric is ACCURACY:
            return float(100 * counts.max() / counts.sum())
        return 0.5 if metric.ranks is not None else metric.highest / len(counts) if self.classes else 0.0

    def score(self, metric: Metric, predicted: Floats) -> float:
        return metric(self.targets, self._poolable(metric, predicted), self.classes)

    def moved(self, predicted: Floats, made_in: "Statistics") -> Floats:
        """Predictions of the same clips from other folds, as if they carried these folds' training means."""
        ours, theirs = (own.training_means for own in (self, made_in))
        if ours is None:
            return predicted
        return np.asarray(predicted + (ours - (location_and_scale(ours)[0] if theirs is None else theirs)))

    def estimate(self, metric: Metric, predicted: Floats) -> Estimate:
        return Estimate(self.score(metric, predicted), self.interval(metric, predicted))

    def interval(self, metric: Metric, predicted: Floats) -> Bounds:
        """By the jackknife over units. Where too few units allow no sound interval, it is the metric's whole range."""
        if metric.ranks is not None:
            return self._auc_interval(self.score(metric, predicted), predicted, self.targets == metric.ranks)
        factor = 1 if self.classes else self._inflation
        if np.isinf(metric.highest):
            return self._interval(metric, predicted, factor)
        return self._widened(
            lambda more: self._interval(metric, predicted, factor * more), self.chance(metric), metric.highest
        )

    @property
    def _inflation(self) -> float:
        return _INFLATION if self.cross_validated else 1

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
            return _uar_interval(sums, inflation, self._quantile)
        if self.classes:  # Wilson's interval, for as many independent clips as would give the jackknife's variance
            if len(sums) < 2:
                return metric.lowest, metric.highest
            share, variance = score / 100, (len(sums) - 1) * float(_replicates(metric, sums).var()) / 100**2
            count = min(share * (1 - share) / variance, len(predicted)) if variance > 1e-12 else len(sums)
            low, high = _wilson(share, max(count, 1) / inflation, self._quantile(len(sums) - 1))
            return 100 * float(np.clip(low, 0, share)), 100 * float(np.clip(high, share, 1))
        if np.isinf(metric.highest):
            largest_error = float(np.ptp(np.concatenate([self.targets, predicted])))
            if len(sums) < 2 or score == 0:
                return 0.0, largest_error
            factor = float(np.exp(min(self._margin(_replicates(metric, sums) / score) * np.sqrt(inflation), 50)))
            return score / factor, min(score * factor, largest_error)
        is_trait = len(np.unique(np.stack([self.units, self.targets]), axis=1).T) == len(sums)  # one value a unit
        if len(sums) < (_FEWEST_POINTS if is_trait else _FEWEST_UNITS):
            return metric.lowest, metric.highest
        # Fisher's transformation keeps the interval inside the range, and makes it nearly symmetric.
        middle, reach = (metric.highest + metric.lowest) / 2, (metric.highest - metric.lowest) / 2
        values = (np.r_[score, _replicates(metric, sums)] - middle) / reach
        transformed = np.arctanh(values.clip(-1 + 1e-12, 1 - 1e-12))
        margin = self._margin(transformed[1:])
        if margin < 1e-9:  # one answer for all says nothing of the spread
            margin = self._quantile(len(sums) - 1) / np.sqrt(len(sums) - 1)
        margin *= np.sqrt(inflation)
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
        clips, margin = int(among.sum()), self._margin(_replicates(UAR, sums) / 100)
        count = float(len(sums))
        if margin > 1e-9:
            count = float(np.clip(share * (1 - share) * (self._quantile(clips - 1) / margin) ** 2, 1, clips))
        count /= self._inflation
        low = scipy.stats.beta.ppf(self.significance / 2, count * share, count * (1 - share) + 1) if share > 0 else 0
        high = scipy.stats.beta.isf(self.significance / 2, count * share + 1, count * (1 - share)) if share < 1 else 1
        return 100 * share, (100 * float(low), 100 * float(high))

    def _auc_interval(self, auc: float, scores: Floats, is_positive: Bools) -> Bounds:
        """The variance is DeLong's, summed over units (Obuchowski 1997)."""
        sizes = np.where(is_positive, is_positive.sum(), (~is_positive).sum())
        influences = (placements(scores, is_positive) - auc) / sizes
        fewest = min(len(np.unique(self.units[side])) for side in (is_positive, ~is_positive))
        if fewest < 2:
            return 0.0, 1.0
        variance = float(np.square(self._members @ influences).sum()) * fewest / (fewest - 1)
        # No AUC varies more than a share of as many cases as the smaller side has units.
        count = max(auc * (1 - auc) / variance, fewest) if variance > 1e-12 else fewest
        low, high = self._widened(lambda inflation: _wilson(auc, count / inflation, self._quantile(fewest - 1)), 0.5, 1)
        return float(np.clip(low, 0, auc)), float(np.clip(high, auc, 1))

    def compare(self, metric: Metric, ours: Floats, theirs: Floats) -> PairedTest:
        """A difference is clear only if the permutation test and the interval both say so. So the two agree.

        The interval allows for folds that share their training speakers, and the test for speakers who are few.
        """
        if np.array_equal(ours, theirs):
            return PairedTest(0.0, (0.0, 0.0), 1.0, self.smallest_p_value)
        low, high = self._difference_interval(metric, ours, theirs)
        permuted = self.permutation_test(metric, ours, theirs)
        if permuted >= SIGNIFICANCE:
            low, high = min(low, 0.0), max(high, 0.0)
        difference = self.score(metric, ours) - self.score(metric, theirs)
        return PairedTest(difference, (low, high), self._p_value(metric, ours, theirs, permuted), self.smallest_p_value)

    def _p_value(self, metric: Metric, ours: Floats, theirs: Floats, least: float) -> float:
        """The smallest significance, from `least` up, at which the interval of the difference excludes zero."""

        def excludes_zero(significance: float) -> bool:
            low, high = replace(self, significance=significance)._difference_interval(metric, ours, theirs)
            return low > 0 or high < 0

        if least == 1 or excludes_zero(least):
            return least
        below, above = least, 1.0
        if least < SIGNIFICANCE:
            below, above = (least, 0.999 * SIGNIFICANCE) if excludes_zero(SIGNIFICANCE) else (SIGNIFICANCE, 1.0)
        for _ in range(_BISECTIONS):
            middle = float(np.sqrt(below * above))
            below, above = (below, middle) if excludes_zero(middle) else (middle, above)
        return float(above)

    def _difference_interval(self, metric: Metric, ours: Floats, theirs: Floats) -> Bounds:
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

    def permutation_test(self, metric: Metric, ours: Floats, theirs: Floats) -> float:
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
        return np.asarray(self._members @ metric.terms(self.targets, self._poolable(metric, predicted), self.classes))

    def _poolable(self, metric: Metric, predicted: Floats) -> Floats:
        """A fold that tests high labels has trained on low ones, which would correlate negatively with the truth."""
        if self.training_means is None or metric is MAE:
            return predicted
        scale = location_and_scale(self.targets)[1]
        centred = (predicted / scale - self.training_means / scale).round(_CENTRED_DIGITS)
        return np.asarray(scale * centred + location_and_scale(self.training_means)[0])

    def _quantile(self, degrees: float) -> float:
        """Of Student's t."""
        return float(scipy.special.stdtrit(degrees, 1 - self.significance / 2))

    def _margin(self, replicates: Floats) -> float:
        """The jackknife's standard error, times Student's t."""
        degrees = len(replicates) - 1
        return float(np.sqrt(degrees * replicates.var())) * self._quantile(degrees)

    @cached_property
    def _members(self) -> scipy.sparse.csr_array:
        units = np.unique(self.units, return_inverse=True)[1]
        return scipy.sparse.csr_array((np.ones(len(units)), (units, np.arange(len(units)))))


def _replicates(metric: Metric, sums: Floats) -> Floats:
    """The score without each unit in turn."""
    return metric.from_sums(sums.sum(axis=0) - sums)


def _uar_interval(sums: Floats, inflation: float, quantile: Callable[[float], float]) -> Bounds:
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
    low, high = _wilson(score, clips / inflation, quantile(degree_count))
    # A class that only one unit has may have any recall in others.
    lone = np.count_nonzero(counts, axis=0) == 1
    low, high = low - recalls[lone].sum() / classes, high + (1 - recalls[lone]).sum() / classes
    return 100 * float(np.clip(low, 0, score)), 100 * float(np.clip(high, score, 1))


def _wilson(share: float, count: float, quantile: float) -> Bounds:
    weight = quantile**2 / count
    centre = (share + weight / 2) / (1 + weight)
    margin = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return centre - margin, centre + margin
