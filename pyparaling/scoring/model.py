"""A trained linear model: its standardisation, its weights, and the rules that turn its outputs into a decision."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from pyparaling.runtime.arrays import Floats, Ints

_CONSTANT = 1e-6  # a deviation below this share of the mean is float32's rounding
SUREST = 1e-6  # no pair's probability is nearer to 0 or 1
_SIGNIFICANT_DIGITS, _MOST_DIGITS = 6, 16


class Scaler(NamedTuple):
    mean: Floats
    factor: Floats  # zero for a column that never varied

    @classmethod
    def of(cls, vectors: Floats) -> Self:
        """Of clips × columns."""
        mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = vectors - mean
        deviation = np.sqrt(np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / len(vectors))
        varies = deviation > np.maximum(_CONSTANT * np.abs(mean), 1e-30)
        return cls(mean, np.divide(1, deviation, out=np.zeros_like(deviation), where=varies).astype(np.float32))

    @classmethod
    def joined(cls, scalers: Iterable["Scaler"]) -> Self:
        means, factors = zip(*scalers, strict=True)
        return cls(np.concatenate(means), np.concatenate(factors))

    def apply(self, vectors: Floats) -> Floats:
        scaled: Floats = vectors - self.mean
        scaled *= self.factor
        return scaled


def location_and_scale(values: Floats) -> tuple[float, float]:
    """The mean and standard deviation of regression targets, without overflow. Equal values get a scale of one.

    >>> location_and_scale(np.array([-1e200, 1e200]))
    (0.0, 1e+200)
    """
    peak = float(np.abs(values).max()) or 1.0
    return peak * float((values / peak).mean()), peak * float((values / peak).std()) or 1.0


def scale_by_group(vectors: Floats, groups: Ints) -> None:
    for group in np.unique(groups):
        members = vectors[groups == group]
        vectors[groups == group] = Scaler.of(members).apply(members)


@cache
def class_pairs(classes: int) -> Ints:
    """
    >>> class_pairs(3).tolist()
    [[0, 1], [0, 2], [1, 2]]
    """
    return np.array(list(combinations(range(classes), 2)))


def pair_signs(classes: int) -> Floats:
    """Classes × pairs: from a score for each class to an output for each pair."""
    first, second = np.eye(classes, dtype=np.float32)[class_pairs(classes).T]
    return np.asarray((first - second).T)


def vote(outputs: Floats, classes: int) -> Floats:
    """(…, outputs) to the class with most votes, and among those the one with the widest margins; or to the value."""
    return vote_totals(outputs, classes).argmax(axis=-1) if classes else outputs[..., 0]


def vote_totals(outputs: Floats, classes: int) -> Floats:
    """(…, outputs) to (…, classes) of votes, plus less than a third of a vote for the margins."""
    first, second = np.eye(classes, dtype=np.float32)[class_pairs(classes).T]
    flat = outputs.reshape(-1, outputs.shape[-1])  # one large product is far quicker than many small ones
    margins, votes = flat @ (first - second), (flat > 0) @ (first - second) + second.sum(axis=0)
    return np.reshape(votes + margins / (3 * (np.abs(margins) + 1)), (*outputs.shape[:-1], classes))


def posteriors(outputs: Floats, sigmoids: Floats, classes: int) -> Floats:
    """From clips × pairs of outputs to clips × classes, by the coupling of Wu et al. (2004)."""
    first, second = class_pairs(classes).T
    logits = outputs * sigmoids[:, 0] + sigmoids[:, 1]
    wins = np.zeros((len(outputs), classes, classes))
    wins[:, first, second] = np.exp(-np.logaddexp(0, -logits)).clip(SUREST, 1 - SUREST)
    wins[:, second, first] = 1 - wins[:, first, second]
    system = np.ones((len(outputs), classes + 1, classes + 1))
    system[:, :-1, :-1], system[:, -1, -1] = -wins * wins.transpose(0, 2, 1), 0
    system[:, range(classes), range(classes)] = np.square(wins).sum(axis=1)
    return np.asarray(np.linalg.solve(system, np.eye(classes + 1)[None, :, -1:])[:, :-1, 0].clip(0, 1))


class Threshold(NamedTuple):
    positive: int  # the index of the class
    for_clips: float
    for_speakers: float  # on the mean posterior of a speaker's clips, which varies less


def apply_threshold(posteriors: Floats, positive: int, threshold: float | Floats) -> Ints:
    """From clips × classes: the positive class where it reaches the threshold, and elsewhere the likeliest other."""
    others = np.where(np.arange(posteriors.shape[1]) == positive, -1, posteriors)
    return np.where(posteriors[:, positive] >= threshold, positive, others.argmax(axis=1))


class Prediction(NamedTuple):
    values: Floats  # for each clip, the index of its class, or its value
    evidence: Floats  # what decided: clips × classes of posteriors or votes, or clips × 1 of values
    posteriors: Floats | None  # clips × classes
    speaker_thresholds: Floats | None = None  # for each clip, that of the rule that decided it
    ranking: Floats | None = None  # for each clip, the score of the positive class by which the AUC ranks it

    def of(self, rows: Ints) -> "Prediction":
        return Prediction._make(None if part is None else part[rows] for part in self)


@dataclass(frozen=True)
class DecisionRule:
    """By the threshold if there is one, and else by the highest posterior or by the vote of the pairs."""

    classes: int  # zero for regression
    sigmoids: Floats | None = None  # pairs of classes × 2; None for regression, and for a fusion
    by_vote: bool = False
    threshold: Threshold | None = None
    is_bounded: bool = False  # a regressor's output passes through a sigmoid, and so lies between 0 and 1

    def apply(self, outputs: Floats) -> Prediction:
        """`outputs` is clips × outputs of the head."""
        if self.sigmoids is None:
            return self.decide((1 + np.tanh(outputs / 2)) / 2 if self.is_bounded else outputs)
        votes = vote_totals(outputs, self.classes) if self.by_vote else None
        return self.decide(posteriors(outputs, self.sigmoids, self.classes), votes)

    def fuse(self, members: Iterable[Prediction]) -> Prediction:
        """By the mean of the members' posteriors, or of their values."""
        answers = [own.evidence if own.posteriors is None else own.posteriors for own in members]
        return self.decide(np.mean(answers, axis=0))

    def decide(self, answers: Floats, votes: Floats | None = None) -> Prediction:
        """`answers` is clips × classes of posteriors, or clips × 1 of values."""
        if not self.classes:
            return Prediction(answers[:, 0], answers, None)
        evidence = answers if votes is None else votes
        values = apply_threshold(evidence, *self.threshold[:2]) if self.threshold else evidence.argmax(axis=1)
        thresholds = np.full(len(values), self.threshold.for_speakers) if self.threshold else None
        return Prediction(values.astype(np.float64), evidence, answers, thresholds)


