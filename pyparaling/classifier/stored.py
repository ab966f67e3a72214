"""A stored classifier or regressor: its arrays in npz, and a JSON record that names its extractor."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyparaling.data.clips import Clip
from pyparaling.embed.extractor import same_model
from pyparaling.io.stored import SHIPPED, damaged, read_arrays, read_record, write_arrays, write_record
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.files import content_digest
from pyparaling.scoring.model import DecisionRule, LinearModel, Scaler, Threshold, class_pairs, scale_by_group

CLASSIFIER_FILE, CLASSIFIER_ARRAYS, TRAINING_FILE = "classifier.json", "classifier.npz", "trained_on.npz"
CLASSIFIER_FILES = (CLASSIFIER_FILE, CLASSIFIER_ARRAYS, TRAINING_FILE)
_DEFAULT_DIGITS = 6
_FEWEST_TO_SCALE = {"speaker": 5, "corpus": 20}  # clips, for a usable mean and deviation


@dataclass(frozen=True)
class StoredClassifier:
    record: Json  # classes (none for regression), blocks, extractor, C, and facts about the training audio
    model: LinearModel
    folder: Path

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
        by_vote, is_bounded = record.get("decision") == "svm", bool(record.get("bounded"))
        rule = DecisionRule(classes, arrays.get("sigmoids"), by_vote, threshold, is_bounded)
        scaler = Scaler(arrays["mean"], arrays["factor"])
        return cls(record, LinearModel(scaler, arrays["weights"], arrays["bias"], rule), folder)

    def save(self) -> None:
        arrays = {**self.model.scaler._asdict(), "weights": self.model.weights, "bias": self.model.bias}
        rule, record, folder = self.model.rule, dict(self.record), self.folder
        if rule.sigmoids is not None:
            arrays["sigmoids"] = rule.sigmoids
        if rule.by_vote:
            record["decision"] = "svm"
        if rule.is_bounded:
            record["bounded"] = True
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
    def name(self) -> str:
        return self.folder.resolve().name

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
        values, _, posteriors, *_ = self.model.predict(vectors)
        if posteriors is None:
            return list(map(self.rounded, values)), vectors[:, :0]
        classes = self.classes
        return [classes[int(index)] for index in values], posteriors

    def rounded(self, value: float) -> float:
        return float(f"{value:.{self.record.get('digits', _DEFAULT_DIGITS)}g}")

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
        if not same_model(model, wanted):
            raise InputError(
                f"{source}: of another model or front end ({model['name']}) than the classifier's "
                f"({wanted['name']}, {wanted.get('fingerprint', 'stored vectors')}); use that model, or fit again"
            )


def ready_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{CLASSIFIER_FILE}"))


def classifier_folder(name: str | os.PathLike[str]) -> Path:
    """A folder, or a ready classifier. A user's own classifier of the same name takes precedence."""
    if os.fspath(name) in ready_names() and not Path(name, CLASSIFIER_FILE).exists():
        return SHIPPED / name
    if not os.path.exists(name):
        raise InputError(f"{name}: no such classifier; name an output folder of fit, or {some_of(ready_names())}")
    return Path(name)


def load_classifiers(names: str | os.PathLike[str]) -> dict[str, StoredClassifier]:
    """By target: one classifier, those in the sub-folders of a folder, or several of these with commas between them.

    A classifier whose target is unknown, or is also that of another, is called by its folder.
    """
    classifiers: list[StoredClassifier] = []
    for name in [names] if os.path.exists(names) else filter(None, os.fspath(names).split(",")):
        folder = classifier_folder(name)
        below = [] if (folder / CLASSIFIER_FILE).exists() else sorted(folder.glob(f"[!.]*/{CLASSIFIER_FILE}"))
        classifiers += map(StoredClassifier.load, [path.parent for path in below] or [folder])
    targets = [own.record.get("target") for own in classifiers]
    named = {t if t and targets.count(t) == 1 else own.name: own for t, own in zip(targets, classifiers, strict=True)}
    if not named or len(named) < len(classifiers):
        raise InputError(f"{names!r}: name each classifier once, and give their folders different names")
    return named
