"""Training the head on one set of rows: standardise, balance the classes, and fit for each choice of blocks and C.

Multi-condition training keeps one row for each clip, which is moved most of the way to the mean of the clip and its
degraded copies. With S the covariance of the copies about those means, all rows are then whitened by a square root of
(I + S / 4)⁻¹, which shrinks the directions in which degradation moves a vector. This is within-class covariance
normalisation, with each clip as a class. It is linear, so it folds into the head's weights.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.linalg

from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.jobs import thread_map
from pyparaling.scoring.dataset import Dataset, ScoreSettings
from pyparaling.scoring.head import BlockMatrix, LinearSvm
from pyparaling.scoring.model import Scaler, location_and_scale

_MOST_CONTRASTS = 1700  # the cost grows with their square
_SHIFT_SHARE = 0.7  # the whole way costs about a point on clean speech
_STRENGTH = 0.25
_MOST_SPREAD = 10  # of the copies, in standard deviations of the clean vectors
Blocks = tuple[str, ...]
Requests = Mapping[Blocks, Sequence[float]]  # the values of C, by choice of blocks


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
        solved = _solve(self._lower_plus_one, _solve(self._lower, self._contrasts @ averaged.T), transposed=True)
        averaged -= solved.T @ self._contrasts
        return averaged

    def fold_into(self, weights: Floats) -> Floats:
        """From columns × outputs of weights for whitened vectors, those for standardised ones."""
        solved = _solve(self._lower, _solve(self._lower_plus_one, self._contrasts @ weights), transposed=True)
        return weights - self._contrasts.T @ solved


def _solve(lower: Floats, right: Floats, transposed: bool = False) -> Floats:
    return np.asarray(scipy.linalg.solve_triangular(lower, right, int(transposed), lower=True, check_finite=False))


class Fitted(NamedTuple):
    """For standardised vectors, and for several values of C at once."""

    blocks: Blocks
    weights: Floats  # columns × values of C × outputs
    bias: Floats  # values of C × outputs
    scale: float  # from the head's outputs to the units of regression labels
    location: float

    def outputs(self, scaled: BlockMatrix) -> Floats:
        """Clips × values of C × outputs."""
        products = scaled.select(self.blocks) @ self.weights.reshape(len(self.weights), -1)
        return (products.reshape(-1, *self.bias.shape) + self.bias).astype(np.float64) * self.scale + self.location

    def in_label_units(self) -> tuple[Floats, Floats]:
        """The weights and bias of the first C. Regression labels may need the range and precision of float64."""
        if (self.scale, self.location) == (1, 0):
            return self.weights[:, 0], self.bias[0]
        weights, bias = (part.astype(np.float64) * self.scale for part in (self.weights[:, 0], self.bias[0]))
        return weights, bias + self.location


@dataclass(frozen=True)
class Trainer:
    dataset: Dataset
    settings: ScoreSettings
    head: LinearSvm
    matrices: Mapping[str, Floats]  # by block: clips × columns
    gains: Mapping[str, float] | None = None  # by block, applied after standardisation
    copies: Copies | None = None  # for multi-condition training, which needs all blocks joined

    def train(self, rows: Ints, requests: Requests, threads: int) -> tuple[dict[str, Scaler], list[Fitted]]:
        scalers, whitening = self.normalisation(rows)
        location, scale = target_scale(self.dataset, rows)
        repeats, by_speaker = [], bool(self.dataset.classes) and self.dataset.labels_follow_speakers(rows)
        for sample in balanced_samples(self.dataset, self.settings, rows):
            vectors = self.scaled(sample, scalers)
            if whitening:
                vectors = BlockMatrix({"all": whitening.training_rows(sample, np.asarray(vectors, np.float32))})
            targets = self.dataset.targets[sample] / scale - location / scale
            speakers = self.dataset.people[sample] if by_speaker else None
            repeats.append(self._fit(vectors, targets, speakers, requests, threads))
        trained = []
        for blocks, fits in zip(requests, zip(*repeats, strict=True), strict=True):
            weights, bias = (np.mean(part, axis=0) for part in zip(*fits, strict=True))
            if whitening:
                weights = whitening.fold_into(weights.reshape(len(weights), -1)).reshape(weights.shape)
            trained.append(Fitted(blocks, weights, bias, scale, location))
        return scalers, trained

    def normalisation(self, rows: Ints) -> tuple[dict[str, Scaler], Whitening | None]:
        """What is learned from the vectors of `rows` without their labels."""
        scalers = {name: self._scaler(name, rows) for name in self.matrices}
        if not self.copies:
            return scalers, None
        joined = self.copies.limit(Scaler.joined(scalers.values()), rows)
        ends = np.cumsum([len(scaler.mean) for scaler in scalers.values()])[:-1]
        scalers = dict(zip(scalers, map(Scaler, *(np.split(part, ends) for part in joined)), strict=True))
        return scalers, Whitening(self.copies, rows, joined)

    def scaled(self, rows: Ints, scalers: Mapping[str, Scaler]) -> BlockMatrix:
        return BlockMatrix({name: scaler.apply(self.matrices[name][rows]) for name, scaler in scalers.items()})

    def _fit(
        self, vectors: BlockMatrix, targets: Floats, speakers: Ints | None, requests: Requests, threads: int
    ) -> list[tuple[Floats, ...]]:
        def fit(blocks: Blocks) -> tuple[Floats, Floats]:
            chosen = vectors if self.copies else vectors.select(blocks)
            weights, intercepts = self.head.fit_path(chosen, targets, requests[blocks], speakers)
            return np.moveaxis(weights, -1, 0), intercepts

        return list(thread_map(fit, requests, threads) if threads > 1 and len(requests) > 1 else map(fit, requests))

    def _scaler(self, name: str, rows: Ints) -> Scaler:
        gain = np.float32(self.gains[name] if self.gains else 1)
        if self.settings.scale != "train":  # the matrices come standardised
            zeros = np.zeros(self.matrices[name].shape[1], np.float32)
            return Scaler(zeros, zeros + gain)
        scaler = Scaler.of(self.matrices[name][rows])
        return Scaler(scaler.mean, scaler.factor * gain)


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
