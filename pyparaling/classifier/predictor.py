"""A stored classifier with its extractor: from waveforms to labels, with a warning if they are unlike its training."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pyparaling.audio.loader import resampled
from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.clips import Clip
from pyparaling.embed.extractor import Extractor, Runtime, Signal
from pyparaling.embed.models import exact_name, load_extractor
from pyparaling.features.cutting import Span, pieces_of, sliding_windows
from pyparaling.features.recording import HEAD_SECONDS, Conditions, measure_conditions
from pyparaling.features.vad import has_speech
from pyparaling.io.stored import RESULTS_FILE, read_record
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import network_threads, thread_map

EXTRACTOR_FOLDER = "extractor"
_Embedded = tuple[Floats, list["_Monitor"]]
_Heard = Sequence[tuple[Conditions | None, float]]  # for each clip, its conditions and its seconds
_USUAL_SECONDS = 3.0  # of a clip, for a classifier that was trained without audio
# New audio differs if it is this far outside the stored range, which comes from a sample.
_BANDWIDTH_FACTOR, _SNR_MARGIN_DB, _LENGTH_FACTOR = 1.2, 4.0, 2.0
_DIFFERING_SHARE = 0.1
_FAR_LONGER = 10  # times the median length: even one such clip is worth a warning
_SHORTER = "a shorter length"
_IF_LONG = {
    "clips": "--segments and --timeline label long audio in parts",
    "windows": "--window sets their length",
    "segments": "--max-segment limits their length",
}


class Answer(NamedTuple):
    label: str | float | None  # a class or a regressor's value; None where there is no speech
    posteriors: list[float]  # one for each class
    conditions: Conditions | None = None
    seconds: float = 0.0


@dataclass(frozen=True)
class Predictor:
    """Threads may share it if `threads` is None: no setting of the process then changes."""

    classifier: StoredClassifier
    load_extractor: Callable[[], Extractor]  # it remembers its result. Stored vectors need none
    allow_vad: bool = True
    threads: int | None = None

    @classmethod
    def load(cls, folder: Path, runtime: Runtime, model: str | Path | None = None, allow_vad: bool = True) -> Self:
        classifier = StoredClassifier.load(folder)
        return cls(classifier, cache(partial(extractor_of, classifier, runtime, model)), allow_vad)

    @property
    def uses_vad(self) -> bool:
        return self.allow_vad and bool(self.classifier.record.get("vad"))

    def predict(self, batches: Iterable[Sequence[Signal]], known_speech: bool = False) -> Iterator[Answer]:
        """A prediction for each 16 kHz signal of each batch. `known_speech` skips the detector."""
        self.require_unscaled()
        for vectors, monitors in self._embed_all(batches, self.uses_vad and not known_speech):
            yield from self._label(vectors, monitors)

    def predict_clips(
        self, batches: Iterable[Sequence[Signal]], clips: Sequence[Clip] | None = None
    ) -> Iterator[Answer]:
        """As `predict`, but for whole clips, which a classifier may standardise by their speaker or corpus."""
        if self.classifier.scale == "train":
            yield from self.predict(batches)
        elif embedded := list(self._embed_all(batches, self.uses_vad)):
            vectors, monitors = np.concatenate([v for v, _ in embedded]), [m for _, part in embedded for m in part]
            rows = [row for row, monitor in enumerate(monitors) if monitor.has_speech and monitor.samples]
            vectors[rows] = self.classifier.standardise(vectors[rows], clips and [clips[row] for row in rows])
            yield from self._label(vectors, monitors)

    def require_unscaled(self) -> None:
        if (scale := self.classifier.scale) != "train":
            raise InputError(
                f"this classifier standardises each {scale} by all its clips, so it cannot label segments or windows; "
                f"fit without --scale {scale}"
            )

    def stream(self, chunks: Iterable[Floats], rate: float, length: float, hop: float) -> Iterator[tuple[Span, Answer]]:
        """Label sliding windows. Each is cut before it is resampled, as a window of a file is."""
        self.require_unscaled()
        for span, samples in sliding_windows(chunks, rate, length, hop):
            yield span, self._label(*self._embed(self.uses_vad, [resampled([samples], rate)]))[0]

    def window_and_hop(self, window: float | None, hop: float | None) -> tuple[float, float]:
        """By default, a window is as long as the median training clip, and windows overlap by half."""
        length = window or max(round(self.classifier.record["clip_seconds"] or _USUAL_SECONDS, 1), 0.1)
        return length, hop or length / 2

    def warnings(self, predictions: Sequence[Answer], unit: str) -> dict[str, str]:
        """By kind: whether the audio is unlike the training audio, and whether values leave the training range."""
        heard = [(answer.conditions, answer.seconds) for answer in predictions if answer.label is not None]
        mismatch = _mismatch_message(self.classifier.record, heard, unit)
        beyond = self.classifier.beyond_labels(answer.label for answer in predictions)
        return {kind: message for kind, message in (("audio", mismatch), ("range", beyond)) if message}

    def _embed_all(self, batches: Iterable[Sequence[Signal]], detect_speech: bool) -> "Iterator[_Embedded]":
        self.load_extractor()
        embed = partial(self._embed, detect_speech)
        with network_threads(1) if self.threads else nullcontext():
            yield from thread_map(embed, batches, self.threads) if self.threads else map(embed, batches)

    def _embed(self, detect_speech: bool, signals: Sequence[Signal]) -> "_Embedded":
        record = self.classifier.record
        monitors = [_Monitor(signal, detect_speech, "audio_profile" in record) for signal in signals]
        return self.load_extractor().matrix(monitors, record["blocks"]), monitors

    def _label(self, vectors: Floats, monitors: "Sequence[_Monitor]") -> list[Answer]:
        labels, posteriors = self.classifier.predict(vectors)
        classes, predictions = self.classifier.classes, []
        for number, (monitor, row) in enumerate(zip(monitors, posteriors.tolist(), strict=True)):
            if monitor.has_speech:
                predictions.append(Answer(labels[number], row, monitor.conditions, monitor.samples / SAMPLE_RATE))
            else:
                predictions.append(Answer(None, [1 / len(classes) for _ in classes]))
        return predictions


class _Monitor:
    """A signal that is inspected while the extractor reads it, so that audio is decoded only once."""

    def __init__(self, signal: Signal, detect_speech: bool, measure: bool) -> None:
        self._signal, self._measure = signal, measure
        self.has_speech, self.samples = not detect_speech, 0
        self.conditions: Conditions | None = None

    def __iter__(self) -> Iterator[Floats]:
        size = HEAD_SECONDS * SAMPLE_RATE
        for piece in pieces_of(self._signal, size, 2 * size - 1):
            self.samples += len(piece)
            self.has_speech = self.has_speech or has_speech(piece)
            if self.has_speech and self._measure:  # the first piece that holds speech
                self.conditions, self._measure = measure_conditions(piece[:size]), False
            yield piece


def extractor_of(classifier: StoredClassifier, runtime: Runtime, model: str | Path | None) -> Extractor:
    """The classifier's extractor: `model` if given, else the copy in its folder, else the one that it names."""
    folder = classifier.folder
    if "fingerprint" not in classifier.record["extractor"]:
        raise InputError(f"{folder}: was trained on vectors from another tool, and needs those; pass --vectors")
    copy = folder / EXTRACTOR_FOLDER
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
    return exact_name(read_record(results, "results")["systems"][0]["model"])


