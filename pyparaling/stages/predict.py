"""`predict`: labels and posteriors, for whole clips or for windows along them."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pyparaling.base.arrays import Floats
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.progress import progress_bar
from pyparaling.classify.classifier import StoredClassifier
from pyparaling.corpora.clips import MAX_CLIPS, Clip
from pyparaling.corpora.validation import ValidatedAudio, signal_of, validate_audio
from pyparaling.embed.extraction import extract_batches
from pyparaling.embed.extractor import Extractor, Runtime
from pyparaling.embed.folder import open_vectors
from pyparaling.embed.models import exact_name, load_extractor

log = logging.getLogger(__name__)

EXTRACTOR_FOLDER = "extractor"
_FAR_LONGER = 10

Row = list[object]


def extractor_of(classifier: StoredClassifier, folder: Path, runtime: Runtime, model: str | None = None) -> Extractor:
    own = folder / EXTRACTOR_FOLDER
    name = model or (own if (own / "model.json").exists() else exact_name(classifier.record["extractor"]))
    extractor = load_extractor(name, runtime)
    classifier.require_extractor(extractor.description, name)
    return extractor


def header(classifier: StoredClassifier, timeline: bool) -> list[str]:
    return [
        "id",
        "file",
        *["start", "end"] * timeline,
        "label",
        *(f"p_{name}" for name in classifier.classes),
    ]


def window_and_hop(classifier: StoredClassifier, window: float | None, hop: float | None) -> tuple[float, float]:
    length = window or max(round(classifier.record["clip_seconds"], 1), 0.1)
    return length, hop or length / 2


def predict_stored(classifier: StoredClassifier, clips: Sequence[Clip], source: Path) -> list[Row]:
    vectors, keys, blocks = open_vectors(source), [clip.key for clip in clips], classifier.record["blocks"]
    classifier.require_extractor(vectors.model, source)
    if lacking := [name for name in blocks if name not in vectors.blocks]:
        raise InputError(f"{source}: lacks the block {some_of(lacking)}; embed with those layers and aggregations")
    vectors.require(keys)
    return _rows(classifier, clips, vectors.matrix(keys, blocks), False)


def predict_audio(
    classifier: StoredClassifier,
    extractor: Extractor,
    clips: Sequence[Clip],
    windows: tuple[float, float] | None,
    skip_bad: bool,
    threads: int,
) -> list[Row]:
    """`windows` are a length and a hop, in seconds."""
    found, blocks = validate_audio(clips, skip_bad, threads), classifier.record["blocks"]
    if windows:
        found = _windowed(found, *windows)
    elif max(info.seconds for info in found.infos) > _FAR_LONGER * classifier.record["clip_seconds"]:
        log.warning("some audio is far longer than the training clips; --timeline labels it window by window")

    groups, rows = found.groups(), []
    batches = ([signal_of(clip, found.faults) for clip in group] for group in groups)
    with progress_bar("predicting", len(groups)) as bar:
        for group, vectors in zip(groups, extract_batches(extractor, batches, blocks, threads), strict=True):
            rows += _rows(classifier, group, vectors, bool(windows))
            bar.update()
    found.raise_or_skip()
    return [row for row in rows if row[0] not in found.faults]


def _windowed(found: ValidatedAudio, length: float, hop: float) -> ValidatedAudio:
    if sum(info.seconds for info in found.infos) / hop > MAX_CLIPS:
        raise InputError(f"--hop {hop:g} makes more than the limit of {MAX_CLIPS:,} windows; lengthen it")
    windows = ValidatedAudio([], [], found.faults, found.skip_bad)
    for clip, info in zip(found.clips, found.infos, strict=True):
        for start, end in _spans(info.seconds, length, hop):
            audio = replace(clip.audio, start=clip.audio.start + start, end=clip.audio.start + end)
            windows.clips.append(replace(clip, audio=audio))
            windows.infos.append(replace(info, seconds=end - start))
    return windows


def _spans(seconds: float, length: float, hop: float) -> Iterator[tuple[float, float]]:
    """The last window ends with the clip, and is as long as the others."""
    last = max(0.0, seconds - length)
    for number in range(math.ceil(last / hop - 1e-6) + 1):
        start = min(number * hop, last)
        yield start, min(start + length, seconds)


def _rows(classifier: StoredClassifier, clips: Sequence[Clip], vectors: Floats, timeline: bool) -> list[Row]:
    labels, shares = classifier.predict(vectors)
    rows: list[Row] = []
    for clip, label, own in zip(clips, labels, shares.round(6).tolist(), strict=True):
        times = [round(clip.audio.start, 3), round(clip.audio.end or 0, 3)] * timeline
        rows.append([clip.key, clip.audio.source, *times, label, *own])
    return rows
