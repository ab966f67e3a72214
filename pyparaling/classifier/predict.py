"""`predict`: labels and posteriors, for whole clips or for windows along them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pyparaling.classifier.predictor import Answer, Predictor
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.clips import MAX_CLIPS, Clip
from pyparaling.data.columns import kept_columns
from pyparaling.data.validation import ValidatedAudio, signal_of
from pyparaling.embed.extractor import Extractor, Runtime
from pyparaling.embed.models import exact_name, load_extractor
from pyparaling.embed.sources import require_usable
from pyparaling.embed.vectors import open_vectors
from pyparaling.features.cutting import Span, sliding_spans
from pyparaling.io.stored import read_record
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.runtime.jobs import progress_bar

log = logging.getLogger(__name__)

EXTRACTOR_FOLDER = "extractor"


class Labelled(NamedTuple):
    """A clip, or a window or segment of one, with its prediction."""

    clip: Clip  # the times and the channel of its audio are those of the window or segment
    prediction: Answer


class PredictionTable:
    """The CSV that `predict` prints. It is made before the work, so that a wrong column is refused early."""

    def __init__(self, classes: Sequence[str], clips: Sequence[Clip], places: Sequence[str], keep: Sequence[str]):
        """`places` are those of the columns speaker, start and end that say where a row lies in its clip."""
        self._places = places
        self.header = ["id", "file", *places, "label", *(f"p_{name}" for name in classes)]
        kept = kept_columns(clips, keep, self.header, label_as="true_label")
        self.header += kept
        self._kept = dict(zip((clip.key for clip in clips), zip(*kept.values(), strict=True), strict=False))

    def rows(self, results: Sequence[Labelled]) -> Iterator[list[object]]:
        for clip, prediction in results:
            audio = clip.audio
            place = {"speaker": clip.speaker, "start": round(audio.start, 3), "end": round(audio.end or 0, 3)}
            yield [
                clip.key,
                audio.source,
                *(place[name] for name in self._places),
                prediction.label,
                *(round(posterior, 6) for posterior in prediction.posteriors),
                *self._kept.get(clip.key, ()),
            ]


def extractor_of(classifier: StoredClassifier, folder: Path, runtime: Runtime, model: str | None = None) -> Extractor:
    """The classifier's extractor: `model` if given, else the copy in its folder, else the one that it names."""
    if "fingerprint" not in classifier.record["extractor"]:
        raise InputError(
            f"{folder}: was trained on vectors from another tool, so it needs such vectors; pass --vectors"
        )
    copy = folder / EXTRACTOR_FOLDER
    name = model or (copy if (copy / "model.json").exists() else _extractor_name(classifier, folder))
    extractor = load_extractor(name, runtime)
    classifier.require_extractor(extractor.description, name)
    return extractor


def _extractor_name(classifier: StoredClassifier, folder: Path) -> str:
    """Of a model in a folder, classifier.json has only the base name. The results of `fit` have its path."""
    described, results = classifier.record["extractor"], folder / "results.json"
    if not described.get("local"):
        return exact_name(described)
    if not results.is_file():
        raise InputError(f"{folder}: needs the model {described['name']}; give its folder with --model")
    return exact_name(read_record(results, "results")["systems"][0]["model"])


def predict_stored(classifier: StoredClassifier, clips: Sequence[Clip], source: Path) -> list[Labelled]:
    """Label the vectors that `embed` stored for the clips."""
    vectors, keys, blocks = open_vectors(source), [clip.key for clip in clips], classifier.record["blocks"]
    classifier.require_extractor(vectors.model, source)
    vectors.require(keys)
    require_usable([source], clips, blocks)
    labels, posteriors = classifier.predict(classifier.standardise(vectors.matrix(keys, blocks), clips))
    if message := classifier.beyond_labels(labels):
        log.warning("%s", message)
    return [Labelled(clip, Answer(labels[row], posteriors[row].tolist())) for row, clip in enumerate(clips)]


def predict_clips(predictor: Predictor, audio: ValidatedAudio) -> list[Labelled]:
    results = _predict(predictor, audio, whole_clips=True)
    if silent := [clip.key for clip, prediction in results if prediction.label is None]:
        log.info("%d clip(s) hold no speech and have no label (--no-vad labels them): %s", len(silent), some_of(silent))
    warn_of_mismatch(predictor, results, "clips")
    return results


def predict_windows(predictor: Predictor, audio: ValidatedAudio, length: float, hop: float) -> list[Labelled]:
    """Label windows of `length` seconds, one every `hop` seconds."""
    if sum(info.seconds for info in audio.infos) / hop > MAX_CLIPS:
        raise InputError(f"--hop {hop:g} makes more than the limit of {MAX_CLIPS:,} windows; lengthen it")
    windows = ValidatedAudio([], [], audio.faults, audio.skip_bad)
    for clip, info in zip(audio.clips, audio.infos, strict=True):
        for start, end in sliding_spans(info.seconds, length, hop):
            windows.clips.append(part_of(clip, (start, end)))
            windows.infos.append(replace(info, seconds=end - start))
    results = _predict(predictor, windows, whole_clips=False)
    warn_of_mismatch(predictor, results, "windows")
    return results


def part_of(clip: Clip, span: Span) -> Clip:
    """`span` counts from the start of the clip."""
    offset = clip.audio.start
    return replace(clip, audio=replace(clip.audio, start=offset + span[0], end=offset + span[1]))


def warn_of_mismatch(predictor: Predictor, results: Sequence[Labelled], unit: str) -> None:
    for message in predictor.warnings([result.prediction for result in results], unit).values():
        log.warning("%s", message)


def _predict(predictor: Predictor, audio: ValidatedAudio, whole_clips: bool) -> list[Labelled]:
    batches = ([signal_of(clip, audio.faults) for clip in group] for group in audio.groups())
    predictions = predictor.predict_clips(batches, audio.clips) if whole_clips else predictor.predict(batches)
    results = []
    with progress_bar("predicting", len(audio.clips)) as bar:
        for clip, prediction in zip(audio.clips, predictions, strict=True):
            results.append(Labelled(clip, prediction))
            bar.update()
    audio.raise_or_skip()
    return [result for result in results if result.clip.key not in audio.faults]
