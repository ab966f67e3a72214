"""`fit --init`: correct another classifier, the start, by a few labels.

With s the start's scores, t the trust in them, and R a ridge regression on the vectors, the adapted scores are
t s + R(labels - t s). That equals R(labels) + t (s - R(s)), so the inner splits give the best t in closed form.
Where t is not clearly above zero, the fold keeps the SVM that the labels give alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.errors import InputError
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.model import DecisionRule, LinearModel, Scaler, location_and_scale, pair_signs
from pyparaling.scoring.selection import Outcome, calibrated_rule
from pyparaling.scoring.splitters import Fold
from pyparaling.scoring.training import Trainer, joined_blocks, target_scale

_PENALTIES = (1.0, 0.1)  # of the ridge regression, for each column
_CLEAR = 1.0  # standard errors by which the trust must exceed zero


class Start(NamedTuple):
    """A classifier in the terms of a new dataset."""

    name: str
    model: LinearModel
    classes: Sequence[str]  # its own

    def weights(self, dataset: Dataset) -> Floats:
        """Columns × the dataset's classes of log-odds, or columns × 1 for regression. A new class gets zeros."""
        weights, sigmoids = self.model.scaler.factor[:, None] * self.model.weights, self.model.rule.sigmoids
        if sigmoids is None:
            return weights / (np.abs(weights).max() or 1)
        own = (weights * sigmoids[:, 0]) @ pair_signs(len(self.classes)).T / len(self.classes)
        return np.asarray(own @ np.equal.outer(self.classes, dataset.classes), np.float32)

    def answers(self, dataset: Dataset, vectors: Floats) -> Floats:
        """Its own predictions. A class that the dataset lacks is -1."""
        values = self.model.predict(vectors).values
        indices = [dataset.classes.index(name) if name in dataset.classes else -1 for name in self.classes]
        return np.array(indices, np.float64)[values.astype(np.int64)] if self.classes else values

    def answers_in(self, dataset: Dataset, vectors: Floats, fold: Fold) -> Floats:
        """For the fold's test rows. A regressor's values get the mean and the spread of the fold's training labels."""
        answers, (train, test) = self.answers(dataset, vectors), fold.outer
        if self.classes:
            return answers[test]
        (mean, spread), (location, scale) = location_and_scale(answers[train]), target_scale(dataset, train)
        return np.asarray((answers[test] - mean) / spread * scale + location)


class _Regressions(NamedTuple):
    """Of the labels, and of what the start adds to them, for vectors less `centre`."""

    centre: Floats
    weights: Floats  # 2 × columns × classes
    bias: Floats  # 2 × classes

    def scores(self, vectors: Floats) -> Floats:
        """2 × clips × classes."""
        return np.asarray((vectors - self.centre) @ self.weights + self.bias[:, None])


def adapt(trainer: Trainer, start: Start, fold: Fold, alone: Outcome) -> Outcome:
    dataset, trainer = trainer.dataset, trainer if alone.augmented else replace(trainer, copies=None)
    if (width := sum(matrix.shape[1] for matrix in trainer.matrices.values())) != len(start.model.weights):
        raise InputError(f"--init: {start.name} takes vectors of {len(start.model.weights)} values, not of {width}")
    weights, (location, scale) = start.weights(dataset), target_scale(dataset, fold.outer.train)
    classes, rows, values = len(dataset.classes), fold.inner_test_rows, dataset.targets / scale - location / scale
    labels = (values[:, None] == np.arange(classes) if classes else values[:, None]).astype(np.float32)

    def vectors(rows: Ints) -> Floats:
        return np.concatenate([matrix[rows] for matrix in trainer.matrices.values()], axis=1)

    def regressions(rows: Ints, penalties: Sequence[float]) -> list[_Regressions]:
        return _regress(trainer, rows, labels[rows], vectors(rows) @ weights, weights, penalties)

    by_split = [[own.scores(vectors(test)) for own in regressions(train, _PENALTIES)] for train, test in fold.inner]
    held_out = np.concatenate(by_split, axis=2)  # penalties × 2 × clips × classes
    errors, trusts = zip(*(_trust(dataset, rows, labels[rows] - own, added) for own, added in held_out), strict=True)
    best = int(np.argmin(errors))
    if not (trust := trusts[best]):
        return replace(alone, trust=0.0, alone=alone.prediction)
    shares, to_outputs = np.array([1, trust]), pair_signs(classes) if classes else np.array([[scale]])
    outputs = np.tensordot(shares, held_out[best], 1) @ to_outputs + location
    rule = calibrated_rule(trainer, outputs, fold) if classes else DecisionRule(0)
    ((centre, *parts),) = regressions(fold.outer.train, [_PENALTIES[best]])
    final, bias = (np.tensordot(shares, part, 1) @ to_outputs for part in parts)
    model = LinearModel(Scaler(centre, np.ones_like(centre)), final, bias + location, rule)
    inner = replace(rule, threshold=None).apply(outputs)
    return replace(
        alone,
        inner_score=trainer.metric(dataset.targets[rows], trainer.metric.answers(inner), classes),
        C=1 / (_PENALTIES[best] * len(centre)),
        prediction=model.predict(vectors(fold.outer.test)),
        model=model,
        threshold=rule.threshold,
        held_out=inner,
        trust=trust,
        alone=alone.prediction,
    )


def _regress(
    trainer: Trainer, rows: Ints, labels: Floats, scores: Floats, start: Floats, penalties: Sequence[float]
) -> list[_Regressions]:
    """`scores` are those that the weights `start` give for `rows`."""
    scalers, whitening = trainer.normalisation(rows)
    scaler, scaled = Scaler.joined(scalers.values()), joined_blocks(trainer.scaled(rows, scalers))
    scaled = whitening.training_rows(rows, scaled) if whitening else scaled
    targets, fitted = np.column_stack([labels, scores - scaler.mean @ start]), []
    for penalty in penalties:
        ridge = Ridge(penalty * scaled.shape[1]).fit(scaled, targets, _balance(trainer.dataset, rows))
        weights = whitening.fold_into(ridge.coef_.T) if whitening else ridge.coef_.T
        (own, imitated), bias = np.split(scaler.factor[:, None] * weights, 2, axis=1), ridge.intercept_.reshape(2, -1)
        fitted.append(_Regressions(scaler.mean, np.array([own, start - imitated]), bias * [[1], [-1]]))
    return fitted


def _trust(dataset: Dataset, rows: Ints, errors: Floats, added: Floats) -> tuple[float, float]:
    """From the held-out `errors` of the labels' own regression: the squared error that remains, and the trust."""
    added = added - added.mean(axis=1, keepdims=True) * bool(dataset.classes)  # only differences decide a class
    balance = _balance(dataset, rows)
    gains = balance * (errors * added).sum(axis=1)
    by_unit = (
        np.bincount(dataset.groups[rows] - dataset.groups.min(), gains) if dataset.labels_belong_to_speakers else gains
    )
    is_clear = gains.sum() > _CLEAR * np.linalg.norm(by_unit)
    trust = float(gains.sum() / (balance @ np.square(added).sum(axis=1))) if is_clear else 0.0
    return float(balance @ np.square(errors - trust * added).sum(axis=1)), trust


def _balance(dataset: Dataset, rows: Ints) -> Floats:
    """The weight of each clip, with which all classes count alike."""
    _, classes, sizes = np.unique(dataset.targets[rows], return_inverse=True, return_counts=True)
    return np.asarray(len(rows) / len(sizes) / sizes[classes] if dataset.classes else np.ones(len(rows)), np.float32)
