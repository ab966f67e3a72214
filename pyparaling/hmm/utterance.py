"""The graph of one utterance's transcript, and the alignment that a path through it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from pyparaling.base.arrays import Floats, Ints
from pyparaling.hmm.graph import Graph, matching_pairs
from pyparaling.hmm.lexicon import Word
from pyparaling.hmm.topology import SILENCE_ID, STATES_PER_PHONE, Hmm

NO_WORD = -1
_START, _END = 0, 1


@dataclass(frozen=True)
class Alignment:
    contexts: Ints  # (phones, 3): the left neighbour, the phone itself and the right neighbour
    words: Ints  # (phones,): the index of the phone's word in the transcript, or NO_WORD
    durations: Ints  # (phones,), in frames
    positions: Ints  # (frames,): the HMM state within the phone

    @classmethod
    def evenly(cls, phones: Ints, durations: Ints) -> Self:
        """Divide each phone's frames equally among its states. Both arguments have shape (phones,)."""
        padded = np.pad(phones, 1, constant_values=SILENCE_ID)
        within = np.arange(durations.sum()) - np.repeat(np.cumsum(durations) - durations, durations)
        positions = (2 * within + 1) * STATES_PER_PHONE // (2 * np.repeat(durations, durations))
        contexts = np.stack([padded[:-2], phones, padded[2:]], axis=1)
        return cls(contexts, np.full(len(phones), NO_WORD), durations, positions.astype(np.int8))

    @property
    def phones(self) -> Ints:
        return self.contexts[:, 1]

    def triphone_states(self) -> tuple[Ints, ...]:
        """The four indices into `Hmm.tied`, each with shape (frames,)."""
        return (*np.repeat(self.contexts, self.durations, axis=0).T, self.positions)

    def tied_states(self, hmm: Hmm) -> Ints:
        return np.asarray(hmm.tied[self.triphone_states()], np.int32)


@dataclass(frozen=True)
class Lattice:
    """All phone sequences of a transcript, with optional silence and every pronunciation. Its units are triphones."""

    contexts: Ints  # (units, 3), as in Alignment
    words: Ints  # (units,)
    initial: Floats  # (units,): log weights
    final: Floats  # (units,)
    links: tuple[Ints, Ints]  # the source unit and the target unit of each arc
    flat_start_phones: Ints  # the first pronunciation of each word, with silence at both ends
    fewest_frames: int  # the length of the shortest path

    @classmethod
    def of(cls, transcript: Sequence[Word], ids: Mapping[str, int]) -> Self:
        """Build the lattice of a transcript. `ids` maps each phone to its index in the HMM."""
        phones, words = [SILENCE_ID] * 3, [NO_WORD] * 3  # start, end, leading silence
        edges = [(_START, 2)]
        open_ends = [_START, 2] if transcript else [2]
        for word_index, word in enumerate(transcript):
            word_ends = []
            for pronunciation in word.pronunciations:
                nodes = range(len(phones), len(phones) + len(pronunciation))
                phones += [ids[phone] for phone in pronunciation]
                words += [word_index] * len(pronunciation)
                edges += [(end, nodes[0]) for end in open_ends] + list(pairwise(nodes))
                word_ends.append(nodes[-1])
            edges += [(tail, len(phones)) for tail in word_ends]
            open_ends = [*word_ends, len(phones)]
            phones.append(SILENCE_ID)
            words.append(NO_WORD)
        source, target = np.array(edges + [(end, _END) for end in open_ends]).T
        # A phone in context is an edge into a node together with an edge out of it.
        into, out_of = matching_pairs(target, source)
        nodes_in_context = np.stack([source[into], target[into], target[out_of]], axis=1)
        spoken = [ids[phone] for word in transcript for phone in word.pronunciations[0]]
        fewest_phones = sum(min(map(len, word.pronunciations)) for word in transcript)
        return cls(
            np.array(phones, np.int16)[nodes_in_context],
            np.array(words)[target[into]],
            np.where(source[into] == _START, 0, -np.inf),
            np.where(target[out_of] == _END, 0, -np.inf),
            matching_pairs(out_of, into),
            np.array([SILENCE_ID, *spoken, SILENCE_ID]),
            STATES_PER_PHONE * max(fewest_phones, 1),
        )

    def graph(self, hmm: Hmm) -> Graph:
        """Optional silence and all pronunciations are equally likely, so the links carry no weight."""
        units = hmm.tied[tuple(self.contexts.T)]
        links = (*self.links, np.zeros(len(self.links[0])))
        return hmm.graph(units, ~hmm.is_speech[self.contexts[:, 1]], self.initial, self.final, links)

    def alignment(self, path: Ints) -> Alignment:
        """Convert a path through `graph`, with shape (frames,)."""
        units, positions = np.divmod(path, STATES_PER_PHONE)
        starts = np.flatnonzero(np.diff(units, prepend=-1))
        spoken = units[starts]
        durations = np.diff(starts, append=len(path))
        return Alignment(self.contexts[spoken], self.words[spoken], durations, positions.astype(np.int8))

    def flat_start(self, frames: int) -> Alignment:
        """An alignment that gives every phone the same duration."""
        durations = np.diff(np.arange(len(self.flat_start_phones) + 1) * frames // len(self.flat_start_phones))
        return Alignment.evenly(self.flat_start_phones, durations)
