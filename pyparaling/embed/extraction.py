"""Extraction of one joined vector for each signal: batch, extract, concatenate."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.jobs import Item, Result, thread_map
from pyparaling.embed.extractor import Extractor, Signal
from pyparaling.embed.threads import network_threads

_SIGNALS_PER_BATCH = 16
_ALL_CORES = threading.Lock()


def map_batches(function: Callable[[Item], Result], batches: Iterable[Item], threads: int | None) -> Iterator[Result]:
    """Apply a function that runs a network to each batch, in order. Each thread takes whole batches.

    While it lasts, that changes the thread counts of the networks and of BLAS for the whole process. With
    `threads=None`, the calling thread does the work and no such setting changes, which suits a server.
    """
    if threads is None:
        yield from map(function, batches)
        return
    with network_threads(1):
        yield from thread_map(function, batches, threads)


def extract_batches(
    extractor: Extractor, batches: Iterable[Sequence[Signal]], blocks: Sequence[str], threads: int
) -> Iterator[Floats]:
    """Yield a matrix of signals × joined blocks for each batch, in order."""
    return map_batches(partial(extract_batch, extractor, blocks), batches, threads)


def extract(extractor: Extractor, signals: Sequence[Signal], blocks: Sequence[str], threads: int) -> Floats:
    """A matrix of signals × joined blocks."""
    batches = (signals[first : first + _SIGNALS_PER_BATCH] for first in range(0, len(signals), _SIGNALS_PER_BATCH))
    with _ALL_CORES:  # overlapping calls would restore each other's thread counts in the wrong order
        if len(signals) <= _SIGNALS_PER_BATCH:
            with network_threads(threads):
                return extract_batch(extractor, blocks, signals)
        return np.concatenate(list(extract_batches(extractor, batches, blocks, threads)))


def extract_batch(extractor: Extractor, blocks: Sequence[str], signals: Sequence[Signal]) -> Floats:
    return join_blocks(extractor.vectors(signals, blocks), blocks)


def join_blocks(vectors: dict[str, Floats], blocks: Sequence[str]) -> Floats:
    return np.concatenate([vectors[name] for name in blocks], axis=1)
