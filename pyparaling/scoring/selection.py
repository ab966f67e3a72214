"""Model selection in one fold: choose C in the inner splits, calibrate, train on all training rows, and predict."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.runtime.jobs import tracked_map
from pyparaling.scoring.dataset import Dataset, speaker_means
from pyparaling.scoring.head import C_VALUES, Blocks, learned_pairs
from pyparaling.scoring.metrics import ACCURACY, F1, SIGNIFICANCE, UAR, main_metric, metrics_for
from pyparaling.scoring.model import (
    DecisionRule,
    Model,
    Prediction,
    Threshold,
    apply_threshold,
    class_pairs,
    pair_signs,
    vote,
)
from pyparaling.scoring.splitters import Fold
from pyparaling.scoring.statistics import Statistics
from pyparaling.scoring.training import Trainer, joined_blocks
from pyparaling.settings.scoring import ScoreSettings

# Multi-condition training is held back if it clearly costs more than this share of the metric's highest value.
_TOLERATED_LOSS = 0.015
_TOLERATED_SHARE_OF_LEAD = 0.25  # over chance; a larger loss need not be clear
_CERTAIN = (20.0, 0.0)  # the sigmoid of a pair whose one class training lacks, so that it is never predicted
_UNCALIBRATED = (3.0, 0.0)  # without held-out clips, a clip on the margin gets 95%
_OFFSET_PENALTY = 0.5  # against a weight of one for each speaker
_LEAST_SLOPE = 0.01  # a negative one would reverse the head's answer, on nothing but chance in the held-out clips
_NEWTON_STEPS = 50
_BY_SIZE = (ACCURACY, F1)  # these reward a lean towards the large classes
_PRIOR_WEIGHTS = (1.0, 0.75, 0.5, 0.25, 0.0)  # of the classes' shares in training; a tie goes to the first
_THRESHOLDS = sorted((step / 20 for step in range(1, 20)), key=lambda value: abs(value - 0.5))


@dataclass(frozen=True)
class Outcome:
    """Of one choice of blocks in one fold."""

    system: str
    blocks: Blocks  # none for a fusion
    inner_score: float
    C: float | None  # None for a fusion
    prediction: Prediction  # of the fold's test rows
    model: Model | None  # kept only where there was one choice, since a study has hundreds
    threshold: Threshold | None = None
    held_out: Prediction | None = None  # of the fold's inner test rows; kept for the best choice, and for an AUC
    sign: int = 1  # of the metric of the inner score
    augmented: bool | None = None  # None if there were no degraded copies
    trust: float | None = None  # with `--init`: the weight of the start
    alone: Prediction | None = None  # with `--init`: from the labels alone
    members: "Sequence[Outcome]" = ()  # of a fusion

    @property
    def merit(self) -> tuple[float, int]:
        """A tie goes to fewer blocks, and then to the first."""
        return round(self.sign * self.inner_score, 9), -len(self.blocks)

    @property
    def parts(self) -> "Sequence[Outcome]":
        """One for each system that it uses."""
        return self.members or [self]


class _Tuned(NamedTuple):
    score: float
    C: float
    rule: DecisionRule
    outputs: Floats  # for the inner test rows

    @property
    def held_out(self) -> Prediction:
        return replace(self.rule, threshold=None).apply(self.outputs)


def run_folds(
    system: str, trainer: Trainer, folds: Sequence[Fold], choices: Sequence[Blocks], threads: int, title: str
) -> list[list[Outcome]]:
    """By fold, then by choice. The threads share the folds, or else the choices."""
    with quiet_solvers():
        if len(folds) > 2 or (len(folds) == 2 and len(choices) == 1):
            return list(tracked_map(lambda fold: _run_fold(system, trainer, fold, choices, 1), folds, threads, title))
        return [_run_fold(system, trainer, fold, choices, threads) for fold in folds]


def _run_fold(system: str, trainer: Trainer, fold: Fold, choices: Sequence[Blocks], threads: int) -> list[Outcome]:
    tuned, augmented = _tune(trainer, fold, choices, threads), None
    if trainer.copies:
        plain_trainer = replace(trainer, copies=None)
        plain = _tune(plain_trainer, fold, choices, threads)
        augmented = not _should_hold_back(trainer, fold, tuned[0], plain[0])
        if not augmented:
            trainer, tuned = plain_trainer, plain
    model, outcomes = None, []
    if len(choices) == 1:
        model = trainer.model(fold.outer.train, tuned[0].C, tuned[0].rule)
        predictions = [
            model.predict(joined_blocks({name: own[fold.outer.test] for name, own in trainer.matrices.items()}))
        ]
    else:
        outputs = trainer.outputs(
            fold.outer, {own: [best.C] for own, best in zip(choices, tuned, strict=True)}, threads
        )
        predictions = [best.rule.apply(own[:, 0]) for best, own in zip(tuned, outputs, strict=True)]
    for blocks, best, prediction in zip(choices, tuned, predictions, strict=True):
        validated = best.rule.threshold, None, trainer.metric.sign, augmented
        outcomes.append(Outcome(system, blocks, best.score, best.C, prediction, model, *validated))
    winner, is_ranked = best_of(outcomes), trainer.settings.positive is not None or trainer.metric.ranks is not None
    pairs = zip(outcomes, tuned, strict=True)
    return [replace(own, held_out=best.held_out) if is_ranked or own is winner else own for own, best in pairs]


def best_of(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=lambda outcome: outcome.merit)


def _tune(trainer: Trainer, fold: Fold, choices: Sequence[Blocks], threads: int) -> list[_Tuned]:
    dataset, classes, metric = trainer.dataset, trainer.head.classes, trainer.metric
    by_split = [trainer.outputs(split, dict.fromkeys(choices, C_VALUES), threads) for split in fold.inner]
    targets, tuned = dataset.targets[fold.inner_test_rows], []
    for parts in zip(*by_split, strict=True):
        held_out = np.concatenate(parts)
        answers = vote(held_out, classes) if metric.ranks is None else held_out @ pair_signs(classes)[metric.ranks]
        # The vote weighs all classes alike, so only the UAR can judge it. The lean to large classes is chosen later.
        scores = [(UAR if metric in _BY_SIZE else metric)(targets, column, classes) for column in answers.T]
        # In a tie, a larger C does better. All scores below zero tie, or a regressor would shrink its predictions just
        # when it has left out the speaker whom it would get right.
        best = len(scores) - 1 - int((metric.sign * np.round(scores[::-1], 9).clip(0)).argmax())
        rule = calibrated_rule(trainer, held_out[:, best], fold) if classes else DecisionRule(classes)
        own = _Tuned(scores[best], C_VALUES[best], rule, held_out[:, best].copy())
        tuned.append(own._replace(score=metric(targets, own.held_out.values, classes)) if metric in _BY_SIZE else own)
    return tuned


def calibrated_rule(trainer: Trainer, outputs: Floats, fold: Fold) -> DecisionRule:
    """From the head's `outputs` for the rows that the inner splits held out."""
    dataset, settings, classes = trainer.dataset, trainer.settings, len(trainer.dataset.classes)
    rows = fold.inner_test_rows
    by_split = [learned_pairs(classes, dataset.targets[split.train]) for split in fold.inner]
    learned = np.repeat(by_split, [len(split.test) for split in fold.inner], axis=0)
    sigmoids = fit_sigmoids(np.where(learned, outputs, np.nan), dataset.targets[rows], dataset.groups[rows], classes)
    sigmoids[~learned_pairs(classes, dataset.targets[fold.outer.train])] = _CERTAIN
    rule = DecisionRule(classes, sigmoids, by_vote=settings.decision == "svm" and settings.positive is None)
    if (metric := trainer.metric) in _BY_SIZE:
        sizes = np.bincount(dataset.targets[fold.outer.train].astype(np.int64), minlength=classes)
        priors = np.outer(np.log(np.maximum(sizes, 1)) @ pair_signs(classes), [0, 1])
        rules = [replace(rule, sigmoids=sigmoids + weight * priors) for weight in _PRIOR_WEIGHTS]
        rule = max(rules, key=lambda own: metric(dataset.targets[rows], own.apply(outputs).values, classes))
    if settings.positive is None:
        return rule
    return replace(rule, threshold=validated_threshold(dataset, settings, rows, rule.apply(outputs).evidence))


