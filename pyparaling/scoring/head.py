"""The head: a linear SVM for each pair of classes, with balanced class weights, or one linear SVR."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from threading import Lock
from typing import Any, Self

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.model import class_pairs, vote

_MOST_GRAM_ROWS = 10_000
_FEW_ROWS, _FEW_COLUMNS = 2000, 512
_INTERCEPT_SCALING = 10
_NEWTON_STEPS = 100
_EPSILON = 0.1  # of the targets' standard deviation
_STEPS_PER_ROW = 25  # only a large C on classes that overlap needs more, and there the fit is poor anyway

_Solution = tuple[Floats, Floats]  # outputs × rows or columns of coefficients, and the intercepts


class BlockMatrix:
    """An array of clips × columns. Several threads may use it at once.

    Joining blocks is adding their Gram matrices, so all selections of blocks share the products that were made.
    """

    def __init__(self, blocks: Mapping[str, Floats], names: Sequence[str] | None = None) -> None:
        self._blocks, self._names = blocks, list(blocks if names is None else names)
        self._grams: dict[str, Floats] = {}
        self._lock = Lock()

    @classmethod
    def of(cls, vectors: Any) -> "BlockMatrix":
        return vectors if isinstance(vectors, cls) else cls({"all": np.asarray(vectors, np.float32)})

    def select(self, names: Sequence[str]) -> "BlockMatrix":
        selection = BlockMatrix(self._blocks, names)
        selection._grams, selection._lock = self._grams, self._lock
        return selection

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._blocks[self._names[0]]), sum(block.shape[1] for block in self._selected())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.concatenate(self._selected(), axis=1, dtype=dtype)

    def __matmul__(self, weights: Floats) -> Floats:
        """Columns × outputs of weights give clips × outputs."""
        blocks = self._selected()
        parts = np.split(weights, np.cumsum([block.shape[1] for block in blocks])[:-1])
        return np.asarray(sum(block @ part for block, part in zip(blocks, parts, strict=True)))

    def combine_rows(self, coefficients: Floats) -> Floats:
        """Outputs × clips of dual coefficients give outputs × columns of weights."""
        return np.concatenate([coefficients @ block for block in self._selected()], axis=1)

    def gram(self) -> Floats:
        """Clips × clips, in float64."""
        total = np.zeros((self.shape[0], self.shape[0]))
        for name in self._names:
            with self._lock:
                if name not in self._grams:
                    self._grams[name] = self._blocks[name] @ self._blocks[name].T
            total += self._grams[name]
        return total

    def _selected(self) -> list[Floats]:
        return [self._blocks[name] for name in self._names]


class LinearSvm(BaseEstimator):  # type: ignore[misc]
    """The hinge loss is solved by libsvm on the Gram matrix, and the squared hinge loss in the primal, without one.

    `X` is clips × columns of standardised vectors. `y` holds class indices below `classes`, or standardised values if
    `classes` is zero. There is an output for each pair of classes, which is above zero for the first of the two.
    """

    C_VALUES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # from the strongest regularisation
    coef_: Floats  # outputs × columns
    intercept_: Floats  # it is used only for a pair of which training lacks a class: the trainer centres all others

    def __init__(self, C: float = 1.0, classes: int = 2, loss: str = "hinge") -> None:
        self.C, self.classes, self.loss = C, classes, loss

    def for_size(self, clips: int, columns: int) -> Self:
        """The head to use throughout a run whose largest training set has this size."""
        gram_is_too_large = clips > _MOST_GRAM_ROWS or clips > max(_FEW_ROWS, 8 * columns)
        return type(self)(self.C, self.classes, "squared_hinge" if gram_is_too_large else "hinge")

    def fit(self, X: Any, y: Floats) -> Self:
        (fitted,) = self.fit_path(X, y, [self.C])
        self.coef_, self.intercept_ = fitted.coef_, fitted.intercept_
        return self

    def predict(self, X: Any) -> Floats:
        return vote(BlockMatrix.of(X) @ self.coef_.T + self.intercept_, self.classes)

    def fit_path(self, X: Any, y: Floats, c_values: Sequence[float]) -> list[Self]:
        """A fitted copy for each C, in rising order."""
        vectors, problem = BlockMatrix.of(X), _Problem(np.asarray(y), self.classes)
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            if self.loss == "hinge":
                duals, intercepts = zip(*problem.solve_duals(vectors.gram(), c_values), strict=True)
                weights: Sequence[Floats] = np.split(vectors.combine_rows(np.concatenate(duals)), len(duals))
            else:
                joined = np.asarray(vectors, np.float64)
                weights, intercepts = zip(*(problem.solve_primal(joined, c) for c in c_values), strict=True)
        heads = [type(self)(c, self.classes, self.loss) for c in c_values]
        for head, coefficients, intercept in zip(heads, weights, intercepts, strict=True):
            head.coef_, head.intercept_ = coefficients.astype(np.float32), intercept.astype(np.float32)
        return heads


def _newton(vectors: Floats, signs: Floats, costs: Floats) -> tuple[Floats, float]:
    """Solve LinearSVC's problem by exact Newton steps. Its own solver crawls on a few highly correlated columns."""
    signed = signs[:, None] * np.column_stack([vectors, np.full(len(signs), _INTERCEPT_SCALING)])
    weights, identity = np.zeros(signed.shape[1]), np.eye(signed.shape[1])

    def objective(point: Floats) -> float:
        return float(point @ point / 2 + costs @ np.square(np.maximum(1 - signed @ point, 0)))

    for _ in range(_NEWTON_STEPS):
        active, before = signed @ weights < 1, objective(weights)
        weighted = 2 * costs[active, None] * signed[active]
        step = np.linalg.solve(identity + weighted.T @ signed[active], weighted.sum(axis=0)) - weights
        while (after := objective(weights + step)) > before:
            step /= 2
        weights = weights + step
        if before - after <= 1e-8 * before:
            break
    return weights[:-1], float(_INTERCEPT_SCALING * weights[-1])


