"""The position-sensitive HMM. State 2b is "excluded" in bin b, and state 2b + 1 is "included"."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyparaling.base.arrays import Bools, Floats, Ints
from pyparaling.hmm.graph import Graph, make_graph
from pyparaling.hmm.posteriors import state_posteriors
from pyparaling.hmm.viterbi import viterbi

UNLABELLED = -1
_UNSEEN = 1e-3  # the count of an allowed step that training never took, so that every document has a path


def states_of(labels: Floats, bins: int) -> Ints:
    """Return each sentence's state. A document with fewer sentences than bins takes the first bins.

    >>> states_of(np.array([1, 0, 0, 1]), bins=2).tolist()
    [1, 0, 2, 3]
    """
    indices = np.arange(len(labels))
    states = 2 * np.minimum(indices, indices * bins // len(labels)) + labels
    return np.asarray(np.nan_to_num(states, nan=UNLABELLED), np.int64)


@dataclass(frozen=True)
class Chain:
    initial: Floats  # states
    transitions: Floats  # states × states

    @classmethod
    def estimate(cls, paths: Sequence[Ints], bins: int, transition_weight: float = 1.0) -> Self:
        """Estimate the probabilities as relative frequencies in `paths`, which hold a state for each sentence.

        With a `transition_weight` of 0, a transition depends only on the previous bin, not on the previous label.
        """
        bin_of = np.arange(2 * bins) // 2
        initial, steps = _UNSEEN * (bin_of == 0), _UNSEEN * np.isin(bin_of - bin_of[:, None], (0, 1))
        for path in paths:
            known = path != UNLABELLED
            np.add.at(initial, path[:1][known[:1]], 1)
            np.add.at(steps, (path[:-1][known[:-1] & known[1:]], path[1:][known[:-1] & known[1:]]), 1)
        by_bin = (steps[::2] + steps[1::2]).repeat(2, axis=0)
        per_state, per_bin = (counts / counts.sum(axis=1, keepdims=True) for counts in (steps, by_bin))
        return cls(initial / initial.sum(), transition_weight * per_state + (1 - transition_weight) * per_bin)

    def graph(self) -> Graph:
        source, target = np.nonzero(self.transitions)
        states, weights = len(self.initial), np.log(self.transitions[source, target])
        with np.errstate(divide="ignore"):
            return make_graph(np.arange(states), np.log(self.initial), np.zeros(states), source, target, weights)

    def best_path(self, scores: Floats) -> Bools:
        """Return whether the Viterbi path includes each sentence. `scores` is sentences × states, as logarithms."""
        (path,) = viterbi([self.graph()], [scores])
        assert path is not None
        return np.asarray(path % 2 == 1)

    def inclusion(self, scores: Floats) -> Floats:
        """Return each sentence's posterior of being included. `scores` is sentences × states, as logarithms."""
        return np.asarray(state_posteriors(self.graph(), scores)[:, 1::2].sum(axis=1).clip(0, 1))
