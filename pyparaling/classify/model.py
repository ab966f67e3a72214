"""A trained linear model: standardisation, the head's weights, and calibration."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.classify.calibration import posteriors
from pyparaling.classify.heads import vote
from pyparaling.classify.scaling import Scaler, location_and_scale

_SIGNIFICANT_DIGITS, _MOST_DIGITS = 6, 16


class Prediction(NamedTuple):
    values: Floats  # for each clip, the index of its class, or its value
    posteriors: Floats | None  # clips × classes


@dataclass(frozen=True)
class LinearModel:
    scaler: Scaler
    weights: Floats  # columns × outputs; for regression, in the units of the labels
    bias: Floats  # outputs
    classes: int  # zero for regression
    sigmoids: Floats | None = None  # pairs of classes × 2; without them, the pairs vote

    def predict(self, vectors: Floats) -> Prediction:
        """`vectors` is clips × columns."""
        return decide(self.scaler.apply(vectors) @ self.weights + self.bias, self.classes, self.sigmoids)


def decide(outputs: Floats, classes: int, sigmoids: Floats | None) -> Prediction:
    """From clips × outputs of the head: by the highest posterior if there are `sigmoids`, and else by vote."""
    if sigmoids is None:
        return Prediction(vote(outputs, classes), None)
    probabilities = posteriors(outputs, sigmoids, classes)
    return Prediction(probabilities.argmax(axis=1), probabilities)


def digits_for(targets: Floats) -> int:
    """The significant digits that keep apart the predictions of these regression labels.

    >>> digits_for(np.array([30, 50])), digits_for(np.array([1.7e9, 1.7e9 + 2]))
    (6, 15)
    """
    location, scale = location_and_scale(targets)
    return min(_SIGNIFICANT_DIGITS + int(np.log10(max(abs(location) / scale, 1))), _MOST_DIGITS)
