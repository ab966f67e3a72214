"""Speaker verification, which shows how well x-vectors have trained: LDA, cosine scoring and the equal error rate."""

import logging
from collections.abc import Sequence

import numpy as np
import scipy.linalg
from sklearn.metrics import roc_curve

from pyparaling.base.arrays import Bools, Floats
from pyparaling.base.audio import read_blocks
from pyparaling.base.jobs import tracked_map
from pyparaling.base.stored import Json
from pyparaling.corpora.clips import Clip
from pyparaling.features.speaker import speaker_features
from pyparaling.features.spectra import FrontEnd
from pyparaling.nnet.devices import choose_device, choose_dtype, mixed_precision, torch_threads
from pyparaling.nnet.xvector import Xvector

log = logging.getLogger(__name__)

_MAX_CLIPS = 1000
_MAX_LDA_DIMENSIONS = 200
_SHRINKAGE = 0.1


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
    with torch_threads(1):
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
