"""The HMM graph that a search back end works on. Every state emits, so there are no epsilon arcs."""

from dataclasses import dataclass

import numpy as np

from pyparaling.base.arrays import Floats, Ints


@dataclass(frozen=True)
class Graph:
    """Weights are log probabilities. The arcs of state s are those from arc_start[s] to arc_start[s + 1]."""

    column: Ints  # (states,): the column of the score matrix that each state emits
    initial: Floats  # (states,)
    final: Floats  # (states,)
    arc_start: Ints  # (states + 1,)
    arc_target: Ints  # (arcs,)
    arc_weight: Floats  # (arcs,)

    @property
    def arc_source(self) -> Ints:
        return np.repeat(np.arange(len(self.column)), np.diff(self.arc_start))


def make_graph(column: Ints, initial: Floats, final: Floats, source: Ints, target: Ints, weight: Floats) -> Graph:
    """The first three arguments have shape (states,). The others have shape (arcs,), in any order of the arcs."""
    order = np.argsort(source, kind="stable")
    return Graph(
        column.astype(np.int32),
        initial.astype(np.float64),
        final.astype(np.float64),
        np.searchsorted(source[order], np.arange(len(column) + 1)).astype(np.int32),
        target[order].astype(np.int32),
        weight[order].astype(np.float32),
    )


def matching_pairs(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """All (i, j) for which left[i] == right[j].

    >>> [side.tolist() for side in matching_pairs(np.array([7, 8]), np.array([8, 7, 8]))]
    [[0, 1, 1], [1, 0, 2]]
    """
    order = np.argsort(right, kind="stable")
    first = np.searchsorted(right[order], left)
    counts = np.searchsorted(right[order], left, side="right") - first
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(np.arange(len(left)), counts), order[np.repeat(first, counts) + within]
