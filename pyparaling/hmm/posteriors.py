"""Forward-backward over a graph."""

import numpy as np

from pyparaling.base.arrays import Floats, Ints, compiled
from pyparaling.hmm.graph import Graph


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
