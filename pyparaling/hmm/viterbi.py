"""The default search back end: Viterbi with a beam, in numba."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pyparaling.base.arrays import Floats, Ints, compiled
from pyparaling.hmm.graph import Graph


class SearchBackend(Protocol):
    """A back end. For each graph and its scores (frames × columns): the best path's states, or None."""

    def __call__(self, graphs: Sequence[Graph], scores: Sequence[Floats], beam: float) -> list[Ints | None]: ...


def viterbi(graphs: Sequence[Graph], scores: Sequence[Floats], beam: float = np.inf) -> list[Ints | None]:
    paths = (
        _best_path(g.column, g.initial, g.final, g.arc_start, g.arc_target, g.arc_weight, matrix, float(beam))
        for g, matrix in zip(graphs, scores, strict=True)
    )
    return [path if len(path) else None for path in paths]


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
    frames, size = len(scores), len(column)
    # A token is a state that survived a frame, and the token before it. Memory follows the beam, not the graph.
    tokens = np.empty((16 * frames + size, 2), np.int32)
    token_score = np.empty(size)
    arriving, arrived_from = initial.copy(), np.full(size, -1, np.int32)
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
            if arriving[state] > -np.inf and (arriving[state] >= best - beam or frame == frames - 1):
                tokens[count, 0], tokens[count, 1] = state, arrived_from[state]
                token_score[count - first] = arriving[state]
                count += 1
            arriving[state] = -np.inf
        reached_count = 0
        for token in range(first, count):
            for arc in range(start[tokens[token, 0]], start[tokens[token, 0] + 1]):
                score, following = token_score[token - first] + weight[arc], target[arc]
                if score > arriving[following]:
                    if arriving[following] == -np.inf:
                        reached[reached_count] = following
                        reached_count += 1
                    arriving[following], arrived_from[following] = score, token
    best, last = -np.inf, -1
    for token in range(first, count):
        score = token_score[token - first] + final[tokens[token, 0]]
        if score > best:
            best, last = score, token
    path = np.empty(frames if last >= 0 else 0, np.int32)
    for frame in range(len(path) - 1, -1, -1):
        path[frame], last = tokens[last, 0], tokens[last, 1]
    return path
