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
    """A document with fewer sentences than bins takes the first bins.

    >>> states_of(np.array([1, 0, 0, 1]), bins=2).tolist()
    [1, 0, 2, 3]
    """
    places = np.arange(len(labels))
    states = 2 * np.minimum(places, places * bins // len(labels)) + labels
    return np.asarray(np.nan_to_num(states, nan=UNLABELLED), np.int64)


@dataclass(frozen=True)
class Chain:
    initial: Floats
    transitions: Floats

    @classmethod
    def of(cls, paths: Sequence[Ints], bins: int, memory: float = 1.0) -> Self:
        """Relative frequencies. With less `memory`, they tend to those of the bin, whichever of its states is left."""
        place = np.arange(2 * bins) // 2
        initial, steps = _UNSEEN * (place == 0), _UNSEEN * np.isin(place - place[:, None], (0, 1))
        for path in paths:
            known = path != UNLABELLED
            np.add.at(initial, path[:1][known[:1]], 1)
            np.add.at(steps, (path[:-1][known[:-1] & known[1:]], path[1:][known[:-1] & known[1:]]), 1)
        by_bin = (steps[::2] + steps[1::2]).repeat(2, axis=0)
        own, shared = (counts / counts.sum(axis=1, keepdims=True) for counts in (steps, by_bin))
        return cls(initial / initial.sum(), memory * own + (1 - memory) * shared)

    def graph(self) -> Graph:
        source, target = np.nonzero(self.transitions)
        states, weights = len(self.initial), np.log(self.transitions[source, target])
        with np.errstate(divide="ignore"):
            return make_graph(np.arange(states), np.log(self.initial), np.zeros(states), source, target, weights)

    def best_path(self, scores: Floats) -> Bools:
        """Whether Viterbi includes each sentence."""
        (path,) = viterbi([self.graph()], [scores])
        assert path is not None
        return np.asarray(path % 2 == 1)

    def inclusion(self, scores: Floats) -> Floats:
        """Each sentence's posterior of being included."""
        return np.asarray(state_posteriors(self.graph(), scores)[:, 1::2].sum(axis=1).clip(0, 1))
