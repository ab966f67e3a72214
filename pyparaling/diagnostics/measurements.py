"""What was measured on a study's audio, and how named voice measures relate to the classifier's scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import scipy.stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from pyparaling.features.recording import Channel, Envelope, Quality
from pyparaling.features.voice_measures import VOICE_TITLES, VoiceMeasures
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.model import Prediction
from pyparaling.scoring.results import Explanation, MeasureRelation
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.splitters import Fold, Split
from pyparaling.scoring.training import target_scale

VALUE = "value"  # in place of a class, for regression
_FEWEST_CLIPS, _FOLDS, _TREES = 20, 5, 30
_LOUDNESS_RANGE, _SPEECH_RATE = map(VoiceMeasures._fields.index, ("loudness_range", "speech_rate"))
_STEADY_DB = 8  # the loudness of a held vowel varies by about 2 dB, and that of speech by over 10


@dataclass(frozen=True)
class ClipMeasures:
    """Of one clip."""

    rate: int
    channels: int
    codec: str
    seconds: float
    envelope: Envelope
    voice: VoiceMeasures | None = None  # this and the rest only for the clips of a sample
    channel: Channel = field(default_factory=Channel)
    conditions: Quality | None = None


MeasuresByClip = Mapping[str, ClipMeasures]  # by the clip's key


@dataclass(frozen=True)
class Sample:
    """Some labelled clips, with the folds of the study cut down to them. A position counts within `rows`."""

    dataset: Dataset
    rows: Ints
    folds: Sequence[Fold]  # of rows of the dataset, without inner splits
    measured: Sequence[ClipMeasures]  # by position; empty without audio

    @classmethod
    def of(cls, dataset: Dataset, folds: Sequence[Fold], measurements: MeasuresByClip) -> Self:
        """The clips whose voice was measured, or all if there are none."""
        has_voice = np.array([key in measurements and measurements[key].voice is not None for key in dataset.keys])
        chosen = dataset.labelled & has_voice if (dataset.labelled & has_voice).any() else dataset.labelled
        rows = np.flatnonzero(chosen)
        cut = [Fold(fold.name, Split(*(part[chosen[part]] for part in fold.outer)), []) for fold in folds]
        measured = [measurements[dataset.clips[row].key] for row in rows.tolist() if has_voice[row]]
        return cls(dataset, rows, [fold for fold in cut if all(map(len, fold.outer))], measured)

    @property
    def splits(self) -> list[Split]:
        """Of positions."""
        return [Split(*(np.searchsorted(self.rows, part) for part in fold.outer)) for fold in self.folds]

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
        location, scale = target_scale(self.dataset, self.rows)
        scaled = targets / scale - location / scale
        for train, test in self.splits:
            if np.ptp(scaled[train]) == 0:
                parts.append(np.full(len(test), scaled[train[0]]))
            else:
                matrix = features(train)
                parts.append(estimator.fit(matrix[train], scaled[train]).predict(matrix[test]))
        return np.asarray(np.concatenate(parts) * scale + location)


def linear_estimator(dataset: Dataset) -> Any:
    return LogisticRegression(class_weight="balanced", max_iter=300) if dataset.classes else Ridge()


def forest_estimator(dataset: Dataset, rows: int) -> Any:
    """For any number of variables, and whatever they do together."""
    forest = RandomForestClassifier(class_weight="balanced") if dataset.classes else RandomForestRegressor()
    return forest.set_params(n_estimators=_TREES, max_features="sqrt", min_samples_leaf=leaf_size(rows), random_state=0)


def leaf_size(rows: int) -> int:
    return max(1, rows // 100)


def standardised(values: Floats, train: Ints) -> Floats:
    """Columns by the mean and deviation of the training rows. Missing values become zero, and outliers are cut."""
    known = np.ma.masked_invalid(values)
    scaled = (known - known[train].mean(axis=0)) / np.ma.maximum(known[train].std(axis=0), 1e-9)
    return np.asarray(np.ma.filled(scaled, 0).clip(-4, 4))


def linear_scores(predictions: Prediction, dataset: Dataset) -> Floats:
    """About linear in the vectors: a centred log posterior for each class, or a standardised value."""
    if predictions.posteriors is None:
        location, scale = target_scale(dataset, np.flatnonzero(dataset.labelled))
        return predictions.evidence / scale - location / scale
    logs = np.log(predictions.posteriors + 1e-6)
    return np.asarray(logs - logs.mean(axis=1, keepdims=True))


def explain(sample: Sample, scorer: Scorer, by_clip: Prediction) -> Explanation | None:
    if not sample.measured or not sample.splits or len(sample.tested) < _FEWEST_CLIPS:
        return None
    dataset, rows, voices = sample.dataset, sample.rows[sample.tested], sample.voices
    steady = voices[:, _LOUDNESS_RANGE] < _STEADY_DB
    voices[steady | (steady.mean() > 0.5), _SPEECH_RATE] = np.nan  # among held vowels, a shaky one has no rate either
    statistics, scores = scorer.statistics_of(rows, sample.folds), linear_scores(by_clip.of(rows), dataset)
    predicted = sample.cross_predict(linear_estimator(dataset), lambda train: standardised(voices, train))
    tested = voices[sample.tested]
    explained = _explained(standardised(tested, np.arange(len(rows))), scores, statistics.units)
    measures = zip(VoiceMeasures._fields, tested.T, strict=True)
    relations = [_relation(name, values, statistics.targets, scores, dataset.classes) for name, values in measures]
    return Explanation(len(rows), explained, *statistics.estimate(scorer.metric, predicted), relations)


def _explained(measures: Floats, scores: Floats, units: Ints) -> float:
    """The percentage of the scores' variance that a linear model of the measures predicts for unseen speakers."""
    if not scores.std(axis=0).any() or not np.ptp(units):
        return 0.0
    folds = GroupKFold(min(_FOLDS, len(np.unique(units))))
    fitted = cross_val_predict(Ridge(), measures, scores, groups=units, cv=folds)
    return 100 * max(float(r2_score(scores, fitted, multioutput="variance_weighted")), 0.0)


def _relation(name: str, values: Floats, targets: Floats, scores: Floats, classes: tuple[str, ...]) -> MeasureRelation:
    known = ~np.isnan(values)
    values, targets, scores = values[known], targets[known], scores[known]
    members = {label: targets == index for index, label in enumerate(classes) if (targets == index).any()}
    outputs = dict(zip(classes or [VALUE], scores.T, strict=True))
    return MeasureRelation(
        name,
        VOICE_TITLES[name],
        len(values),
        {label: float(np.median(values[of_class])) for label, of_class in members.items()},
        {label: _spearman(values, truth) for label, truth in (members if classes else {VALUE: targets}).items()},
        {label: _spearman(values, output) for label, output in outputs.items()},
    )


def _spearman(first: Floats, second: Floats | np.ndarray) -> float:
    if len(np.unique(first)) < 2 or len(np.unique(second)) < 2:
        return 0.0
    return float(np.asarray(np.corrcoef(scipy.stats.rankdata([first, second], axis=1)))[0, 1])
