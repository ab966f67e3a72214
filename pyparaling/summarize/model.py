"""A summariser: features, emissions and a chain, stored as JSON and npz."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyparaling.base.arrays import Bools, Floats
from pyparaling.base.errors import InputError
from pyparaling.base.stored import SHIPPED, Json, read_arrays, read_record, write_arrays, write_record
from pyparaling.summarize.chain import UNLABELLED, Chain, states_of
from pyparaling.summarize.documents import Document
from pyparaling.summarize.emissions import Arrays, fit_mixtures, fit_network, mixture_scores, network_scores
from pyparaling.summarize.prosody import over_speaker_average
from pyparaling.summarize.timing import timing_features

RECORD_FILE, ARRAYS_FILE = "summariser.json", "summariser.npz"
PAPER, HYBRID = "paper", "hybrid"
_EMBEDDING_COMPONENTS = 16
_FARTHEST = 6  # deviations; the network has seen nothing beyond


@dataclass(frozen=True)
class Heard:
    """A document, with whatever was measured in its audio."""

    document: Document
    prosody: Floats | None = None
    embeddings: Floats | None = None


@dataclass(frozen=True)
class Design:
    kind: str
    bins: int
    by_speaker: bool = True  # each feature divided by its speaker's average
    memory: float = 1.0  # how much the last sentence's state counts
    threshold: float | None = None  # none: Viterbi decides


@dataclass(frozen=True)
class Ranker:
    design: Design
    arrays: Mapping[str, Floats]

    @classmethod
    def fit(cls, design: Design, training: Sequence[Heard]) -> Self:
        arrays = _projection(training) if design.kind == HYBRID else {}
        views = [(heard, heard.document.voices) for heard in training]
        if design.kind == HYBRID:  # it also learns each document without its speakers, as plain audio has none
            views += [(heard, 0 * voices) for heard, voices in views if voices.any()]
        features = np.concatenate([_features(design, arrays, *view) for view in views])
        states = np.concatenate([states_of(heard.document.labels, design.bins) for heard, _ in views])
        features, states = features[states != UNLABELLED], states[states != UNLABELLED]
        known = np.ma.masked_invalid(features)
        arrays["mean"], deviation = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        arrays["factor"] = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-9)
        scaled = _scaled(design, arrays, features)
        arrays |= (
            fit_network(scaled, states % 2) if design.kind == HYBRID else fit_mixtures(scaled, states, 2 * design.bins)
        )
        return cls(design, arrays).with_chain(design, training)

    def with_chain(self, design: Design, training: Sequence[Heard]) -> Self:
        chain = Chain.of(
            [states_of(heard.document.labels, design.bins) for heard in training], design.bins, design.memory
        )
        return type(self)(design, {**self.arrays, **vars(chain)})

    def rank(self, heard: Heard) -> tuple[Floats, Bools]:
        """Each sentence's posterior, and whether it is chosen when there is no budget."""
        design, arrays = self.design, self.arrays
        scaled = _scaled(design, arrays, _features(design, arrays, heard, heard.document.voices))
        scores = (
            network_scores(arrays, scaled, 2 * design.bins) if design.kind == HYBRID else mixture_scores(arrays, scaled)
        )
        chain = Chain(arrays["initial"], arrays["transitions"])
        posteriors = chain.inclusion(scores)
        return posteriors, chain.best_path(scores) if design.threshold is None else posteriors >= design.threshold


@dataclass(frozen=True)
class Summariser:
    rankers: Mapping[str, Ranker]  # timing, and audio if it was trained with any
    record: Json

    @classmethod
    def load(cls, name: str) -> Self:
        folder = summariser_folder(name)
        record, arrays = read_record(folder / RECORD_FILE, "summariser"), read_arrays(folder / ARRAYS_FILE)
        rankers = {
            view: Ranker(Design(**design), {k.partition(".")[2]: a for k, a in arrays.items() if k.startswith(view)})
            for view, design in record["designs"].items()
        }
        return cls(rankers, record)

    def save(self, folder: Path) -> None:
        arrays = {f"{view}.{name}": a for view, ranker in self.rankers.items() for name, a in ranker.arrays.items()}
        write_arrays(folder / ARRAYS_FILE, arrays)
        designs = {view: asdict(ranker.design) for view, ranker in self.rankers.items()}
        write_record(folder / RECORD_FILE, "summariser", {"designs": designs} | self.record)


def summariser_folder(name: str) -> Path:
    """A shipped name comes first; `./default` is the folder."""
    folder = SHIPPED / name if name == "default" else Path(name)
    if not folder.is_dir():
        raise InputError(f"{name}: no such summariser; name the output of `summarize fit`, or default")
    return folder


def _features(design: Design, arrays: Mapping[str, Floats], heard: Heard, voices: np.ndarray) -> Floats:
    document = heard.document
    prosody = document.durations[:, None] if heard.prosody is None else heard.prosody
    if design.by_speaker:
        prosody = over_speaker_average(prosody, voices)
    if design.kind == PAPER:
        return prosody
    parts = [np.arcsinh(prosody), timing_features(document.starts, document.ends, voices)]
    if heard.embeddings is not None:
        parts.append(heard.embeddings @ arrays["projection"])
    return np.concatenate(parts, axis=1)


def _scaled(design: Design, arrays: Mapping[str, Floats], features: Floats) -> Floats:
    """What could not be measured, such as the F0 of an unvoiced sentence, takes the training mean."""
    scaled = np.nan_to_num((features - arrays["mean"]) * arrays["factor"])
    return scaled.clip(-_FARTHEST, _FARTHEST) if design.kind == HYBRID else scaled


def _projection(training: Sequence[Heard]) -> Arrays:
    from sklearn.utils.extmath import randomized_svd

    if not (parts := [heard.embeddings for heard in training if heard.embeddings is not None]):
        return {}
    vectors = np.concatenate(parts)
    deviation = np.maximum(vectors.std(axis=0), 1e-3)
    directions = randomized_svd((vectors - vectors.mean(axis=0)) / deviation, _EMBEDDING_COMPONENTS, random_state=0)[2]
    return {"projection": (directions / deviation).T}
