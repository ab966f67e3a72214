"""Training the head on one set of rows: standardise, balance the classes, and fit for each choice of blocks and C.

Multi-condition training keeps one row for each clip, which is moved most of the way to the mean of the clip and its
degraded copies. With S the covariance of the copies about those means, all rows are then whitened by a square root of
(I + S / 4)⁻¹, which shrinks the directions in which degradation moves a vector. This is within-class covariance
normalisation, with each clip as a class. It is linear, so it folds into the head's weights.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.linalg

from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.head import LinearSvm, Matrices, Requests, Solutions
from pyparaling.scoring.metrics import Metric, main_metric
from pyparaling.scoring.model import DecisionRule, LinearModel, Scaler, location_and_scale
from pyparaling.scoring.splitters import Split
from pyparaling.settings.scoring import ScoreSettings

_MOST_CONTRASTS = 1700  # the cost grows with their square
_SHIFT_SHARE = 0.7  # the whole way costs about a point on clean speech
_STRENGTH = 0.25
_MOST_SPREAD = 10  # of the copies, in standard deviations of the clean vectors


@dataclass(frozen=True)
class Copies:
    """What the degraded copies of some clips show."""

    rows: Ints  # of the dataset
    shifts: Floats  # rows × columns: from the clip towards the mean of itself and its copies
    contrasts: Floats  # rows × copies × columns: independent deviations about that mean

    @classmethod
    def of(cls, rows: Ints, vectors: Floats) -> Self:
        """`vectors` is rows × (1 + copies) × columns, with the clean vector first."""
        contrasts = scipy.linalg.helmert(vectors.shape[1]).astype(np.float32) @ vectors
        return cls(rows, _SHIFT_SHARE * (vectors.mean(axis=1) - vectors[:, 0]), contrasts)

    def limit(self, scaler: Scaler, training: Ints) -> Scaler:
        """A unit that hardly fires on clean clips may fire on the copies. Standardised, it would swamp all others."""
        squares = self._squares[np.isin(self.rows, training)]
        spread = np.sqrt(squares.mean(axis=0)) if len(squares) else 0
        largest_factor = _MOST_SPREAD / np.maximum(spread, 1e-30)
        return Scaler(scaler.mean, np.minimum(scaler.factor, largest_factor, dtype=np.float32))

    @cached_property
    def _squares(self) -> Floats:
        return np.asarray(np.einsum("rcj,rcj->rj", self.contrasts, self.contrasts) / self.contrasts.shape[1])


class Whitening:
    """Learned from the copies of the `training` rows alone."""

    def __init__(self, copies: Copies, training: Ints, scaler: Scaler) -> None:
        self._copies, self._factor = copies, scaler.factor
        chosen = np.flatnonzero(np.isin(copies.rows, training))
        most = _MOST_CONTRASTS // copies.contrasts.shape[1]
        chosen = np.sort(np.random.default_rng(0).permutation(chosen)[:most])
        contrasts = copies.contrasts[chosen].reshape(-1, len(scaler.factor))
        contrasts *= scaler.factor * np.float32(np.sqrt(_STRENGTH / max(len(contrasts), 1)))
        # With R the contrasts and L Lᵀ = I + R Rᵀ, the map I - Rᵀ L⁻ᵀ (L + I)⁻¹ R is a square root of (I + RᵀR)⁻¹
        # (Andrews' form). That needs no eigenvectors, and no matrix of columns × columns.
        self._contrasts, gram, diagonal = contrasts, contrasts @ contrasts.T, np.diag_indices(len(contrasts))
        gram[diagonal] += 1
        # numpy's would work in float64. The transpose is in Fortran's order, which LAPACK takes without a copy.
        self._lower = scipy.linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
        self._lower_plus_one = self._lower.copy("F")
        self._lower_plus_one[diagonal] += 1

    def training_rows(self, rows: Ints, scaled: Floats) -> Floats:
        """The averaged and whitened form of `scaled`, the standardised vectors of the sorted `rows`."""
        has_copies = np.isin(self._copies.rows, rows)
        averaged = scaled.copy()
        averaged[np.searchsorted(rows, self._copies.rows[has_copies])] += self._copies.shifts[has_copies] * self._factor
        return self.apply(averaged)

    def apply(self, scaled: Floats) -> Floats:
        solved = _solve(self._lower_plus_one, _solve(self._lower, self._contrasts @ scaled.T), transposed=True)
        return np.asarray(scaled - solved.T @ self._contrasts)

    def fold_into(self, weights: Floats) -> Floats:
        """From columns × outputs of weights for whitened vectors, those for standardised ones."""
        solved = _solve(self._lower, _solve(self._lower_plus_one, self._contrasts @ weights), transposed=True)
        return weights - self._contrasts.T @ solved


def _solve(lower: Floats, right: Floats, transposed: bool = False) -> Floats:
    return np.asarray(scipy.linalg.solve_triangular(lower, right, int(transposed), lower=True, check_finite=False))


@dataclass(frozen=True)
class Trainer:
    dataset: Dataset
    settings: ScoreSettings
    head: LinearSvm
    matrices: Matrices
    copies: Copies | None = None  # for multi-condition training, which needs all blocks joined

    @property
    def metric(self) -> Metric:
        return main_metric(self.dataset.classes, self.settings)

    def outputs(self, split: Split, requests: Requests, threads: int) -> list[Floats]:
        """For each request: test clips × values of C × outputs. A regressor's are in the units of its labels."""
        scalers, whitening = self.normalisation(split.train)
        (location, scale), tested = target_scale(self.dataset, split.train), self.scaled(split.test, scalers)
        if whitening:
            tested = self._by_block(whitening.apply(joined_blocks(tested)))
        repeats = [own.outputs(tested) for own in self._solutions(split.train, scalers, whitening, requests, threads)]
        return [np.array(own, np.float64).mean(axis=0) * scale + location for own in zip(*repeats, strict=True)]

    def model(self, rows: Ints, c: float, rule: DecisionRule) -> LinearModel:
        """On all blocks."""
        (scalers, whitening), blocks = self.normalisation(rows), tuple(self.matrices)
        solutions = self._solutions(rows, scalers, whitening, {blocks: [c]}, 1)
        repeats = [(own.weights(blocks)[0].T, own.intercepts[blocks][0]) for own in solutions]
        weights, bias = (np.mean(part, axis=0) for part in zip(*repeats, strict=True))
        weights = whitening.fold_into(weights) if whitening else weights
        if not self.dataset.classes:  # labels may need the range and precision of float64
            location, scale = target_scale(self.dataset, rows)
            weights, bias = weights.astype(np.float64) * scale, bias.astype(np.float64) * scale + location
        return LinearModel(Scaler.joined(scalers.values()), weights, bias, rule)

    def normalisation(self, rows: Ints) -> tuple[dict[str, Scaler], Whitening | None]:
        """What is learned from the vectors of `rows` without their labels."""
        scalers = {name: self._scaler(name, rows) for name in self.matrices}
        if not self.copies:
            return scalers, None
        joined = self.copies.limit(Scaler.joined(scalers.values()), rows)
        means, factors = map(self._by_block, joined)
        scalers = {name: Scaler(means[name], factors[name]) for name in scalers}
        return scalers, Whitening(self.copies, rows, joined)

    def scaled(self, rows: Ints, scalers: Mapping[str, Scaler]) -> Matrices:
        return {name: scaler.apply(self.matrices[name][rows]) for name, scaler in scalers.items()}

    def _solutions(
        self, rows: Ints, scalers: Mapping[str, Scaler], whitening: Whitening | None, requests: Requests, threads: int
    ) -> Iterator[Solutions]:
        """One for each repeat."""
        location, scale = target_scale(self.dataset, rows)
        by_speaker = bool(self.dataset.classes) and self.dataset.labels_follow_speakers(rows)
        for sample in balanced_samples(self.dataset, self.settings, rows):
            vectors = self.scaled(sample, scalers)
            if whitening:
                vectors = self._by_block(whitening.training_rows(sample, joined_blocks(vectors)))
            targets = self.dataset.targets[sample] / scale - location / scale
            yield self.head.fit(
                vectors, targets, requests, self.dataset.people[sample] if by_speaker else None, threads
            )

    def _by_block(self, joined: Floats) -> Matrices:
        """Of the last axis."""
        ends = np.cumsum([own.shape[1] for own in self.matrices.values()])[:-1]
        return dict(zip(self.matrices, np.split(joined, ends, axis=-1), strict=True))

    def _scaler(self, name: str, rows: Ints) -> Scaler:
        if self.settings.scale != "train":  # the matrices come standardised
            zeros = np.zeros(self.matrices[name].shape[1], np.float32)
            return Scaler(zeros, zeros + 1)
        return Scaler.of(self.matrices[name][rows])


def joined_blocks(matrices: Matrices) -> Floats:
    return np.concatenate(list(matrices.values()), axis=1)


def balanced_samples(dataset: Dataset, settings: ScoreSettings, rows: Ints) -> Iterator[Ints]:
    """Those of `rows` that the head is given, for each repeat. All samples have one size."""
    if settings.balance != "downsample" or not dataset.classes:
        yield rows
        return
    targets = dataset.targets[rows]
    members = [rows[targets == target] for target in np.unique(targets)]
    smallest = min(map(len, members))
    for repeat in range(settings.repeats):
        random = np.random.default_rng([settings.seed, repeat])
        yield np.sort(np.concatenate([random.permutation(of_class)[:smallest] for of_class in members]))


def target_scale(dataset: Dataset, rows: Ints) -> tuple[float, float]:
    """The location and scale that standardise a regression's targets, and leave classes as they are."""
    return (0.0, 1.0) if dataset.classes else location_and_scale(dataset.targets[rows])