class _Problem:
    """The targets of one training set, which may lack some of the classes."""

    def __init__(self, targets: Floats, classes: int) -> None:
        self.classes = classes
        self.targets = targets.astype(np.int64) if classes else targets
        self.present: Ints = np.unique(self.targets).astype(np.int64) if classes else np.zeros(0, np.int64)

    def solve_duals(self, gram: Floats, c_values: Sequence[float]) -> Iterator[_Solution]:
        solution, is_final = self._blank(len(gram)), len(self.present) == 1
        steps = _STEPS_PER_ROW * max(len(gram), _FEW_ROWS)
        for c in c_values:
            if not is_final:
                if self.classes:
                    svm = SVC(C=c, kernel="precomputed", class_weight="balanced", max_iter=steps, random_state=0)
                    solution = self._by_pair(svm.fit(gram, self.targets))
                    bounds = c * np.repeat(svm.class_weight_, svm.n_support_)
                else:
                    svm = SVR(C=c, kernel="precomputed", epsilon=_EPSILON, max_iter=steps).fit(gram, self.targets)
                    solution, bounds = (self._blank(len(gram))[0], svm.intercept_), np.array(c)
                    solution[0][:, svm.support_] = svm.dual_coef_
                # Once no coefficient is at its bound, a larger C changes nothing.
                is_final = bool((np.abs(svm.dual_coef_) < 0.999 * bounds).all())
            yield solution

    def solve_primal(self, vectors: Floats, c: float) -> _Solution:
        if not self.classes:
            svr = LinearSVR(C=c, epsilon=_EPSILON, loss="squared_epsilon_insensitive", dual=False, tol=1e-3)
            return svr.fit(vectors, self.targets).coef_[None], svr.intercept_
        weights, intercepts = self._blank(vectors.shape[1])
        class_weights = len(self.targets) / len(self.present) / np.bincount(self.targets)[self.present]
        for output, (i, j) in self._trained_pairs():
            rows = np.isin(self.targets, self.present[[i, j]])
            balance = {True: class_weights[i], False: class_weights[j]}
            own, is_first = vectors if rows.all() else vectors[rows], self.targets[rows] == self.present[i]
            if vectors.shape[1] <= _FEW_COLUMNS:
                costs = c * np.where(is_first, balance[True], balance[False])
                weights[output], intercepts[output] = _newton(own, np.where(is_first, 1.0, -1.0), costs)
                continue
            svm = LinearSVC(C=c, dual=False, tol=1e-3, class_weight=balance, intercept_scaling=_INTERCEPT_SCALING)
            svm.fit(own, is_first)
            weights[output], intercepts[output] = svm.coef_[0], svm.intercept_[0]
        return weights, intercepts

    def _blank(self, size: int) -> _Solution:
        """A class that training lacks loses every pair."""
        if not self.classes:
            return np.zeros((1, size), np.float32), np.zeros(1)
        present = np.isin(class_pairs(self.classes), self.present).astype(np.float64)
        return np.zeros((len(present), size), np.float32), present[:, 0] - present[:, 1]

    def _trained_pairs(self) -> Iterator[tuple[int, tuple[int, int]]]:
        """Each output whose classes are both present, with their positions among the present ones."""
        outputs = np.flatnonzero(np.isin(class_pairs(self.classes), self.present).all(axis=1))
        return zip(outputs.tolist(), combinations(range(len(self.present)), 2), strict=True)

    def _by_pair(self, svm: Any) -> _Solution:
        """Unpack libsvm's coefficients. With two classes, scikit-learn has reversed their sign."""
        coefficients, intercepts = self._blank(len(self.targets))
        sign, ends = -1 if len(self.present) == 2 else 1, np.cumsum(svm.n_support_)
        spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        for intercept, (output, (i, j)) in zip(svm.intercept_, self._trained_pairs(), strict=True):
            coefficients[output, svm.support_[spans[i]]] = svm.dual_coef_[j - 1, spans[i]]
            coefficients[output, svm.support_[spans[j]]] = svm.dual_coef_[i, spans[j]]
            intercepts[output] = sign * intercept
        return sign * coefficients, intercepts
