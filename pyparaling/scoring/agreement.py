"""Raters' agreement, and the comparison of a classifier with a single rater. Intervals are by the jackknife."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.special

from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.metrics import SIGNIFICANCE, SPEARMAN, UAR, Bounds, Metric
from pyparaling.scoring.model import location_and_scale

FEWEST_RATINGS, FEWEST_UNITS = 10, 3
# In cross-validation, the factor on the variance of the classifier's figures: the most that `statistics` applies.
_INFLATION = 2


@dataclass(frozen=True, kw_only=True)
class RaterScores:
    """The fields from `metric` on are None if too few test clips have several raters."""

    count: int
    rated: int  # the number that have several raters
    unit: str  # of that number: clips, or speakers or visits if each was judged once
    ties: int
    alpha: float  # Krippendorff's: nominal for classes, and interval for numbers
    alpha_interval: Bounds
    metric: str | None = None
    human: float | None = None  # each rater against the label from the others, averaged
    human_interval: Bounds | None = None
    model: float | None = None  # the classifier against those same labels
    model_interval: Bounds | None = None
    difference: float | None = None  # model less human
    interval: Bounds | None = None
    above_chance: list[str] | None = None  # which of human and model clearly are


class Trials(NamedTuple):
    """One value for each rating that can be checked against other raters."""

    raters: Ints
    units: Ints  # such as speakers, numbered from zero
    others: Floats  # the label from the other raters
    human: Floats
    model: Floats


def _summed(terms: Floats, groups: Ints) -> Floats:
    """A row for each group that occurs, in their order."""
    groups = np.unique(groups, return_inverse=True)[1]
    return np.asarray(scipy.sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups))))) @ terms)


def _interval(values: Floats, lowest: float, highest: float, inflation: float = 1, least: float = 0) -> Bounds:
    """`values` has a figure, and then the same without each unit in turn. `least` is the smallest margin."""
    degrees = len(values) - 2
    quantile = scipy.special.stdtrit(degrees, 1 - SIGNIFICANCE / 2)
    margin = max(np.sqrt(inflation * degrees * values[1:].var()) * quantile, least)
    return float(max(values[0] - margin, lowest)), float(min(values[0] + margin, highest))


def krippendorff_alpha(values: Floats, clips: Ints, units: Ints, nominal: bool) -> tuple[float, Bounds]:
    """Each array has a value for each rating, and each clip has at least two. Alpha is 0 if all ratings are equal.

    >>> round(krippendorff_alpha(np.array([0, 0, 1, 1, 0, 1]), np.repeat([0, 1, 2], 2), np.zeros(6), True)[0], 3)
    0.444
    """
    location, scale = location_and_scale(values)
    # With classes as one-hot points, both kinds of disagreement are squared distances.
    points = np.equal.outer(values, np.unique(values)) if nominal else (values / scale - location / scale)[:, None]
    by_clip = _summed(np.column_stack([np.ones(len(values)), np.square(points).sum(axis=1), points]), clips)

    def disagreement(sums: Floats) -> Floats:
        count, squares, totals = sums[:, 0], sums[:, 1], sums[:, 2:]
        return np.asarray((count * squares - np.square(totals).sum(axis=1)) / (count - 1))

    by_unit = _summed(np.column_stack([disagreement(by_clip), by_clip]), units[np.unique(clips, return_index=True)[1]])
    sums = by_unit.sum(axis=0, keepdims=True)
    sums = np.r_[sums, sums - by_unit] if len(by_unit) >= FEWEST_UNITS else sums
    expected = disagreement(sums[:, 1:])
    alphas = np.where(expected > 1e-9, 1 - sums[:, 0] / np.maximum(expected, 1e-9), 0)
    return float(alphas[0]), _interval(alphas, -1, 1, least=3 / len(by_clip)) if len(alphas) > 1 else (-1.0, 1.0)


def scorable_raters(raters: Ints, units: Ints, others: Floats) -> Ints:
    """Those who rated too little for a score of their own count as one rater. If that is still too little, it is -1."""

    def is_enough(rows: Ints) -> bool:
        return len(rows) >= FEWEST_RATINGS and len(set(units[rows])) >= FEWEST_UNITS and bool(np.ptp(others[rows]))

    joined, rest = raters.copy(), [rows for rows in _rows_of_each(raters) if not is_enough(rows)]
    if rest:
        rows = np.concatenate(rest)
        joined[rows] = raters[rows[0]] if is_enough(rows) else -1
    return joined


def _rows_of_each(raters: Ints) -> list[Ints]:
    return np.split(np.argsort(raters, kind="stable"), np.cumsum(np.unique(raters, return_counts=True)[1])[:-1])


def mean_scores(trials: Trials, answers: Floats, metric: Metric, classes: int, less_chance: bool = False) -> Floats:
    """The mean over raters of the score of `answers`, and then the same without each unit in turn."""
    scores, groups = np.zeros(trials.units.max() + 2), _rows_of_each(trials.raters)
    for rows in groups:
        sums = _summed(metric.terms(trials.others[rows], answers[rows], classes), trials.units[rows])
        score = metric.from_sums(sums.sum(axis=0))
        scores += score - (UAR.highest / len(set(trials.others[rows])) if less_chance and classes else 0)
        scores[1 + np.unique(trials.units[rows])] += metric.from_sums(sums.sum(axis=0) - sums) - score
    return scores / len(groups)


def compare(
    trials: Trials, metric: Metric, classes: int, cross_validated: bool, centred: Floats
) -> dict[str, float | Bounds | list[str]]:
    """The fields of `RaterScores`. `centred` is `trials.model`, less what differs between folds in a regression."""
    # A few cases without an error do not show that there are none: this is the rule of three.
    share = 3 / max(trials.units.max() + 1, np.bincount(trials.raters).max())
    inflation = _INFLATION if cross_validated else 1
    is_error, gauge = metric.sign < 0, UAR if classes else SPEARMAN
    least = 0 if is_error else share * metric.highest
    human = mean_scores(trials, trials.human, metric, classes)
    model = mean_scores(trials, trials.model if is_error else centred, metric, classes)
    above_chance = []
    for name, answers, factor in (("human", trials.human, 1), ("model", centred, inflation)):
        gains = mean_scores(trials, answers, gauge, classes, less_chance=True)
        above_chance += [name] * (_interval(gains, -np.inf, np.inf, factor, share * gauge.highest)[0] > 0)
    widest = metric.highest - metric.lowest
    return {
        "human": float(human[0]),
        "human_interval": _interval(human, metric.lowest, metric.highest, 1, least),
        "model": float(model[0]),
        "model_interval": _interval(model, metric.lowest, metric.highest, inflation, least),
        "difference": float(model[0] - human[0]),
        "interval": _interval(model - human, -widest, widest, inflation, least),
        "above_chance": above_chance,
    }