def validated_threshold(dataset: Dataset, settings: ScoreSettings, rows: Ints, posteriors: Floats) -> Threshold:
    """From the held-out `posteriors` of `rows`."""
    positive, metric = dataset.classes.index(settings.positive), main_metric(dataset.classes, settings)

    def threshold(posteriors: Floats, targets: Floats) -> float:
        if metric not in _BY_SIZE or settings.sensitivity:
            return choose_threshold(posteriors[:, positive], targets == positive, settings.sensitivity)
        classes = len(dataset.classes)
        return max(
            _THRESHOLDS, key=lambda own: metric(targets, 1.0 * apply_threshold(posteriors, positive, own), classes)
        )

    for_clips = for_speakers = threshold(posteriors, dataset.targets[rows])
    if dataset.labels_belong_to_speakers:
        first, means = speaker_means(posteriors, dataset.label_owners[rows])
        for_speakers = threshold(means, dataset.targets[rows][first])
    return Threshold(positive, for_clips, for_speakers)


def _should_hold_back(trainer: Trainer, fold: Fold, augmented: _Tuned, plain: _Tuned) -> bool:
    """By clean held-out clips. Robustness is worth much of the lead over chance, so it is kept if that lead is."""
    dataset, rows = trainer.dataset, fold.inner_test_rows
    statistics = Statistics(dataset.targets[rows], np.arange(len(rows)), len(dataset.classes))
    metric = metrics_for(statistics.classes)[0]
    chance = statistics.chance(metric)
    before, after = (statistics.score(metric, tuned.held_out.values) for tuned in (plain, augmented))
    if statistics.interval(metric, augmented.held_out.values)[0] <= chance and after < metric.highest:
        return True
    if before - after <= _TOLERATED_LOSS * metric.highest:
        return False
    is_large = before - after > _TOLERATED_SHARE_OF_LEAD * (before - chance)
    return (
        is_large or statistics.permutation_test(metric, plain.held_out.values, augmented.held_out.values) < SIGNIFICANCE
    )


