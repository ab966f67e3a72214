"""The ranker, which scores sentences: a position-sensitive HMM, whose emissions are mixtures or a small network."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import scipy.special

from pyparaling.hmm.search import Graph, make_graph, state_posteriors, viterbi
from pyparaling.runtime.arrays import Bools, Floats, Ints, Json
from pyparaling.summarize.documents import Summary
from pyparaling.summarize.features import DocumentFeatures, normalise_by_speaker, timing_features

PAPER, HYBRID = "paper", "hybrid"  # the kinds of ranker: with mixtures, and with a network
NO_STATE = -1
Parameters = dict[str, Floats]

_EMBEDDING_COMPONENTS = 16
_MAX_DEVIATIONS = 6  # inputs are clipped here, since the network has seen nothing further from the mean
_UNSEEN = 1e-3  # the count of an allowed step that training never took, so that every document has a path
_GAUSSIANS = 12
_SENTENCES_PER_DIMENSION = 5  # for each Gaussian
_NETWORKS, _WIDTH, _BATCH = 5, 48, 256
_UPDATES, _MIN_EPOCHS, _MAX_EPOCHS = 4000, 4, 300
_DECAY = 3.0  # weight decay, shared among the batches, so that few sentences make a nearly linear model


@dataclass(frozen=True)
class RankerSettings:
    kind: str
    bins: int
    by_speaker: bool = True  # each feature divided by its speaker's average
    transition_weight: float = 1.0  # how much the previous sentence's label counts
    threshold: float | None = None  # without one, the Viterbi path decides

    def to_json(self) -> Json:
        """In stored files, the transition weight has the key `memory`."""
        return {"memory" if name == "transition_weight" else name: value for name, value in asdict(self).items()}

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        threshold = None if stored["threshold"] is None else float(stored["threshold"])
        return cls(stored["kind"], int(stored["bins"]), bool(stored["by_speaker"]), float(stored["memory"]), threshold)


@dataclass(frozen=True)
class Ranker:
    settings: RankerSettings
    arrays: Mapping[str, Floats]

    @classmethod
    def fit(cls, settings: RankerSettings, training: Sequence[DocumentFeatures]) -> Self:
        arrays = _projection(training) if settings.kind == HYBRID else {}
        views = [(measured, measured.document.speakers) for measured in training]
        if settings.kind == HYBRID:  # it also learns each document without its speakers, as plain audio has none
            views += [(measured, 0 * speakers) for measured, speakers in views if speakers.any()]
        features = np.concatenate([_features(settings, arrays, *view) for view in views])
        states = np.concatenate([states_of(measured.document.labels, settings.bins) for measured, _ in views])
        features, states = features[states != NO_STATE], states[states != NO_STATE]
        known = np.ma.masked_invalid(features)
        arrays["mean"], deviation = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        arrays["factor"] = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-9)
        scaled = _scaled(settings, arrays, features)
        if settings.kind == HYBRID:
            arrays |= fit_network(scaled, states % 2)
        else:
            arrays |= fit_mixtures(scaled, states, 2 * settings.bins)
        return cls(settings, arrays).with_chain(settings, training)

    def with_chain(self, settings: RankerSettings, training: Sequence[DocumentFeatures]) -> Self:
        """Return a ranker with the same emission model, and a chain that is estimated for `settings`."""
        paths = [states_of(measured.document.labels, settings.bins) for measured in training]
        chain = Chain.estimate(paths, settings.bins, settings.transition_weight)
        return type(self)(settings, {**self.arrays, **vars(chain)})

    def rank(self, measured: DocumentFeatures) -> Summary:
        """Return each sentence's posterior, and whether it is chosen when there is no budget."""
        settings, arrays = self.settings, self.arrays
        scaled = _scaled(settings, arrays, _features(settings, arrays, measured, measured.document.speakers))
        if settings.kind == HYBRID:
            scores = network_scores(arrays, scaled, 2 * settings.bins)
        else:
            scores = mixture_scores(arrays, scaled)
        chain = Chain(arrays["initial"], arrays["transitions"])
        posteriors = chain.inclusion(scores)
        selected = chain.best_path(scores) if settings.threshold is None else posteriors >= settings.threshold
        return Summary(posteriors, selected)


def _projection(training: Sequence[DocumentFeatures]) -> Parameters:
    """Return the matrix that maps embeddings to their first principal components."""
    from sklearn.utils.extmath import randomized_svd

    if not (parts := [measured.embeddings for measured in training if measured.embeddings is not None]):
        return {}
    vectors = np.concatenate(parts)
    deviation = np.maximum(vectors.std(axis=0), 1e-3)
    directions = randomized_svd((vectors - vectors.mean(axis=0)) / deviation, _EMBEDDING_COMPONENTS, random_state=0)[2]
    return {"projection": (directions / deviation).T}


