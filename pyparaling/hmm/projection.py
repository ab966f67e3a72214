"""Kaldi's LDA+MLLT: a projection of spliced frames that suits diagonal Gaussians."""

import numpy as np
import scipy.linalg

from pyparaling.base.arrays import Floats, Ints

_SPLICE_CONTEXT = 3
_OUTPUT_WIDTH = 40
_RIDGE = 1e-3
_PRIOR_FRAMES = 50  # each state's covariance is smoothed with this many frames of the pooled covariance
_MLLT_PASSES = 20


def splice(cepstra: Floats) -> Floats:
    """From shape (frames, width) to (frames, 7 * width): each frame with three neighbours on each side."""
    padded = np.pad(cepstra, ((_SPLICE_CONTEXT, _SPLICE_CONTEXT), (0, 0)), mode="edge")
    return np.concatenate([padded[i : i + len(cepstra)] for i in range(2 * _SPLICE_CONTEXT + 1)], axis=1)


def estimate_projection(frames: Floats, states: Ints) -> Floats:
    """From spliced frames (frames, width) and their tied states (frames,) to a matrix of shape (width, 40)."""
    order = np.argsort(states, kind="stable")
    groups = np.split(frames[order], np.flatnonzero(np.diff(states[order])) + 1)
    counts = np.array([len(group) for group in groups], np.float64)
    means = np.array([group.mean(axis=0) for group in groups])
    centred = [group - mean for group, mean in zip(groups, means, strict=True)]
    scatters = np.array([group.T @ group for group in centred], np.float64)
    within = scatters.sum(axis=0) / counts.sum() + _RIDGE * np.eye(frames.shape[1])
    centred_means = means - counts @ means / counts.sum()
    _, directions = scipy.linalg.eigh(centred_means.T * counts @ centred_means / counts.sum(), within)
    lda = directions[:, ::-1][:, :_OUTPUT_WIDTH]
    covariances = lda.T @ scatters @ lda + _PRIOR_FRAMES * np.eye(_OUTPUT_WIDTH)
    rotation = _mllt(covariances / (counts + _PRIOR_FRAMES)[:, None, None], counts)
    return np.asarray(lda @ rotation.T, np.float32)


def _mllt(covariances: Floats, counts: Floats) -> Floats:
    """Estimate the semi-tied transform row by row (Gales 1999). `covariances` has shape (states, 40, 40)."""
    rows = np.eye(_OUTPUT_WIDTH)
    for _ in range(_MLLT_PASSES):
        variances = ((rows @ covariances) * rows).sum(axis=2)
        weighted = np.tensordot((counts[:, None] / variances).T / counts.sum(), covariances, 1)
        for i in range(_OUTPUT_WIDTH):
            cofactors = np.linalg.inv(rows)[:, i]
            direction = np.linalg.solve(weighted[i], cofactors)
            rows[i] = direction / np.sqrt(cofactors @ direction)
    return rows
