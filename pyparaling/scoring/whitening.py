"""Multi-condition training with one row for each clip.

A clip's row is moved most of the way to the mean of the clip and its degraded copies. With S the covariance of the
copies about those means, all rows are then whitened by a square root of (I + S / 4)⁻¹, which shrinks the directions in
which degradation moves a vector. This is within-class covariance normalisation, with each clip as a class. It is
linear, so it folds into the head's weights.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.linalg

from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.scaling import Scaler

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
        return Scaler(
            scaler.mean, np.minimum(scaler.factor, _MOST_SPREAD / np.maximum(spread, 1e-30), dtype=np.float32)
        )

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
