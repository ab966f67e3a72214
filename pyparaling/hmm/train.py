"""Viterbi training from a flat start: monophones, the tree, then triphones under LDA+MLLT."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.jobs import thread_map
from pyparaling.base.progress import progress_bar
from pyparaling.hmm.aligner import AcousticModel
from pyparaling.hmm.gmm import FRAMES_PER_GAUSSIAN, Gmm, Mixture, in_context, powers
from pyparaling.hmm.projection import estimate_projection, spliced
from pyparaling.hmm.topology import Hmm
from pyparaling.hmm.tree import tie_states
from pyparaling.hmm.utterance import Alignment, Lattice
from pyparaling.hmm.viterbi import SearchBackend

log = logging.getLogger(__name__)

_MONOPHONE_CLIPS = 1000  # the shortest, on which a flat start goes wrong least
# A round estimates the model from the alignments, then aligns again. These are its Gaussians for each state,
_MONOPHONE_ROUNDS = (1, 1, 1, 1, 1, 1, 1.5, 2, 2, 3, 3, 4, 5, 6, 8)
# and these are its share of all the Gaussians. The last model's alignment is left to the caller.
_TRIPHONE_ROUNDS = (0.2, 0.4, 1.0)
_OCCUPANCY_POWER = 0.25  # how a state's share of the Gaussians follows its frames, as in Kaldi
_FRAMES_TO_ESTIMATE = 1000  # for each Gaussian; more only cost time
_FRAMES_TO_PROJECT = 500_000
_VARIANCE_FLOOR = 0.01  # of the corpus's variance
_BATCH = 8


@dataclass(frozen=True)
class GmmSettings:
    states: int = 911
    gaussians: int = 10_000


class _Corpus:
    """Utterances with their present alignments."""

    def __init__(
        self, lattices: Sequence[Lattice], features: Sequence[Floats], search: SearchBackend, threads: int
    ) -> None:
        self.lattices, self.search, self.threads = lattices, search, threads
        self.features = features
        pairs = zip(lattices, features, strict=True)
        self.alignments = [lattice.flat_start(len(frames)) for lattice, frames in pairs]
        self._view(None)

    def project(self, hmm: Hmm) -> None:
        every = 1 + len(self.frames) // _FRAMES_TO_PROJECT
        frames = np.concatenate([spliced(cepstra)[::every].copy() for cepstra in self.features])
        states = np.concatenate([alignment.tied_states(hmm)[::every] for alignment in self.alignments])
        self._view(estimate_projection(frames, states))

    def by_clip(self) -> list[Floats]:
        return np.split(self.frames, np.cumsum([len(cepstra) for cepstra in self.features])[:-1])

    def _view(self, projection: Floats | None) -> None:
        self.projection = projection
        self.frames = np.concatenate([in_context(cepstra, projection) for cepstra in self.features])
        sample = self.frames[:: 1 + len(self.frames) // 100_000]
        self.floor = np.maximum(_VARIANCE_FLOOR * sample.var(axis=0), 1e-4)
        self.overall = Mixture.from_sums(powers(sample).sum(axis=0, keepdims=True), self.floor)

    def realign(self, model: AcousticModel) -> None:
        def align(first: int) -> list[Alignment | None]:
            run = slice(first, first + _BATCH)
            return model.align(self.lattices[run], self.features[run], self.search)

        batches = thread_map(align, range(0, len(self.lattices), _BATCH), self.threads)
        found = (alignment for batch in batches for alignment in batch)
        self.alignments = [new or old for new, old in zip(found, self.alignments, strict=True)]

    def estimate(self, hmm: Hmm, previous: Gmm | None, gaussians: float, steps: int) -> tuple[Hmm, Gmm]:
        states = np.concatenate([alignment.tied_states(hmm) for alignment in self.alignments]).astype(np.int16)
        counts = np.bincount(states, minlength=hmm.state_count)
        rows = np.split(np.argsort(states, kind="stable"), np.cumsum(counts)[:-1])
        shares = counts**_OCCUPANCY_POWER
        sizes = np.minimum(np.round(gaussians * shares / shares.sum()), counts // FRAMES_PER_GAUSSIAN).clip(min=1)

        def fit(state: int) -> Mixture:
            mixture, size = previous.mixtures[state] if previous else self.overall, int(sizes[state])
            if counts[state] < FRAMES_PER_GAUSSIAN // 2:
                return mixture
            frame_powers = powers(self.frames[rows[state][:: 1 + counts[state] // (_FRAMES_TO_ESTIMATE * size)]])
            random = np.random.default_rng([state, size])
            for step in range(1 if size == 1 else steps):
                mixture = mixture.improved(frame_powers, self.floor)
                if step < steps // 2 and len(mixture.weights) < size:
                    mixture = mixture.grown(size, random)
            return mixture

        gmm = Gmm(list(thread_map(fit, range(hmm.state_count), self.threads)), self.projection)
        return with_transitions(hmm, states, self.alignments), gmm


def with_transitions(hmm: Hmm, states: Ints, alignments: Sequence[Alignment]) -> Hmm:
    """Count self-loops and phone pairs."""
    frames = np.bincount(states, minlength=hmm.state_count)
    stays = np.bincount(states[1:][states[1:] == states[:-1]], minlength=hmm.state_count)
    size = len(hmm.phones)
    pairs = np.concatenate([a.phones[:-1].astype(np.int64) * size + a.phones[1:] for a in alignments])
    counts = np.bincount(pairs, minlength=size * size).reshape(size, size) + 0.1
    return replace(
        hmm,
        stay=((stays + 1) / (frames + 2)).clip(0.05, 0.99),
        bigram=np.log(counts / counts.sum(axis=1)[:, None]),
    )


def train_gmm(
    hmm: Hmm,
    lattices: Sequence[Lattice],
    features: Sequence[Floats],
    settings: GmmSettings,
    search: SearchBackend,
    threads: int,
) -> tuple[Hmm, Gmm]:
    shortest = np.argsort([len(frames) for frames in features], kind="stable")[:_MONOPHONE_CLIPS]
    corpus = _Corpus([lattices[i] for i in shortest], [features[i] for i in shortest], search, threads)
    gmm = None
    with progress_bar("monophones", len(_MONOPHONE_ROUNDS)) as bar:
        for number, size in enumerate(_MONOPHONE_ROUNDS, 1):
            hmm, gmm = corpus.estimate(hmm, gmm, size * hmm.state_count, steps=4)
            if number == len(_MONOPHONE_ROUNDS):
                corpus = _Corpus(lattices, features, search, threads)
            corpus.realign(AcousticModel(hmm, gmm))
            bar.update()
    log.info("monophones: %d states, from %d clips", hmm.state_count, len(shortest))
    hmm, gmm = tie_states(hmm, corpus.alignments, corpus.by_clip(), settings.states), None
    corpus.project(hmm)
    with progress_bar("triphones", len(_TRIPHONE_ROUNDS)) as bar:
        for share in _TRIPHONE_ROUNDS:
            if gmm:
                corpus.realign(AcousticModel(hmm, gmm))
            hmm, gmm = corpus.estimate(hmm, gmm, share * settings.gaussians, steps=12)
            bar.update()
    assert gmm
    log.info(
        "triphones: %d tied states, %d Gaussians, from %d clips",
        hmm.state_count,
        gmm.sizes.sum(),
        len(lattices),
    )
    return hmm, gmm
