"""The most confident errors, and the clips whose label is likely to be wrong."""

import numpy as np

from pyparaling.base.arrays import Bools, Floats
from pyparaling.classify.results import Mistake
from pyparaling.classify.scorer import Predictions, Scorer

_CONFIDENT_ERRORS, _MOST_DOUBTFUL = 10, 50
_TRUSTED_PRECISION, _FEWEST_TRUSTED = 0.9, 10
_OUTLYING = 6  # times the median absolute error, which is four standard deviations of a normal error


def find_mistakes(scorer: Scorer, by_clip: Predictions) -> list[Mistake]:
    """The doubtful labels come first, and each kind is in the order of confidence."""
    dataset, rows, targets = scorer.dataset, scorer.rows, scorer.statistics.targets
    found, positions = by_clip.of(rows), np.arange(len(rows))
    if found.posteriors is not None:  # even where the vote decided, since votes are no confidence
        confidence = found.posteriors[positions, found.values.astype(np.int64)]
        surprise = confidence - found.posteriors[positions, targets.astype(np.int64)]
        doubtful = _in_trusted_range(confidence, found.values, targets)
    else:
        surprise = np.abs(found.values - targets)
        doubtful = surprise > _OUTLYING * np.median(surprise)
    wrong = np.flatnonzero(found.values != targets)
    wrong = wrong[np.argsort(-surprise[wrong], kind="stable")]
    mistakes = []
    for position in [*wrong[doubtful[wrong]][:_MOST_DOUBTFUL], *wrong[~doubtful[wrong]][:_CONFIDENT_ERRORS]]:
        clip, value, posterior = dataset.clips[rows[position]], found.values[position], None
        if found.posteriors is not None:
            posterior = float(found.posteriors[position, int(value)])
        prediction = dataset.classes[int(value)] if dataset.classes else f"{value:.6g}"
        mistakes.append(
            Mistake(clip.key, clip.speaker, clip.label or "", prediction, bool(doubtful[position]), posterior)
        )
    return mistakes


def _in_trusted_range(confidence: Floats, predicted: Floats, targets: Floats) -> Bools:
    """As confident as half of a class's right predictions, where nine in ten such predictions are right.

    Classes weigh the same, or guessing a class that has nine clips in ten would earn that trust.
    """
    trusted = np.zeros(len(predicted), bool)
    classes = targets.astype(np.int64)
    weights = 1 / np.bincount(classes)[classes]
    for value in np.unique(predicted[predicted == targets]):
        right = (predicted == value) & (targets == value)
        confident = (predicted == value) & (confidence >= np.median(confidence[right]))
        precision = np.average(right[confident], weights=weights[confident])
        if confident.sum() >= _FEWEST_TRUSTED and precision >= _TRUSTED_PRECISION:
            trusted |= confident
    return trusted
