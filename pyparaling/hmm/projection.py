"""Kaldi's LDA+MLLT: a projection of neighbouring frames under which diagonal Gaussians fit the tied states."""

import numpy as np
import scipy.linalg

from pyparaling.base.arrays import Floats, Ints

_REACH = 3
_WIDTH = 40
_RIDGE = 1e-3
_PRIOR_FRAMES = 50  # a state's covariance leans this much on the pooled one
_MLLT_PASSES = 20


def spliced(cepstra: Floats) -> Floats:
    padded = np.pad(cepstra, ((_REACH, _REACH), (0, 0)), mode="edge")
    return np.concatenate([padded[i : i + len(cepstra)] for i in range(2 * _REACH + 1)], axis=1)


def estimate_projection(frames: Floats, states: Ints) -> Floats:
    """The matrix by which spliced frames are multiplied."""
    order = np.argsort(states, kind="stable")
    groups = np.split(frames[order], np.flatnonzero(np.diff(states[order])) + 1)
    counts = np.array([len(group) for group in groups], np.float64)
    means = np.array([group.mean(axis=0) for group in groups])
    centred = [group - mean for group, mean in zip(groups, means, strict=True)]
    scatters = np.array([group.T @ group for group in centred], np.float64)
    within = scatters.sum(axis=0) / counts.sum() + _RIDGE * np.eye(frames.shape[1])
    spread = means - counts @ means / counts.sum()
    _, directions = scipy.linalg.eigh(spread.T * counts @ spread / counts.sum(), within)
    lda = directions[:, ::-1][:, :_WIDTH]
    covariances = lda.T @ scatters @ lda + _PRIOR_FRAMES * np.eye(_WIDTH)
    rotation = _mllt(covariances / (counts + _PRIOR_FRAMES)[:, None, None], counts)
    return np.asarray(lda @ rotation.T, np.float32)


def _mllt(covariances: Floats, counts: Floats) -> Floats:
    """Semi-tied covariances, row by row (Gales 1999)."""
    rows = np.eye(_WIDTH)
    for _ in range(_MLLT_PASSES):
        variances = ((rows @ covariances) * rows).sum(axis=2)
        weighted = np.tensordot((counts[:, None] / variances).T / counts.sum(), covariances, 1)
        for i in range(_WIDTH):
            cofactors = np.linalg.inv(rows)[:, i]
            direction = np.linalg.solve(weighted[i], cofactors)
            rows[i] = direction / np.sqrt(cofactors @ direction)
    return rows
