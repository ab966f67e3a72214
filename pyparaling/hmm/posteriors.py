"""Forward-backward over a graph."""

import numpy as np

from pyparaling.base.arrays import Floats, Ints, compiled
from pyparaling.hmm.graph import Graph


def state_posteriors(graph: Graph, scores: Floats) -> Floats:
    """Frames × states: the probability of each, given all frames."""
    emitted = scores[:, graph.column].astype(np.float64)
    forward = _sweep(graph.initial, graph.arc_source, graph.arc_target, graph.arc_weight, emitted)
    backward = _sweep(graph.final, graph.arc_target, graph.arc_source, graph.arc_weight, emitted[::-1])[::-1]
    joint = forward + emitted + backward
    shares = np.exp(joint - joint.max(axis=1, keepdims=True))
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


@compiled
def _sweep(first: Floats, source: Ints, target: Ints, weight: Floats, emitted: Floats) -> Floats:
    """The log probability of arriving in each state, before it emits."""
    arriving = np.full(emitted.shape, -np.inf)
    arriving[0] = first
    for frame in range(len(emitted) - 1):
        for arc in range(len(source)):
            score = arriving[frame, source[arc]] + emitted[frame, source[arc]] + weight[arc]
            arriving[frame + 1, target[arc]] = np.logaddexp(arriving[frame + 1, target[arc]], score)
    return arriving
