"""The classifier beside a single rater, on equal terms: both against the label from the other raters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyparaling.data.ratings import answers_by_rater, consensus
from pyparaling.diagnostics.breakdown import decide_speakers
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.agreement import RaterScores, Trials, compare, krippendorff_alpha, scorable_raters
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import UAR
from pyparaling.scoring.model import Prediction
from pyparaling.scoring.scorer import Scorer

_CENTRED_DIGITS = 5
_Answers = Sequence[Mapping[str, str]]  # for each clip, by rater


def rater_scores(scorer: Scorer, by_clip: Prediction) -> RaterScores | None:
    """None unless some clip has several raters."""
    dataset, is_nominal = scorer.dataset, bool(scorer.dataset.classes)
    if not any(clip.ratings for clip in dataset.clips):
        return None
    answers = [answers_by_rater(clip.ratings or (), not is_nominal) for clip in dataset.clips]
    rated = np.flatnonzero(dataset.testable & np.array([len(own) > 1 for own in answers]))
    if not len(rated):
        return None
    rows, judged = np.intersect1d(rated, _tested(scorer)), _first_of_each_person(dataset, rated, answers)
    decided = decide_speakers(scorer, by_clip, rows) if len(rows) and len(judged) < len(rated) else None
    rows, predicted = (decided.rows, decided.predictions.values) if decided else (rows, by_clip.values[rows])
    clips, given = map(np.array, zip(*((row, own) for row in judged for own in answers[row].values()), strict=True))
    values = np.unique(given, return_inverse=True)[1].astype(np.float64) if is_nominal else given.astype(np.float64)
    alpha, interval = krippendorff_alpha(values, clips, scorer.plan.shown.units[clips], is_nominal)
    scores = RaterScores(
        count=len({rater for own in answers for rater in own}),
        rated=len(judged),
        unit=dataset.owners_name if len(judged) < len(rated) else "clips",
        ties=sum(bool(clip.ratings) and clip.label is None and not clip.augmented for clip in dataset.clips),
        alpha=alpha,
        alpha_interval=interval,
    )
    return replace(scores, **_comparison(scorer, rows, predicted, answers))


def _tested(scorer: Scorer) -> Ints:
    """The scored clips, and the unlabelled ones that are as unseen. Without ties, two raters would always agree."""
    clips, groups = scorer.dataset.clips, scorer.dataset.groups
    splits = {clips[row].split for row in scorer.rows.tolist()}
    unseen = [test[~np.isin(groups[test], groups[train])] for train, test in (fold.outer for fold in scorer.plan.folds)]
    return np.union1d(scorer.rows, np.array([row for row in np.concatenate(unseen) if clips[row].split in splits], int))


def _first_of_each_person(dataset: Dataset, rated: Ints, answers: _Answers) -> Ints:
    """If the raters judged each person once, and the table repeats that for each clip. Else all the rows."""
    if not dataset.labels_belong_to_speakers:
        return rated
    _, firsts, owners = np.unique(dataset.label_owners[rated], return_index=True, return_inverse=True)
    is_repeated = all(answers[row] == answers[first] for row, first in zip(rated, rated[firsts[owners]], strict=True))
    return rated[firsts] if is_repeated else rated


def _comparison(scorer: Scorer, rows: Ints, predicted: Floats, answers: _Answers) -> dict[str, Any]:
    classes, raters, found = scorer.dataset.classes, dict[str, int](), []
    value_of = classes.index if classes else float
    for position, row in enumerate(rows.tolist()):
        for rater, answer in answers[row].items():
            label = consensus([own for other, own in answers[row].items() if other != rater], not classes)
            # The classifier cannot give an answer outside its classes, so neither side is tested on one.
            if label and (not classes or (label in classes and answer in classes)):
                found.append((position, raters.setdefault(rater, len(raters)), value_of(label), value_of(answer)))
    if not found:
        return {}
    table, units = np.array(found, np.float64), scorer.plan.shown.units[rows]
    positions, numbers = table[:, :2].T.astype(np.int64)
    numbers = scorable_raters(numbers, units[positions], table[:, 2])
    if not (kept := numbers >= 0).any():
        return {}
    positions, (others, human) = positions[kept], table[kept, 2:].T
    trials = Trials(
        numbers[kept], np.unique(units[positions], return_inverse=True)[1], others, human, predicted[positions]
    )
    metric = UAR if scorer.metric.name == "auc" else scorer.metric  # raters give no scores to rank
    centred = trials.model
    if (means := scorer.statistics_of(rows[positions]).training_means) is not None:  # as `Statistics` pools folds
        centred = ((centred - means) / others.std()).round(_CENTRED_DIGITS) * others.std() + means.mean()
    return {"metric": metric.name, **compare(trials, metric, len(classes), scorer.is_cross_validated, centred)}