def differences_from_training(record: Json, heard: _Heard, unit: str = "clips") -> list[str]:
    """Each way in which at least a tenth of the clips differ. Even one that is too short is worth a warning."""
    profile = record.get("audio_profile", {})
    counts = Counter(way for conditions, seconds in heard for way in _differences(profile, conditions, seconds, unit))
    return [
        f"{count} of {len(heard)} {unit} {'has' if count == 1 else 'have'} {difference}"
        for difference, count in counts.most_common()
        if count >= _DIFFERING_SHARE * len(heard) or difference.startswith(_SHORTER)
    ]


def _differences(profile: Json, conditions: Conditions | None, seconds: float, unit: str) -> Iterator[str]:
    """How one clip is unlike all of the training audio."""
    if conditions and "bandwidth_hz" in profile:
        low, high = profile["bandwidth_hz"]
        if conditions.bandwidth_hz < low / _BANDWIDTH_FACTOR:
            yield f"a narrower bandwidth, as on a telephone (training: {low:.0f} Hz or more)"
        elif conditions.bandwidth_hz > high * _BANDWIDTH_FACTOR:
            yield f"a wider bandwidth (training: {high:.0f} Hz or less)"
        low, high = profile["snr_db"]
        if conditions.snr_db < low - _SNR_MARGIN_DB:
            yield f"more noise (training: peaks {low:.0f} dB or more above the noise)"
        elif conditions.snr_db > high + 2 * _SNR_MARGIN_DB:
            yield f"less noise (training: peaks {high:.0f} dB or less above the noise)"
    if "seconds" in profile:
        low, high = profile["seconds"]
        if seconds < low / _LENGTH_FACTOR:
            yield f"{_SHORTER} (training: {low:.1f} s or more)"
        elif seconds > high * _LENGTH_FACTOR:
            yield f"a greater length (training: {high:.1f} s or less; {_IF_LONG[unit]})"


def _mismatch_message(record: Json, heard: _Heard, unit: str) -> str | None:
    differences, remedy = differences_from_training(record, heard, unit), _IF_LONG[unit]
    _, longest = record.get("audio_profile", {}).get("seconds", (0, 0))
    limit = max(_FAR_LONGER * (record["clip_seconds"] or np.inf), longest)
    has_far_longer = any(seconds > limit for _, seconds in heard)
    if not differences:
        return f"some audio is far longer than the training clips; {remedy}" if has_far_longer else None
    if has_far_longer and not any(remedy in difference for difference in differences):
        differences.append(f"some audio is far longer ({remedy})")
    return (
        f"this audio differs from all that the classifier was trained on, so its labels may be wrong: "
        f"{'; '.join(differences)}. Fit on audio like this, or check the labels with `pyparaling score`."
    )
