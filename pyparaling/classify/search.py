"""For each fold and each set of blocks: choose C in the inner rounds, then train and predict."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.jobs import thread_map, tracked_map
from pyparaling.classify.calibration import fit_sigmoids, posteriors
from pyparaling.classify.folds import Fold, Round
from pyparaling.classify.scaling import Scaler
from pyparaling.classify.scores import main_score
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.svm import COSTS, Linear, Trainer, averaged, decide
from pyparaling.classify.task import Task

Blocks = tuple[str, ...]


class Outcome(NamedTuple):
    """Of one set of blocks in one fold."""

    blocks: Blocks
    inner_score: float
    cost: float
    predicted: Floats
    posteriors: Floats | None


class Fitted(NamedTuple):
    inner_score: float
    cost: float
    scalers: dict[str, Scaler]
    linear: Linear
    sigmoids: Floats | None


@dataclass(frozen=True)
class Search:
    task: Task
    settings: ScoreSettings
    matrices: Mapping[str, Floats]  # by block: clips × width
    gains: Mapping[str, float] | None = None  # by block, applied after scaling

    def outcomes(
        self, folds: Sequence[Fold], choices: Sequence[Blocks], threads: int, title: str
    ) -> list[list[Outcome]]:
        """By fold, then by choice. Threads share whichever there are many of."""
        with quiet_solvers():
            if len(folds) > 2:
                return list(tracked_map(lambda fold: self._fold(fold, choices, 1), folds, threads, title))
            return [self._fold(fold, choices, threads) for fold in folds]

    def fit(self, fold: Fold, choices: Sequence[Blocks], threads: int) -> list[Fitted]:
        classes = len(self.task.classes)
        calibrating = self.settings.decision == "posterior" and classes > 0
        by_round = [self._inner(inner, choices, threads, calibrating) for inner in fold.inner]
        targets = self.task.targets[np.concatenate([inner.test for inner in fold.inner])]
        chosen = []
        for parts in zip(*by_round, strict=True):
            held_out = np.concatenate(parts)
            predicted = decide(held_out, classes) if calibrating else held_out
            scores = [main_score(targets, column, classes) for column in predicted.T]
            best = int(np.argmax(scores))
            sigmoids = fit_sigmoids(held_out[:, best], targets, classes) if calibrating else None
            chosen.append((scores[best], COSTS[best], sigmoids))
        wanted = [(blocks, [cost]) for blocks, (_, cost, _) in zip(choices, chosen, strict=True)]
        scalers, models = self._train(fold.outer.train, wanted, threads)
        return [
            Fitted(score, cost, scalers, model, sigmoids)
            for (score, cost, sigmoids), model in zip(chosen, models, strict=True)
        ]

    def _fold(self, fold: Fold, choices: Sequence[Blocks], threads: int) -> list[Outcome]:
        fits, classes = self.fit(fold, choices, threads), len(self.task.classes)
        tested, outcomes = self._scaled(fold.outer.test, fits[0].scalers), []
        for blocks, fit in zip(choices, fits, strict=True):
            predicted, shares = predict(fit.linear.outputs(tested)[:, 0], fit.sigmoids, classes)
            outcomes.append(Outcome(blocks, fit.inner_score, fit.cost, predicted, shares))
        return outcomes

    def _inner(self, inner: Round, choices: Sequence[Blocks], threads: int, keep_outputs: bool) -> list[Floats]:
        """For each choice: clips × costs of predictions, or of the outputs behind them."""
        scalers, models = self._train(inner.train, [(blocks, COSTS) for blocks in choices], threads)
        tested = self._scaled(inner.test, scalers)
        outputs = (model.outputs(tested) for model in models)
        return [part if keep_outputs else decide(part, len(self.task.classes)) for part in outputs]

    def _train(
        self, rows: Ints, wanted: Sequence[tuple[Blocks, Sequence[float]]], threads: int
    ) -> tuple[dict[str, Scaler], list[Linear]]:
        scalers = {name: self._scaler(name, rows) for name in self.matrices}
        repeats = []
        for sample in self._samples(rows):
            trainer = Trainer(self._scaled(sample, scalers), self.task.targets[sample], len(self.task.classes))
            repeats.append(list(_each(lambda pair, trainer=trainer: trainer.fit(*pair), wanted, threads)))
        return scalers, [averaged(models) for models in zip(*repeats, strict=True)]

    def _scaler(self, name: str, rows: Ints) -> Scaler:
        gain = np.float32(self.gains[name] if self.gains else 1)
        if self.settings.scale == "speaker":  # the matrices come scaled
            zeros = np.zeros(self.matrices[name].shape[1], np.float32)
            return Scaler(zeros, zeros + gain)
        scaler = Scaler.of(self.matrices[name][rows])
        return Scaler(scaler.mean, scaler.factor * gain)

    def _scaled(self, rows: Ints, scalers: Mapping[str, Scaler]) -> dict[str, Floats]:
        return {name: scaler.apply(self.matrices[name][rows]) for name, scaler in scalers.items()}

    def _samples(self, rows: Ints) -> Iterator[Ints]:
        if self.settings.balance != "downsample" or not self.task.classes:
            yield rows
            return
        members = [rows[self.task.targets[rows] == target] for target in np.unique(self.task.targets[rows])]
        for repeat in range(self.settings.repeats):
            random = np.random.default_rng([self.settings.seed, repeat])
            yield np.sort(np.concatenate([random.permutation(own)[: min(map(len, members))] for own in members]))


def predict(outputs: Floats, sigmoids: Floats | None, classes: int) -> tuple[Floats, Floats | None]:
    if sigmoids is None:
        return decide(outputs, classes), None
    shares = posteriors(outputs, sigmoids, classes)
    return shares.argmax(axis=1), shares


@contextmanager
def quiet_solvers() -> Iterator[None]:
    """Their steps are capped on purpose, and tiny folds are no sign of a regression target."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


def _each(function: Callable[..., Any], items: Iterable[Any], threads: int) -> Iterator[Any]:
    return thread_map(function, items, threads) if threads > 1 else map(function, items)
