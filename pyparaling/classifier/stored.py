"""A stored classifier or regressor: arrays in npz, a JSON record that names its extractor, and hashes of its clips."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np

from pyparaling.data.clips import Clip
from pyparaling.data.loading import outside_corpus
from pyparaling.embed.sources import file_checksum
from pyparaling.features.landmarks import NO_LANDMARKS, Landmarks, pairs_of_same_sound
from pyparaling.io.stored import damaged, read_arrays, read_record, write_arrays, write_record
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.files import content_digest, digest
from pyparaling.scoring.model import DecisionRule, LinearModel, Scaler, Threshold, class_pairs, scale_by_group
from pyparaling.scoring.results import Alert

CLASSIFIER_FILE, CLASSIFIER_ARRAYS, TRAINING_FILE = "classifier.json", "classifier.npz", "trained_on.npz"
CLASSIFIER_FILES = (CLASSIFIER_FILE, CLASSIFIER_ARRAYS, TRAINING_FILE)
_DEFAULT_DIGITS = 6
_FEWEST_TO_SCALE = {"speaker": 5, "corpus": 20}  # clips, for a usable mean and deviation


@dataclass(frozen=True)
class StoredClassifier:
    record: Json  # classes (none for regression), blocks, extractor, C, and facts about the training audio
    model: LinearModel

    @classmethod
    def load(cls, folder: Path) -> Self:
        record, path = read_record(folder / CLASSIFIER_FILE, "classifier"), folder / CLASSIFIER_ARRAYS
        arrays, classes = read_arrays(path), len(record["classes"])
        width, outputs = arrays["mean"].size, len(class_pairs(classes)) if classes else 1
        shapes = {"mean": (width,), "factor": (width,), "weights": (width, outputs), "bias": (outputs,)}
        if classes:
            shapes["sigmoids"] = (outputs, 2)
        fits_record = {name: array.shape for name, array in arrays.items()} == shapes
        # The first release stored no checksum.
        has_checksum = "checksum" not in record or record["checksum"] == content_digest([path])
        if not (fits_record and has_checksum and all(np.isfinite(array).all() for array in arrays.values())):
            raise InputError(f"{path}: damaged, or of another classifier than {CLASSIFIER_FILE}; copy the folder again")
        threshold = None
        if record.get("scale", "train") not in ("train", *_FEWEST_TO_SCALE):
            raise damaged(folder / CLASSIFIER_FILE, "its scale is not known")
        if "positive" in record:
            try:
                values = float(record["threshold"]), float(record["speaker_threshold"])
                threshold = Threshold(record["classes"].index(record["positive"]), *values)
            except (TypeError, ValueError) as error:
                raise damaged(folder / CLASSIFIER_FILE, "its positive class or threshold is not valid") from error
        rule = DecisionRule(classes, arrays.get("sigmoids"), record.get("decision") == "svm", threshold)
        scaler = Scaler(arrays["mean"], arrays["factor"])
        return cls(record, LinearModel(scaler, arrays["weights"], arrays["bias"], rule))

    def save(self, folder: Path) -> None:
        arrays = {**self.model.scaler._asdict(), "weights": self.model.weights, "bias": self.model.bias}
        rule, record = self.model.rule, dict(self.record)
        if rule.sigmoids is not None:
            arrays["sigmoids"] = rule.sigmoids
        if rule.by_vote:
            record["decision"] = "svm"
        if rule.threshold:
            record["positive"] = self.classes[rule.threshold.positive]
            record["threshold"], record["speaker_threshold"] = rule.threshold[1:]
        write_arrays(folder / CLASSIFIER_ARRAYS, arrays)
        record["checksum"] = content_digest([folder / CLASSIFIER_ARRAYS])
        write_record(folder / CLASSIFIER_FILE, "classifier", record)

    @property
    def classes(self) -> list[str]:
        return list(self.record["classes"])

    @property
    def scale(self) -> str:
        """train; or speaker or corpus, if new vectors must be standardised in such groups."""
        return str(self.record.get("scale", "train"))

    def standardise(self, vectors: Floats, clips: Sequence[Clip] | None = None) -> Floats:
        """Do what `--scale` did in training. Without `clips`, the vectors are of one speaker or corpus."""
        if self.scale == "train" or not len(vectors):
            return vectors
        names = [getattr(clip, self.scale) or "" for clip in clips] if clips else [""] * len(vectors)
        groups, members, counts = np.unique(names, return_inverse=True, return_counts=True)
        fewest = _FEWEST_TO_SCALE[self.scale]
        if few := [f"{name or 'the data'} has {n}" for name, n in zip(groups, counts, strict=True) if n < fewest]:
            raise InputError(
                f"this classifier standardises each {self.scale} by its own clips, and needs at least {fewest} "
                f"({some_of(few)}); give more clips at once, or fit without --scale {self.scale}"
            )
        if clips and self.scale == "speaker" and "" in names:
            log.warning("%d clip(s) have no speaker, and are standardised as if they were one", names.count(""))
        scale_by_group(vectors := vectors.copy(), members)
        return vectors

    def predict(self, vectors: Floats) -> tuple[list[str] | list[float], Floats]:
        """From clips × columns, after `standardise`: labels or values, and clips × classes of posteriors."""
        if vectors.shape[1] != len(self.model.weights):
            raise InputError(
                f"{CLASSIFIER_ARRAYS}: takes vectors of {len(self.model.weights)} values, and these have "
                f"{vectors.shape[1]}; the files of two classifiers may be mixed, so copy the folder again"
            )
        values, _, posteriors, _ = self.model.predict(vectors)
        if posteriors is None:
            digits = self.record.get("digits", _DEFAULT_DIGITS)
            return [float(f"{value:.{digits}g}") for value in values], vectors[:, :0]
        classes = self.classes
        return [classes[int(index)] for index in values], posteriors

    def beyond_labels(self, values: Iterable[object]) -> str | None:
        """A warning if a regressor's `values` leave the range of its training labels."""
        if "label_range" not in self.record:
            return None
        low, high = self.record["label_range"]
        numbers = [value for value in values if isinstance(value, float) and not np.isnan(value)]
        if not (count := sum(not low <= value <= high for value in numbers)):
            return None
        return (
            f"{count} of {len(numbers)} predicted values lie outside the range of the training labels, "
            f"{low:.10g} to {high:.10g}; they are not cut to it"
        )

    def require_extractor(self, model: Json, source: object) -> None:
        wanted = self.record["extractor"]
        if model.get("fingerprint") != wanted.get("fingerprint"):
            raise InputError(
                f"{source}: of another model or front end ({model['name']}) than the classifier's "
                f"({wanted['name']}, {wanted.get('fingerprint', 'stored vectors')}); use that model, or fit again"
            )


