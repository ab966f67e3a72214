"""What the classifier hears: how named voice measures relate to the labels, and to the classifier's own scores."""

import numpy as np
import scipy.stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from pyparaling.diagnostics.measurements import Sample, standardised
from pyparaling.features.voice_measures import VOICE_TITLES, VoiceMeasures
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.results import Explanation, MeasureRelation
from pyparaling.scoring.scaling import location_and_scale
from pyparaling.scoring.scorer import Predictions, Scorer

VALUE = "value"  # in place of a class, for regression
_FEWEST_CLIPS, _FOLDS = 20, 5


def explain(sample: Sample, scorer: Scorer, by_clip: Predictions) -> Explanation | None:
    if not sample.measured or not sample.splits or len(sample.tested) < _FEWEST_CLIPS:
        return None
    dataset, rows, voices = sample.dataset, sample.rows[sample.tested], sample.voices
    statistics, scores = scorer.statistics_of(rows), _scores(by_clip.of(rows), bool(dataset.classes))
    estimator = LogisticRegression(class_weight="balanced", max_iter=300) if dataset.classes else Ridge()
    predicted = sample.cross_predict(estimator, lambda train: standardised(voices, train))
    tested = voices[sample.tested]
    return Explanation(
        clips=len(rows),
        explained=_explained(standardised(tested, np.arange(len(rows))), scores, statistics.units),
        score=scorer.metric(statistics.targets, predicted, statistics.classes),
        interval=statistics.interval(scorer.metric, predicted),
        measures=[
            _relation(name, values, statistics.targets, scores, dataset.classes)
            for name, values in zip(VoiceMeasures._fields, tested.T, strict=True)
        ],
    )


def _scores(predictions: Predictions, has_classes: bool) -> Floats:
    """Clips × classes on a scale that is about linear in the vectors, or clips × 1 of standardised values."""
    if not has_classes:
        location, scale = location_and_scale(predictions.values)
        return predictions.evidence / scale - location / scale
    scores = predictions.evidence if predictions.posteriors is None else np.log(predictions.posteriors + 1e-6)
    return np.asarray(scores - scores.mean(axis=1, keepdims=True))


def _explained(measures: Floats, scores: Floats, units: Ints) -> float:
    """The percentage of the scores' variance that a linear model of the measures predicts for unseen speakers."""
    if not scores.std(axis=0).any():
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
