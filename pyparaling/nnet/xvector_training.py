"""Training x-vectors on chunks of 200 to 400 frames, and measuring them by speaker verification."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import scipy.linalg
import torch
from sklearn.metrics import roc_curve
from torch import Tensor, nn

from pyparaling.audio.loader import read_blocks
from pyparaling.data.clips import Clip
from pyparaling.features.spectra import FrontEnd, speaker_features
from pyparaling.io.ark import Entry, read_entries
from pyparaling.nnet.devices import choose_device, choose_dtype, mixed_precision
from pyparaling.nnet.loop import Batch, BatchLoader, TrainSettings, split_into_rounds
from pyparaling.nnet.xvector import TDNN_CONTEXT, Xvector
from pyparaling.runtime.arrays import Bools, Floats, Ints, Json
from pyparaling.runtime.errors import log
from pyparaling.runtime.jobs import network_threads, tracked_map

_LENGTHS = np.array([200, 250, 300, 350, 400])
_SHORTEST = 2 * TDNN_CONTEXT + 6
_STEPS_PER_ROUND = 100
_MAX_CLIPS = 1000
_MAX_LDA_DIMENSIONS = 200
_SHRINKAGE = 0.1


class ChunkDataset:
    def __init__(
        self, entries: Sequence[Entry], speakers: Ints, copies: int, settings: TrainSettings, width: int
    ) -> None:
        """`entries` hold the features of `copies` versions of each clip, and `speakers` has shape (entries,).

        An epoch has as many frames as one version, so augmentation does not lengthen the training.
        """
        self.entries, self.speakers, self.settings, self.width = entries, speakers, settings, width
        shapes = np.array([entry.shape() for entry in entries])
        self.frame_counts, self.input_width = shapes[:, 0], int(shapes[0, 1])
        self.lengths = _LENGTHS
        if (typical := np.median(self.frame_counts)) < _LENGTHS[0]:
            self.lengths = np.maximum(_LENGTHS * typical / _LENGTHS[-1], _SHORTEST).astype(int)
            log.warning("most clips hold under 2 s of speech, so chunks have %d to %d frames", *self.lengths[[0, -1]])
        chunks = settings.epochs * self.frame_counts.sum() / copies / self.lengths.mean()
        steps = math.ceil(chunks / settings.batch_size)
        self.steps_by_round = split_into_rounds(steps, _STEPS_PER_ROUND)

    def network(self) -> Xvector:
        return Xvector(self.input_width, int(self.speakers.max()) + 1, self.width)

    def batches(self, round_index: int, share: slice) -> list[BatchLoader]:
        random, loaders = np.random.default_rng([self.settings.seed, round_index]), list[BatchLoader]()
        for _ in range(self.steps_by_round[round_index]):
            length = int(random.choice(self.lengths))
            # A clip shorter than the chunk is repeated to fill it, and is drawn only if its speaker has no longer clip.
            weights = self.frame_counts * np.where(self.frame_counts >= length, 1, 1e-6)
            weights /= np.bincount(self.speakers, weights)[self.speakers]
            indices = random.choice(len(weights), self.settings.batch_size, p=weights / weights.sum())
            starts = np.array([random.integers(max(1, count - length + 1)) for count in self.frame_counts[indices]])
            loaders.append(partial(self._batch, indices[share], starts[share], length))
        return loaders

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        chunks, speakers = batch
        return nn.functional.cross_entropy(network(chunks).float(), speakers)

    def validate(self, network: Xvector, round_index: int) -> Json | None:
        return None

    def _batch(self, indices: Ints, starts: Ints, length: int) -> Batch:
        clips = zip(read_entries(self.entries[index] for index in indices), starts, strict=True)
        chunks = np.stack([frames[(start + np.arange(length)) % len(frames)] for frames, start in clips])
        return torch.from_numpy(chunks), torch.from_numpy(self.speakers[indices])


def subsample(clips: Sequence[Clip]) -> Sequence[Clip]:
    """Evenly spaced clips, few enough to score all their pairs."""
    return clips[:: 1 + len(clips) // _MAX_CLIPS]


def verify_speakers(
    network: Xvector, front_end: FrontEnd, training: Sequence[Clip], trials: Sequence[Clip], threads: int
) -> Json | None:
    """Score all pairs of `trials` after an LDA fitted on `training`. Return None if the trials are too few."""

    def embed(clip: Clip) -> Floats:
        cpu = choose_device("cpu")
        with mixed_precision(cpu, choose_dtype("auto", cpu)):
            return network.vector(next(speaker_features(front_end, read_blocks(clip.audio))))

    names, speakers = np.unique([str(clip.speaker) for clip in trials], return_inverse=True)
    has_both_kinds_of_pair = 1 < len(names) < len(trials)
    if not has_both_kinds_of_pair:
        log.warning("no equal error rate: it needs two held-out speakers, one of them with two clips")
        return None
    with network_threads(1):
        training_vectors = np.array(list(tracked_map(embed, training, threads, "verifying")))
        trial_vectors = np.array(list(tracked_map(embed, trials, threads, "verifying")))
    lda = _fit_lda(training_vectors, [str(clip.speaker) for clip in training])
    projected = (trial_vectors - training_vectors.mean(axis=0)) @ lda
    projected /= np.linalg.norm(projected, axis=1, keepdims=True) + 1e-12
    first, second = np.triu_indices(len(trials), 1)
    rate = equal_error_rate((projected @ projected.T)[first, second], speakers[first] == speakers[second])
    log.info("equal error rate: %.1f%% on %d clips of %d unseen speakers", rate, len(trials), len(names))
    return {"equal_error_rate": rate, "speakers": len(names), "clips": len(trials)}


def equal_error_rate(scores: Floats, same_speaker: Bools) -> float:
    """The equal error rate in percent. Both arguments have shape (pairs,).

    >>> equal_error_rate(np.array([1, 2, 3, 4]), np.array([False, True, False, True]))
    50.0
    """
    false_alarms, hits, _ = roc_curve(same_speaker, scores)
    return float(100 * np.interp(0, false_alarms - (1 - hits), false_alarms))


def _fit_lda(vectors: Floats, speakers: Sequence[str]) -> Floats:
    """From vectors of shape (clips, width) to a projection of shape (width, dimensions)."""
    names, speaker_ids = np.unique(speakers, return_inverse=True)
    means = np.array([vectors[speaker_ids == speaker].mean(axis=0) for speaker in range(len(names))])
    within = np.cov((vectors - means[speaker_ids]).T, bias=True)
    within += (_SHRINKAGE * np.trace(within) / len(within) + 1e-9) * np.eye(len(within))
    _, directions = scipy.linalg.eigh(np.cov(means.T), within)
    return np.asarray(directions[:, -min(len(names) - 1, _MAX_LDA_DIMENSIONS) :])
