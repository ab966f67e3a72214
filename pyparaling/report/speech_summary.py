"""The table of `predict --summary`: a row for each recording and speaker."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from pyparaling.classifier.segments import Labelled
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.clips import Clip
from pyparaling.io.cells import write_csv
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.files import replacing

_FIRST_COLUMNS = ["file", "speaker", "seconds"]
_STATISTICS = ("mean", "min", "max")


def prepare_summary(path: Path) -> None:
    """Refuse before the work to replace a file of the user's, such as the table of clips."""
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            header = file.readline(100_000).rstrip().split(b",")
        if header[:3] != list(map(str.encode, _FIRST_COLUMNS)) or not re.search(rb"share_|mean", b"".join(header[3:4])):
            raise InputError(f"--summary: {path} exists and is not a summary; choose another name, or delete it")
    path.parent.mkdir(parents=True, exist_ok=True)


def column_prefixes(classifiers: Mapping[str, StoredClassifier]) -> dict[str, str]:
    """By target. Columns name their target only where there are several."""
    return {target: f"{target}_" * (len(classifiers) > 1) for target in classifiers}


def write_summary(
    path: Path, clips: Sequence[Clip], results: Sequence[Labelled], classifiers: Mapping[str, StoredClassifier]
) -> None:
    """A recording without speech gets a row too."""
    by_file: dict[str, dict[str, list[Labelled]]] = {clip.audio.source: defaultdict(list) for clip in clips}
    for result in results:
        if any(answer.label is not None for answer in result.answers):
            by_file[result.clip.audio.source][result.clip.speaker or ""].append(result)
    header = list(_FIRST_COLUMNS)
    for target, prefix in column_prefixes(classifiers).items():
        header += [prefix + name for name in [f"share_{c}" for c in classifiers[target].classes] or _STATISTICS]
    rows = (
        [file, speaker, *(summary_cells(own, list(classifiers.values())) if own else [0.0, *[None] * len(header[3:])])]
        for file, speakers in by_file.items()
        for speaker, own in sorted(speakers.items()) or [("", [])]
    )
    with replacing(path) as draft:
        write_csv(draft, header, rows)


def summary_cells(results: Sequence[Labelled], classifiers: Sequence[StoredClassifier]) -> Iterator[float | None]:
    """The seconds, and then each target's shares or statistics. Time that several windows cover is divided equally."""
    spans = np.array([(result.clip.audio.start, result.clip.audio.end) for result in results])
    times, places = np.unique(spans, return_inverse=True)
    starts, ends = places.reshape(-1, 2).T
    covering = np.cumsum(np.bincount(starts, minlength=len(times)) - np.bincount(ends, minlength=len(times)))
    elapsed = np.r_[0, np.cumsum(np.diff(times) / np.maximum(covering[:-1], 1))]
    seconds = elapsed[ends] - elapsed[starts]
    yield round(float(seconds.sum()), 3)
    for number, classifier in enumerate(classifiers):
        labels = np.array([result.answers[number].label for result in results], object)
        known = np.array([label is not None for label in labels])
        labels, weights = labels[known], seconds[known]
        if not known.any():
            yield from [None] * len(classifier.classes or _STATISTICS)
        elif classifier.classes:
            yield from (round(float(np.average(labels == name, weights=weights)), 6) for name in classifier.classes)
        else:
            yield from (classifier.rounded(np.average(labels, weights=weights)), min(labels), max(labels))
