"""Standardisation, on the training clips or for each speaker or corpus."""

import logging
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.scoring.dataset import NO_SPEAKER, Dataset

log = logging.getLogger(__name__)

_CONSTANT = 1e-6  # a deviation below this share of the mean is float32's rounding
_CLUSTER_DIMENSIONS = 50


class Scaler(NamedTuple):
    mean: Floats
    factor: Floats  # zero for a column that never varied

    @classmethod
    def of(cls, vectors: Floats) -> Self:
        """Of clips × columns."""
        mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = vectors - mean
        deviation = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / len(vectors))
        varies = deviation > np.maximum(_CONSTANT * np.abs(mean), 1e-30)
        return cls(mean, np.divide(1, deviation, out=np.zeros_like(deviation), where=varies).astype(np.float32))

    @classmethod
    def joined(cls, scalers: Iterable["Scaler"]) -> Self:
        means, factors = zip(*scalers, strict=True)
        return cls(np.concatenate(means), np.concatenate(factors))

    def apply(self, vectors: Floats) -> Floats:
        scaled: Floats = vectors - self.mean
        scaled *= self.factor
        return scaled


def location_and_scale(values: Floats) -> tuple[float, float]:
    """The mean and standard deviation of regression targets, without overflow. Equal values get a scale of one.

    >>> location_and_scale(np.array([-1e200, 1e200]))
    (0.0, 1e+200)
    """
    peak = float(np.abs(values).max()) or 1.0
    return peak * float((values / peak).mean()), peak * float((values / peak).std()) or 1.0


def scale_by_group(vectors: Floats, groups: Ints) -> None:
    for group in np.unique(groups):
        members = vectors[groups == group]
        vectors[groups == group] = Scaler.of(members).apply(members)


def group_scalers(vectors: Floats, groups: Ints, rows: Ints) -> Scaler:
    """What `scale_by_group` does to `rows`, with a row of means and of factors for each."""
    scalers = {group: Scaler.of(vectors[groups == group]) for group in np.unique(groups[rows]).tolist()}
    means, factors = zip(*(scalers[group] for group in groups[rows].tolist()), strict=True)
    return Scaler(np.array(means), np.array(factors))


def speakers_for_scaling(dataset: Dataset, vectors: Floats, clusters: int | None) -> Ints:
    """The speakers given, and clusters of `vectors` in place of those withheld."""
    speakers, unknown = dataset.speakers.copy(), np.flatnonzero(dataset.speakers == NO_SPEAKER)
    if len(unknown):
        if not clusters:
            lacking = some_of(dataset.clips[row].key for row in unknown.tolist())
            raise InputError(f"--scale speaker: {lacking} have no speaker; supply them, or pass --speaker-clusters N")
        speakers[unknown] = speakers.max() + 1 + _clustered(vectors[unknown], min(clusters, len(unknown)))
    if alone := int((np.bincount(speakers) == 1).sum()):
        log.warning("%d speaker(s) have one clip, which speaker-wise scaling turns into zeros", alone)
    return speakers


def _clustered(vectors: Floats, clusters: int) -> Ints:
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    reduced = PCA(min(_CLUSTER_DIMENSIONS, *vectors.shape), random_state=0).fit_transform(
        Scaler.of(vectors).apply(vectors)
    )
    return np.asarray(KMeans(clusters, n_init=10, random_state=0).fit_predict(np.nan_to_num(reduced)))
