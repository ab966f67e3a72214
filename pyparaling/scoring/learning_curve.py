"""`--learning-curve`: the score when each fold trains on fewer speakers, and on fewer clips of the same speakers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.results import CurvePoint
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.selection import Outcome
from pyparaling.scoring.splitters import Fold, nested_fold
from pyparaling.scoring.systems import Outcomes
from pyparaling.scoring.training import target_scale

_SHARES = (1 / 8, 1 / 4, 1 / 2)


def learning_curve(
    scorer: Scorer, full: Outcomes, again: Callable[[Sequence[Fold]], Outcomes], seed: int
) -> list[CurvePoint]:
    """The test clips stay the same. A point is left out if some fold would lose a class, or no fold would shrink."""
    dataset, folds, points = scorer.dataset, scorer.plan.folds, list[CurvePoint]()

    def point(fewer: str, share: float, trained: list[Ints], outcomes: Outcomes) -> CurvePoint:
        if not dataset.classes:  # the scorer knows the mean labels of the whole training sets
            outcomes = [_moved(dataset, *own) for own in zip(outcomes, trained, whole, strict=True)]
        score, loss = scorer.score(outcomes), scorer.paired_test(full, outcomes)
        speakers = np.mean([len(np.unique(dataset.groups[rows])) for rows in scorer.of_scored_folds(trained)])
        clips = np.mean(list(map(len, scorer.of_scored_folds(trained))))
        return CurvePoint(fewer, share, round(speakers), round(clips), score.score, score.interval, loss.interval)

    whole = [fold.outer.train for fold in folds]
    for fewer in ("speakers", "clips") if dataset.knows_speakers(np.flatnonzero(dataset.labelled)) else ("clips",):
        larger, own = whole, [point(fewer, 1, whole, full)]
        for share in reversed(_SHARES):
            trained = [_subset(dataset, rows, fewer, share, seed + number) for number, rows in enumerate(whole)]
            if sum(map(len, trained)) == sum(map(len, larger)) or not all(
                map(partial(_suffices, dataset), trained, whole)
            ):
                break
            smaller = [
                nested_fold(dataset, f.name, rows, f.outer.test, seed) for f, rows in zip(folds, trained, strict=True)
            ]
            own.append(point(fewer, share, trained, again(smaller)))
            larger = trained
        points += reversed(own) if len(own) > 1 else []
    return points


def _moved(dataset: Dataset, outcome: Outcome, trained: Ints, whole: Ints) -> Outcome:
    shift = target_scale(dataset, whole)[0] - target_scale(dataset, trained)[0]
    return replace(outcome, prediction=outcome.prediction._replace(values=outcome.prediction.values + shift))


def _subset(dataset: Dataset, rows: Ints, fewer: str, share: float, seed: int) -> Ints:
    """Classes keep their shares, and with fewer clips so do the speakers, none of whom is lost."""
    random, groups = np.random.default_rng(seed), dataset.groups[rows]
    classes = dataset.targets[rows] * bool(dataset.classes)
    if fewer == "speakers":
        speakers, first_rows = np.unique(groups, return_index=True)
        strata = classes[first_rows] * dataset.labels_belong_to_speakers
        return rows[np.isin(groups, speakers[_sample(strata, share, random)])]
    kept = _sample(classes, share, random, groups)
    if dataset.knows_speakers(rows):
        kept = np.union1d(kept, np.unique(groups, return_index=True)[1][~np.isin(np.unique(groups), groups[kept])])
    return rows[np.sort(kept)]


def _sample(strata: Floats, share: float, random: np.random.Generator, order: Ints | None = None) -> Ints:
    """A share of each stratum's positions, evenly spaced when they are sorted by `order`."""
    chosen = []
    for stratum in np.unique(strata):
        members = random.permutation(np.flatnonzero(strata == stratum))
        members = members if order is None else members[np.argsort(order[members], kind="stable")]
        count = math.ceil(share * len(members))
        chosen.append(members[((np.arange(count) + random.random()) * len(members) / count).astype(np.int64)])
    return np.concatenate(chosen)


def _suffices(dataset: Dataset, rows: Ints, whole: Ints) -> bool:
    """The inner splits need two speakers, and two clips of each class."""
    _, sizes = np.unique(dataset.targets[rows] * bool(dataset.classes), return_counts=True)
    has_classes = not dataset.classes or len(sizes) == len(np.unique(dataset.targets[whole]))
    return has_classes and sizes.min() > 1 and len(np.unique(dataset.groups[rows])) > 1
