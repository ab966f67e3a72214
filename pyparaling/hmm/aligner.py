"""An acoustic model, which is an HMM whose states a GMM or a network scores, and the lexicon stored with it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.stored import read_record, write_record
from pyparaling.hmm.lexicon import Lexicon, read_lexicon
from pyparaling.hmm.topology import HMM_FILE, Hmm
from pyparaling.hmm.utterance import Alignment, Lattice
from pyparaling.hmm.viterbi import SearchBackend

ALIGNER_FILE, ALIGNMENT_FILE, LEXICON_FILE = "aligner.json", "alignment.json", "lexicon.txt"
SHARED_FILES = (ALIGNER_FILE, HMM_FILE, LEXICON_FILE)  # what a network inherits from its alignments
_BEAMS = (250.0, np.inf)


class Scorer(Protocol):
    def features(self, signal: Iterable[Floats]) -> Floats: ...

    def scores(self, features: Floats, states: Ints) -> Floats:
        """Frames × `states`: log likelihoods, up to a constant for each frame."""


@dataclass(frozen=True)
class AcousticModel:
    hmm: Hmm
    scorer: Scorer

    def align(
        self, lattices: Sequence[Lattice], features: Sequence[Floats], search: SearchBackend
    ) -> list[Alignment | None]:
        """Align each lattice with its features (frames × values). None means that the transcript is too long."""
        graphs, scores = [], []
        for lattice, frames in zip(lattices, features, strict=True):
            graph = lattice.graph(self.hmm)
            states, columns = np.unique(graph.column, return_inverse=True)
            graphs.append(replace(graph, column=columns.astype(np.int32)))
            scores.append(self.scorer.scores(frames, states))
        paths: dict[int, Ints] = {}
        for beam in _BEAMS:
            rest = [
                i for i, lattice in enumerate(lattices) if i not in paths and lattice.fewest_frames <= len(scores[i])
            ]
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
