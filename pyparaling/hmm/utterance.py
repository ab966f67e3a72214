"""One utterance's graph, and the alignment that a path through it stands for."""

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
    contexts: Ints  # by spoken phone: its left neighbour, itself, its right neighbour
    words: Ints  # by spoken phone: its word's place in the transcript
    durations: Ints  # by spoken phone, in frames
    positions: Ints  # by frame: the state within its phone

    @classmethod
    def evenly(cls, phones: Ints, durations: Ints) -> Self:
        """Each phone's frames, shared equally among its states."""
        padded = np.pad(phones, 1, constant_values=SILENCE_ID)
        within = np.arange(durations.sum()) - np.repeat(np.cumsum(durations) - durations, durations)
        positions = (2 * within + 1) * STATES_PER_PHONE // (2 * np.repeat(durations, durations))
        contexts = np.stack([padded[:-2], phones, padded[2:]], axis=1)
        return cls(contexts, np.full(len(phones), NO_WORD), durations, positions.astype(np.int8))

    @property
    def phones(self) -> Ints:
        return self.contexts[:, 1]

    def triphone_states(self) -> tuple[Ints, ...]:
        """By frame: the four indices into `Hmm.tied`."""
        return (*np.repeat(self.contexts, self.durations, axis=0).T, self.positions)

    def tied_states(self, hmm: Hmm) -> Ints:
        return np.asarray(hmm.tied[self.triphone_states()], np.int32)


@dataclass(frozen=True)
class Lattice:
    """Every way to say a transcript, as phones in context: optional silence, and each word's pronunciations."""

    contexts: Ints
    words: Ints
    initial: Floats
    final: Floats
    links: tuple[Ints, Ints]
    plain: Ints  # the phones of one way, for the flat start
    fewest_frames: int

    @classmethod
    def of(cls, transcript: Sequence[Word], ids: Mapping[str, int]) -> Self:
        phones, words = [SILENCE_ID] * 3, [NO_WORD] * 3  # start, end, leading silence
        edges = [(_START, 2)]
        open_ends = [_START, 2] if transcript else [2]
        for place, word in enumerate(transcript):
            tails = []
            for way in word.pronunciations:
                nodes = range(len(phones), len(phones) + len(way))
                phones += [ids[phone] for phone in way]
                words += [place] * len(way)
                edges += [(end, nodes[0]) for end in open_ends] + list(pairwise(nodes))
                tails.append(nodes[-1])
            edges += [(tail, len(phones)) for tail in tails]
            open_ends = [*tails, len(phones)]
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
        """Silence is as likely as none and pronunciations are alike, so the links carry no weight."""
        units = hmm.tied[tuple(self.contexts.T)]
        links = (*self.links, np.zeros(len(self.links[0])))
        return hmm.graph(units, ~hmm.is_speech[self.contexts[:, 1]], self.initial, self.final, links)

    def alignment(self, path: Ints) -> Alignment:
        units, positions = np.divmod(path, STATES_PER_PHONE)
        starts = np.flatnonzero(np.diff(units, prepend=-1))
        spoken = units[starts]
        durations = np.diff(starts, append=len(path))
        return Alignment(self.contexts[spoken], self.words[spoken], durations, positions.astype(np.int8))

    def flat_start(self, frames: int) -> Alignment:
        durations = np.diff(np.arange(len(self.plain) + 1) * frames // len(self.plain))
        return Alignment.evenly(self.plain, durations)