@contextmanager
def quiet_solvers() -> Iterator[None]:
    """Their steps are capped on purpose, and tiny folds are no sign of a regression target."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


def fit_sigmoids(outputs: Floats, targets: Floats, speakers: Ints, classes: int) -> Floats:
    """Pairs × (slope, offset), from clips × pairs of outputs on clips that the head was not trained on.

    An output is NaN where that head had not learned both classes of the pair.
    All pairs share one slope. A pair's own would rest on a few speakers if one class has few, and when it falls to
    zero by chance, that class is hardly ever predicted. The offsets undo the head's lean towards large classes.
    """
    pairs, labels = class_pairs(classes), targets.astype(np.int64)
    rows, pair_of = np.nonzero((pair_signs(classes) != 0)[labels] & ~np.isnan(outputs))
    sides = (labels[rows] != pairs[pair_of, 0]).astype(np.int64)
    sizes = np.bincount(2 * pair_of + sides, minlength=2 * len(pairs)).reshape(-1, 2)
    if not (kept := sizes.min(axis=1)[pair_of] > 0).any() or not np.nanstd(outputs):
        return np.tile(_UNCALIBRATED, (len(pairs), 1))
    inputs, pair_of, sides = outputs[rows, pair_of][kept], pair_of[kept], sides[kept]
    # Platt's soft targets, by the smaller class on both sides, so that neither gains from its size.
    doubt = 1 / (sizes.min(axis=1)[pair_of] + 2)
    wanted = np.where(sides, doubt, 1 - doubt)
    speaker_counts = np.array([len(np.unique(speakers[labels == label])) for label in range(classes)])
    weights = speaker_counts[pairs].min(axis=1)[pair_of] / sizes[pair_of, sides]
    spread = float(inputs.std()) or 1.0
    inputs = inputs.astype(np.float64) / spread

    def loss(parameters: Floats) -> float:
        logits, offsets = parameters[0] * inputs + parameters[1:][pair_of], parameters[1:]
        entropies = np.maximum(logits, 0) + np.log(1 + np.exp(-np.abs(logits))) - wanted * logits
        return float(weights @ entropies + _OFFSET_PENALTY / 2 * offsets @ offsets)

    # Newton's method. Each offset meets only the slope, so the step needs no matrix.
    found = np.append(_UNCALIBRATED[0], np.zeros(len(pairs)))
    before = loss(found)
    for _ in range(_NEWTON_STEPS):
        shares = 1 / (1 + np.exp(-(found[0] * inputs + found[1:][pair_of]).clip(-50, 50)))
        errors, bends = weights * (shares - wanted), weights * shares * (1 - shares)
        pulls = np.bincount(pair_of, errors, len(pairs)) + _OFFSET_PENALTY * found[1:]
        own = np.bincount(pair_of, bends, len(pairs)) + _OFFSET_PENALTY
        mixed = np.bincount(pair_of, bends * inputs, len(pairs))
        change = (mixed @ (pulls / own) - errors @ inputs) / max(bends @ inputs**2 - mixed @ (mixed / own), 1e-12)
        change = max(change, _LEAST_SLOPE - found[0])
        step = np.append(change, -(pulls + mixed * change) / own)
        while (after := loss(found + step)) > before:
            step /= 2
        found = found + step
        if before - after <= 1e-5 * before:
            break
        before = after
    return np.stack([np.full(len(pairs), found[0] / spread), found[1:]], axis=1)


def choose_threshold(posteriors: Floats, is_positive: Bools, sensitivity: float | None) -> float:
    """The highest that is expected to reach `sensitivity`, or else one at which sensitivity equals specificity.

    That point moves far less with a small sample than the one with the largest sum of the two.

    >>> choose_threshold(np.array([0.1, 0.2, 0.4, 0.9]), np.array([False, False, True, True]), None)
    0.3
    """
    positives, negatives = np.sort(posteriors[is_positive]), np.sort(posteriors[~is_positive])
    if not len(positives) or not len(negatives):
        return 0.5
    values = np.unique(posteriors)
    candidates = (np.r_[0, values] + np.r_[values, 1]) / 2
    missed, passed = np.searchsorted(positives, candidates), np.searchsorted(negatives, candidates)
    if sensitivity is None:
        best = int(np.abs(missed / len(positives) - (1 - passed / len(negatives))).argmin())
    else:  # a new positive falls below the k-th lowest of n with a chance of k / (n + 1)
        allowed = max(int((1 - sensitivity) * (len(positives) + 1) + 1e-9) - 1, 0)
        best = int(np.flatnonzero(missed <= allowed)[-1]) if missed[0] <= allowed else 0
    return round(float(candidates[best]), 9)
