"""Linear SVMs, one for each pair of classes, or one SVR, over any choice of standardised blocks.

Joining blocks is adding their Gram matrices, so each block's is computed once for all choices and all C.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from pyparaling.base.arrays import Floats, Ints

COSTS = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_MOST_GRAM_ROWS = 10_000
_FEW_ROWS = 2000
_EPSILON = 0.1  # of the targets' deviation
_STEPS_A_ROW = 25  # only a large C on classes that overlap needs more, and there the fit is poor anyway


class Linear(NamedTuple):
    """Models for several C at once. An output above zero speaks for the first class of its pair."""

    weights: dict[str, Floats]  # by block: width × costs × outputs
    bias: Floats  # costs × outputs

    def outputs(self, blocks: Mapping[str, Floats]) -> Floats:
        """Clips × costs × outputs."""
        return np.asarray(sum(np.tensordot(blocks[name], part, 1) for name, part in self.weights.items()) + self.bias)


def averaged(models: Sequence[Linear]) -> Linear:
    weights = {name: np.mean([model.weights[name] for model in models], axis=0) for name in models[0].weights}
    return Linear(weights, np.mean([model.bias for model in models], axis=0))


def class_pairs(classes: int) -> Ints:
    return np.array(list(combinations(range(classes), 2)))


def decide(outputs: Floats, classes: int) -> Floats:
    """The class with most votes, and among those the one with the widest margins; or the SVR's value."""
    if not classes:
        return outputs[..., 0]
    first, second = np.eye(classes, dtype=np.float32)[class_pairs(classes).T]
    margins = outputs @ (first - second)
    votes = (outputs > 0) @ first + (outputs <= 0) @ second
    return np.asarray((votes + margins / (3 * (np.abs(margins) + 1))).argmax(axis=-1))


class Trainer:
    """One training set. Several threads may fit on it at once."""

    def __init__(self, blocks: Mapping[str, Floats], targets: Floats, classes: int) -> None:
        self._blocks, self._classes = blocks, classes
        self._centre, self._spread = (0.0, 1.0) if classes else (float(targets.mean()), float(targets.std()) or 1.0)
        self._targets = targets.astype(np.int64) if classes else (targets - self._centre) / self._spread
        self._present = np.unique(self._targets) if classes else np.zeros(0, np.int64)
        self._grams: dict[str, Floats] = {}
        self._lock = Lock()

    def fit(self, names: Sequence[str], costs: Sequence[float]) -> Linear:
        rows, widths = len(self._targets), [self._blocks[name].shape[1] for name in names]
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            if rows > _MOST_GRAM_ROWS or rows > max(_FEW_ROWS, 8 * sum(widths)):
                joined = np.concatenate([self._blocks[name] for name in names], axis=1, dtype=np.float64)
                parts, biases = zip(*(self._primal(joined, cost) for cost in costs), strict=True)
                weights = np.split(np.stack(parts, axis=1), np.cumsum(widths)[:-1])
            else:
                parts, biases = zip(*self._duals(names, costs), strict=True)
                weights = [np.tensordot(self._blocks[name].T, np.stack(parts, axis=1), 1) for name in names]
        scaled = {name: (part * self._spread).astype(np.float32) for name, part in zip(names, weights, strict=True)}
        return Linear(scaled, (np.array(biases) * self._spread + self._centre).astype(np.float32))

    def _gram(self, name: str) -> Floats:
        with self._lock:
            if name not in self._grams:
                self._grams[name] = self._blocks[name] @ self._blocks[name].T
            return self._grams[name]

    def _blank(self, rows: int) -> tuple[Floats, Floats]:
        """A class that training lacks loses every pair."""
        if not self._classes:
            return np.zeros((rows, 1), np.float32), np.zeros(1)
        present = np.isin(class_pairs(self._classes), self._present).astype(np.float64)
        return np.zeros((rows, len(present)), np.float32), present[:, 0] - present[:, 1]

    def _trained_pairs(self) -> Iterator[tuple[int, tuple[int, int]]]:
        """Each output whose classes are both present, with their places among the present ones."""
        outputs = np.flatnonzero(np.isin(class_pairs(self._classes), self._present).all(axis=1))
        return zip(outputs.tolist(), combinations(range(len(self._present)), 2), strict=True)

    def _duals(self, names: Sequence[str], costs: Sequence[float]) -> Iterator[tuple[Floats, Floats]]:
        gram = self._gram(names[0]).astype(np.float64)
        for name in names[1:]:
            gram += self._gram(name)
        fitted, hard_margin = self._blank(len(gram)), len(self._present) == 1
        steps = _STEPS_A_ROW * max(len(gram), _FEW_ROWS)
        for cost in costs:
            if hard_margin:  # no coefficient is at its bound, so a larger C changes nothing
                pass
            elif self._classes:
                svm = SVC(C=cost, kernel="precomputed", class_weight="balanced", max_iter=steps, random_state=0)
                fitted = self._by_pair(svm.fit(gram, self._targets))
                bounds = cost * np.repeat(svm.class_weight_, svm.n_support_)
                hard_margin = bool((np.abs(svm.dual_coef_) < 0.999 * bounds).all())
            else:
                svm = SVR(C=cost, kernel="precomputed", epsilon=_EPSILON, max_iter=steps).fit(gram, self._targets)
                fitted = self._blank(len(gram))[0], svm.intercept_
                fitted[0][svm.support_] = svm.dual_coef_.T
                hard_margin = bool((np.abs(svm.dual_coef_) < 0.999 * cost).all())
            yield fitted

    def _by_pair(self, svm: Any) -> tuple[Floats, Floats]:
        """Unpack libsvm's coefficients. With two classes, scikit-learn has turned their sign."""
        coefficients, bias = self._blank(len(self._targets))
        sign, ends = -1 if len(self._present) == 2 else 1, np.cumsum(svm.n_support_)
        spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        for intercept, (output, (i, j)) in zip(svm.intercept_, self._trained_pairs(), strict=True):
            coefficients[svm.support_[spans[i]], output] = svm.dual_coef_[j - 1, spans[i]]
            coefficients[svm.support_[spans[j]], output] = svm.dual_coef_[i, spans[j]]
            bias[output] = sign * intercept
        return sign * coefficients, bias

    def _primal(self, vectors: Floats, cost: float) -> tuple[Floats, Floats]:
        """liblinear's primal solver needs no Gram matrix. It squares the hinge loss."""
        weights, bias = self._blank(vectors.shape[1])
        if not self._classes:
            svr = LinearSVR(C=cost, epsilon=_EPSILON, loss="squared_epsilon_insensitive", dual=False, tol=1e-3)
            return svr.fit(vectors, self._targets).coef_[:, None], svr.intercept_
        shares = len(self._targets) / len(self._present) / np.bincount(self._targets)[self._present]
        for output, (i, j) in self._trained_pairs():
            rows = np.isin(self._targets, self._present[[i, j]])
            balance = {True: shares[i], False: shares[j]}
            svm = LinearSVC(C=cost, dual=False, tol=1e-3, class_weight=balance, intercept_scaling=10)
            svm.fit(vectors if rows.all() else vectors[rows], self._targets[rows] == self._present[i])
            weights[:, output], bias[output] = svm.coef_[0], svm.intercept_[0]
        return weights, bias
