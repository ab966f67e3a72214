"""A trained linear model: standardisation, the head's weights, and calibration."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.classify.pairs import posteriors, vote_totals
from pyparaling.classify.scaling import Scaler, location_and_scale
from pyparaling.classify.thresholds import Threshold, apply_threshold

_SIGNIFICANT_DIGITS, _MOST_DIGITS = 6, 16


class Prediction(NamedTuple):
    values: Floats  # for each clip, the index of its class, or its value
    evidence: Floats  # what decided: clips × classes of posteriors or votes, or clips × 1 of values
    posteriors: Floats | None  # clips × classes


@dataclass(frozen=True)
class DecisionRule:
    """By the threshold if there is one, else by the highest posterior, and else by the vote of the pairs."""

    classes: int  # zero for regression
    sigmoids: Floats | None = None  # pairs of classes × 2
    by_vote: bool = False  # even though there are posteriors
    threshold: Threshold | None = None

    def apply(self, outputs: Floats) -> Prediction:
        """`outputs` is clips × outputs of the head."""
        if not self.classes:
            return Prediction(outputs[:, 0], outputs, None)
        probabilities = None if self.sigmoids is None else posteriors(outputs, self.sigmoids, self.classes)
        evidence = vote_totals(outputs, self.classes) if probabilities is None or self.by_vote else probabilities
        values = apply_threshold(evidence, *self.threshold[:2]) if self.threshold else evidence.argmax(axis=1)
        return Prediction(values.astype(np.float64), evidence, probabilities)


@dataclass(frozen=True)
class LinearModel:
    scaler: Scaler
    weights: Floats  # columns × outputs; for regression, in the units of the labels
    bias: Floats  # outputs
    rule: DecisionRule

    def predict(self, vectors: Floats) -> Prediction:
        """`vectors` is clips × columns."""
        return self.rule.apply(self.scaler.apply(vectors) @ self.weights + self.bias)


def digits_for(targets: Floats) -> int:
    """The significant digits that keep apart the predictions of these regression labels.

    >>> digits_for(np.array([30, 50])), digits_for(np.array([1.7e9, 1.7e9 + 2]))
    (6, 15)
    """
    location, scale = location_and_scale(targets)
    return min(_SIGNIFICANT_DIGITS + int(np.log10(max(abs(location) / scale, 1))), _MOST_DIGITS)
