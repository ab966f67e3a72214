"""Which clips train and which are tested, and the inner rounds in which every choice is made."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold

from pyparaling.base.arrays import Ints
from pyparaling.base.errors import InputError, some_of
from pyparaling.classify.task import NO_SPEAKER, Task
from pyparaling.corpora.clips import split_role

log = logging.getLogger(__name__)

INNER_FOLDS = 3
_MOST_SPEAKERS_LEFT_OUT = 20
_USUAL_FOLDS = 10
_FEWEST_TO_TRAIN = 2


class Round(NamedTuple):
    train: Ints
    test: Ints


@dataclass(frozen=True)
class Fold:
    name: str
    outer: Round
    inner: list[Round]


@dataclass(frozen=True)
class Plan:
    protocol: str
    folds: list[Fold]  # no clip is tested twice
    scored: Ints
    speaker_independent: bool


def make_plan(task: Task, folds: int | None = None) -> Plan:
    roles = np.array([split_role(clip.split) or "" for clip in task.clips])
    names = {clip.split for clip, labelled in zip(task.clips, task.labelled, strict=True) if labelled}
    fixed = len(names - {None}) > 1 and folds is None
    protocol, planned = _fixed_splits(task, roles) if fixed else _cross_validation(task, folds)
    for fold in planned:
        _check(task, fold)
    tested = np.sort(np.concatenate([fold.outer.test for fold in planned]))
    independent = task.knows_speakers(np.flatnonzero(task.labelled))
    if not independent:
        log.warning("the speakers are not all known, or are one: the score is not known to be speaker-independent")
    return Plan(protocol, planned, tested[task.labelled[tested]], independent)


def nested(task: Task, name: str, train: Ints, test: Ints) -> Fold:
    if len(train) < _FEWEST_TO_TRAIN:
        raise InputError(f"fold {name} has {len(train)} labelled clip(s) to train on; label more")
    return Fold(name, Round(train, test), _rounds(train, _partition(task, train, INNER_FOLDS)))


def _fixed_splits(task: Task, roles: np.ndarray) -> tuple[str, list[Fold]]:
    if strays := [task.clips[row] for row in np.flatnonzero(task.labelled & (roles == "")).tolist()]:
        raise InputError(
            f"{strays[0].key}: its split is {strays[0].split or 'empty'}; use train, dev and test, or pass --folds"
        )
    train, dev, test = (np.flatnonzero(task.labelled & (roles == role)) for role in ("train", "dev", "test"))
    rest = np.flatnonzero(~task.labelled)
    if not len(train) or not len(dev) + len(test):
        raise InputError("the splits need labelled clips in train, and in dev or test; else pass --folds")
    if not len(dev):
        return "train to test, choices in inner folds", [nested(task, "test", train, np.union1d(test, rest))]
    final = Fold("test", Round(np.union1d(train, dev), np.union1d(test, rest)), [Round(train, dev)])
    if len(test):
        if shared := _shared_speakers(task, train, dev):
            log.warning("in both train and dev, which may mislead the choices: the speaker %s", some_of(shared))
        return "train and dev to test, choices on dev", [final]
    # Dev is then the only score, and must not also make the choices.
    folds = [nested(task, "dev", train, dev), *[final] * bool(len(rest))]
    return "train to dev, choices in inner folds (no test labels)", folds


def _cross_validation(task: Task, count: int | None) -> tuple[str, list[Fold]]:
    rows, rest = np.flatnonzero(task.labelled), np.flatnonzero(~task.labelled)
    given = [task.clips[row].fold for row in rows.tolist()]
    speakers = len(np.unique(task.speakers[rows]))
    parts: Ints
    if count is None and len(set(given) - {None}) > 1:
        if None in given:
            raise InputError(f"{task.clips[rows[given.index(None)]].key}: has no fold; give it one, or pass --folds")
        names, parts = np.unique(np.array(given), return_inverse=True)
        protocol = f"the data's {len(names)} folds"
    elif (
        task.knows_speakers(rows) and (count or speakers) >= speakers and (count or speakers <= _MOST_SPEAKERS_LEFT_OUT)
    ):
        names, parts = np.unique([str(task.clips[row].speaker) for row in rows.tolist()], return_inverse=True)
        protocol = "leave one speaker out"
    else:
        parts = _partition(task, rows, count or _USUAL_FOLDS)
        names = np.arange(parts.max() + 1) + 1
        protocol = f"{len(names)} folds of {'speakers' if speakers > 1 else 'clips'}"
    folds = [nested(task, str(name), *pair) for name, pair in zip(names, _rounds(rows, parts), strict=True)]
    if len(rest):
        folds.append(nested(task, "unlabelled", rows, rest))
    return f"{protocol}, choices in inner folds", folds


def _partition(task: Task, rows: Ints, count: int) -> Ints:
    """A part for each row. Speakers stay whole, and a clip of no known speaker is a speaker of its own."""
    speakers = task.speakers[rows]
    if len(np.unique(speakers)) == 1:
        speakers = np.full(len(rows), NO_SPEAKER)
    own = np.where(speakers == NO_SPEAKER, -1 - np.arange(len(rows)), speakers)
    _, firsts, groups = np.unique(own, return_index=True, return_inverse=True)
    count, targets = min(count, len(firsts)), task.targets[rows]
    if (targets == targets[firsts][groups]).all():
        # A trait such as gender or age: dealing the speakers out in its order gives each part its share.
        order = np.lexsort((np.random.default_rng(0).random(len(firsts)), targets[firsts]))
        return np.asarray(np.argsort(order)[groups] % count)
    parts = np.empty(len(rows), np.int64)
    for part, (_, within) in enumerate(GroupKFold(count).split(rows, groups=groups)):
        parts[within] = part
    return parts


def _rounds(rows: Ints, parts: Ints) -> list[Round]:
    return [Round(rows[parts != part], rows[parts == part]) for part in np.unique(parts)]


def _shared_speakers(task: Task, one: Ints, other: Ints) -> Sequence[str]:
    first, second = ({task.clips[row].speaker for row in rows} for rows in (one, other))
    return sorted(speaker for speaker in first & second if speaker)


def _check(task: Task, fold: Fold) -> None:
    train, test = fold.outer.train, fold.outer.test[task.labelled[fold.outer.test]]
    if len(set(task.speakers[task.labelled])) > 1 and (shared := _shared_speakers(task, train, test)):
        raise InputError(
            f"the speaker {some_of(shared)} is in both training and test ({fold.name}); "
            "keep each speaker on one side, or pass --folds"
        )
    if task.classes and len(test):
        trained, tested = ({task.classes[int(target)] for target in task.targets[rows]} for rows in (train, test))
        if unseen := sorted(tested - trained):
            log.warning("fold %s: the class %s is only in test, and cannot be predicted", fold.name, some_of(unseen))
        if absent := sorted(trained - tested):
            log.info("fold %s: its test clips lack the class %s", fold.name, some_of(absent))
