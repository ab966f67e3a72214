"""The clips of a study, with what is to be predicted and who spoke."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pyparaling.base.arrays import Bools, Floats, Ints
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.tables import column_key, to_number
from pyparaling.classify.lookalikes import find_lookalikes
from pyparaling.corpora.clips import Clip

MAX_CLASSES = 100
NO_SPEAKER = -1


@dataclass(frozen=True)
class Dataset:
    """Every array has one value for each clip. A row is a clip's position in `clips`."""

    clips: Sequence[Clip]
    classes: tuple[str, ...]  # empty for regression
    targets: Floats  # the index of the class, or the value; NaN where unlabelled
    speakers: Ints  # an index into the sorted names, or NO_SPEAKER
    contents: Ints  # equal for clips with the same audio

    @classmethod
    def of(cls, clips: Sequence[Clip], regression: bool, classes: Sequence[str] = ()) -> Self:
        """`classes` are those of a stored classifier. Without them, they are the labels that occur."""
        labels = sorted({clip.label for clip in clips if clip.label is not None})
        if not labels:
            raise InputError(f"no clip has a label, from {clips[0].key} on; add a label column, or use --label-column")
        if classes and (unknown := [label for label in labels if label not in classes]):
            raise InputError(
                f"the classifier knows no class {some_of(unknown)}; rename labels with --map OLD=NEW, "
                f"and keep the known ones with --classes {','.join(classes)}"
            )
        labels = list(classes) or labels
        if len(labels) < 2:
            raise InputError(f"every labelled clip is {labels[0]!r}; there must be at least two different labels")
        values = _label_values(clips) if regression else _class_indices(labels)
        names = sorted({clip.speaker for clip in clips if clip.speaker})
        find_lookalikes(names, "speakers")
        indices = {name: index for index, name in enumerate(names)}
        return cls(
            clips,
            () if regression else tuple(labels),
            np.array([np.nan if clip.label is None else values[clip.label] for clip in clips], np.float64),
            np.array([indices[clip.speaker] if clip.speaker else NO_SPEAKER for clip in clips]),
            np.arange(len(clips)),
        )

    def with_contents(self, contents: Ints) -> Self:
        return replace(self, contents=contents)

    @property
    def keys(self) -> list[str]:
        return [clip.key for clip in self.clips]

    @cached_property
    def labelled(self) -> Bools:
        return np.asarray(~np.isnan(self.targets))

    @cached_property
    def speaker_names(self) -> list[str]:
        return sorted({clip.speaker for clip in self.clips if clip.speaker})

    @cached_property
    def testable(self) -> Bools:
        """False for perturbed copies of a recording that is also there unchanged: they only train."""
        unchanged = {clip.origin for clip in self.clips if not clip.augmented}
        return np.array([not (clip.augmented and clip.origin in unchanged) for clip in self.clips])

    @cached_property
    def corpus_names(self) -> list[str]:
        return list(dict.fromkeys(clip.corpus or "" for clip in self.clips))

    @cached_property
    def corpora(self) -> Ints:
        """An index into `corpus_names`."""
        return np.array([self.corpus_names.index(clip.corpus or "") for clip in self.clips])

    @cached_property
    def labels_belong_to_speakers(self) -> bool:
        """Whether each speaker has one label, as with a diagnosis or an age."""
        rows = np.flatnonzero(self.labelled)
        pairs = set(zip(self.speakers[rows].tolist(), self.targets[rows].tolist(), strict=True))
        return self.knows_speakers(rows) and len(pairs) == len(np.unique(self.speakers[rows]))

    def column(self, name: str) -> list[str | None]:
        """Any column of the table that the clips came from, with None for an empty cell."""
        return [clip.columns.get(column_key(name)) or None for clip in self.clips]

    def knows_speakers(self, rows: Ints) -> bool:
        speakers = self.speakers[rows]
        return bool(NO_SPEAKER not in speakers and len(np.unique(speakers)) > 1)

    @cached_property
    def groups(self) -> Ints:
        """The units that cross-validation keeps whole: speakers, joined where they share audio or a recording.

        A clip of no known speaker is its own unit, and so is each clip of a corpus with one speaker.
        """
        several_speakers = len(np.unique(self.speakers[self.labelled])) > 1
        alone = (self.speakers == NO_SPEAKER) | (not several_speakers)
        groups = np.where(alone, -1 - np.arange(len(self.clips)), self.speakers)
        spellings = {other: first for first, other in find_lookalikes(self.speaker_names, "speakers")}
        people = [spellings.get(clip.speaker or "", clip.speaker) for clip in self.clips]
        if spellings:
            groups = _joined(groups, _indices(people), self.labelled, alone.all())
        groups = _joined(groups, _indices([clip.origin for clip in self.clips]), self.labelled, alone.all())
        groups = _joined(groups, self.contents, self.labelled, alone.all())
        # Where joining whole speakers was given up, a duplicate follows its first copy.
        _, first_rows, content = np.unique(self.contents, return_index=True, return_inverse=True)
        return np.asarray(groups[first_rows[content]])


def _indices(names: Sequence[str | None]) -> Ints:
    """Equal names get equal numbers, and each None a number of its own."""
    first_rows: dict[str, int] = {}
    return np.array([row if name is None else first_rows.setdefault(name, row) for row, name in enumerate(names)])


def _joined(groups: Ints, links: Ints, labelled: Bools, are_clips: bool) -> Ints:
    """Join the groups whose clips share a link, unless too few would be left to cross-validate."""
    import scipy.sparse.csgraph  # not at the top, so that `predict` starts without it

    groups = np.unique(groups, return_inverse=True)[1]
    members = scipy.sparse.csr_array((np.ones(len(groups)), (groups, links)))
    graph = scipy.sparse.block_array([[None, members], [members.T, None]])
    joined: Ints = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][groups]
    before, after = len(np.unique(groups[labelled])), len(np.unique(joined[labelled]))
    enough_left = after >= 2 and (are_clips or 3 * after >= before)
    return joined if enough_left else groups


def _label_values(clips: Sequence[Clip]) -> Mapping[str, float]:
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


def _class_indices(labels: Sequence[str]) -> Mapping[str, float]:
    find_lookalikes(labels, "labels")
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"{len(labels)} labels ({some_of(labels)}) are more than the limit of {MAX_CLASSES} classes; "
            "for numbers, pass --regression"
        )
    return {label: index for index, label in enumerate(labels)}
