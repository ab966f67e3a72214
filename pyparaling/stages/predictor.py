"""A stored classifier together with its extractor: from waveforms to labels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE, resampled
from pyparaling.classify.classifier import StoredClassifier
from pyparaling.embed.extraction import extract_batch, map_batches
from pyparaling.embed.extractor import Extractor, Signal
from pyparaling.features.conditions import Conditions, measure_conditions
from pyparaling.features.cutting import Span, sliding_windows
from pyparaling.features.vad import has_speech
from pyparaling.stages.training_audio import MEASURED_SECONDS, MismatchCounter


class Prediction(NamedTuple):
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

    def predict(self, batches: Iterable[Sequence[Signal]], known_speech: bool = False) -> Iterator[Prediction]:
        """A prediction for each 16 kHz signal of each batch. `known_speech` skips the detector."""
        predict_batch = partial(self._predict_batch, self.uses_vad and not known_speech)
        for predictions in map_batches(predict_batch, batches, self.threads):
            yield from predictions

    def stream(
        self, chunks: Iterable[Floats], rate: float, length: float, hop: float
    ) -> Iterator[tuple[Span, Prediction]]:
        """Label sliding windows. Each is cut before it is resampled, as a window of a file is."""
        for span, samples in sliding_windows(chunks, rate, length, hop):
            yield span, self._predict_batch(self.uses_vad, [resampled([samples], rate)])[0]

    def window_and_hop(self, window: float | None, hop: float | None) -> tuple[float, float]:
        """By default, a window is as long as the median training clip, and windows overlap by half."""
        length = window or max(round(self.classifier.record["clip_seconds"], 1), 0.1)
        return length, hop or length / 2

    def mismatch(self, predictions: Iterable[Prediction], unit: str) -> str | None:
        """A warning if the audio behind the predictions is unlike the training audio."""
        counter = MismatchCounter(self.classifier.record)
        for prediction in predictions:
            if prediction.label is not None:
                # The lengths of windows and segments come from the cutting, not from the audio.
                counter.add(prediction.conditions, prediction.seconds if unit == "clips" else None)
        return counter.message(unit)

    def _predict_batch(self, detect_speech: bool, signals: Sequence[Signal]) -> list[Prediction]:
        record, classes = self.classifier.record, self.classifier.classes
        monitors = [_Monitor(signal, detect_speech, "audio_profile" in record) for signal in signals]
        labels, posteriors = self.classifier.predict(extract_batch(self.extractor, record["blocks"], monitors))
        predictions = []
        for number, (monitor, row) in enumerate(zip(monitors, posteriors.tolist(), strict=True)):
            if monitor.has_speech:
                predictions.append(Prediction(labels[number], row, monitor.conditions, monitor.samples / SAMPLE_RATE))
            else:
                predictions.append(Prediction(None, [1 / len(classes) for _ in classes]))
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
