"""Whether the voice adds anything to the `--by` columns, such as age and sex.

In each fold, one linear model learns from the columns, and a second from the columns and the classifier's scores. The
scores that it learns from are those of the inner folds, which are as uncertain as those of new speakers.
A linear model may miss what the columns tell together, and the voice may tell just that. So the audit's forest learns
from the columns too, and the voice must beat the better of the two.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from pyparaling.data.columns import column_cells
from pyparaling.diagnostics.breakdown import numbers_in
from pyparaling.diagnostics.measurements import forest_estimator, linear_estimator, linear_scores, standardised
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.dataset import Dataset, speaker_means
from pyparaling.scoring.model import Prediction
from pyparaling.scoring.results import AddedValue
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.selection import quiet_solvers
from pyparaling.scoring.splitters import Fold
from pyparaling.scoring.systems import Outcomes
from pyparaling.scoring.training import target_scale

_MOST_CODES, _MOST_LEVELS = 20, 200  # different numbers that may stand for categories; categories that get a weight


class _Units(NamedTuple):
    """Clips, or speakers if labels belong to them."""

    rows: Ints  # the first of each
    columns: Floats
    voice: Floats


def added_value(
    scorer: Scorer, folds: Sequence[Fold], outcomes: Outcomes, by_clip: Prediction, names: Sequence[str]
) -> AddedValue | None:
    """Only for columns that predict the labels. None if none do.

    `folds` are those of `outcomes`, unless they are a stored classifier's, to which every clip is new.
    """
    if not names or not folds:
        return None
    test, chance = cache(partial(_test, scorer, folds, outcomes, by_clip)), scorer.statistics.chance(scorer.metric)
    telling, together = tuple(name for name in names if test((name,)).alone_interval[0] > chance), test(tuple(names))
    # Columns that tell nothing alone may do so together.
    if together.alone_interval[0] > (test(telling).alone if telling else chance):
        return together
    return test(telling) if telling else None


def _test(
    scorer: Scorer, folds: Sequence[Fold], outcomes: Outcomes, by_clip: Prediction, names: Sequence[str]
) -> AddedValue:
    dataset, metric, is_stored = scorer.dataset, scorer.metric, outcomes[0].held_out is None
    columns = np.concatenate(list(_encoded([column_cells(dataset.clips, name, "--by") for name in names])), axis=1)
    scores, parts = linear_scores(by_clip, dataset), []
    for number, fold in enumerate(folds):
        train, test = fold.inner_test_rows, fold.scored_rows(dataset)
        held_out = None if is_stored else outcomes[number].held_out
        learned = linear_scores(held_out, dataset) if held_out else scores[train]
        if len(test):
            sides = _units(dataset, train, columns, learned), _units(dataset, test, columns, scores[test])
            everyone = _units(dataset, fold.outer.train, columns, columns[fold.outer.train, :0])
            forest = forest_estimator(dataset, len(everyone.rows))
            by_forest = _fitted(dataset, forest, everyone.rows, everyone.columns, sides[1].columns)
            own = np.array([by_forest, *_predictions(dataset, *sides)])
            parts.append((sides[1].rows, *_recentred(dataset, own, fold, [everyone, sides[0], sides[0]])))
    rows, by_forest, linear, with_voice = map(np.concatenate, zip(*parts, strict=True))
    statistics = scorer.statistics_of(rows, folds)
    alone = max(linear, by_forest, key=lambda predicted: statistics.score(metric, predicted))
    first, second = statistics.estimate(metric, alone), statistics.estimate(metric, with_voice)
    lead = statistics.compare(metric, with_voice, alone)
    unit = dataset.owners_name if dataset.labels_belong_to_speakers else "clips"
    return AddedValue(list(names), unit, *first, *second, lead.difference, lead.interval, lead.p_value)


def _recentred(dataset: Dataset, predictions: Floats, fold: Fold, trained: Sequence[_Units]) -> Floats:
    """The statistics know the mean label of the fold's training clips, and these models learned from some of them."""
    means = np.array([target_scale(dataset, units.rows)[0] for units in trained])
    return np.asarray(predictions + (target_scale(dataset, fold.outer.train)[0] - means)[:, None])


def _encoded(columns: Sequence[Sequence[str]]) -> Iterator[Floats]:
    """A number comes with its square, since a label may be commonest in middle age. Categories come combined too."""
    categories = []
    for cells in columns:
        if (numbers := numbers_in(cells)) is not None:
            scaled = standardised(numbers[:, None], np.arange(len(numbers)))
            yield np.column_stack([scaled, scaled**2, np.isnan(numbers)])
        if numbers is None or len(set(cells)) <= _MOST_CODES:
            categories.append(cells)
            yield _indicators(cells)
    if len(categories) > 1:
        yield _indicators(list(map(repr, zip(*categories, strict=True))))


def _indicators(cells: Sequence[str]) -> Floats:
    return np.equal.outer(cells, [cell for cell, _ in Counter(cells).most_common(_MOST_LEVELS)]).astype(np.float64)


def _units(dataset: Dataset, rows: Ints, columns: Floats, voice: Floats) -> _Units:
    if not dataset.labels_belong_to_speakers:
        return _Units(rows, columns[rows], voice)
    first, means = speaker_means(columns[rows], dataset.label_owners[rows])
    return _Units(rows[first], means, speaker_means(voice, dataset.label_owners[rows])[1])


def _predictions(dataset: Dataset, train: _Units, test: _Units) -> tuple[Floats, Floats]:
    """From the columns alone, and from the columns with the voice."""
    model, known = linear_estimator(dataset), np.unique(dataset.targets[train.rows])
    alone = _fitted(dataset, model, train.rows, train.columns, test.columns)
    if len(known) == 1:
        return alone, alone
    # One score for each row of the model's weights, of which two classes have only one.
    used = (known if len(known) > 2 else known[1:]).astype(np.int64) if dataset.classes else [0]
    matrices = (np.column_stack([units.voice[:, used], units.columns]) for units in (train, test))
    with_voice = _fitted(dataset, model, train.rows, *matrices)
    # A negative weight would reverse the classifier's answer, on nothing but chance in the held-out clips.
    return alone, with_voice if np.trace(np.atleast_2d(model.coef_)) > 0 else alone


def _fitted(dataset: Dataset, model: Any, rows: Ints, train: Floats, test: Floats) -> Floats:
    targets, (location, scale) = dataset.targets[rows], target_scale(dataset, rows)
    if np.ptp(targets) == 0:
        return np.full(len(test), targets[0])
    with quiet_solvers():
        model.fit(train, targets / scale - location / scale)
    return np.asarray(model.predict(test) * scale + location)
