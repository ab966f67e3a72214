"""The one authority on what is tested against what.

`make_plan` builds the folds, and checks people, recordings, copies, duplicates and a stored classifier's training set
across them. It refuses, or returns a plan that says what its score will show. All else only reads that.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from pyparaling.data.clips import Clip, split_role
from pyparaling.data.columns import column_names
from pyparaling.io.tables import LISTED_COLUMNS
from pyparaling.runtime.arrays import Bools, Ints
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.scoring import splitters
from pyparaling.scoring.dataset import NO_SPEAKER, Dataset
from pyparaling.scoring.overlaps import Learned, find_overlaps, shared_speakers
from pyparaling.scoring.results import Alert
from pyparaling.scoring.splitters import Division, Fold, Split
from pyparaling.settings.scoring import ScoreSettings

_SAME_SPEAKERS = "pass --same-speakers to score on other clips of the same people"
_AUDIT_FOLDS = 5


class Shown(NamedTuple):
    """What a score in a plan's folds shows."""

    unseen: str  # corpora, speakers or clips; or nothing, if a stored classifier may have learned these very clips
    speaker_independent: bool
    speakers: int  # in the whole dataset
    unit: str  # speakers, recordings or clips: what the intervals take to be independent
    units: Ints  # for each row
    warnings: Sequence[Alert]


@dataclass(frozen=True)
class Plan:
    protocol: str
    folds: list[Fold]
    shown: Shown
    tests_a_split: bool
    left_out: int = 0  # clips that a stored classifier had learned from

    def scored_rows(self, dataset: Dataset) -> Ints:
        return _scored_rows(dataset, self.folds)

    def scored_folds(self, dataset: Dataset) -> list[int]:
        return [number for number, fold in enumerate(self.folds) if len(fold.scored_rows(dataset))]

    def final_fold(self, dataset: Dataset) -> int | None:
        """The one that trains on every labelled clip, to predict the unlabelled ones."""
        return None if len(self.folds[-1].scored_rows(dataset)) else len(self.folds) - 1

    def submitted_folds(self, dataset: Dataset) -> dict[int, Ints]:
        """The rows of the test split that each fold predicts, if it has learned from none of that split."""
        is_test = _is_in(dataset, "test")
        found = {
            n: f.outer.test[is_test[f.outer.test]] for n, f in enumerate(self.folds) if not is_test[f.outer.train].any()
        }
        return {number: rows for number, rows in found.items() if len(rows)}

    def scored_on(self, dataset: Dataset) -> str:
        """test, dev or folds."""
        if len(self.scored_folds(dataset)) > 1:
            return "folds"
        return "dev" if _is_in(dataset, "dev")[self.scored_rows(dataset)].all() else "test"


def chosen_on(dataset: Dataset, fold: Fold) -> str:
    """dev or inner folds."""
    return "dev" if len(fold.inner) == 1 and _is_in(dataset, "dev")[fold.inner_test_rows].all() else "inner folds"


def _is_in(dataset: Dataset, role: str) -> Bools:
    return np.array([split_role(clip.split) == role for clip in dataset.clips])


def without_learned(clips: Sequence[Clip], learned: Learned) -> Sequence[Clip]:
    """The clips of a study in which a stored classifier is tested or adapted."""
    kept = [clip for clip in clips if clip.key not in learned.clips]
    if not any(clip.label for clip in kept):
        raise InputError(
            f"{learned.name} was trained on all {len(learned.clips)} labelled clips, so none is left to test it on; "
            "give it other recordings"
        )
    log.info("%d clip(s) are left out, because %s was trained on them", len(clips) - len(kept), learned.name)
    return kept


def make_plan(dataset: Dataset, settings: ScoreSettings, learned: Learned | None = None) -> Plan:
    """Follow the first protocol that applies. `learned` is what the start of an adaptation has learned from."""
    if settings.cross_corpus:
        division = _across_corpora(dataset, settings)
    elif not settings.folds and (own := _own_division(dataset, settings.seed)):
        division = own
    else:
        _require_speakers(dataset)
        division = splitters.speaker_folds(dataset, settings)
    return plan_of(dataset, division, learned, settings.cross_corpus)


def plan_test(dataset: Dataset, learned: Learned) -> Plan:
    """For a stored classifier, which is tested on all clips."""
    rows = np.flatnonzero(dataset.testable)
    fold = Fold("test", Split(rows[:0], rows), [])
    return plan_of(dataset, Division("a stored classifier on all clips", [fold]), learned)


def folds_to_audit(dataset: Dataset) -> list[Fold]:
    """The audit trains, so beside a stored classifier it needs folds of its own."""
    try:
        return splitters.speaker_folds(dataset, ScoreSettings(folds=_AUDIT_FOLDS)).folds
    except InputError:  # too few clips
        return []


