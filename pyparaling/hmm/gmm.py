"""Diagonal Gaussian mixtures, one for each tied state, and Kaldi's LDA+MLLT, which suits frames to them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import scipy.linalg

from pyparaling.features.spectra import MFCC, add_deltas
from pyparaling.io.stored import read_arrays, write_arrays
from pyparaling.runtime.arrays import Floats, Ints, compiled

GMM_FILE = "gmm.npz"
_STORED = ("weights", "means", "variances")  # of each mixture
_SPLICE_CONTEXT = 3
_OUTPUT_WIDTH = 40
_RIDGE = 1e-3
_PRIOR_FRAMES = 50  # each state's covariance is smoothed with this many frames of the pooled covariance
_MLLT_PASSES = 20
FRAMES_PER_GAUSSIAN = 20
_SPLIT_DISTANCE = 0.2  # in standard deviations
_FRAMES_IN_CACHE = 128


def transform_features(cepstra: Floats, projection: Floats | None) -> Floats:
    """The GMM's input, from cepstra of shape (frames, 13): LDA+MLLT if there is a projection, or else deltas."""
    return add_deltas(cepstra) if projection is None else splice(cepstra) @ projection


def splice(cepstra: Floats) -> Floats:
    """From shape (frames, width) to (frames, 7 * width): each frame with three neighbours on each side."""
    padded = np.pad(cepstra, ((_SPLICE_CONTEXT, _SPLICE_CONTEXT), (0, 0)), mode="edge")
    return np.concatenate([padded[i : i + len(cepstra)] for i in range(2 * _SPLICE_CONTEXT + 1)], axis=1)


def estimate_projection(frames: Floats, states: Ints) -> Floats:
    """From spliced frames (frames, width) and their tied states (frames,) to a matrix of shape (width, 40)."""
    order = np.argsort(states, kind="stable")
    groups = np.split(frames[order], np.flatnonzero(np.diff(states[order])) + 1)
    counts = np.array([len(group) for group in groups], np.float64)
    means = np.array([group.mean(axis=0) for group in groups])
    centred = [group - mean for group, mean in zip(groups, means, strict=True)]
    scatters = np.array([group.T @ group for group in centred], np.float64)
    within = scatters.sum(axis=0) / counts.sum() + _RIDGE * np.eye(frames.shape[1])
    centred_means = means - counts @ means / counts.sum()
    _, directions = scipy.linalg.eigh(centred_means.T * counts @ centred_means / counts.sum(), within)
    lda = directions[:, ::-1][:, :_OUTPUT_WIDTH]
    covariances = lda.T @ scatters @ lda + _PRIOR_FRAMES * np.eye(_OUTPUT_WIDTH)
    rotation = _mllt(covariances / (counts + _PRIOR_FRAMES)[:, None, None], counts)
    return np.asarray(lda @ rotation.T, np.float32)


def _mllt(covariances: Floats, counts: Floats) -> Floats:
    """Estimate the semi-tied transform row by row (Gales 1999). `covariances` has shape (states, 40, 40)."""
    rows = np.eye(_OUTPUT_WIDTH)
    for _ in range(_MLLT_PASSES):
        variances = ((rows @ covariances) * rows).sum(axis=2)
        weighted = np.tensordot((counts[:, None] / variances).T / counts.sum(), covariances, 1)
        for i in range(_OUTPUT_WIDTH):
            cofactors = np.linalg.inv(rows)[:, i]
            direction = np.linalg.solve(weighted[i], cofactors)
            rows[i] = direction / np.sqrt(cofactors @ direction)
    return rows


def frame_statistics(features: Floats) -> Floats:
    """From shape (frames, width) to (frames, 2 * width + 1), whose columns are x, x² and 1.

    A Gaussian's log density is linear in these, and their sums are its sufficient statistics.
    """
    return np.concatenate([features, features * features, np.ones((len(features), 1), features.dtype)], axis=1)


