"""Model selection in one fold: choose C in the inner splits, calibrate, train on all training rows, and predict."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.runtime.jobs import tracked_map
from pyparaling.scoring.dataset import speaker_means
from pyparaling.scoring.head import C_VALUES, Blocks, learned_pairs
from pyparaling.scoring.metrics import SIGNIFICANCE, metrics_for
from pyparaling.scoring.model import DecisionRule, LinearModel, Prediction, Threshold, class_pairs, pair_signs, vote
from pyparaling.scoring.splitters import Fold
from pyparaling.scoring.statistics import Statistics
from pyparaling.scoring.training import Trainer, joined_blocks

# Multi-condition training is held back if it clearly costs more than this share of the metric's highest value.
_TOLERATED_LOSS = 0.015
_TOLERATED_SHARE_OF_LEAD = 0.25  # over chance; a larger loss need not be clear
_CERTAIN = (20.0, 0.0)  # the sigmoid of a pair whose one class training lacks, so that it is never predicted
_UNCALIBRATED = (3.0, 0.0)  # without held-out clips, a clip on the margin gets 95%
_OFFSET_PENALTY = 0.5  # against a weight of one for each speaker
_LEAST_SLOPE = 0.01  # a negative one would reverse the head's answer, on nothing but chance in the held-out clips
_NEWTON_STEPS = 50


@dataclass(frozen=True)
class Outcome:
    """Of one choice of blocks in one fold."""

    blocks: Blocks
    inner_score: float
    C: float
    prediction: Prediction  # of the fold's test rows
    augmented: bool | None  # None if there were no degraded copies
    model: LinearModel | None  # kept only where there was one choice, since a study has hundreds
    threshold: Threshold | None = None
    held_out: Prediction | None = None  # of the fold's inner test rows; kept only for `--by` and `--positive`
    trust: float | None = None  # with `--init`: the weight of the start
    alone: Prediction | None = None  # with `--init`: from the labels alone


class _Tuned(NamedTuple):
    score: float
    C: float
    rule: DecisionRule
    outputs: Floats  # for the inner test rows

    @property
    def held_out(self) -> Prediction:
        return replace(self.rule, threshold=None).apply(self.outputs)


def run_folds(
    trainer: Trainer, folds: Sequence[Fold], choices: Sequence[Blocks], threads: int, title: str
) -> list[list[Outcome]]:
    """By fold, then by choice. The threads share the folds, or else the choices."""
    with quiet_solvers():
        if len(folds) > 2 or (len(folds) == 2 and len(choices) == 1):
            return list(tracked_map(lambda fold: _run_fold(trainer, fold, choices, 1), folds, threads, title))
        return [_run_fold(trainer, fold, choices, threads) for fold in folds]


def _run_fold(trainer: Trainer, fold: Fold, choices: Sequence[Blocks], threads: int) -> list[Outcome]:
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
        threshold = best.rule.threshold
        held_out = best.held_out if trainer.settings.by or threshold else None
        outcomes.append(Outcome(blocks, best.score, best.C, prediction, augmented, model, threshold, held_out))
    return outcomes


def _tune(trainer: Trainer, fold: Fold, choices: Sequence[Blocks], threads: int) -> list[_Tuned]:
    dataset, classes = trainer.dataset, trainer.head.classes
    by_split = [trainer.outputs(split, dict.fromkeys(choices, C_VALUES), threads) for split in fold.inner]
    metric, targets, tuned = metrics_for(classes)[0], dataset.targets[fold.inner_test_rows], []
    for parts in zip(*by_split, strict=True):
        held_out = np.concatenate(parts)
        scores = [metric(targets, column, classes) for column in vote(held_out, classes).T]
        # In a tie, a larger C does better. All scores below zero tie, or a regressor would shrink its predictions just
        # when it has left out the speaker whom it would get right.
        best = len(scores) - 1 - int(np.round(scores[::-1], 9).clip(0).argmax())
        rule = calibrated_rule(trainer, held_out[:, best], fold) if classes else DecisionRule(classes)
        tuned.append(_Tuned(scores[best], C_VALUES[best], rule, held_out[:, best].copy()))
    return tuned


def calibrated_rule(trainer: Trainer, outputs: Floats, fold: Fold) -> DecisionRule:
    """From the head's `outputs` for the rows that the inner splits held out."""
    dataset, settings, classes = trainer.dataset, trainer.settings, len(trainer.dataset.classes)
    rows = fold.inner_test_rows
    by_split = [learned_pairs(classes, dataset.targets[split.train]) for split in fold.inner]
    learned = np.repeat(by_split, [len(split.test) for split in fold.inner], axis=0)
    sigmoids = fit_sigmoids(np.where(learned, outputs, np.nan), dataset.targets[rows], dataset.groups[rows], classes)
    sigmoids[~learned_pairs(classes, dataset.targets[fold.outer.train])] = _CERTAIN
    if settings.positive is None:
        return DecisionRule(classes, sigmoids, by_vote=settings.decision == "svm")
    rule = DecisionRule(classes, sigmoids)
    positive, posteriors = dataset.classes.index(settings.positive), rule.apply(outputs).evidence
    is_positive = dataset.targets[rows] == positive
    for_clips = for_speakers = choose_threshold(posteriors[:, positive], is_positive, settings.sensitivity)
    if dataset.labels_belong_to_speakers:
        first, means = speaker_means(posteriors, dataset.label_owners[rows])
        for_speakers = choose_threshold(means[:, positive], is_positive[first], settings.sensitivity)
    return replace(rule, threshold=Threshold(positive, for_clips, for_speakers))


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
