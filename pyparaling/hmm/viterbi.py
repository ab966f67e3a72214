"""The default search back end: Viterbi with a beam, in numba."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pyparaling.base.arrays import Floats, Ints, compiled
from pyparaling.hmm.graph import Graph


class SearchBackend(Protocol):
    """For each graph and its scores of shape (frames, columns), find the best path's states, or None if none exists."""

    def __call__(self, graphs: Sequence[Graph], scores: Sequence[Floats], beam: float) -> list[Ints | None]: ...


def viterbi(graphs: Sequence[Graph], scores: Sequence[Floats], beam: float = np.inf) -> list[Ints | None]:
    paths: list[Ints | None] = []
    for graph, matrix in zip(graphs, scores, strict=True):
        arcs = graph.arc_start, graph.arc_target, graph.arc_weight
        path = _best_path(graph.column, graph.initial, graph.final, *arcs, matrix, float(beam))
        paths.append(path if len(path) else None)
    return paths


@compiled
def _best_path(
    column: Ints,
    initial: Floats,
    final: Floats,
    start: Ints,
    target: Ints,
    weight: Floats,
    scores: Floats,
    beam: float,
) -> Ints:
    """Token passing over the arrays of a `Graph`. The result is empty if no path reaches a final state."""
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
