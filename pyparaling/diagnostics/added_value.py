"""Whether the voice adds anything to the `--by` columns, such as age and sex.

In each fold, one linear model learns from the columns, and a second from the columns and the classifier's scores. The
scores that it learns from are those of the inner folds, which are as uncertain as those of new speakers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyparaling.data.columns import column_cells
from pyparaling.diagnostics.breakdown import grouped, numbers_in
from pyparaling.diagnostics.measurements import linear_estimator, linear_scores, standardised
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.dataset import Dataset, speaker_means
from pyparaling.scoring.model import Prediction
from pyparaling.scoring.results import AddedValue
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.selection import quiet_solvers
from pyparaling.scoring.splitters import Plan
from pyparaling.scoring.systems import Outcomes
from pyparaling.scoring.training import target_scale


class _Units(NamedTuple):
    """Clips, or speakers if labels belong to them."""

    rows: Ints  # the first of each
    columns: Floats
    voice: Floats


def added_value(
    scorer: Scorer, plan: Plan, outcomes: Outcomes, by_clip: Prediction, names: Sequence[str]
) -> AddedValue | None:
    """`plan` is that of `outcomes`, unless they are a stored classifier's, to which every clip is new."""
    dataset, metric, is_stored = scorer.dataset, scorer.metric, outcomes[0].held_out is None
    if not names or not plan.folds:
        return None
    columns = np.concatenate([part for name in names for part in _encoded(dataset, name)], axis=1)
    scores, parts = linear_scores(by_clip, dataset), []
    for number, fold in enumerate(plan.folds):
        train, test = fold.inner_test_rows, fold.scored_rows(dataset)
        held_out = None if is_stored else outcomes[number].held_out
        learned = linear_scores(held_out, dataset) if held_out else scores[train]
        if len(test):
            sides = _units(dataset, train, columns, learned), _units(dataset, test, columns, scores[test])
            parts.append((sides[1].rows, *_predictions(dataset, *sides)))
    rows, alone, with_voice = map(np.concatenate, zip(*parts, strict=True))
    statistics = replace(scorer.statistics_of(rows), cross_validated=len(parts) > 1)
    first, second = statistics.estimate(metric, alone), statistics.estimate(metric, with_voice)
    lead = second.value - first.value, statistics.difference_interval(metric, with_voice, alone)
    unit = "speakers" if dataset.labels_belong_to_speakers else "clips"
    return AddedValue(list(names), unit, *first, *second, *lead, statistics.p_value(metric, with_voice, alone))


def _encoded(dataset: Dataset, name: str) -> Iterator[Floats]:
    """A number comes with its square, since a label may be commonest in middle age."""
    cells = column_cells(dataset.clips, name, "--by")
    if (numbers := numbers_in(cells)) is None:
        levels, members = grouped(cells)
        yield np.eye(len(levels))[members]
    else:
        scaled = standardised(numbers[:, None], np.arange(len(numbers)))
        yield np.column_stack([scaled, scaled**2, np.isnan(numbers)])


def _units(dataset: Dataset, rows: Ints, columns: Floats, voice: Floats) -> _Units:
    if not dataset.labels_belong_to_speakers:
        return _Units(rows, columns[rows], voice)
    first, means = speaker_means(columns[rows], dataset.speakers[rows])
    return _Units(rows[first], means, speaker_means(voice, dataset.speakers[rows])[1])


def _predictions(dataset: Dataset, train: _Units, test: _Units) -> tuple[Floats, Floats]:
    """From the columns alone, and from the columns with the voice."""
    targets, count = dataset.targets[train.rows], len(train.rows)
    if np.ptp(targets) == 0:
        return np.full(len(test.rows), targets[0]), np.full(len(test.rows), targets[0])
    location, scale = target_scale(dataset, train.rows)
    model = linear_estimator(dataset)

    def predicted(matrix: Floats) -> Floats:
        with quiet_solvers():
            model.fit(matrix[:count], targets / scale - location / scale)
        return np.asarray(model.predict(matrix[count:]) * scale + location)

    columns, voice = np.concatenate([train.columns, test.columns]), np.concatenate([train.voice, test.voice])
    if dataset.classes:  # one score for each row of the model's weights, of which two classes have only one
        known = np.unique(targets).astype(np.int64)
        voice = voice[:, known if len(known) > 2 else known[1:]]
    alone, with_voice = predicted(columns), predicted(np.column_stack([voice, columns]))
    # A negative weight would reverse the classifier's answer, on nothing but chance in the held-out clips.
    return alone, with_voice if np.trace(np.atleast_2d(model.coef_)) > 0 else alone
