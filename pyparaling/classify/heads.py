"""The head: the linear classifier or regressor on top of the vectors, as a scikit-learn estimator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from pyparaling.base.arrays import Floats
from pyparaling.classify.matrix import BlockMatrix
from pyparaling.classify.pairs import vote


class Head(BaseEstimator, ABC):  # type: ignore[misc]
    """A new head is a subclass with `fit`. Selection, calibration, storage and prediction then serve it as they are.

    `X` is clips × columns of standardised vectors, as an array or a `BlockMatrix`. `y` holds class indices below
    `classes`, or standardised values if `classes` is zero. There is an output for each pair of classes, in the order
    of `class_pairs`, which is above zero for the first of the two; regression has one output. The intercept is
    used only for a pair of which training lacks a class: the trainer centres all others.
    """

    C_VALUES: Sequence[float] = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # from the strongest regularisation
    coef_: Floats  # outputs × columns
    intercept_: Floats  # outputs

    def __init__(self, C: float = 1.0, classes: int = 2) -> None:
        self.C, self.classes = C, classes

    @abstractmethod
    def fit(self, X: Any, y: Floats) -> Self: ...

    def for_size(self, clips: int, columns: int) -> Self:
        """The head to use throughout a run whose largest training set has this size."""
        return self

    def fit_path(self, X: Any, y: Floats, c_values: Sequence[float]) -> list[Self]:
        """A fitted copy for each C, in rising order. A subclass may share work among them."""
        return [clone(self).set_params(C=c).fit(X, y) for c in c_values]

    def decision_function(self, X: Any) -> Floats:
        return np.asarray(BlockMatrix.of(X) @ self.coef_.T + self.intercept_)

    def predict(self, X: Any) -> Floats:
        return vote(self.decision_function(X), self.classes)
