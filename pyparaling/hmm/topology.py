"""The HMM without its emissions: phones, tied states, transitions and the phone bigram."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyparaling.base.arrays import Bools, Floats, Ints
from pyparaling.base.errors import InputError
from pyparaling.base.stored import read_arrays, write_arrays
from pyparaling.hmm.graph import Graph, make_graph

STATES_PER_PHONE = 3
SILENCE, GARBAGE, NOISE = "SIL", "SPN", "NSN"
SILENCE_ID = 0
MAX_PHONES = 300
HMM_FILE = "hmm.npz"


@dataclass(frozen=True)
class Hmm:
    phones: tuple[str, ...]
    is_speech: Bools  # by phone. Other units ignore their context, and may start over
    tied: Ints  # [left, phone, right, position] → tied state
    stay: Floats  # by tied state: the probability of its self-loop
    bigram: Floats  # [phone, next phone]: log probability

    @classmethod
    def of_monophones(cls, speech: set[str], non_speech: set[str]) -> Self:
        others = [SILENCE, *sorted(non_speech - {SILENCE})]
        phones = (*others, *sorted(speech - set(others)))
        size = len(phones)
        if size > MAX_PHONES:
            raise InputError(f"{size} phones are more than the limit of {MAX_PHONES}; merge stress or tone variants")
        states = np.arange(size * STATES_PER_PHONE, dtype=np.int16).reshape(1, size, 1, STATES_PER_PHONE)
        tied = np.broadcast_to(states, (size, size, size, STATES_PER_PHONE))
        uniform = np.full((size, size), -np.log(size))
        return cls(phones, np.arange(size) >= len(others), tied, np.full(states.size, 0.75), uniform)

    @property
    def state_count(self) -> int:
        return len(self.stay)

    def graph(
        self, units: Ints, loops: Bools, initial: Floats, final: Floats, links: tuple[Ints, Ints, Floats]
    ) -> Graph:
        """Join phones, each a row of tied states in `units`. State 3u + p is position p of unit u."""
        tied = units.ravel()
        stay, leave = np.log(self.stay[tied]), np.log1p(-self.stay[tied])
        states = np.arange(len(tied))
        grid = states.reshape(units.shape)
        heads, inner, tails = grid[:, 0], grid[:, :-1].ravel(), grid[:, -1]
        before, after, weight = links
        entry, exit_ = np.full(len(tied), -np.inf), np.full(len(tied), -np.inf)
        entry[heads], exit_[tails] = initial, final
        return make_graph(
            tied,
            entry,
            exit_,
            np.concatenate([states, inner, tails[loops], tails[before]]),
            np.concatenate([states, inner + 1, heads[loops], heads[after]]),
            np.concatenate([stay, leave[inner], leave[tails[loops]], leave[tails[before]] + weight]),
        )

    def save(self, folder: Path) -> None:
        write_arrays(folder / HMM_FILE, vars(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays = read_arrays(folder / HMM_FILE)
        return cls(tuple(arrays.pop("phones").tolist()), **arrays)
