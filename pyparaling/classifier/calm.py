"""The arithmetic of enrolment: a shift of the log posteriors, which moves a speaker's calm speech towards one point.

A regressor whose value v lies between 0 and 1 counts as two classes, with the posteriors v and 1 - v.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pyparaling.runtime.arrays import Floats
from pyparaling.scoring.model import SUREST, Prediction

NEUTRAL_NAMES = ("neutral", "neu", "calm")  # in order of preference
# egs/ready/enrol.py chose these two.
HALFWAY_CLIPS = 2.0  # so many calm clips move a speaker half of the way
FITTED_SHARE = 0.8  # of the log posteriors of unseen neutral clips: the point for a classifier of `fit`
_MOST_CLIPS = 10  # more of them would not show how a voice varies from one occasion to the next


@dataclass(frozen=True)
class CalmPoint:
    """The key `enrolment` of classifier.json."""

    point: list[float]  # log posteriors; only their differences count
    sharpness: float = 1.0  # the factor on the shifted log posteriors, which calibrates them again
    learned: list[float] | None = None  # the point for calm clips that the classifier was trained on, and is surer of

    def shift(self, calm: Floats, is_learned: Sequence[bool] = (), halfway: float = HALFWAY_CLIPS) -> Floats:
        """From one speaker's calm clips × classes of posteriors. The mean of a few is uncertain, so it counts less."""
        count = min(len(calm), _MOST_CLIPS)
        point = np.mean([self.learned if own and self.learned else self.point for own in is_learned or [False]], axis=0)
        return np.asarray(count / (count + halfway) * (point - logarithms(calm).mean(axis=0)))

    def apply(self, posteriors: Floats, shifts: Floats) -> Floats:
        """Clips × classes, with one shift for all or one for each.

        >>> CalmPoint([0, 0]).apply(np.array([[0.2, 0.8]]), np.log([4, 1])).round(6).tolist()
        [[0.5, 0.5]]
        """
        scores = self.sharpness * (logarithms(posteriors) + shifts)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def point_of(posteriors: Floats, share: float = 1.0) -> list[float]:
    """A share of the mean log posteriors of some clips."""
    return [round(share * own, 3) for own in logarithms(posteriors).mean(axis=0).tolist()]


def shares_of(prediction: Prediction) -> Floats:
    """Clips × classes of posteriors, also for a regressor."""
    values, _, posteriors, *_ = prediction
    return np.column_stack([values, 1 - values]) if posteriors is None else posteriors


def logarithms(posteriors: Floats) -> Floats:
    """Clips × classes, less the mean of each clip."""
    scores = np.log(np.maximum(posteriors, SUREST, dtype=np.float64))
    return np.asarray(scores - scores.mean(axis=1, keepdims=True))


def neutral_among(labels: Iterable[str]) -> str | None:
    """
    >>> neutral_among(["calm", "Neutral", "sad"]), neutral_among(["female", "male"])
    ('Neutral', None)
    """
    by_name = {label.casefold(): label for label in sorted(labels)}
    return next((by_name[name] for name in NEUTRAL_NAMES if name in by_name), None)
