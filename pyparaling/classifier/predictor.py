"""A stored classifier together with its extractor: from waveforms to labels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pyparaling.audio.loader import resampled
from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.classifier.audio_profile import MEASURED_SECONDS, MismatchCounter
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.clips import Clip
from pyparaling.embed.extractor import Extractor, Signal, extract_batch, map_batches
from pyparaling.features.cutting import Span, sliding_windows
from pyparaling.features.recording import Conditions, measure_conditions
from pyparaling.features.vad import has_speech
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError

_USUAL_SECONDS = 3.0  # of a clip, for a classifier that was trained without audio


class Answer(NamedTuple):
    label: str | float | None  # a class or a regressor's value; None where there is no speech
    posteriors: list[float]  # one for each class
    conditions: Conditions | None = None
    seconds: float = 0.0


@dataclass(frozen=True)
class Predictor:
    """It has no changing state, so threads may share it if `threads` is None (see `map_batches`)."""

    classifier: StoredClassifier
    extractor: Extractor
    allow_vad: bool = True
    threads: int | None = None

    @property
    def uses_vad(self) -> bool:
        return self.allow_vad and bool(self.classifier.record.get("vad"))

    def predict(self, batches: Iterable[Sequence[Signal]], known_speech: bool = False) -> Iterator[Answer]:
        """A prediction for each 16 kHz signal of each batch. `known_speech` skips the detector."""
        self.require_unscaled()
        embed = partial(self._embed, self.uses_vad and not known_speech)
        for vectors, monitors in map_batches(embed, batches, self.threads):
            yield from self._label(vectors, monitors)

    def predict_clips(
        self, batches: Iterable[Sequence[Signal]], clips: Sequence[Clip] | None = None
    ) -> Iterator[Answer]:
        """As `predict`, but for whole clips, which a classifier may standardise by their speaker or corpus."""
        if self.classifier.scale == "train":
            yield from self.predict(batches)
        elif embedded := list(map_batches(partial(self._embed, self.uses_vad), batches, self.threads)):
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
        counter = MismatchCounter(self.classifier.record, unit)
        for prediction in predictions:
            if prediction.label is not None:
                counter.add(prediction.conditions, prediction.seconds)
        beyond = self.classifier.beyond_labels(prediction.label for prediction in predictions)
        return {kind: message for kind, message in (("audio", counter.message()), ("range", beyond)) if message}

    def _embed(self, detect_speech: bool, signals: Sequence[Signal]) -> "tuple[Floats, list[_Monitor]]":
        record = self.classifier.record
        monitors = [_Monitor(signal, detect_speech, "audio_profile" in record) for signal in signals]
        return extract_batch(self.extractor, record["blocks"], monitors), monitors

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
        pending, size = np.zeros(0, np.float32), MEASURED_SECONDS * SAMPLE_RATE
        for block in self._signal:
            self.samples += len(block)
            if self._measure or not self.has_speech:
                pending = np.concatenate([pending, block])
            while len(pending) >= 2 * size:
                self._inspect(pending[:size])
                pending = pending[size:]
            yield block
        self._inspect(pending)

    def _inspect(self, samples: Floats) -> None:
        """Measure the first piece that holds speech."""
        self.has_speech = self.has_speech or has_speech(samples)
        if self.has_speech and self._measure:
            self.conditions = measure_conditions(samples[: MEASURED_SECONDS * SAMPLE_RATE])
            self._measure = False
