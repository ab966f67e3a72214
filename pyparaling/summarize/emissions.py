"""Emission models: the paper's Gaussian mixtures, or a small network. Both are kept as plain arrays."""

import warnings
from collections.abc import Mapping

import numpy as np
import scipy.special

from pyparaling.base.arrays import Floats, Ints

Arrays = dict[str, Floats]

GAUSSIANS = 12
_SENTENCES_PER_DIMENSION = 5  # for each Gaussian
_NETWORKS, _WIDTH, _BATCH = 5, 48, 256
_UPDATES, _MIN_EPOCHS, _MAX_EPOCHS = 4000, 4, 300
_DECAY = 3.0  # weight decay, shared among the batches, so that few sentences make a nearly linear model


def fit_mixtures(features: Floats, states: Ints, count: int) -> Arrays:
    """Fit a mixture for each of `count` states. `features` is sentences × dimensions, and standardised.

    A state with too few sentences takes the sentences with its label from every bin.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    width = features.shape[1]
    enough = _SENTENCES_PER_DIMENSION * (width + 1)
    weights, means = np.zeros((count, GAUSSIANS)), np.zeros((count, GAUSSIANS, width))
    factors = np.tile(np.eye(width), (count, GAUSSIANS, 1, 1))
    for state in range(count):
        samples = features[states == state if (states == state).sum() >= enough else states % 2 == state % 2]
        size = int(np.clip(len(samples) // enough, 1, GAUSSIANS))
        mixture = GaussianMixture(size, reg_covar=max(1e-3, size / len(samples)), random_state=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            mixture.fit(samples.repeat(2, axis=0) if len(samples) == 1 else samples)
        weights[state, :size], means[state, :size] = mixture.weights_, mixture.means_
        factors[state, :size] = mixture.precisions_cholesky_
    return {"weights": weights, "means": means, "factors": factors}


def mixture_scores(arrays: Mapping[str, Floats], features: Floats) -> Floats:
    """Return log likelihoods, as sentences × states. `features` is sentences × dimensions."""
    columns = []
    for weights, means, factors in zip(arrays["weights"], arrays["means"], arrays["factors"], strict=True):
        distances = np.square((features - means[:, None]) @ factors).sum(axis=2)
        volumes = np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1) - features.shape[1] / 2 * np.log(2 * np.pi)
        columns.append(scipy.special.logsumexp(volumes[:, None] - distances / 2, axis=0, b=weights[:, None]))
    return np.stack(columns, axis=1)


def fit_network(features: Floats, labels: Floats) -> Arrays:
    """Train an ensemble on sentences × dimensions, and join it into one network that averages the logits."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    batch = min(_BATCH, len(labels))
    epochs = int(np.clip(_UPDATES * batch // len(labels), _MIN_EPOCHS, _MAX_EPOCHS))
    decay = max(0.05, _DECAY * batch / len(labels))
    networks = [
        MLPClassifier((_WIDTH,), alpha=decay, batch_size=batch, max_iter=epochs, tol=0, random_state=seed)
        for seed in range(_NETWORKS)
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for network in networks:
            network.fit(features.astype(np.float32), labels)
    arrays = {
        "hidden": np.concatenate([network.coefs_[0] for network in networks], axis=1),
        "hidden_bias": np.concatenate([network.intercepts_[0] for network in networks]),
        "output": np.concatenate([network.coefs_[1][:, 0] for network in networks]) / _NETWORKS,
        "output_bias": np.mean([network.intercepts_[1] for network in networks], axis=0),
    }
    return arrays | {"prior": np.array([1 - labels.mean(), labels.mean()])}


def network_scores(arrays: Mapping[str, Floats], features: Floats, count: int) -> Floats:
    """Return log posteriors less log priors, as sentences × states. Position is an input, so all bins share them."""
    hidden = np.maximum(features @ arrays["hidden"] + arrays["hidden_bias"], 0)
    logits = hidden @ arrays["output"] + arrays["output_bias"]
    return np.tile(scipy.special.log_expit(logits[:, None] * [-1, 1]) - np.log(arrays["prior"]), count // 2)
