"""Which clips train and which are tested, and the inner splits in which every choice is made."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold

from pyparaling.data.clips import split_role
from pyparaling.runtime.arrays import Bools, Ints
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.scoring.dataset import Dataset, ScoreSettings

INNER_FOLDS = 3
_MOST_SPEAKERS_LEFT_OUT = 20
_DEFAULT_FOLDS = 10
_FEWEST_TO_TRAIN = 2


class Split(NamedTuple):
    """Rows of the dataset."""

    train: Ints
    test: Ints


@dataclass(frozen=True)
class Fold:
    name: str
    outer: Split
    inner: list[Split]  # of the outer training rows

    def scored_rows(self, dataset: Dataset) -> Ints:
        return self.outer.test[dataset.labelled[self.outer.test]]

    @property
    def inner_test_rows(self) -> Ints:
        return np.concatenate([split.test for split in self.inner])


@dataclass(frozen=True)
class Plan:
    protocol: str  # in words
    folds: list[Fold]  # no clip is tested twice
    rebalanced: bool = False  # see `_spared`

    def scored_rows(self, dataset: Dataset) -> Ints:
        return np.sort(np.concatenate([fold.scored_rows(dataset) for fold in self.folds]))

    def scored_folds(self, dataset: Dataset) -> list[int]:
        return [number for number, fold in enumerate(self.folds) if len(fold.scored_rows(dataset))]


def make_plan(dataset: Dataset, settings: ScoreSettings) -> Plan:
    """Follow the first protocol that applies."""
    plan = _leave_one_corpus_out(dataset, settings) if settings.cross_corpus else None
    if not settings.folds:
        plan = plan or _given_splits(dataset) or _given_folds(dataset)
    plan = plan or _speaker_folds(dataset, settings.folds)
    if not len(plan.scored_rows(dataset)):
        raise InputError("every labelled test clip is a perturbed copy of another; test on unchanged clips")
    return replace(plan, folds=[fold for fold in plan.folds if len(fold.outer.test)])


def nested_fold(dataset: Dataset, name: str, train: Ints, test: Ints) -> Fold:
    outer = _outer_split(dataset, train, test)
    if len(outer.train) < _FEWEST_TO_TRAIN:
        raise InputError(f"fold {name} has {len(outer.train)} labelled clip(s) to train on; label more")
    return Fold(name, outer, _inner_splits(dataset, outer.train))


def _inner_splits(dataset: Dataset, rows: Ints) -> list[Split]:
    parts = _partition(dataset, rows, INNER_FOLDS)
    splits = [_split(dataset, rows[parts != part], rows[parts == part]) for part in np.unique(parts)]
    return [split for split in splits if len(split.test)]


def shared_speakers(dataset: Dataset, split: Split) -> list[str]:
    train, test = ({dataset.clips[row].speaker for row in rows[dataset.labelled[rows]]} for rows in split)
    return sorted(speaker for speaker in train & test if speaker)


def _leave_one_corpus_out(dataset: Dataset, settings: ScoreSettings) -> Plan:
    if len(dataset.corpus_names) < 2:
        raise InputError("--cross-corpus needs at least two corpora; give each one as a DATA of its own")
    if settings.folds:
        raise InputError("--cross-corpus makes each corpus a fold; drop --folds")
    return _cross_validation(dataset, "leave one corpus out", dataset.corpus_names, dataset.corpora[dataset.labelled])


def _given_splits(dataset: Dataset) -> Plan | None:
    """Train, dev and test. If no clip is marked for training, those with a blank split train."""
    labelled = dataset.labelled
    names = {clip.split for clip, has_label in zip(dataset.clips, labelled, strict=True) if has_label}
    named_roles = set(map(split_role, names - {None}))
    blank_trains = None in names and bool(named_roles) and named_roles <= {"dev", "test"}
    if not (blank_trains or len(names - {None}) > 1):
        return None
    blank = "train" if blank_trains else ""
    roles = np.array([(split_role(clip.split) or "") if clip.split else blank for clip in dataset.clips])
    if strays := [dataset.clips[row] for row in np.flatnonzero(labelled & (roles == "")).tolist()]:
        split = strays[0].split or "empty"
        raise InputError(f"{strays[0].key}: its split is {split}; use train, dev and test, or pass --folds")
    train, dev, test = (np.flatnonzero(labelled & (roles == role)) for role in ("train", "dev", "test"))
    if not len(train) or not len(dev) + len(test):
        raise InputError("the splits need labelled clips in train, and in dev or test; else pass --folds")
    test_or_unlabelled = np.union1d(test, np.flatnonzero(~labelled))
    if not len(dev):
        fold = nested_fold(dataset, "test", train, test_or_unlabelled)
        return _checked(dataset, Plan("train to test, choices in inner folds", [fold]))
    outer = _outer_split(dataset, np.union1d(train, dev), test_or_unlabelled)
    inner = [np.intersect1d(side, outer.train) for side in (train, dev)]
    splits = [_split(dataset, *inner)] if all(map(len, inner)) else _inner_splits(dataset, outer.train)
    final = Fold("test", outer, splits)
    if len(test):
        return _checked(dataset, Plan("train and dev to test, choices on dev", [final]))
    # Dev is then the only score, and must not also make the choices.
    folds = [nested_fold(dataset, "dev", train, dev), final]
    return _checked(dataset, Plan("train to dev, choices in inner folds (no test labels)", folds))


def _given_folds(dataset: Dataset) -> Plan | None:
    clips = [clip for clip, has_label in zip(dataset.clips, dataset.labelled, strict=True) if has_label]
    if len({clip.fold for clip in clips} - {None}) < 2:
        return None
    if strays := [clip.key for clip in clips if clip.fold is None]:
        raise InputError(f"{strays[0]}: has no fold; give it one, or pass --folds")
    names, parts = np.unique([str(clip.fold) for clip in clips], return_inverse=True)
    return _checked(dataset, _cross_validation(dataset, f"the data's {len(names)} folds", names.tolist(), parts))


def _speaker_folds(dataset: Dataset, count: int | None) -> Plan:
    """Leave one speaker out, unless that takes too many folds."""
    rows = np.flatnonzero(dataset.labelled)
    groups, owners = np.unique(dataset.groups[rows], return_inverse=True)
    if dataset.knows_speakers(rows) and 1 < len(groups) <= (count or _MOST_SPEAKERS_LEFT_OUT):
        members = (np.unique(dataset.speakers[rows[owners == group]]) for group in range(len(groups)))
        names = ["+".join(dataset.speaker_names[speaker] for speaker in speakers) for speakers in members]
        return _cross_validation(dataset, "leave one speaker out", names, owners, rebalance=True)
    parts = _partition(dataset, rows, count or _DEFAULT_FOLDS)
    names = [str(part + 1) for part in range(parts.max() + 1)]
    units = "speakers" if len(np.unique(dataset.speakers[rows])) > 1 else dataset.unit_without_speakers(rows)
    return _cross_validation(dataset, f"{len(names)} folds of {units}", names, parts, rebalance=True)


def _cross_validation(dataset: Dataset, protocol: str, names: list[str], parts: Ints, rebalance: bool = False) -> Plan:
    """`parts` holds an index into `names` for each labelled clip."""
    rows, unlabelled = np.flatnonzero(dataset.labelled), np.flatnonzero(~dataset.labelled)
    spared = _spared(dataset, rows, parts) if rebalance else np.zeros((len(names), len(rows)), bool)
    sides = ((rows[(parts != part) & ~spared[part]], rows[parts == part]) for part in range(len(names)))
    folds = [nested_fold(dataset, name, *side) for name, side in zip(names, sides, strict=True)]
    if len(unlabelled):
        folds.append(nested_fold(dataset, "unlabelled", rows, unlabelled))
    return Plan(f"{protocol}, choices in inner folds", folds, bool(spared.any()))


def _spared(dataset: Dataset, rows: Ints, parts: Ints) -> Bools:
    """Parts × rows: the clips that a fold does not train on, so that all folds train on as many speakers of each class.

    Else the class with one speaker fewer is that of the test speaker, and any lean of a head or a threshold towards
    small classes predicts it. Only speakers with one label count. Regression has two classes, split at the median.
    """
    _, first_rows, groups = np.unique(dataset.groups[rows], return_index=True, return_inverse=True)
    labels, own_parts = dataset.targets[rows][first_rows], parts[first_rows]
    has_one_label = np.bincount(groups, dataset.targets[rows] != labels[groups]) == 0
    classes = labels if dataset.classes else labels > np.median(labels)
    spared, random = np.zeros((parts.max() + 1, len(labels)), bool), np.random.default_rng(0)
    for value in np.unique(classes[has_one_label]):
        members = np.flatnonzero(has_one_label & (classes == value))
        tested = np.bincount(own_parts[members], minlength=len(spared))
        for part in np.flatnonzero((tested < tested.max()) & (len(members) - tested > 1)):
            spared[part, random.choice(members[own_parts[members] != part])] = True
    spared[len(labels) - np.bincount(own_parts) - spared.sum(axis=1) < _FEWEST_TO_TRAIN] = False
    return spared[:, groups]


def _partition(dataset: Dataset, rows: Ints, count: int) -> Ints:
    """A part for each row, with every group whole. Rows that are all of one group are dealt out singly."""
    groups = dataset.groups[rows] if len(np.unique(dataset.groups[rows])) > 1 else -np.arange(len(rows))
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    count, targets = min(count, len(first_rows)), dataset.targets[rows]
    if (targets == targets[first_rows][groups]).all():
        # A trait such as gender or age: dealing the speakers out in its order gives each part its share.
        order = np.lexsort((np.random.default_rng(0).random(len(first_rows)), targets[first_rows]))
        return np.asarray(np.argsort(order)[groups] % count)
    parts = np.empty(len(rows), np.int64)
    for part, (_, members) in enumerate(GroupKFold(count).split(rows, groups=groups)):
        parts[members] = part
    return parts


def _outer_split(dataset: Dataset, train: Ints, test: Ints) -> Split:
    """Also, no other segment of a scored recording trains, unless there is only one recording."""
    train, test = _split(dataset, train, test)
    is_shared = np.isin(dataset.recordings[train], dataset.recordings[test[dataset.labelled[test]]])
    if len(np.unique(dataset.recordings[dataset.labelled])) < 2 or not is_shared.any():
        return Split(train, test)
    if is_shared.all():
        raise InputError(
            f"every training clip, from {dataset.clips[train[0]].key} on, is from the recording of a test clip; "
            "keep each recording on one side, or pass --folds"
        )
    return Split(train[~is_shared], test)


def _split(dataset: Dataset, train: Ints, test: Ints) -> Split:
    """Perturbed copies are not tested, and no copy of a scored clip trains."""
    test = test[dataset.testable[test]]
    scored = test[dataset.labelled[test]]
    is_copy = np.isin(dataset.contents[train], dataset.contents[scored])
    if not dataset.testable.all():
        tested = {(dataset.clips[row].recording, dataset.speakers[row]) for row in scored}
        derived = np.array([(dataset.clips[row].recording, dataset.speakers[row]) in tested for row in train], bool)
        is_copy |= derived & ~dataset.testable[train]
    if len(train) and is_copy.all() and len(np.unique(dataset.groups[np.r_[train, scored]])) > 1:
        raise InputError(f"every training clip, from {dataset.clips[train[0]].key} on, is a copy of a test clip")
    return Split(train if is_copy.all() else train[~is_copy], test)


def _checked(dataset: Dataset, plan: Plan) -> Plan:
    """The user's own splits and folds must keep speakers apart."""
    several_speakers = len(np.unique(dataset.speakers[dataset.labelled])) > 1
    for fold in plan.folds:
        if several_speakers and (shared := shared_speakers(dataset, fold.outer)):
            raise InputError(
                f"the speaker {some_of(shared)} is in both training and test ({fold.name}); "
                "keep each speaker on one side, or pass --folds"
            )
    return plan
