"""HMM graphs and their search in numba: Viterbi with a beam, and forward-backward. There are no epsilon arcs."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pyparaling.runtime.arrays import Floats, Ints, compiled


class Graph(NamedTuple):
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


class SearchBackend(Protocol):
    """For each graph and its scores of shape (frames, columns), find the best path's states, or None if none exists."""

    def __call__(self, graphs: Sequence[Graph], scores: Sequence[Floats], beam: float) -> list[Ints | None]: ...


def viterbi(graphs: Sequence[Graph], scores: Sequence[Floats], beam: float = np.inf) -> list[Ints | None]:
    paths = (_best_path(graph, matrix, float(beam)) for graph, matrix in zip(graphs, scores, strict=True))
    return [path if len(path) else None for path in paths]


@compiled
def _best_path(graph: Graph, scores: Floats, beam: float) -> Ints:
    """Token passing. The result is empty if no path reaches a final state."""
    column, initial, final, start, target, weight = graph
    frames, size = len(scores), len(column)
    # A token holds a state that survived pruning, and a backpointer. So memory grows with the beam, not the graph.
    tokens = np.empty((16 * frames + size, 2), np.int32)
    token_score = np.empty(size)
    arriving, backpointer = initial.copy(), np.full(size, -1, np.int32)
    reached = np.empty(size, np.int32)
    reached_count = 0
    for state in np.flatnonzero(initial > -np.inf):
        reached[reached_count] = state
        reached_count += 1
    first = count = 0
    for frame in range(frames):
        best = -np.inf
        for state in reached[:reached_count]:
            arriving[state] += scores[frame, column[state]]
            best = max(best, arriving[state])
        if count + reached_count > len(tokens):
            tokens = np.concatenate((tokens, np.empty_like(tokens)))
        first = count
        for state in reached[:reached_count]:
            survives = arriving[state] >= best - beam or frame == frames - 1  # the last frame is not pruned
            if survives and arriving[state] > -np.inf:
                tokens[count, 0], tokens[count, 1] = state, backpointer[state]
                token_score[count - first] = arriving[state]
                count += 1
            arriving[state] = -np.inf
        reached_count = 0
        for token in range(first, count):
            for arc in range(start[tokens[token, 0]], start[tokens[token, 0] + 1]):
                score, next_state = token_score[token - first] + weight[arc], target[arc]
                if score > arriving[next_state]:
                    if arriving[next_state] == -np.inf:
                        reached[reached_count] = next_state
                        reached_count += 1
                    arriving[next_state], backpointer[next_state] = score, token
    best, last = -np.inf, -1
    for token in range(first, count):
        score = token_score[token - first] + final[tokens[token, 0]]
        if score > best:
            best, last = score, token
    path = np.empty(frames if last >= 0 else 0, np.int32)
    for frame in range(len(path) - 1, -1, -1):
        path[frame], last = tokens[last, 0], tokens[last, 1]
    return path


def state_posteriors(graph: Graph, scores: Floats) -> Floats:
    """From log likelihoods of shape (frames, columns) to posteriors of shape (frames, states)."""
    emissions = scores[:, graph.column].astype(np.float64)
    forward = _sweep(graph.initial, graph.arc_source, graph.arc_target, graph.arc_weight, emissions)
    backward = _sweep(graph.final, graph.arc_target, graph.arc_source, graph.arc_weight, emissions[::-1])[::-1]
    joint = forward + emissions + backward
    posteriors = np.exp(joint - joint.max(axis=1, keepdims=True))
    return np.asarray(posteriors / posteriors.sum(axis=1, keepdims=True))


@compiled
def _sweep(initial: Floats, source: Ints, target: Ints, weight: Floats, emissions: Floats) -> Floats:
    """The log probability of reaching each state before it emits. Like `emissions`, it has shape (frames, states)."""
    arriving = np.full(emissions.shape, -np.inf)
    arriving[0] = initial
    for frame in range(len(emissions) - 1):
        for arc in range(len(source)):
            score = arriving[frame, source[arc]] + emissions[frame, source[arc]] + weight[arc]
            arriving[frame + 1, target[arc]] = np.logaddexp(arriving[frame + 1, target[arc]], score)
    return arriving
