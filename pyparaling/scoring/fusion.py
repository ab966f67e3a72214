"""Fusion: the mean of several systems' posteriors or values, whose members each fold chooses in its inner splits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyparaling.runtime.arrays import Ints
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import main_metric
from pyparaling.scoring.model import DecisionRule, FusedModel, LinearModel, Prediction, location_and_scale
from pyparaling.scoring.results import FUSION
from pyparaling.scoring.selection import Outcome, validated_threshold
from pyparaling.scoring.splitters import Fold
from pyparaling.scoring.systems import ScoredSystem
from pyparaling.settings.scoring import ScoreSettings


def as_rival(scored: ScoredSystem, dataset: Dataset, folds: Sequence[Fold], settings: ScoreSettings) -> ScoredSystem:
    """Its choices were made by the SVMs' vote. A fusion is scored after calibration, which would pass for its gain."""
    metric, entries = main_metric(dataset.classes, settings), []
    for fold, own in zip(folds, scored.best(), strict=True):
        assert own.held_out
        score = metric(dataset.targets[fold.inner_test_rows], metric.answers(own.held_out), len(dataset.classes))
        entries.append(replace(own, inner_score=score))
    return replace(scored, entries=entries)


def fuse(first: Outcome, pool: Sequence[Outcome], dataset: Dataset, fold: Fold, settings: ScoreSettings) -> Outcome:
    """`first` is the best single system of `pool`, and is returned if no fusion with it scores higher.

    Members join one at a time, for as long as the squared error falls. That error is steadier than the metric, and
    keeps out a weak system that would change a few decisions by luck. The metric then chooses among those steps.
    """
    rows, rule = fold.inner_test_rows, DecisionRule(len(dataset.classes))
    metric, best, chosen = main_metric(dataset.classes, settings), first, {first.system}

    def held_out(names: set[str]) -> Prediction:
        return rule.fuse(own.held_out for own in pool if own.system in names and own.held_out)

    def error(names: set[str]) -> float:
        return _squared_error(dataset, rows, held_out(names))

    while longer := [chosen | {own.system} for own in pool if own.system not in chosen]:
        if error(step := min(longer, key=error)) >= error(chosen) - 1e-9:
            break
        chosen, inner = step, held_out(step)
        score = metric(dataset.targets[rows], metric.answers(inner), rule.classes)
        members = [own for own in pool if own.system in chosen]
        fused = Outcome(FUSION, (), score, None, inner, None, None, inner, metric.sign, members=members)
        best = fused if fused.merit[0] > best.merit[0] else best
    if not best.members or not best.held_out:
        return best
    if settings.positive is not None:
        rule = replace(rule, threshold=validated_threshold(dataset, settings, rows, best.held_out.evidence))
    heads = [own.model for own in best.members if isinstance(own.model, LinearModel)]
    return replace(
        best,
        prediction=rule.fuse(own.prediction for own in best.members),
        model=FusedModel(heads, rule) if len(heads) == len(best.members) else None,
        threshold=rule.threshold,
        augmented=max((own.augmented for own in best.members if own.augmented is not None), default=None),
    )


def _squared_error(dataset: Dataset, rows: Ints, prediction: Prediction) -> float:
    """For classes it is Brier's score, with the same weight for each class."""
    targets = dataset.targets[rows]
    if not dataset.classes:
        scale = location_and_scale(targets)[1]
        return float(np.square(prediction.values / scale - targets / scale).mean())
    labels = targets.astype(np.int64)
    errors = np.square(prediction.evidence - np.eye(len(dataset.classes))[labels]).sum(axis=1)
    return float(np.average(errors, weights=1 / np.bincount(labels)[labels]))
