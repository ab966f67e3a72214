"""A stored classifier or regressor: its arrays in npz, and a JSON record that names its extractor.

The record of a fusion has `members` in place of `extractor`, `blocks` and `C`. Each of them has those keys, and its
arrays begin with its number.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from pyparaling.data.clips import Clip
from pyparaling.embed.extractor import same_model
from pyparaling.io.cells import column_key
from pyparaling.io.stored import SHIPPED, damaged, read_arrays, read_record, write_arrays, write_record
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.files import content_digest
from pyparaling.scoring.model import (
    DecisionRule,
    FusedModel,
    LinearModel,
    Model,
    Prediction,
    Scaler,
    Threshold,
    apply_threshold,
    class_pairs,
    scale_by_group,
)

CLASSIFIER_FILE, CLASSIFIER_ARRAYS, TRAINING_FILE = "classifier.json", "classifier.npz", "trained_on.npz"
CLASSIFIER_FILES = (CLASSIFIER_FILE, CLASSIFIER_ARRAYS, TRAINING_FILE)
EXTRACTOR_FOLDER = "extractor"
_DEFAULT_DIGITS = 6
_FEWEST_TO_SCALE = {"speaker": 5, "corpus": 20}  # clips, for a usable mean and deviation


@dataclass(frozen=True)
class StoredClassifier:
    record: Json  # classes (none for regression), blocks, extractor, C, and facts about the training audio
    model: Model
    folder: Path

    @classmethod
    def load(cls, folder: Path) -> Self:
        record, path = read_record(folder / CLASSIFIER_FILE, "classifier"), folder / CLASSIFIER_ARRAYS
        arrays, classes, prefixes = read_arrays(path), len(record["classes"]), _prefixes(record)
        shapes: dict[str, tuple[int, ...]] = {}
        outputs = len(class_pairs(classes)) if classes else 1
        for prefix in prefixes:
            width = arrays[f"{prefix}mean"].size
            own = {"mean": (width,), "factor": (width,), "weights": (width, outputs), "bias": (outputs,)}
            own |= {"sigmoids": (outputs, 2)} if classes else {}
            shapes |= {prefix + name: shape for name, shape in own.items()}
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
        rule, members = DecisionRule(classes, None, by_vote, threshold, is_bounded), []
        for prefix in prefixes:
            mean, factor, weights, bias = (arrays[prefix + name] for name in ("mean", "factor", "weights", "bias"))
            calibrated = replace(rule, sigmoids=arrays.get(f"{prefix}sigmoids"))
            members.append(LinearModel(Scaler(mean, factor), weights, bias, calibrated))
        return cls(record, FusedModel(members, rule) if len(members) > 1 else members[0], folder)

    def save(self) -> None:
        arrays, rule, record, folder = dict[str, Floats](), self.model.rule, dict(self.record), self.folder
        for prefix, head in zip(_prefixes(record), self.heads, strict=True):
            own = {**head.scaler._asdict(), "weights": head.weights, "bias": head.bias, "sigmoids": head.rule.sigmoids}
            arrays |= {prefix + name: array for name, array in own.items() if array is not None}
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
    def heads(self) -> Sequence[LinearModel]:
        return self.model.members if isinstance(self.model, FusedModel) else [self.model]

    @cached_property
    def members(self) -> "list[StoredClassifier]":
        """Those of a fusion, or else itself. Each has one extractor, and their vectors are joined in this order."""
        records = self.record.get("members") or [self.record]
        return [StoredClassifier(own, head, self.folder) for own, head in zip(records, self.heads, strict=True)]

    @property
    def extractor_folder(self) -> Path:
        """Where a member keeps its copy of the user's own network."""
        return self.folder / EXTRACTOR_FOLDER / str(self.record.get("number", ""))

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
        if vectors.shape[1] != self.model.width:
            raise InputError(
                f"{CLASSIFIER_ARRAYS}: takes vectors of {self.model.width} values, and these have "
                f"{vectors.shape[1]}; the files of two classifiers may be mixed, so copy the folder again"
            )
        return self.labels_of(self.model.predict(vectors))

    def labels_of(self, prediction: Prediction) -> tuple[list[str] | list[float], Floats]:
        values, evidence, posteriors, *_ = prediction
        if posteriors is None:
            return list(map(self.rounded, values)), evidence[:, :0]
        classes = self.classes
        return [classes[int(index)] for index in values], posteriors

    def check_unit(self, unit: Sequence[str]) -> None:
        """The mean posterior of several clips varies less than one clip's, and so needs a threshold of its own."""
        validated = self.record.get("unit", ["speaker"])
        if not unit or not self.model.rule.threshold:
            return
        if not validated:
            raise InputError(f"--unit: {self.name} has a threshold only for single clips; fit it again with --unit")
        if {"speaker", *map(column_key, unit)} != {"speaker", *map(column_key, validated)}:
            log.warning("the threshold of %s was validated for --unit %s", self.name, ",".join(validated))

    def decide_group(self, answers: Floats) -> tuple[str | float, list[float]]:
        """One label, with its posteriors, from clips × classes of posteriors or clips × 1 of values."""
        mean, threshold = answers.mean(axis=0, keepdims=True), self.model.rule.threshold
        if not self.classes:
            return self.rounded(mean.item()), []
        index = apply_threshold(mean, threshold.positive, threshold.for_speakers) if threshold else mean.argmax(axis=1)
        return self.classes[index.item()], mean[0].tolist()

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

    def places_among(self, models: Sequence[Json], sources: Sequence[object]) -> list[int]:
        """For each member, which of several sets of stored vectors it reads.

        Those that their models do not tell apart must come as they did for `fit`, or one for each member.
        """
        places = []
        for number, member in enumerate(self.members):
            found = [n for n, model in enumerate(models) if same_model(model, member.record["extractor"])]
            place, count = member.record.get("place", (0, 1))
            if len(found) > 1:
                found = [place] if len(models) == count else [number] if len(models) == len(self.members) else []
            elif len(models) == len(self.members) and not found:
                found = [number]
            for own in found:
                member.require_extractor(models[own], sources[own])
            places += found
        if len(set(places)) < len(self.members):
            names = some_of(member.record["extractor"]["name"] for member in self.members)
            raise InputError(f"{self.name} reads the vectors of {names}; give one --vectors for each, in this order")
        return places


def _prefixes(record: Json) -> list[str]:
    return [f"{member['number']}_" for member in record.get("members", ())] or [""]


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
