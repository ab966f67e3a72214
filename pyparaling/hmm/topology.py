"""The HMM without its emissions: phones, tied states, transitions and the phone bigram."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyparaling.hmm.search import Graph, make_graph
from pyparaling.io.stored import read_arrays, write_arrays
from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.runtime.errors import InputError

STATES_PER_PHONE = 3
SILENCE, GARBAGE, NOISE = "SIL", "SPN", "NSN"
SILENCE_ID = 0
MAX_PHONES = 300
HMM_FILE = "hmm.npz"


@dataclass(frozen=True)
class Hmm:
    # The names of the fields are the keys of hmm.npz.
    phones: tuple[str, ...]
    is_speech: Bools  # (phones,). Non-speech phones are context-independent, and may repeat
    tied: Ints  # (left phone, phone, right phone, position in the phone): the tied state
    stay: Floats  # (tied states,): the self-loop probability
    bigram: Floats  # (phone, next phone): the log probability

    @classmethod
    def of_monophones(cls, speech: set[str], non_speech: set[str]) -> Self:
        """An untrained HMM with three context-independent states for each phone."""
        non_speech_phones = [SILENCE, *sorted(non_speech - {SILENCE})]
        phones = (*non_speech_phones, *sorted(speech - set(non_speech_phones)))
        size = len(phones)
        if size > MAX_PHONES:
            raise InputError(f"{size} phones are more than the limit of {MAX_PHONES}; merge stress or tone variants")
        states = np.arange(size * STATES_PER_PHONE, dtype=np.int16).reshape(1, size, 1, STATES_PER_PHONE)
        tied = np.broadcast_to(states, (size, size, size, STATES_PER_PHONE))
        uniform = np.full((size, size), -np.log(size))
        return cls(phones, np.arange(size) >= len(non_speech_phones), tied, np.full(states.size, 0.75), uniform)

    @property
    def state_count(self) -> int:
        return len(self.stay)

    @property
    def phone_ids(self) -> dict[str, int]:
        return {phone: number for number, phone in enumerate(self.phones)}

    def graph(
        self, units: Ints, loops: Bools, initial: Floats, final: Floats, links: tuple[Ints, Ints, Floats]
    ) -> Graph:
        """Expand a graph of phones into a graph of HMM states. State 3u + p is position p of unit u.

        `units` has shape (units, 3), and holds the tied states of each phone in context. `loops` marks the units that
        may repeat; it and the log weights `initial` and `final` have shape (units,). `links` holds the source unit,
        the target unit and the log weight of each arc between units.
        """
        tied = units.ravel()
        stay, leave = np.log(self.stay[tied]), np.log1p(-self.stay[tied])
        states = np.arange(len(tied))
        grid = states.reshape(units.shape)
        first_states, inner_states, last_states = grid[:, 0], grid[:, :-1].ravel(), grid[:, -1]
        sources, targets, weights = links
        entry, exit_ = np.full(len(tied), -np.inf), np.full(len(tied), -np.inf)
        entry[first_states], exit_[last_states] = initial, final
        repeating, linked = last_states[loops], last_states[sources]
        arc_source = np.concatenate([states, inner_states, repeating, linked])
        arc_target = np.concatenate([states, inner_states + 1, first_states[loops], first_states[targets]])
        arc_weight = np.concatenate([stay, leave[inner_states], leave[repeating], leave[linked] + weights])
        return make_graph(tied, entry, exit_, arc_source, arc_target, arc_weight)

    def save(self, folder: Path) -> None:
        write_arrays(folder / HMM_FILE, vars(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays = read_arrays(folder / HMM_FILE)
        return cls(tuple(arrays.pop("phones").tolist()), **arrays)
