"""Viterbi training on a corpus from a flat start: monophones, the tree, then triphones under LDA+MLLT."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyparaling.data.clips import Clip
from pyparaling.data.validation import ValidatedAudio, signal_of, validate_audio
from pyparaling.hmm.aligner import AcousticModel, Alignment, Lattice
from pyparaling.hmm.gmm import (
    FRAMES_PER_GAUSSIAN,
    Gmm,
    Mixture,
    estimate_projection,
    frame_statistics,
    splice,
    transform_features,
)
from pyparaling.hmm.lexicon import Transcripts
from pyparaling.hmm.search import SearchBackend
from pyparaling.hmm.topology import Hmm
from pyparaling.hmm.tree import tie_states
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.jobs import progress_bar, thread_map, tracked_map

_TRAINING_HOURS = 15  # a GMM of this size gains nothing from more, and its frames are held in memory
_MONOPHONE_CLIPS = 1000  # the shortest ones, on which a flat start is most accurate
# A round estimates the model from the alignments, and then realigns. These are the Gaussians per state in each round.
_MONOPHONE_ROUNDS = (1, 1, 1, 1, 1, 1, 1.5, 2, 2, 3, 3, 4, 5, 6, 8)
# The share of the final number of Gaussians in each round. The caller aligns with the last model.
_TRIPHONE_ROUNDS = (0.2, 0.4, 1.0)
_OCCUPANCY_POWER = 0.25  # as in Kaldi, a state gets Gaussians in proportion to its frames to this power
_MAX_FRAMES_PER_GAUSSIAN = 1000  # more frames only cost time
_MAX_LDA_FRAMES = 500_000
_VARIANCE_FLOOR = 0.01  # relative to the variance of the corpus
_CLIPS_PER_BATCH = 8


@dataclass(frozen=True)
class GmmSettings:
    states: int = 911
    gaussians: int = 10_000


def train_aligner(
    audio: ValidatedAudio,
    transcripts: Transcripts,
    non_speech_units: set[str],
    held_out: Collection[str],
    settings: GmmSettings,
    search: SearchBackend,
    threads: int,
) -> tuple[Hmm, Gmm, dict[str, Floats]]:
    """Train on all speakers but those in `held_out`. The MFCCs of the training clips are returned for reuse."""
    words = (word for line in transcripts.values() for word in line)
    phones = {phone for word in words for pronunciation in word.pronunciations for phone in pronunciation}
    hmm = Hmm.of_monophones(phones, phones & non_speech_units)
    clips = _training_clips(audio, transcripts, held_out)
    computed = tracked_map(lambda clip: Gmm.features(signal_of(clip, audio.faults)), clips, threads, "MFCCs")
    features = {clip.key: mfccs for clip, mfccs in zip(clips, computed, strict=True) if clip.key not in audio.faults}
    if audio.faults and not audio.skip_bad:
        validate_audio(audio.clips, False, threads, decode=True)  # names every bad file at once
    ids = hmm.phone_ids
    lattices = {key: Lattice.of(transcripts[key], ids) for key in features}
    fitting = {key: mfccs for key, mfccs in features.items() if lattices[key].fewest_frames <= len(mfccs)}
    refuse_if_most_fail(sorted(features.keys() - fitting.keys()), len(features))
    hmm, gmm = _train_gmm(hmm, [lattices[key] for key in fitting], list(fitting.values()), settings, search, threads)
    return hmm, gmm, fitting


def _training_clips(audio: ValidatedAudio, transcripts: Transcripts, held_out: Collection[str]) -> list[Clip]:
    seconds = {clip.key: info.seconds for clip, info in audio}
    # A clip without words may only lack its transcript, and its speech would then train the silence model.
    clips = [clip for clip in audio.clips if clip.speaker not in held_out and transcripts[clip.key]]
    order = np.random.default_rng(0).permutation(len(clips))
    within_limit = np.cumsum([seconds[clips[i].key] for i in order]) <= _TRAINING_HOURS * 3600
    return [clips[i] for i in sorted(order[within_limit])]


def refuse_if_most_fail(unaligned: Sequence[str], total: int) -> None:
    if not total:
        raise InputError("no clip with words and readable audio is left to train on")
    if 2 * len(unaligned) > total:
        raise InputError(
            f"{len(unaligned)} of {total} transcripts are too long for their audio ({some_of(unaligned)}); "
            "check that texts and files belong together"
        )


def _train_gmm(
    hmm: Hmm,
    lattices: Sequence[Lattice],
    features: Sequence[Floats],
    settings: GmmSettings,
    search: SearchBackend,
    threads: int,
) -> tuple[Hmm, Gmm]:
    """Train from the monophone `hmm`. Each clip has a lattice, and cepstra of shape (frames, 13) in `features`."""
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
    log.info("triphones: %d tied states, %d Gaussians, from %d clips", hmm.state_count, gmm.sizes.sum(), len(lattices))
    return hmm, gmm


class _Corpus:
    """The training utterances with their current alignments. Each array of `features` has shape (frames, 13)."""

    def __init__(
        self, lattices: Sequence[Lattice], features: Sequence[Floats], search: SearchBackend, threads: int
    ) -> None:
        self.lattices, self.search, self.threads = lattices, search, threads
        self.features = features
        pairs = zip(lattices, features, strict=True)
        self.alignments = [lattice.flat_start(len(frames)) for lattice, frames in pairs]
        self._set_projection(None)

    def project(self, hmm: Hmm) -> None:
        """Estimate LDA+MLLT from the current alignments, and transform all frames with it."""
        stride = 1 + len(self.frames) // _MAX_LDA_FRAMES
        frames = np.concatenate([splice(cepstra)[::stride].copy() for cepstra in self.features])
        states = np.concatenate([alignment.tied_states(hmm)[::stride] for alignment in self.alignments])
        self._set_projection(estimate_projection(frames, states))

    def by_clip(self) -> list[Floats]:
        return np.split(self.frames, np.cumsum([len(cepstra) for cepstra in self.features])[:-1])

    def _set_projection(self, projection: Floats | None) -> None:
        self.projection = projection
        self.frames = np.concatenate([transform_features(cepstra, projection) for cepstra in self.features])
        sample = self.frames[:: 1 + len(self.frames) // 100_000]
        self.variance_floor = np.maximum(_VARIANCE_FLOOR * sample.var(axis=0), 1e-4)
        sums = frame_statistics(sample).sum(axis=0, keepdims=True)
        self.global_gaussian = Mixture.from_sums(sums, self.variance_floor)

    def realign(self, model: AcousticModel) -> None:
        """An utterance that cannot be aligned keeps its previous alignment."""

        def align(first: int) -> list[Alignment | None]:
            batch = slice(first, first + _CLIPS_PER_BATCH)
            return model.align(self.lattices[batch], self.features[batch], self.search)

        batches = thread_map(align, range(0, len(self.lattices), _CLIPS_PER_BATCH), self.threads)
        realigned = (alignment for batch in batches for alignment in batch)
        self.alignments = [new or old for new, old in zip(realigned, self.alignments, strict=True)]

    def estimate(self, hmm: Hmm, previous: Gmm | None, gaussians: float, steps: int) -> tuple[Hmm, Gmm]:
        """Estimate the transitions, and about `gaussians` Gaussians in all, by `steps` steps of EM for each state."""
        states = np.concatenate([alignment.tied_states(hmm) for alignment in self.alignments]).astype(np.int16)
        counts = np.bincount(states, minlength=hmm.state_count)
        rows = np.split(np.argsort(states, kind="stable"), np.cumsum(counts)[:-1])
        shares = counts**_OCCUPANCY_POWER
        sizes = np.minimum(np.round(gaussians * shares / shares.sum()), counts // FRAMES_PER_GAUSSIAN).clip(min=1)

        def fit(state: int) -> Mixture:
            mixture, size = previous.mixtures[state] if previous else self.global_gaussian, int(sizes[state])
            if counts[state] < FRAMES_PER_GAUSSIAN // 2:
                return mixture
            stride = 1 + counts[state] // (_MAX_FRAMES_PER_GAUSSIAN * size)
            statistics = frame_statistics(self.frames[rows[state][::stride]])
            random = np.random.default_rng([state, size])
            for step in range(1 if size == 1 else steps):
                mixture = mixture.em_step(statistics, self.variance_floor)
                if step < steps // 2 and len(mixture.weights) < size:
                    mixture = mixture.mix_up(size, random)
            return mixture

        gmm = Gmm(list(thread_map(fit, range(hmm.state_count), self.threads)), self.projection)
        return with_transitions(hmm, states, self.alignments), gmm


def with_transitions(hmm: Hmm, states: Ints, alignments: Sequence[Alignment]) -> Hmm:
    """Re-estimate the self-loop probabilities and the phone bigram. `states` has shape (frames of all clips,)."""
    frames = np.bincount(states, minlength=hmm.state_count)
    self_loops = np.bincount(states[1:][states[1:] == states[:-1]], minlength=hmm.state_count)
    size = len(hmm.phones)
    sequences = (alignment.phones for alignment in alignments)
    pairs = np.concatenate([phones[:-1].astype(np.int64) * size + phones[1:] for phones in sequences])
    counts = np.bincount(pairs, minlength=size * size).reshape(size, size) + 0.1
    stay = ((self_loops + 1) / (frames + 2)).clip(0.05, 0.99)
    return replace(hmm, stay=stay, bigram=np.log(counts / counts.sum(axis=1)[:, None]))
