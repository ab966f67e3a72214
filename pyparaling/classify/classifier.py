"""A stored classifier or regressor: arrays in npz, beside a JSON record that names its extractor."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.errors import InputError
from pyparaling.base.files import content_digest
from pyparaling.base.stored import Json, read_arrays, read_record, write_arrays, write_record
from pyparaling.classify.heads import class_pairs
from pyparaling.classify.model import LinearModel
from pyparaling.classify.scaling import Scaler

RECORD_FILE, ARRAYS_FILE = "classifier.json", "classifier.npz"
_DEFAULT_DIGITS = 6


@dataclass(frozen=True)
class StoredClassifier:
    record: Json  # classes (none for regression), blocks, extractor, C, and facts about the training audio
    model: LinearModel

    @classmethod
    def load(cls, folder: Path) -> Self:
        record, path = read_record(folder / RECORD_FILE, "classifier"), folder / ARRAYS_FILE
        arrays, classes = read_arrays(path), len(record["classes"])
        width, outputs = arrays["mean"].size, len(class_pairs(classes)) if classes else 1
        shapes = {"mean": (width,), "factor": (width,), "weights": (width, outputs), "bias": (outputs,)}
        if classes:
            shapes["sigmoids"] = (outputs, 2)
        fits_record = {name: array.shape for name, array in arrays.items()} == shapes
        # The first release stored no checksum.
        has_checksum = "checksum" not in record or record["checksum"] == content_digest([path])
        if not (fits_record and has_checksum and all(np.isfinite(array).all() for array in arrays.values())):
            raise InputError(f"{path}: damaged, or of another classifier than {RECORD_FILE}; copy the folder again")
        scaler = Scaler(arrays["mean"], arrays["factor"])
        return cls(record, LinearModel(scaler, arrays["weights"], arrays["bias"], classes, arrays.get("sigmoids")))

    def save(self, folder: Path) -> None:
        arrays = {**self.model.scaler._asdict(), "weights": self.model.weights, "bias": self.model.bias}
        if self.model.sigmoids is not None:
            arrays["sigmoids"] = self.model.sigmoids
        write_arrays(folder / ARRAYS_FILE, arrays)
        checksum = content_digest([folder / ARRAYS_FILE])
        write_record(folder / RECORD_FILE, "classifier", self.record | {"checksum": checksum})

    @property
    def classes(self) -> list[str]:
        return list(self.record["classes"])

    def predict(self, vectors: Floats) -> tuple[list[str] | list[float], Floats]:
        """From clips × columns: labels or values, and clips × classes of posteriors."""
        if vectors.shape[1] != len(self.model.weights):
            raise InputError(
                f"{ARRAYS_FILE}: takes vectors of {len(self.model.weights)} values, and these have {vectors.shape[1]}; "
                "the files of two classifiers may be mixed, so copy the folder again"
            )
        values, posteriors = self.model.predict(vectors)
        if posteriors is None:
            digits = self.record.get("digits", _DEFAULT_DIGITS)
            return [float(f"{value:.{digits}g}") for value in values], vectors[:, :0]
        classes = self.classes
        return [classes[int(index)] for index in values], posteriors

    def require_extractor(self, model: Json, source: object) -> None:
        wanted = self.record["extractor"]
        if model.get("fingerprint") != wanted["fingerprint"]:
            raise InputError(
                f"{source}: of another model or front end ({model['name']}) than the classifier's "
                f"({wanted['name']}, {wanted['fingerprint']}); use that model, or fit again"
            )
