"""The head: a linear SVM for each pair of classes, with balanced class weights, or one linear SVR."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from threading import Lock
from typing import Any

import numpy as np
import sklearn
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.scoring.model import class_pairs

C_VALUES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # from the strongest regularisation
_MOST_GRAM_ROWS = 10_000
_FEW_ROWS, _FEW_COLUMNS = 2000, 512
_INTERCEPT_SCALING = 10
_NEWTON_STEPS = 100
_EPSILON = 0.1  # of the targets' standard deviation
# The share of a speaker's own pull that counts, since without one speaker the others would pull harder. It was set by
# null studies. It fades once every class has more than a few speakers, where it would only favour a small C.
_OWN_PULL, _FEW_SPEAKERS = 0.5, 5
_STEPS_PER_ROW = 25  # only a large C on classes that overlap needs more, and there the fit is poor anyway


class BlockMatrix:
    """An array of clips × columns. Several threads may use it at once.

    Joining blocks is adding their Gram matrices, so all selections of blocks share the products that were made.
    """

    def __init__(self, blocks: Mapping[str, Floats], names: Sequence[str] | None = None) -> None:
        self._blocks, self._names = blocks, list(blocks if names is None else names)
        self._grams: dict[str, Floats] = {}
        self._lock = Lock()

    def select(self, names: Sequence[str]) -> "BlockMatrix":
        selection = BlockMatrix(self._blocks, names)
        selection._grams, selection._lock = self._grams, self._lock
        return selection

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
        clips = len(self._selected()[0])
        total = np.zeros((clips, clips))
        for name in self._names:
            with self._lock:
                if name not in self._grams:
                    self._grams[name] = self._blocks[name] @ self._blocks[name].T
            total += self._grams[name]
        return total

    def _selected(self) -> list[Floats]:
        return [self._blocks[name] for name in self._names]


def loss_for(clips: int, columns: int) -> str:
    """The loss to use throughout a run whose largest training set has this size."""
    gram_is_too_large = clips > _MOST_GRAM_ROWS or clips > max(_FEW_ROWS, 8 * columns)
    return "squared_hinge" if gram_is_too_large else "hinge"


def learned_pairs(classes: int, targets: Floats) -> Bools:
    """For each pair of classes, whether training has both."""
    return np.asarray(np.isin(class_pairs(classes), targets).all(axis=1))


@dataclass(frozen=True)
class LinearSvm:
    """The hinge loss is solved by libsvm on the Gram matrix, and the squared hinge loss in the primal, without one.

    There is an output for each pair of classes, which is above zero for the first of the two.
    """

    classes: int  # zero for regression
    loss: str = "hinge"

    def fit_path(
        self, vectors: BlockMatrix, targets: Floats, c_values: Sequence[float], speakers: Ints | None = None
    ) -> tuple[Floats, Floats]:
        """Values of C × outputs × columns of weights, and values of C × outputs of intercepts. The values must rise.

        `vectors` are standardised. `targets` are standardised values, or class indices, of which some may be lacking.
        `speakers` are given where the classes belong to them.
        """
        targets = targets.astype(np.int64) if self.classes else targets
        own_pull = None
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            if self.loss == "hinge":
                duals = list(self._duals(gram := vectors.gram(), targets, c_values))
                if speakers is not None and self.classes:
                    own_pull = np.array(duals) @ self._own_pull(gram, targets, speakers)
                path = np.split(vectors.combine_rows(np.concatenate(duals)), len(duals))
            else:
                joined = np.asarray(vectors, np.float64)
                path = [self._primal(joined, targets, c) for c in c_values]
        weights = np.array(path, np.float32)
        return weights, self._intercepts(weights, vectors, targets, speakers, own_pull).astype(np.float32)

    def _duals(self, gram: Floats, targets: Floats, c_values: Sequence[float]) -> Iterator[Floats]:
        """Outputs × clips of coefficients, for each C."""
        duals, is_final = self._zeros(len(gram)), bool(self.classes and np.ptp(targets) == 0)
        steps = _STEPS_PER_ROW * max(len(gram), _FEW_ROWS)
        for c in c_values:
            if not is_final:
                if self.classes:
                    svm = SVC(C=c, kernel="precomputed", class_weight="balanced", max_iter=steps, random_state=0)
                    duals = self._by_pair(svm.fit(gram, targets), targets)
                    bounds = c * np.repeat(svm.class_weight_, svm.n_support_)
                else:
                    svm = SVR(C=c, kernel="precomputed", epsilon=_EPSILON, max_iter=steps).fit(gram, targets)
                    duals, bounds = self._zeros(len(gram)), np.array(c)
                    duals[:, svm.support_] = svm.dual_coef_
                # Once no coefficient is at its bound, a larger C changes nothing.
                is_final = bool((np.abs(svm.dual_coef_) < 0.999 * bounds).all())
            yield duals

    def _by_pair(self, svm: Any, targets: Floats) -> Floats:
        """Unpack libsvm's coefficients. With two classes, scikit-learn has reversed their sign."""
        duals, ends = self._zeros(len(targets)), np.cumsum(svm.n_support_)
        spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        outputs = np.flatnonzero(learned_pairs(self.classes, targets))
        for output, (i, j) in zip(outputs, combinations(range(len(spans)), 2), strict=True):
            duals[output, svm.support_[spans[i]]] = svm.dual_coef_[j - 1, spans[i]]
            duals[output, svm.support_[spans[j]]] = svm.dual_coef_[i, spans[j]]
        return -duals if len(spans) == 2 else duals

    def _primal(self, vectors: Floats, targets: Floats, c: float) -> Floats:
        """Outputs × columns of weights."""
        if not self.classes:
            svr = LinearSVR(C=c, epsilon=_EPSILON, loss="squared_epsilon_insensitive", dual=False, tol=1e-3)
            return np.asarray(svr.fit(vectors, targets).coef_[None])
        weights, pairs = self._zeros(vectors.shape[1]), class_pairs(self.classes)
        class_share = len(targets) / len(np.unique(targets))
        for output in np.flatnonzero(learned_pairs(self.classes, targets)):
            rows = np.isin(targets, pairs[output])
            own, is_first = vectors if rows.all() else vectors[rows], targets[rows] == pairs[output, 0]
            balance = {True: class_share / is_first.sum(), False: class_share / (~is_first).sum()}
            if vectors.shape[1] <= _FEW_COLUMNS:
                costs = c * np.where(is_first, balance[True], balance[False])
                weights[output] = _newton(own, np.where(is_first, 1.0, -1.0), costs)
            else:
                svm = LinearSVC(C=c, dual=False, tol=1e-3, class_weight=balance, intercept_scaling=_INTERCEPT_SCALING)
                weights[output] = svm.fit(own, is_first).coef_[0]
        return weights

    def _intercepts(
        self, weights: Floats, vectors: BlockMatrix, targets: Floats, speakers: Ints | None, own_pull: Floats | None
    ) -> Floats:
        """Midway between the mean outputs of a pair's two classes; for regression, the one that leaves no mean error.

        A solver's own intercept may follow the sizes of the classes: with a small C, libsvm's favours the smaller one.
        That is the class of a speaker who was left out, so it would predict test labels that the voice does not.

        A training speaker also pulls the weights towards their own voice, the more so in a class of few speakers, and
        a new speaker does not. `own_pull` is that part of the mean outputs: values of C × outputs × classes.
        """
        if not self.classes:
            mean = vectors.combine_rows(np.full((1, len(targets)), 1 / len(targets), np.float32))[0]
            return np.asarray(targets.mean() - weights @ mean)
        pairs, sizes = class_pairs(self.classes), np.bincount(targets.astype(np.int64), minlength=self.classes)
        centres = vectors.combine_rows(self._class_weights(targets, speakers))
        means = np.take_along_axis(weights @ centres.T, pairs[None], axis=2)
        midpoints = means.mean(axis=2)
        if own_pull is not None:
            midpoints -= np.take_along_axis(own_pull, pairs[None], axis=2).mean(axis=2)
            midpoints = midpoints.clip(means.min(axis=2), means.max(axis=2))
        has_first, has_second = np.sign(sizes[pairs]).T  # a class that training lacks loses every pair
        return np.asarray(np.where(sizes[pairs].all(axis=1), -midpoints, has_first - has_second))

    def _own_pull(self, gram: Floats, targets: Floats, speakers: Ints) -> Floats:
        """Clips × classes: what a clip's dual coefficient adds to a class's mean output, through its speaker's clips.

        That is, beyond what it would add if it were spread over the other speakers of its class.
        """
        members, shares = np.eye(self.classes)[targets.astype(np.int64)], self._class_weights(targets, speakers).T
        by_class, pull = gram @ members, np.zeros((len(targets), self.classes))
        for speaker in np.unique(speakers):
            rows = np.flatnonzero(speakers == speaker)
            own, counts = gram[np.ix_(rows, rows)], members.sum(axis=0) - members[rows].sum(axis=0)
            others = (by_class[rows] - own @ members[rows]) / np.maximum(counts, 1)
            pull[rows] = (own - members[rows] @ others.T) @ shares[rows]
        fewest = min(len(np.unique(speakers[targets == target])) for target in np.unique(targets))
        return _OWN_PULL * min(1, _FEW_SPEAKERS / fewest) * pull

    def _class_weights(self, targets: Floats, speakers: Ints | None) -> Floats:
        """Classes × clips: the weights that give each class's mean, over clips or else over speakers."""
        members = np.eye(self.classes, dtype=np.float32)[targets.astype(np.int64)].T
        if speakers is not None:
            members /= np.bincount(speakers)[speakers]
        return np.asarray(members / np.maximum(members.sum(axis=1, keepdims=True), 1e-9))

    def _zeros(self, size: int) -> Floats:
        return np.zeros((len(class_pairs(self.classes)) if self.classes else 1, size), np.float32)


def _newton(vectors: Floats, signs: Floats, costs: Floats) -> Floats:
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
    return weights[:-1]