def _features(
    settings: RankerSettings, arrays: Mapping[str, Floats], measured: DocumentFeatures, speakers: Ints
) -> Floats:
    document = measured.document
    prosody = document.durations[:, None] if measured.prosody is None else measured.prosody
    if settings.by_speaker:
        prosody = normalise_by_speaker(prosody, speakers)
    if settings.kind == PAPER:
        return prosody
    parts = [np.arcsinh(prosody), timing_features(document.starts, document.ends, speakers)]
    if measured.embeddings is not None:
        parts.append(measured.embeddings @ arrays["projection"])
    return np.concatenate(parts, axis=1)


def _scaled(settings: RankerSettings, arrays: Mapping[str, Floats], features: Floats) -> Floats:
    """Standardise. What could not be measured, such as the F0 of an unvoiced sentence, takes the training mean."""
    scaled = np.nan_to_num((features - arrays["mean"]) * arrays["factor"])
    return scaled.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS) if settings.kind == HYBRID else scaled


def states_of(labels: Floats, bins: int) -> Ints:
    """Return each sentence's state. A document with fewer sentences than bins takes the first bins.

    >>> states_of(np.array([1, 0, 0, 1]), bins=2).tolist()
    [1, 0, 2, 3]
    """
    indices = np.arange(len(labels))
    states = 2 * np.minimum(indices, indices * bins // len(labels)) + labels
    return np.asarray(np.nan_to_num(states, nan=NO_STATE), np.int64)


@dataclass(frozen=True)
class Chain:
    initial: Floats  # states
    transitions: Floats  # states × states

    @classmethod
    def estimate(cls, paths: Sequence[Ints], bins: int, transition_weight: float = 1.0) -> Self:
        """Estimate the probabilities as relative frequencies in `paths`, which hold a state for each sentence.

        With a `transition_weight` of 0, a transition depends only on the previous bin, not on the previous label.
        """
        bin_of = np.arange(2 * bins) // 2
        initial, steps = _UNSEEN * (bin_of == 0), _UNSEEN * np.isin(bin_of - bin_of[:, None], (0, 1))
        for path in paths:
            known = path != NO_STATE
            np.add.at(initial, path[:1][known[:1]], 1)
            np.add.at(steps, (path[:-1][known[:-1] & known[1:]], path[1:][known[:-1] & known[1:]]), 1)
        by_bin = (steps[::2] + steps[1::2]).repeat(2, axis=0)
        per_state, per_bin = (counts / counts.sum(axis=1, keepdims=True) for counts in (steps, by_bin))
        return cls(initial / initial.sum(), transition_weight * per_state + (1 - transition_weight) * per_bin)

    def graph(self) -> Graph:
        source, target = np.nonzero(self.transitions)
        states, weights = len(self.initial), np.log(self.transitions[source, target])
        with np.errstate(divide="ignore"):
            return make_graph(np.arange(states), np.log(self.initial), np.zeros(states), source, target, weights)

    def best_path(self, scores: Floats) -> Bools:
        """Return whether the Viterbi path includes each sentence. `scores` is sentences × states, as logarithms."""
        (path,) = viterbi([self.graph()], [scores])
        assert path is not None
        return np.asarray(path % 2 == 1)

    def inclusion(self, scores: Floats) -> Floats:
        """Return each sentence's posterior of being included. `scores` is sentences × states, as logarithms."""
        return np.asarray(state_posteriors(self.graph(), scores)[:, 1::2].sum(axis=1).clip(0, 1))


def fit_mixtures(features: Floats, states: Ints, count: int) -> Parameters:
    """Fit a mixture for each of `count` states. `features` is sentences × dimensions, and standardised.

    A state with too few sentences takes the sentences with its label from every bin.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    width = features.shape[1]
    enough = _SENTENCES_PER_DIMENSION * (width + 1)
    weights, means = np.zeros((count, _GAUSSIANS)), np.zeros((count, _GAUSSIANS, width))
    factors = np.tile(np.eye(width), (count, _GAUSSIANS, 1, 1))
    for state in range(count):
        samples = features[states == state if (states == state).sum() >= enough else states % 2 == state % 2]
        size = int(np.clip(len(samples) // enough, 1, _GAUSSIANS))
        mixture = GaussianMixture(size, reg_covar=max(1e-3, size / len(samples)), random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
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


def fit_network(features: Floats, labels: Floats) -> Parameters:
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
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for network in networks:
            network.fit(features.astype(np.float32), labels)
    return {
        "hidden": np.concatenate([network.coefs_[0] for network in networks], axis=1),
        "hidden_bias": np.concatenate([network.intercepts_[0] for network in networks]),
        "output": np.concatenate([network.coefs_[1][:, 0] for network in networks]) / _NETWORKS,
        "output_bias": np.mean([network.intercepts_[1] for network in networks], axis=0),
        "prior": np.array([1 - labels.mean(), labels.mean()]),
    }


def network_scores(arrays: Mapping[str, Floats], features: Floats, count: int) -> Floats:
    """Return log posteriors less log priors, as sentences × states. Position is an input, so all bins share them."""
    hidden = np.maximum(features @ arrays["hidden"] + arrays["hidden_bias"], 0)
    logits = hidden @ arrays["output"] + arrays["output_bias"]
    return np.tile(scipy.special.log_expit(logits[:, None] * [-1, 1]) - np.log(arrays["prior"]), count // 2)
