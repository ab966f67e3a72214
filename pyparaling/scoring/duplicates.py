"""Finds clips that hold the same audio under different names."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.features.landmarks import NO_LANDMARKS, Landmarks, pairs_of_same_sound
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.files import content_digest
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.model import Scaler
from pyparaling.scoring.systems import System

_TOLERANCE = 0.02  # of the usual distance between two clips; it allows for rounding, and for another lossless format
_FEWEST_COLUMNS, _FEWEST_COLUMNS_FOR_TOLERANCE = 6, 64  # shorter vectors coincide by chance
_MOST_COPIES = 5  # a vector that more clips share is coarse, and no sign of copied audio
_SEARCH_COLUMNS = 8


def with_duplicates(dataset: Dataset, system: System, landmarks: Mapping[str, Landmarks]) -> Dataset:
    """They are found by their files' bytes, by their vectors, and by their sound. `landmarks` is by key."""
    vectors = system.read(dataset.keys, list(system.widths)[:1])
    similar = pairs_of_same_sound([landmarks.get(key, NO_LANDMARKS) for key in dataset.keys])
    # Overlapping segments and known copies sound alike, and are no mistake.
    similar = similar[dataset.sources[similar[:, 0]] != dataset.sources[similar[:, 1]]]
    pairs = [*_equal_files(dataset.clips), *_equal_vectors(vectors), *similar.tolist()]
    return replace(dataset, duplicates=sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]}))


def _equal_files(clips: Sequence[Clip]) -> Iterator[tuple[int, int]]:
    sources = {clip.audio.source for clip in clips}
    sizes = {path: os.path.getsize(path) for path in sources if os.path.isfile(path) and os.access(path, os.R_OK)}
    files_of_size = Counter(sizes.values())

    @cache
    def identity(path: str) -> str:
        return content_digest([Path(path)]) if files_of_size[sizes[path]] > 1 else path

    first_rows: dict[Audio, int] = {}
    for row, clip in enumerate(clips):
        if sizes.get(clip.audio.source):
            yield first_rows.setdefault(replace(clip.audio, source=identity(clip.audio.source)), row), row


def _equal_vectors(vectors: Floats) -> Iterator[tuple[int, int]]:
    scaler = Scaler.of(vectors)
    width = np.count_nonzero(scaler.factor)
    if width < _FEWEST_COLUMNS:
        return
    scaled = scaler.apply(vectors)
    radius = np.sqrt(2 * width) * (_TOLERANCE if width >= _FEWEST_COLUMNS_FOR_TOLERANCE else 1e-5)
    # A random projection keeps distances roughly, and makes the search for neighbours fast.
    directions = np.random.default_rng(0).standard_normal((scaled.shape[1], _SEARCH_COLUMNS), np.float32)
    points = scaled @ directions / np.sqrt(_SEARCH_COLUMNS)
    points, first_rows, copies = np.unique(points.round(4), axis=0, return_index=True, return_inverse=True)
    distances, neighbours = KDTree(points).query(points, _MOST_COPIES + 1, distance_upper_bound=2 * radius)
    counts = np.bincount(copies)
    for row, point in enumerate(copies.tolist()):
        near = neighbours[point][np.isfinite(distances[point])]
        if 1 < counts[near].sum() <= _MOST_COPIES:
            close = np.linalg.norm(scaled[first_rows[near]] - scaled[row], axis=1) <= radius
            yield from ((row, other) for other in first_rows[near][close].tolist())