def write_training_clips(folder: Path, clips: Sequence[Clip], landmarks: Mapping[str, Landmarks]) -> None:
    identities, sounds = _identities(clips), [landmarks.get(clip.key, NO_LANDMARKS) for clip in clips]
    salt = digest(identities)  # of this classifier alone, and yet the same in every run
    arrays = {
        "salt": salt,
        "audio": sorted(_hashed(identities, salt)),
        "speakers": sorted(_hashed(set(_speakers(clips)) - {""}, salt)),
        "landmarks": np.concatenate(sounds),
        "landmark_counts": list(map(len, sounds)),
    }
    write_arrays(folder / TRAINING_FILE, arrays)


def overlap_warnings(folder: Path, clips: Sequence[Clip], landmarks: Mapping[str, Landmarks]) -> Iterator[Alert]:
    if not (folder / TRAINING_FILE).exists():
        message = f"the classifier has no {TRAINING_FILE}, so check yourself that it was not trained on these speakers"
        yield Alert("unknown_training", message)
        return
    known = read_arrays(folder / TRAINING_FILE, ["audio", "speakers"])

    def recurs(names: Sequence[str], part: str) -> list[bool]:
        stored = set(known[part].tolist())  # version 2 of the format has plain names, and no landmarks
        return [name in stored for name in (_hashed(names, str(known["salt"])) if "salt" in known else names)]

    is_seen = np.array(recurs(_identities(clips), "audio"))
    if "landmarks" in known:
        trained = np.split(known["landmarks"], np.cumsum(known["landmark_counts"])[:-1])
        ours, theirs = pairs_of_same_sound([*(landmarks.get(c.key, NO_LANDMARKS) for c in clips), *trained]).T
        is_seen[ours[(ours < len(clips)) & (theirs >= len(clips))]] = True
    if seen := [clip.key for clip in compress(clips, is_seen)]:
        message = f"the classifier was trained on {len(seen)} of these {len(clips)} clips ({some_of(seen)})"
        yield Alert("seen_clips", f"{message}, so the score is too high; leave them out")
    speakers = sorted(set(_speakers(clips)))
    if heard := list(compress(speakers, recurs(speakers, "speakers"))):
        message = f"the classifier was trained on {len(heard)} speaker(s) of the same name ({some_of(heard)})"
        yield Alert("seen_speakers", f"{message}; if they are the same people, the score is not speaker-independent")


def _hashed(names: Iterable[str], salt: str) -> list[str]:
    return [digest(salt, name)[:16] for name in names]


def _speakers(clips: Sequence[Clip]) -> list[str]:
    return [outside_corpus(clip.corpus, clip.speaker or "") for clip in clips]


def _identities(clips: Sequence[Clip]) -> list[str]:
    """By the file's content, so that a moved or renamed file is known too."""
    checksum = cache(file_checksum)
    return [f"{checksum(clip.audio.source) or clip.audio.source} {clip.audio.start:.1f}" for clip in clips]
