"""An HMM with a lexicon and something that scores its states: a GMM or a network."""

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
        """None stands for a transcript that does not fit into its frames."""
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
        lines = (f"{word} {' '.join(way)}\n" for word, ways in lexicon.entries.items() for way in ways)
        (folder / LEXICON_FILE).write_text("".join(lines), "utf-8")


def load_lexicon(folder: Path) -> Lexicon:
    record = read_record(folder / ALIGNER_FILE, "aligner")
    entries = read_lexicon(folder / LEXICON_FILE) if (folder / LEXICON_FILE).exists() else {}
    return Lexicon(entries, record["language"], record["tags"])