@dataclass(frozen=True)
class LinearModel:
    scaler: Scaler
    weights: Floats  # columns × outputs; for regression, in the units of the labels
    bias: Floats  # outputs
    rule: DecisionRule

    @property
    def width(self) -> int:
        return len(self.weights)

    def predict(self, vectors: Floats) -> Prediction:
        """`vectors` is clips × columns."""
        return self.rule.apply(self.scaler.apply(vectors) @ self.weights + self.bias)


@dataclass(frozen=True)
class FusedModel:
    """Each member reads its own run of the columns of one joined vector."""

    members: Sequence[LinearModel]
    rule: DecisionRule

    @property
    def width(self) -> int:
        return sum(member.width for member in self.members)

    def predict(self, vectors: Floats) -> Prediction:
        parts = np.split(vectors, np.cumsum([member.width for member in self.members])[:-1], axis=1)
        return self.rule.fuse(map(LinearModel.predict, self.members, parts))


Model = LinearModel | FusedModel


def digits_for(targets: Floats) -> int:
    """The significant digits that keep apart the predictions of these regression labels.

    >>> digits_for(np.array([30, 50])), digits_for(np.array([1.7e9, 1.7e9 + 2]))
    (6, 15)
    """
    location, scale = location_and_scale(targets)
    return min(_SIGNIFICANT_DIGITS + int(np.log10(max(abs(location) / scale, 1))), _MOST_DIGITS)