def plan_of(dataset: Dataset, division: Division, learned: Learned | None = None, of_corpora: bool = False) -> Plan:
    """Say what any folds show, such as a benchmark's published ones."""
    folds = [fold for fold in division.folds if len(fold.outer.test)]
    if not folds or not len(rows := _scored_rows(dataset, folds)):
        raise InputError("every labelled test clip is a perturbed copy of another; test on unchanged clips")
    overlaps = find_overlaps(dataset, folds, learned)
    unseen = "corpora" if of_corpora else "speakers" if overlaps.keeps_speakers_apart else "clips"
    named = (dataset.speakers if of_corpora else dataset.people)[dataset.speakers != NO_SPEAKER]
    unit = splitters.unit_of(dataset, rows)
    units = dataset.groups if unit == "speakers" or np.ptp(dataset.groups[rows]) else np.arange(len(dataset.clips))
    shown = Shown(
        "" if learned and not learned.is_listed else unseen,
        overlaps.keeps_speakers_apart,
        len(np.unique(named)),
        unit,
        units,
        overlaps.warnings,
    )
    return Plan(division.protocol, folds, shown, division.tests_a_split, len(learned.clips) if learned else 0)


def _scored_rows(dataset: Dataset, folds: Sequence[Fold]) -> Ints:
    return np.sort(np.concatenate([fold.scored_rows(dataset) for fold in folds]))


def _own_division(dataset: Dataset, seed: int) -> Division | None:
    division = splitters.given_splits(dataset, seed) or splitters.given_folds(dataset, seed)
    if division:
        remedy = "keep each speaker on one side, or pass --folds"
        _require_apart(dataset, division, dataset.people, remedy)
        _require_apart(dataset, division, _namesakes_of_one_label(dataset), remedy)
    return division


def _across_corpora(dataset: Dataset, settings: ScoreSettings) -> Division:
    if len(dataset.corpus_names) < 2:
        raise InputError("--cross-corpus needs at least two corpora; give each one as a DATA of its own")
    if settings.folds:
        raise InputError("--cross-corpus makes each corpus a fold; drop --folds")
    division = splitters.corpus_folds(dataset, settings.seed)
    _require_apart(dataset, division, _namesakes_of_one_label(dataset), "keep each person in one corpus")
    return division


def _namesakes_of_one_label(dataset: Dataset) -> Ints:
    """Many corpora have a speaker 03, and P8_1 need not be P8_2. But if such pairs share their one label, they are."""
    rows = np.flatnonzero(dataset.labelled)
    first_rows = rows[np.unique(dataset.speakers[rows], return_index=True)[1]]
    names, counts = np.unique(dataset.namesakes[first_rows], return_counts=True)
    paired = rows[np.isin(dataset.namesakes[rows], names[counts > 1])]
    return dataset.namesakes if len(paired) and dataset.labels_follow(dataset.namesakes, paired) else dataset.speakers


def _require_apart(dataset: Dataset, division: Division, people: Ints, remedy: str) -> None:
    for fold in () if dataset.same_speakers else division.folds:
        if shared := shared_speakers(dataset, fold.outer, people):
            raise InputError(
                f"the speaker {some_of(shared)} is in both training and test ({fold.name}); {remedy}; "
                f"if they are different people, name them apart; or {_SAME_SPEAKERS}"
            )


def _require_speakers(dataset: Dataset) -> None:
    """A classifier that has heard a voice can recognise it, and then scores well even on random labels."""
    rows = np.flatnonzero(dataset.labelled)
    if dataset.same_speakers or dataset.knows_speakers(rows):
        return
    unnamed = list(compress(dataset.keys, dataset.labelled & (dataset.speakers == NO_SPEAKER)))
    if 0 < len(unnamed) < len(rows):
        raise InputError(
            f"{len(unnamed)} of {len(rows)} labelled clips have a blank or unknown speaker ({some_of(unnamed, 3)}), "
            f"who may be one of the others; name their speakers, or leave them out; or {_SAME_SPEAKERS}"
        )
    cause = "the data names no speakers" if unnamed else f"all clips are of one speaker, {dataset.speaker_names[0]}"
    raise InputError(
        f"{cause}, so no score on unseen speakers can be made; {_naming(column_names(dataset.clips))}; "
        f"or pass --speaker-column file if each file is another person; or {_SAME_SPEAKERS}"
    )


def _naming(columns: Collection[str]) -> str:
    found = f" (the columns are {some_of(columns, LISTED_COLUMNS)})" * bool(columns)
    return f"name their column with --speaker-column{found}, or add one, an utt2spk, or {{speaker}} in --pattern"
