"""What is to be predicted: each clip's class or number, and who spoke it."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyparaling.base.arrays import Bools, Floats, Ints
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.tables import to_number
from pyparaling.corpora.clips import Clip

log = logging.getLogger(__name__)

MAX_CLASSES = 100
NO_SPEAKER = -1
_MANY_NUMBERS = 10


@dataclass(frozen=True)
class Task:
    clips: Sequence[Clip]
    classes: tuple[str, ...]  # none for regression
    targets: Floats  # a class's number, or the value; NaN where unlabelled
    speakers: Ints

    @classmethod
    def of(cls, clips: Sequence[Clip], regression: bool) -> Self:
        labels = sorted({clip.label for clip in clips if clip.label is not None})
        if not labels:
            raise InputError(f"no clip has a label, from {clips[0].key} on; add a label column, or use --label-column")
        if len(labels) < 2:
            raise InputError(f"every labelled clip is {labels[0]!r}; there must be at least two different labels")
        values = _numbers(clips) if regression else _class_numbers(labels)
        names = sorted({clip.speaker for clip in clips if clip.speaker})
        _refuse_near_twins(names, "speakers")
        numbers = {name: number for number, name in enumerate(names)}
        return cls(
            clips,
            () if regression else tuple(labels),
            np.array([np.nan if clip.label is None else values[clip.label] for clip in clips], np.float64),
            np.array([numbers[clip.speaker] if clip.speaker else NO_SPEAKER for clip in clips]),
        )

    @property
    def labelled(self) -> Bools:
        return np.asarray(~np.isnan(self.targets))

    @property
    def keys(self) -> list[str]:
        return [clip.key for clip in self.clips]

    def knows_speakers(self, rows: Ints) -> bool:
        speakers = self.speakers[rows]
        return bool(NO_SPEAKER not in speakers and len(np.unique(speakers)) > 1)


def _numbers(clips: Sequence[Clip]) -> dict[str, float]:
    values = {}
    for clip in clips:
        if clip.label is not None:
            value = to_number(clip.label)
            if value is None:
                raise InputError(f"{clip.key}: --regression needs a number such as 1234.5, not {clip.label!r}")
            values[clip.label] = value
    if len(set(values.values())) < 2:
        raise InputError(f"the labels {some_of(values)} are all one number; there must be two different ones")
    return values


def _class_numbers(labels: Sequence[str]) -> dict[str, float]:
    _refuse_near_twins(labels, "labels")
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"{len(labels)} labels ({some_of(labels)}) are more than the limit of {MAX_CLASSES} classes; "
            "for numbers, pass --regression"
        )
    if len(labels) > _MANY_NUMBERS and all(to_number(label) is not None for label in labels):
        log.warning("taking %d numbers as classes; pass --regression if they are a scale", len(labels))
    return {label: number for number, label in enumerate(labels)}


def _refuse_near_twins(names: Sequence[str], what: str) -> None:
    spellings = defaultdict(list)
    for name in names:
        spellings[name.casefold()].append(name)
    for twins in spellings.values():
        # Some corpora do use a and A for two things; words that differ only in case are a slip.
        if len(twins) > 1 and len(twins[0]) > 1:
            raise InputError(
                f"the {what} {twins[0]!r} and {twins[1]!r} differ only in case; spell them alike or rename"
            )
        if len(twins) > 1:
            log.warning("the %s %r and %r differ only in case, and are kept apart", what, *twins[:2])
