"""The ranker, which scores sentences: features, an emission model and a Markov chain."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.stored import Json
from pyparaling.summarize.chain import UNLABELLED, Chain, states_of
from pyparaling.summarize.documents import Document, Summary
from pyparaling.summarize.emissions import Arrays, fit_mixtures, fit_network, mixture_scores, network_scores
from pyparaling.summarize.prosody import normalise_by_speaker
from pyparaling.summarize.timing import timing_features

PAPER, HYBRID = "paper", "hybrid"
_EMBEDDING_COMPONENTS = 16
_MAX_DEVIATIONS = 6  # inputs are clipped here, since the network has seen nothing further from the mean


@dataclass(frozen=True)
class DocumentFeatures:
    """A document, with whatever was measured in its audio."""

    document: Document
    prosody: Floats | None = None  # sentences × 12
    embeddings: Floats | None = None  # sentences × dimensions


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
        features, states = features[states != UNLABELLED], states[states != UNLABELLED]
        known = np.ma.masked_invalid(features)
        arrays["mean"], deviation = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        arrays["factor"] = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-9)
        scaled = _scaled(settings, arrays, features)
        arrays |= (
            fit_network(scaled, states % 2)
            if settings.kind == HYBRID
            else fit_mixtures(scaled, states, 2 * settings.bins)
        )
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
        scores = (
            network_scores(arrays, scaled, 2 * settings.bins)
            if settings.kind == HYBRID
            else mixture_scores(arrays, scaled)
        )
        chain = Chain(arrays["initial"], arrays["transitions"])
        posteriors = chain.inclusion(scores)
        selected = chain.best_path(scores) if settings.threshold is None else posteriors >= settings.threshold
        return Summary(posteriors, selected)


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


def _projection(training: Sequence[DocumentFeatures]) -> Arrays:
    """Return the matrix that maps embeddings to their first principal components."""
    from sklearn.utils.extmath import randomized_svd

    if not (parts := [measured.embeddings for measured in training if measured.embeddings is not None]):
        return {}
    vectors = np.concatenate(parts)
    deviation = np.maximum(vectors.std(axis=0), 1e-3)
    directions = randomized_svd((vectors - vectors.mean(axis=0)) / deviation, _EMBEDDING_COMPONENTS, random_state=0)[2]
    return {"projection": (directions / deviation).T}
