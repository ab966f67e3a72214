"""A stored classifier or regressor: arrays in npz, beside a JSON record that names its extractor."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.errors import InputError
from pyparaling.base.stored import Json, read_arrays, read_record, write_arrays, write_record
from pyparaling.classify.folds import nested
from pyparaling.classify.scaling import Scaler
from pyparaling.classify.search import Search, predict, quiet_solvers
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.task import Task

RECORD_FILE, ARRAYS_FILE = "classifier.json", "classifier.npz"


@dataclass(frozen=True)
class StoredClassifier:
    record: Json  # classes (none for regression), blocks, extractor, C
    arrays: Mapping[str, Floats]  # mean, factor, weights, bias, and for classes, sigmoids

    @classmethod
    def fit(cls, task: Task, matrices: Mapping[str, Floats], settings: ScoreSettings, facts: Json) -> Self:
        """On every labelled clip. C and the calibration come from speaker folds among them."""
        rows, blocks = np.flatnonzero(task.labelled), tuple(matrices)
        with quiet_solvers():
            (fitted,) = Search(task, settings, matrices).fit(nested(task, "all", rows, rows[:0]), [blocks], 1)
        arrays = {
            "mean": np.concatenate([fitted.scalers[name].mean for name in blocks]),
            "factor": np.concatenate([fitted.scalers[name].factor for name in blocks]),
            "weights": np.concatenate([fitted.linear.weights[name][:, 0] for name in blocks]),
            "bias": fitted.linear.bias[0],
        }
        if fitted.sigmoids is not None:
            arrays["sigmoids"] = fitted.sigmoids
        return cls({"classes": list(task.classes), "blocks": list(blocks), "C": fitted.cost, **facts}, arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(read_record(folder / RECORD_FILE, "classifier"), read_arrays(folder / ARRAYS_FILE))

    def save(self, folder: Path) -> None:
        write_arrays(folder / ARRAYS_FILE, self.arrays)
        write_record(folder / RECORD_FILE, "classifier", self.record)

    @property
    def classes(self) -> list[str]:
        return list(self.record["classes"])

    def predict(self, vectors: Floats) -> tuple[list[str] | list[float], Floats]:
        """Labels or values, and clips × classes of posteriors."""
        arrays, classes = self.arrays, self.classes
        outputs = Scaler(arrays["mean"], arrays["factor"]).apply(vectors) @ arrays["weights"] + arrays["bias"]
        predicted, shares = predict(outputs, arrays.get("sigmoids"), len(classes))
        if shares is None:
            return [float(f"{value:.6g}") for value in predicted], outputs[:, :0]
        return [classes[int(number)] for number in predicted], shares

    def require_extractor(self, model: Json, source: object) -> None:
        own = self.record["extractor"]
        if model.get("fingerprint") != own["fingerprint"]:
            raise InputError(
                f"{source}: of another model or front end ({model['name']}) than the classifier's "
                f"({own['name']}, {own['fingerprint']}); use that model, or fit again"
            )
