"""The head: a linear SVM for each pair of classes, with balanced class weights, or one linear SVR."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from sklearn.svm import LinearSVC, LinearSVR

from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.runtime.jobs import thread_map
from pyparaling.scoring.model import class_pairs
from pyparaling.scoring.smo import solve_pairs, solve_regression

C_VALUES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # from the strongest regularisation
_MOST_GRAM_ROWS = 10_000
_FEW_ROWS, _FEW_COLUMNS = 2000, 512
_INTERCEPT_SCALING = 10
_NEWTON_STEPS = 100
_EPSILON = 0.1  # of the targets' standard deviation
# The share of a speaker's own pull that counts, since without one speaker the others would pull harder. It was set by
# null studies. It fades once every class has more than a few speakers, where it would only favour a small C.
_OWN_PULL, _FEW_SPEAKERS = 0.5, 5

Blocks = tuple[str, ...]
Matrices = Mapping[str, Floats]  # by block: clips × columns
Requests = Mapping[Blocks, Sequence[float]]  # the rising values of C, by choice of blocks


@dataclass(frozen=True)
class Solutions:
    """For each request. In the dual, no weights are formed unless they are asked for."""

    vectors: Matrices  # of training
    coefficients: Mapping[Blocks, Floats]  # values of C × outputs × clips; in the primal, × columns
    intercepts: Mapping[Blocks, Floats]  # values of C × outputs
    is_dual: bool

    def weights(self, blocks: Blocks) -> Floats:
        """Values of C × outputs × columns."""
        own = self.coefficients[blocks]
        return np.concatenate([own @ self.vectors[name] for name in blocks], axis=2) if self.is_dual else own

    def outputs(self, tested: Matrices) -> list[Floats]:
        """For each request: clips × values of C × outputs."""
        clips = len(next(iter(tested.values())))
        sums = {blocks: np.tile(own.ravel(), (clips, 1)) for blocks, own in self.intercepts.items()}
        for name, vectors in tested.items():  # one product serves all choices that have this block
            users = {blocks: self._of_block(blocks, name) for blocks in sums if name in blocks}
            factors = [vectors, *[self.vectors[name].T] * self.is_dual, np.concatenate(list(users.values())).T]
            parts = np.split(np.linalg.multi_dot(factors), np.cumsum(list(map(len, users.values())))[:-1], axis=1)
            for blocks, part in zip(users, parts, strict=True):
                sums[blocks] += part
        return [own.reshape(clips, *self.intercepts[blocks].shape) for blocks, own in sums.items()]

    def _of_block(self, blocks: Blocks, name: str) -> Floats:
        own = self.coefficients[blocks].reshape(-1, self.coefficients[blocks].shape[2])
        start = sum(self.vectors[before].shape[1] for before in blocks[: blocks.index(name)])
        return own if self.is_dual else own[:, start : start + self.vectors[name].shape[1]]


def loss_for(clips: int, columns: int) -> str:
    """The loss to use throughout a run whose largest training set has this size."""
    gram_is_too_large = clips > _MOST_GRAM_ROWS or clips > max(_FEW_ROWS, 8 * columns)
    return "squared_hinge" if gram_is_too_large else "hinge"


def learned_pairs(classes: int, targets: Floats) -> Bools:
    """For each pair of classes, whether training has both."""
    return np.asarray(np.bincount(targets.astype(np.int64), minlength=classes)[class_pairs(classes)].all(axis=1))


@dataclass(frozen=True)
class LinearSvm:
    """The hinge loss is solved on the Gram matrix, and the squared hinge loss in the primal, without one.

    There is an output for each pair of classes, which is above zero for the first of the two.
    """

    classes: int  # zero for regression
    loss: str = "hinge"

    def fit(
        self, vectors: Matrices, targets: Floats, requests: Requests, speakers: Ints | None = None, threads: int = 1
    ) -> Solutions:
        """`vectors` are standardised. `targets` are standardised values, or class indices, of which some may be absent.

        `speakers` are given where the classes belong to them.
        """
        shares, is_dual = self._class_weights(targets, speakers), self.loss == "hinge"
        learned = learned_pairs(self.classes, targets) if self.classes else np.ones(1, bool)
        # Joining blocks is adding their Gram matrices, so all choices share the products.
        grams = {name: np.asarray(own @ own.T, np.float32) for name, own in vectors.items() if is_dual}
        centres = {name: grams[name] @ shares.T if is_dual else (shares @ own).T for name, own in vectors.items()}
        pulls = (
            {} if speakers is None else {name: self._own_pull(own, targets, speakers) for name, own in grams.items()}
        )

        def solve(blocks: Blocks) -> tuple[Floats, Floats]:
            if is_dual:
                found = self._dual(reduce(np.add, (grams[name] for name in blocks)), targets, learned, requests[blocks])
                means = found @ sum(centres[name] for name in blocks)
            else:
                joined = np.concatenate([vectors[name] for name in blocks], axis=1, dtype=np.float64)
                found = np.array([self._primal(joined, targets, c) for c in requests[blocks]], np.float32)
                means = found @ np.concatenate([centres[name] for name in blocks])
            own_pull = found @ sum(pulls[name] for name in blocks) if pulls else np.zeros_like(means)
            return found, self._intercepts(means, own_pull, targets).astype(np.float32)

        solved = thread_map(solve, requests, threads) if threads > 1 and len(requests) > 1 else map(solve, requests)
        coefficients, intercepts = (dict(zip(requests, part, strict=True)) for part in zip(*solved, strict=True))
        return Solutions(vectors, coefficients, intercepts, is_dual)

    def _dual(self, gram: Floats, targets: Floats, learned: Bools, c_values: Sequence[float]) -> Floats:
        """Values of C × outputs × clips of coefficients."""
        path, found = np.array(c_values, np.float64), np.zeros((len(c_values), len(learned), len(gram)), np.float32)
        if not self.classes:
            return solve_regression(gram, targets, _EPSILON, path)
        found[:, learned] = solve_pairs(gram, targets.astype(np.int64), class_pairs(self.classes)[learned], path)
        return found

    def _primal(self, vectors: Floats, targets: Floats, c: float) -> Floats:
        """Outputs × columns of weights."""
        if not self.classes:
            svr = LinearSVR(C=c, epsilon=_EPSILON, loss="squared_epsilon_insensitive", dual=False, tol=1e-3)
            return np.asarray(svr.fit(vectors, targets).coef_[None])
        pairs = class_pairs(self.classes)
        weights = np.zeros((len(pairs), vectors.shape[1]))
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

    def _intercepts(self, means: Floats, own_pull: Floats, targets: Floats) -> Floats:
        """Midway between the mean outputs of a pair's two classes; for regression, the one that leaves no mean error.

        A solver's own intercept may follow the sizes of the classes: with a small C, it favours the smaller one.
        That is the class of a speaker who was left out, so it would predict test labels that the voice does not.

        A training speaker also pulls the weights towards their own voice, the more so in a class of few speakers, and
        a new speaker does not. `own_pull` is that part of the `means`, which are values of C × outputs × classes.
        """
        if not self.classes:
            return np.asarray(targets.mean() - means[..., 0])
        pairs, sizes = class_pairs(self.classes), np.bincount(targets.astype(np.int64), minlength=self.classes)
        means, own_pull = (np.take_along_axis(part, pairs[None], axis=2) for part in (means, own_pull))
        midpoints = (means - own_pull).mean(axis=2).clip(means.min(axis=2), means.max(axis=2))
        has_first, has_second = np.sign(sizes[pairs]).T  # a class that training lacks loses every pair
        return np.asarray(np.where(sizes[pairs].all(axis=1), -midpoints, has_first - has_second))

    def _own_pull(self, gram: Floats, targets: Floats, speakers: Ints) -> Floats:
        """Clips × classes: what a clip's dual coefficient adds to a class's mean output, through its speaker's clips.

        That is, beyond what it would add if it were spread over the other speakers of its class.
        """
        members, shares = (
            np.eye(self.classes, dtype=np.float32)[targets.astype(np.int64)],
            self._class_weights(targets, speakers).T,
        )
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
        if not self.classes:
            return np.full((1, len(targets)), 1 / len(targets), np.float32)
        members = np.eye(self.classes, dtype=np.float32)[targets.astype(np.int64)].T
        if speakers is not None:
            members /= np.bincount(speakers)[speakers]
        return np.asarray(members / np.maximum(members.sum(axis=1, keepdims=True), 1e-9))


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
