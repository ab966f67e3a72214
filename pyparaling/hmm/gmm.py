"""Diagonal Gaussian mixtures, one for each tied state. Scoring and estimation are matrix products."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from pyparaling.base.arrays import Floats, Ints, compiled
from pyparaling.base.stored import read_arrays, write_arrays
from pyparaling.features.context import add_deltas
from pyparaling.features.spectra import MFCC
from pyparaling.hmm.projection import spliced

GMM_FILE = "gmm.npz"
FRAMES_PER_GAUSSIAN = 20
_SPLIT_DISTANCE = 0.2  # in deviations
_FRAMES_IN_CACHE = 128


def gmm_features(signal: Iterable[Floats]) -> Floats:
    """13 MFCCs less the clip's mean."""
    cepstra = MFCC.compute(signal)
    return np.asarray(cepstra - cepstra.mean(axis=0))


def in_context(cepstra: Floats, projection: Floats | None) -> Floats:
    """What the Gaussians see: Δ and ΔΔ until there is a projection."""
    return add_deltas(cepstra) if projection is None else spliced(cepstra) @ projection


def powers(features: Floats) -> Floats:
    """x, x² and 1: a Gaussian's log density is linear in them, and their sums are its statistics."""
    return np.concatenate([features, features * features, np.ones((len(features), 1), features.dtype)], axis=1)


@dataclass(frozen=True)
class Mixture:
    weights: Floats
    means: Floats
    variances: Floats

    @classmethod
    def from_sums(cls, sums: Floats, variance_floor: Floats) -> Self:
        counts = sums[:, -1:]
        means, squares = np.hsplit(sums[:, :-1] / counts, 2)
        return cls(counts[:, 0] / counts.sum(), means, np.maximum(squares - means * means, variance_floor))

    @cached_property
    def coefficients(self) -> Floats:
        scaled = self.means / self.variances
        constant = np.log(self.weights) - (np.log(2 * np.pi * self.variances) + self.means * scaled).sum(axis=1) / 2
        return np.concatenate([scaled, -0.5 / self.variances, constant[:, None]], axis=1, dtype=np.float32)

    def improved(self, frame_powers: Floats, variance_floor: Floats) -> "Mixture":
        """One step of expectation maximisation. Gaussians that explain too few frames are dropped."""
        shares = self.coefficients @ frame_powers.T
        shares -= shares.max(axis=0)
        np.exp(shares.clip(min=-60, out=shares), out=shares)  # smaller shares would be denormal, and slow
        shares /= shares.sum(axis=0)
        sums = shares @ frame_powers
        return Mixture.from_sums(sums[sums[:, -1] >= min(FRAMES_PER_GAUSSIAN / 4, sums[:, -1].max())], variance_floor)

    def grown(self, size: int, random: np.random.Generator) -> "Mixture":
        """Split the heaviest Gaussians, each at most once."""
        chosen = np.argsort(-self.weights)[: max(0, size - len(self.weights))]
        shift = _SPLIT_DISTANCE * np.sqrt(self.variances[chosen]) * random.standard_normal(self.means[chosen].shape)
        weights, means = self.weights.copy(), self.means.copy()
        weights[chosen] /= 2
        means[chosen] -= shift
        return Mixture(
            np.concatenate([weights, weights[chosen]]),
            np.concatenate([means, self.means[chosen] + shift], dtype=np.float32),
            np.concatenate([self.variances, self.variances[chosen]]),
        )


class Gmm:
    """Scores a tied state by its best Gaussian, which aligns like the sum of all and needs no exponentials."""

    def __init__(self, mixtures: Sequence[Mixture], projection: Floats | None = None) -> None:
        self.mixtures, self.projection = list(mixtures), projection
        self.sizes = np.array([len(mixture.weights) for mixture in mixtures])
        self._firsts = np.cumsum(self.sizes) - self.sizes
        self._coefficients = np.concatenate([mixture.coefficients for mixture in mixtures])

    def features(self, signal: Iterable[Floats]) -> Floats:
        return gmm_features(signal)

    def scores(self, features: Floats, states: Ints) -> Floats:
        """Frames × `states`, in log likelihood."""
        sizes = self.sizes[states]
        ends = np.cumsum(sizes)
        coefficients = self._coefficients[np.repeat(self._firsts[states] - ends + sizes, sizes) + np.arange(ends[-1])]
        frame_powers = powers(in_context(features, self.projection))
        scores = np.empty((len(features), len(states)), np.float32)
        for first in range(0, len(features), _FRAMES_IN_CACHE):
            run = slice(first, first + _FRAMES_IN_CACHE)
            _best_of_runs(coefficients @ frame_powers[run].T, ends, scores[run])
        return scores

    def save(self, folder: Path) -> None:
        fields = ("weights", "means", "variances")
        arrays = {name: np.concatenate([getattr(mixture, name) for mixture in self.mixtures]) for name in fields}
        write_arrays(folder / GMM_FILE, arrays | {"sizes": self.sizes, "projection": self.projection})

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays = read_arrays(folder / GMM_FILE)
        cuts = np.cumsum(arrays["sizes"])[:-1]
        parts = (np.split(arrays[name], cuts) for name in ("weights", "means", "variances"))
        return cls([Mixture(*mixture) for mixture in zip(*parts, strict=True)], arrays["projection"])


@compiled
def _best_of_runs(by_gaussian: Floats, ends: Ints, by_frame: Floats) -> None:
    first = 0
    for state, end in enumerate(ends):
        best = by_gaussian[first]
        for gaussian in range(first + 1, end):
            other = by_gaussian[gaussian]
            for frame in range(len(best)):
                best[frame] = other[frame] if other[frame] > best[frame] else best[frame]
        for frame in range(len(best)):
            by_frame[frame, state] = best[frame]
        first = end