@dataclass(frozen=True)
class Mixture:
    weights: Floats  # (Gaussians,)
    means: Floats  # (Gaussians, width)
    variances: Floats  # (Gaussians, width)

    @classmethod
    def from_sums(cls, sums: Floats, variance_floor: Floats) -> Self:
        """Estimate from sufficient statistics of shape (Gaussians, 2 * width + 1)."""
        counts = sums[:, -1:]
        means, squares = np.hsplit(sums[:, :-1] / counts, 2)
        return cls(counts[:, 0] / counts.sum(), means, np.maximum(squares - means * means, variance_floor))

    @cached_property
    def coefficients(self) -> Floats:
        """Shape (Gaussians, 2 * width + 1). Their product with `frame_statistics` is the weighted log density."""
        scaled = self.means / self.variances
        constant = np.log(self.weights) - (np.log(2 * np.pi * self.variances) + self.means * scaled).sum(axis=1) / 2
        return np.concatenate([scaled, -0.5 / self.variances, constant[:, None]], axis=1, dtype=np.float32)

    def em_step(self, statistics: Floats, variance_floor: Floats) -> "Mixture":
        """One step of expectation maximisation on `frame_statistics`. Gaussians with too few frames are dropped."""
        posteriors = self.coefficients @ statistics.T
        posteriors -= posteriors.max(axis=0)
        np.exp(posteriors.clip(min=-60, out=posteriors), out=posteriors)  # smaller values would be denormal and slow
        posteriors /= posteriors.sum(axis=0)
        sums = posteriors @ statistics
        occupancy = sums[:, -1]
        has_enough_frames = occupancy >= min(FRAMES_PER_GAUSSIAN / 4, occupancy.max())
        return Mixture.from_sums(sums[has_enough_frames], variance_floor)

    def mix_up(self, size: int, random: np.random.Generator) -> "Mixture":
        """Mix up towards `size` Gaussians by splitting the heaviest ones, each at most once."""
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
    """A tied state's score is that of its best Gaussian. This aligns as well as the sum, and needs no exponentials."""

    def __init__(self, mixtures: Sequence[Mixture], projection: Floats | None = None) -> None:
        self.mixtures, self.projection = list(mixtures), projection
        self.sizes = np.array([len(mixture.weights) for mixture in mixtures])
        self._first_gaussian = np.cumsum(self.sizes) - self.sizes
        self._coefficients = np.concatenate([mixture.coefficients for mixture in mixtures])

    @staticmethod
    def features(signal: Iterable[Floats]) -> Floats:
        """13 MFCCs with cepstral mean normalisation, with shape (frames, 13)."""
        cepstra = MFCC.compute(signal)
        return np.asarray(cepstra - cepstra.mean(axis=0))

    def scores(self, features: Floats, states: Ints) -> Floats:
        """From cepstra of shape (frames, 13) to log likelihoods of shape (frames, len(states))."""
        sizes = self.sizes[states]
        ends = np.cumsum(sizes)
        gaussians = np.repeat(self._first_gaussian[states] - ends + sizes, sizes) + np.arange(ends[-1])
        coefficients = self._coefficients[gaussians]
        statistics = frame_statistics(transform_features(features, self.projection))
        scores = np.empty((len(features), len(states)), np.float32)
        for first in range(0, len(features), _FRAMES_IN_CACHE):
            batch = slice(first, first + _FRAMES_IN_CACHE)
            _max_by_state(coefficients @ statistics[batch].T, ends, scores[batch])
        return scores

    def save(self, folder: Path) -> None:
        arrays = {name: np.concatenate([getattr(mixture, name) for mixture in self.mixtures]) for name in _STORED}
        write_arrays(folder / GMM_FILE, arrays | {"sizes": self.sizes, "projection": self.projection})

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays = read_arrays(folder / GMM_FILE)
        boundaries = np.cumsum(arrays["sizes"])[:-1]
        parts = (np.split(arrays[name], boundaries) for name in _STORED)
        return cls([Mixture(*mixture) for mixture in zip(*parts, strict=True)], arrays["projection"])


@compiled
def _max_by_state(by_gaussian: Floats, ends: Ints, by_frame: Floats) -> None:
    """Fill `by_frame` (frames, states) from `by_gaussian` (Gaussians, frames). Each state's rows stop at its end."""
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
