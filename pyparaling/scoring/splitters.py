"""The ways to divide clips into folds, each with the inner splits in which every choice is made. `plan` checks them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold

from pyparaling.data.clips import split_role
from pyparaling.runtime.arrays import Bools, Ints
from pyparaling.runtime.errors import InputError
from pyparaling.scoring.dataset import Dataset, speaker_means
from pyparaling.settings.scoring import ScoreSettings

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


class Division(NamedTuple):
    protocol: str  # in words
    folds: list[Fold]  # no clip is tested twice
    tests_a_split: bool = False  # the one fold scores the data's own test split


def nested_fold(dataset: Dataset, name: str, train: Ints, test: Ints, seed: int = 0) -> Fold:
    outer = _outer_split(dataset, train, test)
    if len(outer.train) < _FEWEST_TO_TRAIN:
        raise InputError(f"fold {name} has {len(outer.train)} labelled clip(s) to train on; label more")
    return Fold(name, outer, _inner_splits(dataset, outer.train, seed))


def _inner_splits(dataset: Dataset, rows: Ints, seed: int) -> list[Split]:
    parts = _partition(dataset, rows, INNER_FOLDS, seed)
    splits = [_split(dataset, rows[parts != part], rows[parts == part]) for part in np.unique(parts)]
    return [split for split in splits if len(split.test)]


def corpus_folds(dataset: Dataset, seed: int) -> Division:
    parts = dataset.corpora[dataset.labelled]
    return _cross_validation(dataset, "leave one corpus out", dataset.corpus_names, parts, dataset.corpora, seed)


def given_splits(dataset: Dataset, seed: int) -> Division | None:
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
        fold = nested_fold(dataset, "test", train, test_or_unlabelled, seed)
        return Division("train to test, choices in inner folds", [fold], tests_a_split=True)
    outer = _outer_split(dataset, np.union1d(train, dev), test_or_unlabelled)
    inner = [np.intersect1d(side, outer.train) for side in (train, dev)]
    splits = [_split(dataset, *inner)] if all(map(len, inner)) else _inner_splits(dataset, outer.train, seed)
    final = Fold("test", outer, splits)
    if len(test):
        return Division("train and dev to test, choices on dev", [final], tests_a_split=True)
    # Dev is then the only score, and must not also make the choices.
    tied = np.flatnonzero((roles == "dev") & _is_tied(dataset))
    final = Fold("test", Split(outer.train, np.setdiff1d(outer.test, tied)), splits)
    folds = [nested_fold(dataset, "dev", train, np.union1d(dev, tied), seed), final]
    return Division("train to dev, choices in inner folds (no test labels)", folds)


def given_folds(dataset: Dataset, seed: int) -> Division | None:
    clips = [clip for clip, has_label in zip(dataset.clips, dataset.labelled, strict=True) if has_label]
    if len({clip.fold for clip in clips} - {None}) < 2:
        return None
    if strays := [clip.key for clip in clips if clip.fold is None]:
        raise InputError(f"{strays[0]}: has no fold; give it one, or pass --folds")
    names, parts = np.unique([str(clip.fold) for clip in clips], return_inverse=True)
    owners = np.unique([str(clip.fold) for clip in dataset.clips], return_inverse=True)[1]
    return _cross_validation(dataset, f"the data's {len(names)} folds", names.tolist(), parts, owners, seed)


def speaker_folds(dataset: Dataset, settings: ScoreSettings) -> Division:
    """Leave one speaker out, unless that takes too many folds."""
    count, seed = settings.folds, settings.seed
    rows, protocol = np.flatnonzero(dataset.labelled), "leave one speaker out"
    parts: Ints = np.unique(dataset.groups[rows], return_inverse=True)[1]
    if not dataset.knows_speakers(rows) or not 1 < parts.max() + 1 <= (count or _MOST_SPEAKERS_LEFT_OUT):
        parts = _partition(dataset, rows, count or _DEFAULT_FOLDS, seed)
        names = [str(part + 1) for part in range(parts.max() + 1)]
        protocol = f"{len(names)} folds of {unit_of(dataset, rows)}"
        return _cross_validation(dataset, protocol, names, parts, dataset.groups, seed)
    if dataset.classes and not count and dataset.labels_follow(dataset.groups, rows):
        # Left out alone, a patient would make the patients the smaller class, and any lean towards it would pay.
        # Among several unequal classes that matters less than the speakers that training would lose.
        sizes = np.bincount(_commonest_classes(dataset, rows, parts))
        if np.count_nonzero(sizes > 1) > 1 and (len(sizes) == 2 or settings.positive is not None or np.ptp(sizes) < 2):
            protocol, parts = "leave one speaker of each class out", _partition(dataset, rows, sizes.max(), seed)
    members = (np.unique(dataset.speakers[rows[parts == part]]) for part in range(parts.max() + 1))
    names = ["+".join(dataset.speaker_names[speaker] for speaker in speakers) for speakers in members]
    return _cross_validation(dataset, protocol, names, parts, dataset.groups, seed)


def unit_of(dataset: Dataset, rows: Ints) -> str:
    """What folds and intervals keep whole."""
    if dataset.knows_speakers(rows):
        return "speakers"
    return "recordings" if 1 < len(np.unique(dataset.recordings[rows])) < len(rows) else "clips"


def _is_tied(dataset: Dataset) -> Bools:
    """Such a clip has no label. But it is compared with its raters, so its speaker must be unseen too."""
    return np.array([bool(clip.ratings) and clip.label is None for clip in dataset.clips])


def _cross_validation(
    dataset: Dataset, protocol: str, names: list[str], parts: Ints, owners: Ints, seed: int
) -> Division:
    """`parts` holds an index into `names` for each labelled clip. A tied clip joins those that have its owner."""
    rows, tested_in = np.flatnonzero(dataset.labelled), np.full(len(dataset.clips), -1)
    tied, part_of = np.flatnonzero(_is_tied(dataset)), dict(zip(owners[rows].tolist(), parts.tolist(), strict=True))
    tested_in[rows], tested_in[tied] = parts, [part_of.get(owner, -1) for owner in owners[tied].tolist()]
    folds = [
        nested_fold(dataset, name, rows[parts != n], np.flatnonzero(tested_in == n), seed)
        for n, name in enumerate(names)
    ]
    if len(unlabelled := np.flatnonzero(tested_in < 0)):
        folds.append(nested_fold(dataset, "unlabelled", rows, unlabelled, seed))
    return Division(f"{protocol}, choices in inner folds", folds)


def _partition(dataset: Dataset, rows: Ints, count: int, seed: int) -> Ints:
    """A part for each row, with every group whole. Rows that are all of one group are dealt out singly."""
    all_groups = dataset.groups if np.ptp(dataset.groups[rows]) else -np.arange(len(dataset.clips))
    groups = np.unique(all_groups[rows], return_inverse=True)[1]
    count = min(count, groups.max() + 1)
    if dataset.labels_follow(all_groups, rows):
        return np.asarray(_dealt_by_label(dataset, rows, groups, count, seed)[groups])
    # Without a seed, the parts are as even as can be. With one, they have equally many groups.
    folds, parts = GroupKFold(count, shuffle=bool(seed), random_state=seed or None), np.empty(len(rows), np.int64)
    for part, (_, members) in enumerate(folds.split(rows, groups=groups)):
        parts[members] = part
    return parts


def _dealt_by_label(dataset: Dataset, rows: Ints, groups: Ints, count: int, seed: int) -> Ints:
    """A part for each group. Dealing them out in the order of a trait, such as sex or age, gives each its share."""
    random, targets = np.random.default_rng(seed), dataset.targets[rows]
    if dataset.classes:
        traits = _commonest_classes(dataset, rows, groups)
    else:  # neighbours in value are dealt in any order, or the seed would change nothing
        traits = np.argsort(np.argsort(speaker_means(targets[:, None], groups)[1][:, 0], kind="stable")) // count
    return np.asarray(np.argsort(np.lexsort((random.random(len(traits)), traits))) % count)


def _commonest_classes(dataset: Dataset, rows: Ints, groups: Ints) -> Ints:
    """Of each group."""
    is_member = dataset.targets[rows, None] == np.arange(len(dataset.classes))
    return np.asarray(speaker_means(is_member, groups)[1].argmax(axis=1))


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
