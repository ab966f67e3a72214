"""Forced alignment: the graph of a transcript, the acoustic model that scores it, and the timed words and phones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from pyparaling.features.spectra import FRAMES_PER_SECOND
from pyparaling.hmm.lexicon import Lexicon, Word, read_lexicon
from pyparaling.hmm.search import Graph, SearchBackend, matching_pairs
from pyparaling.hmm.topology import HMM_FILE, SILENCE_ID, STATES_PER_PHONE, Hmm
from pyparaling.io.cells import to_number
from pyparaling.io.stored import read_record, write_record
from pyparaling.io.text import normalised, read_lines
from pyparaling.io.textgrids import Interval
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.errors import InputError

ALIGNER_FILE, ALIGNMENT_FILE, LEXICON_FILE = "aligner.json", "alignment.json", "lexicon.txt"
SHARED_FILES = (ALIGNER_FILE, HMM_FILE, LEXICON_FILE)  # what a network inherits from its alignments
NO_WORD = -1
_START, _END = 0, 1  # the nodes at which every lattice begins and ends
_BEAMS = (250.0, np.inf)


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


class Emissions(Protocol):
    def features(self, signal: Iterable[Floats]) -> Floats: ...

    def scores(self, features: Floats, states: Ints) -> Floats:
        """Frames × `states`: log likelihoods, up to a constant for each frame."""


@dataclass(frozen=True)
class AcousticModel:
    hmm: Hmm
    scorer: Emissions

    def align(
        self, lattices: Sequence[Lattice], features: Sequence[Floats], search: SearchBackend
    ) -> list[Alignment | None]:
        """Align each lattice with its features (frames × values). None means that the transcript is too long."""
        graphs, scores = [], []
        for lattice, frames in zip(lattices, features, strict=True):
            graph = lattice.graph(self.hmm)
            states, columns = np.unique(graph.column, return_inverse=True)
            graphs.append(graph._replace(column=columns.astype(np.int32)))
            scores.append(self.scorer.scores(frames, states))
        paths: dict[int, Ints] = {}
        for beam in _BEAMS:
            rest = [i for i, own in enumerate(lattices) if i not in paths and own.fewest_frames <= len(scores[i])]
            found = search([graphs[i] for i in rest], [scores[i] for i in rest], beam) if rest else []
            paths.update((i, path) for i, path in zip(rest, found, strict=True) if path is not None)
        return [lattice.alignment(paths[i]) if i in paths else None for i, lattice in enumerate(lattices)]


def save_lexicon(lexicon: Lexicon, folder: Path) -> None:
    write_record(folder / ALIGNER_FILE, "aligner", {"language": lexicon.language, "tags": lexicon.tags})
    if lexicon.entries:
        lines = (f"{word} {' '.join(phones)}\n" for word, listed in lexicon.entries.items() for phones in listed)
        (folder / LEXICON_FILE).write_text("".join(lines), "utf-8")


def load_lexicon(folder: Path) -> Lexicon:
    record = read_record(folder / ALIGNER_FILE, "aligner")
    path = folder / LEXICON_FILE
    entries = read_lexicon(path, digits_are_phones=True) if path.exists() else {}  # it is saved without probabilities
    return Lexicon(entries, record["language"], record["tags"])


def timed(alignment: Alignment, phones: Sequence[str], transcript: Sequence[Word]) -> dict[str, list[Interval]]:
    """The tiers of words and of phones. Frame t starts at t × 10 ms, as in Kaldi."""
    ends = (np.cumsum(alignment.durations) / FRAMES_PER_SECOND).tolist()
    spans = list(zip([0.0, *ends], ends, strict=False))
    words: dict[int, Interval] = {}
    for (start, end), place in zip(spans, alignment.words.tolist(), strict=True):
        if place != NO_WORD and not transcript[place].is_tag:
            words[place] = Interval(words[place].start if place in words else start, end, transcript[place].spelling)
    spoken = [Interval(*span, phones[phone]) for span, phone in zip(spans, alignment.phones.tolist(), strict=True)]
    return {"words": list(words.values()), "phones": spoken}


def ctm_lines(key: str, intervals: Iterable[Interval]) -> str:
    return "".join(f"{key} 1 {start:.3f} {end - start:.3f} {label}\n" for start, end, label in intervals)


def read_ctm(path: Path, encoding: str = "utf-8") -> dict[str, list[Interval]]:
    by_key = defaultdict(list)
    for place, line in read_lines(path, encoding):
        if line.startswith(";;"):
            continue
        fields = line.split()
        times = [to_number(time, decimal_comma=True) for time in fields[2:4]]
        start, duration = times if len(fields) >= 5 else (None, None)
        if start is None or duration is None or min(start, duration) < 0:
            raise InputError(f"{place}: not a CTM line; write KEY CHANNEL START DURATION LABEL, with times in seconds")
        by_key[fields[0]].append(Interval(start, start + duration, normalised(fields[4])))
    return {key: sorted(intervals) for key, intervals in by_key.items()}


def read_phone_ctm(path: Path, encoding: str = "utf-8") -> dict[str, list[Interval]]:
    """A CTM whose labels are the names of phones. Numbers would hide which phone is silence."""
    by_key = read_ctm(path, encoding)
    labels = {interval.label for intervals in by_key.values() for interval in intervals}
    if labels and all(label.isdecimal() for label in labels):
        raise InputError(
            f"{path}: holds phone numbers, as ali-to-phones writes them; "
            "convert them to names with Kaldi's `utils/int2sym.pl -f 5 lang/phones.txt`"
        )
    return by_key
