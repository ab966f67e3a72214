"""What was measured on the audio of a study, and the scoring of small models that see only such measurements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from pyparaling.features.recording import Channel, Conditions, Envelope
from pyparaling.features.voice_measures import VoiceMeasures
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.scaling import location_and_scale
from pyparaling.scoring.splitters import Plan, Split


@dataclass(frozen=True)
class Measured:
    """Of one clip."""

    rate: int
    channels: int
    codec: str
    seconds: float
    envelope: Envelope
    voice: VoiceMeasures | None = None  # this and the rest only for the clips of a sample
    channel: Channel = field(default_factory=Channel)
    conditions: Conditions | None = None


Measurements = Mapping[str, Measured]  # by the clip's key


@dataclass(frozen=True)
class Sample:
    """Some labelled clips, with the folds of the study cut down to them. A position counts within `rows`."""

    dataset: Dataset
    rows: Ints
    splits: Sequence[Split]  # of positions
    measured: Sequence[Measured] = field(default_factory=list)  # by position; empty without audio

    @classmethod
    def of(cls, dataset: Dataset, plan: Plan, measurements: Measurements) -> Self:
        """The clips whose voice was measured, or all if there are none."""
        has_voice = np.array([key in measurements and measurements[key].voice is not None for key in dataset.keys])
        chosen = dataset.labelled & has_voice if (dataset.labelled & has_voice).any() else dataset.labelled
        rows, positions = np.flatnonzero(chosen), np.cumsum(chosen) - 1
        splits = [Split(*(positions[part[chosen[part]]] for part in fold.outer)) for fold in plan.folds]
        measured = [measurements[dataset.clips[row].key] for row in rows.tolist() if has_voice[row]]
        return cls(dataset, rows, [split for split in splits if len(split.train) and len(split.test)], measured)

    @property
    def tested(self) -> Ints:
        return np.concatenate([split.test for split in self.splits])

    @property
    def voices(self) -> Floats:
        """Positions × measures."""
        return np.array([measured.voice for measured in self.measured], np.float64)

    def cross_predict(self, estimator: Any, features: Callable[[Ints], Floats]) -> Floats:
        """Predictions of the `tested` clips. `features` gives positions × columns, from the training positions."""
        targets, parts = self.dataset.targets[self.rows], []
        location, scale = (0.0, 1.0) if self.dataset.classes else location_and_scale(targets)
        scaled = targets / scale - location / scale
        for train, test in self.splits:
            if np.ptp(scaled[train]) == 0:
                parts.append(np.full(len(test), scaled[train[0]]))
            else:
                matrix = features(train)
                parts.append(estimator.fit(matrix[train], scaled[train]).predict(matrix[test]))
        return np.asarray(np.concatenate(parts) * scale + location)


def standardised(values: Floats, train: Ints) -> Floats:
    """Columns by the mean and deviation of the training rows. Missing values become zero, and outliers are cut."""
    known = np.ma.masked_invalid(values)
    scaled = (known - known[train].mean(axis=0)) / np.ma.maximum(known[train].std(axis=0), 1e-9)
    return np.asarray(np.ma.filled(scaled, 0).clip(-4, 4))
