"""Stored classifiers with their extractors: from waveforms to labels, in one pass for all targets."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pyparaling.audio.loader import resampled
from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.classifier.mismatch import mismatch_message
from pyparaling.classifier.stored import StoredClassifier, load_classifiers
from pyparaling.data.clips import Clip
from pyparaling.embed.extractor import Extractor, Runtime, Signal, same_model
from pyparaling.embed.models import exact_name, load_extractor
from pyparaling.embed.sources import require_usable, vectors_of
from pyparaling.features.cutting import Span, pieces_of, sliding_windows
from pyparaling.features.recording import HEAD_SECONDS, Quality, measure_quality
from pyparaling.features.vad import has_speech
from pyparaling.io.stored import RESULTS_FILE, read_record
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError, log
from pyparaling.runtime.jobs import network_threads, thread_map

_Embedded = tuple[list[Floats], list["_Monitor"]]  # with the vectors of each target
_USUAL_SECONDS = 3.0  # of a clip, for a classifier that was trained without audio


class Answer(NamedTuple):
    label: str | float | None  # a class or a regressor's value; None where there is no speech
    posteriors: list[float]  # one for each class
    conditions: Quality | None = None
    seconds: float = 0.0


Answers = tuple[Answer, ...]  # one for each target


@dataclass(frozen=True)
class Classifiers:
    """Classifiers by what they predict. Their extractors are loaded at the first need, for stored vectors have none."""

    classifiers: Mapping[str, StoredClassifier]
    runtime: Runtime
    moved: Sequence[str | Path] = ()  # the new places of some extractors

    @property
    def members(self) -> list[StoredClassifier]:
        return [member for own in self.classifiers.values() for member in own.members]

    @cached_property
    def extractors(self) -> list[Extractor]:
        """One for each target, or for each member of a fusion."""
        return extractors_of(self.members, self.runtime, self.moved)

    def vectors(self, signals: Sequence[Signal]) -> list[Floats]:
        """For each target. With several extractors, the signals stay in memory until the last has read them."""
        wanted = list(zip(self.extractors, (own.record["blocks"] for own in self.members), strict=True))
        blocks: dict[Extractor, dict[str, None]] = defaultdict(dict)
        for extractor, names in wanted:
            blocks[extractor] |= dict.fromkeys(names)
        signals = signals if len(blocks) == 1 else list(map(list, signals))
        found = {extractor: extractor.vectors(signals, list(names)) for extractor, names in blocks.items()}
        parts = ([found[extractor][name] for name in names] for extractor, names in wanted)
        return [np.hstack([block for _ in own.members for block in next(parts)]) for own in self.classifiers.values()]


@dataclass(frozen=True)
class Predictor:
    """Threads may share it if `threads` is None: no setting of the process then changes."""

    targets: Classifiers
    allow_vad: bool = True
    threads: int | None = None

    @classmethod
    def load(
        cls, names: str | os.PathLike[str], runtime: Runtime, model: str | Path | None = None, allow_vad: bool = True
    ) -> Self:
        return cls(Classifiers(load_classifiers(names), runtime, [model] if model else []), allow_vad)

    @property
    def classifiers(self) -> list[StoredClassifier]:
        return list(self.targets.classifiers.values())

    @property
    def clip_seconds(self) -> float:
        """The median length of the training clips, or zero if it is not known."""
        return float(max(own.record["clip_seconds"] or 0 for own in self.classifiers))

    @property
    def is_for_speech(self) -> bool:
        return all(own.record.get("vad") is not False for own in self.classifiers)

    def predict(self, batches: Iterable[Sequence[Signal]], known_speech: bool = False) -> Iterator[Answers]:
        """The answers for each 16 kHz signal of each batch. `known_speech` skips the detector."""
        self.require_unscaled()
        for vectors, monitors in self._embed_all(batches, known_speech):
            yield from self._label(vectors, monitors)

    def predict_clips(
        self, batches: Iterable[Sequence[Signal]], clips: Sequence[Clip] | None = None
    ) -> Iterator[Answers]:
        """As `predict`, but for whole clips, which a classifier may standardise by their speaker or corpus."""
        if all(own.scale == "train" for own in self.classifiers):
            yield from self.predict(batches)
        elif embedded := list(self._embed_all(batches, False)):
            vectors = list(map(np.concatenate, zip(*(by_target for by_target, _ in embedded), strict=True)))
            monitors = [monitor for _, part in embedded for monitor in part]
            for classifier, own in zip(self.classifiers, vectors, strict=True):
                rows = [row for row, heard in enumerate(monitors) if heard.suits(classifier) and heard.samples]
                own[rows] = classifier.standardise(own[rows], clips and [clips[row] for row in rows])
            yield from self._label(vectors, monitors)

    def require_unscaled(self) -> None:
        if scale := next((own.scale for own in self.classifiers if own.scale != "train"), None):
            raise InputError(
                f"this classifier standardises each {scale} by all its clips, so it cannot label segments or windows; "
                f"fit without --scale {scale}"
            )

    def stream(
        self, chunks: Iterable[Floats], rate: float, length: float, hop: float
    ) -> Iterator[tuple[Span, Answers]]:
        """Label sliding windows. Each is cut before it is resampled, as a window of a file is."""
        self.require_unscaled()
        for span, samples in sliding_windows(chunks, rate, length, hop):
            yield span, self._label(*self._embed(False, [resampled([samples], rate)]))[0]

    def window_and_hop(self, window: float | None, hop: float | None) -> tuple[float, float]:
        """By default, a window is as long as the median training clip, and windows overlap by half."""
        length = window or max(round(self.clip_seconds or _USUAL_SECONDS, 1), 0.1)
        return length, hop or length / 2

    def warnings(self, answers: Sequence[Answers], unit: str) -> dict[tuple[str, str], str]:
        """By target and kind: audio that is no speech or is unlike the training audio, and values beyond its range."""
        found = {}
        unlabelled = sum(any(answer.label is None for answer in by_target) for by_target in answers)
        if unit == "clips" and 3 * unlabelled > len(answers):  # at 44.1 kHz taken for 16, about half are speech
            found["", "speech"] = (
                f"no speech was found in {unlabelled} of {len(answers)} clip(s), which get no label; "
                "if they hold speech, check their sample rate, and that their channels are not interleaved"
            )
        for number, (target, classifier) in enumerate(self.targets.classifiers.items()):
            own = [by_target[number] for by_target in answers if by_target[number].label is not None]
            mismatch = mismatch_message(classifier.record, [(a.conditions, a.seconds) for a in own], unit)
            for kind, message in (("audio", mismatch), ("range", classifier.beyond_labels(a.label for a in own))):
                if message:
                    found[target, kind] = f"{target}: {message}" if len(self.classifiers) > 1 else message
        return found

    def _embed_all(self, batches: Iterable[Sequence[Signal]], known_speech: bool) -> "Iterator[_Embedded]":
        self.targets.extractors  # noqa: B018  # loaded here, since several threads use them
        embed = partial(self._embed, known_speech)
        with network_threads(1) if self.threads else nullcontext():
            yield from thread_map(embed, batches, self.threads) if self.threads else map(embed, batches)

    def _embed(self, known_speech: bool, signals: Sequence[Signal]) -> "_Embedded":
        records = [own.record for own in self.classifiers]
        detect_speech = self.allow_vad and not known_speech and any(record.get("vad") for record in records)
        measure = any("bandwidth_hz" in record.get("audio_profile", {}) for record in records)
        monitors = [_Monitor(signal, detect_speech, measure) for signal in signals]
        return self.targets.vectors(monitors), monitors

    def _label(self, vectors: Sequence[Floats], monitors: "Sequence[_Monitor]") -> list[Answers]:
        def answers(classifier: StoredClassifier, own: Floats) -> Iterator[Answer]:
            labels, posteriors = classifier.predict(own)
            for monitor, label, row in zip(monitors, labels, posteriors.tolist(), strict=True):
                if monitor.suits(classifier):
                    yield Answer(label, row, monitor.conditions, monitor.samples / SAMPLE_RATE)  # type: ignore[arg-type]
                else:
                    yield Answer(None, [1 / len(row) for _ in row])

        return list(zip(*map(answers, self.classifiers, vectors), strict=True))


class _Monitor:
    """A signal that is inspected while the extractor reads it, so that audio is decoded only once."""

    def __init__(self, signal: Signal, detect_speech: bool, measure: bool) -> None:
        self._signal, self._measure = signal, measure
        self.has_speech, self.samples = not detect_speech, 0
        self.conditions: Quality | None = None

    def __iter__(self) -> Iterator[Floats]:
        size = HEAD_SECONDS * SAMPLE_RATE
        for piece in pieces_of(self._signal, size, 2 * size - 1):
            self.samples += len(piece)
            self.has_speech = self.has_speech or has_speech(piece)
            if self.has_speech and self._measure:  # the first piece that holds speech
                self.conditions, self._measure = measure_quality(piece[:size]), False
            yield piece

    def suits(self, classifier: StoredClassifier) -> bool:
        """A classifier that was trained on speech labels nothing else."""
        return self.has_speech or not classifier.record.get("vad")


def predict_stored(classifier: StoredClassifier, clips: Sequence[Clip], sources: Sequence[Path]) -> list[Answer]:
    """Label the vectors that `embed` stored for the clips."""
    given, keys, parts = [vectors_of(clips, source) for source in sources], [clip.key for clip in clips], []
    places = classifier.places_among([vectors.model for vectors in given], sources)
    for member, place in zip(classifier.members, places, strict=True):
        given[place].require(keys)
        require_usable(given[place], member.record["blocks"])
        parts.append(given[place].matrix(keys, member.record["blocks"]))
    labels, posteriors = classifier.predict(classifier.standardise(np.hstack(parts), clips))
    if message := classifier.beyond_labels(labels):
        log.warning("%s", message)
    return [Answer(labels[row], posteriors[row].tolist()) for row in range(len(clips))]


def extractors_of(
    members: Sequence[StoredClassifier], runtime: Runtime, moved: Sequence[str | Path]
) -> list[Extractor]:
    """Members on the same network share it. `moved` has the new places of some of the models."""
    loaded, chosen = [load_extractor(model, runtime) for model in moved], list[Extractor]()
    for own in members:
        wanted = own.record["extractor"]
        shared = next((other for other in loaded + chosen if same_model(other.description, wanted)), None)
        has_moved = len(moved) == 1 and len(members) == 1
        chosen.append(shared or extractor_of(own, runtime, moved[0] if has_moved else None))
    for model, extractor in zip(moved, loaded, strict=True):
        if extractor not in chosen:
            members[0].require_extractor(extractor.description, model)
    return chosen


def extractor_of(classifier: StoredClassifier, runtime: Runtime, model: str | Path | None) -> Extractor:
    """The classifier's extractor: `model` if given, else the copy in its folder, else the one that it names."""
    folder = classifier.folder
    if "fingerprint" not in classifier.record["extractor"]:
        raise InputError(f"{folder}: was trained on vectors from another tool, and needs those; pass --vectors")
    copy = classifier.extractor_folder
    name = model or (copy if (copy / "model.json").exists() else _extractor_name(classifier, folder))
    extractor = load_extractor(name, runtime)
    classifier.require_extractor(extractor.description, name)
    return extractor


def _extractor_name(classifier: StoredClassifier, folder: Path) -> str:
    """Of a model in a folder, classifier.json has only the base name. The results of `fit` have its path."""
    described, results = classifier.record["extractor"], folder / RESULTS_FILE
    if not described.get("local"):
        return exact_name(described)
    if not results.is_file():
        raise InputError(f"{folder}: needs the model {described['name']}; give its folder with --model")
    models = [system["model"] for system in read_record(results, "results")["systems"]]
    return exact_name(next((model for model in models if same_model(model, described)), models[0]))
