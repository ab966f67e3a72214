"""The clips of a study: what is to be predicted, who spoke, and which clips must share a fold."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np

from pyparaling.data.clips import Clip, with_original_speakers, without_prefix
from pyparaling.data.units import unit_cells
from pyparaling.io.cells import column_key, to_number
from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.scoring.model import location_and_scale
from pyparaling.scoring.names import find_lookalikes, namesakes, person_of, with_speakers_of_recordings

_ENOUGH_GROUPS = 5
_MOST_MIXED, _MOST_WITHIN = 1 / 3, 0.1  # of the speakers, with several classes; of the variance, within speakers
MAX_CLASSES = 100
NO_SPEAKER = -1


def joined(groups: Ints, links: Ints) -> Ints:
    """Join the groups whose clips share a link."""
    import scipy.sparse.csgraph  # not at the top, so that `predict` starts without it

    groups = np.unique(groups, return_inverse=True)[1]
    members = scipy.sparse.csr_array((np.ones(len(groups)), (groups, links)))
    graph = scipy.sparse.block_array([[None, members], [members.T, None]])
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1][groups])


def _numbered(names: Iterable[Hashable | None]) -> Ints:
    """Equal names get equal numbers, and each None a number of its own."""
    first_rows: dict[Hashable, int] = {}
    return np.array([row if name is None else first_rows.setdefault(name, row) for row, name in enumerate(names)])


@dataclass(frozen=True)
class Dataset:
    """Every array has one value for each clip. A row is a clip's position in `clips`."""

    clips: Sequence[Clip]
    classes: tuple[str, ...]  # empty for regression
    targets: Floats  # the index of the class, or the value; NaN where unlabelled
    speaker_names: list[str]  # sorted
    speakers: Ints  # an index into the names, or NO_SPEAKER
    duplicates: Sequence[tuple[int, int]] = ()  # the rows of two clips that share audio
    same_speakers: bool = False  # a speaker's clips need not share a fold
    is_diarised: bool = False  # names such as A and B were given their recordings' names
    unit: tuple[str, ...] = ()  # the columns whose groups of clips get one decision each

    @classmethod
    def of(
        cls,
        clips: Sequence[Clip],
        regression: bool,
        classes: Sequence[str] = (),
        same_speakers: bool = False,
        unit: tuple[str, ...] = (),
    ) -> Self:
        """`classes` are those of a stored classifier. Without them, they are the labels that occur."""
        given = with_original_speakers(clips)
        clips = with_speakers_of_recordings(given)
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
            names,
            np.array([indices[clip.speaker] if clip.speaker else NO_SPEAKER for clip in clips]),
            same_speakers=same_speakers,
            is_diarised=clips is not given,
            unit=unit,
        )

    @property
    def keys(self) -> list[str]:
        return [clip.key for clip in self.clips]

    @cached_property
    def labelled(self) -> Bools:
        return np.asarray(~np.isnan(self.targets))

    @cached_property
    def testable(self) -> Bools:
        """False for perturbed copies of a recording that their corpus also has unchanged: they only train."""
        unchanged = {(clip.corpus, clip.recording) for clip in self.clips if not clip.augmented}
        return np.array([not (clip.augmented and (clip.corpus, clip.origin) in unchanged) for clip in self.clips])

    @cached_property
    def corpus_names(self) -> list[str]:
        return list(dict.fromkeys(clip.corpus or "" for clip in self.clips))

    @cached_property
    def corpora(self) -> Ints:
        """An index into `corpus_names`."""
        return np.array([self.corpus_names.index(clip.corpus or "") for clip in self.clips])

    @cached_property
    def labels_belong_to_speakers(self) -> bool:
        """Whether each speaker has one label, as with a diagnosis or an age; or each group of `unit`."""
        rows = np.flatnonzero(self.labelled)
        return bool(self.unit) or (self.knows_speakers(rows) and not len(self.with_several_labels(self.speakers, rows)))

    @cached_property
    def unit_cells(self) -> dict[str, list[str]]:
        """The columns that name who gets one decision."""
        return unit_cells(self.clips, self.unit) if self.unit else {"speaker": [c.speaker or "" for c in self.clips]}

    @cached_property
    def label_owners(self) -> Ints:
        """Who gets one decision, where labels belong to speakers: a person, or a visit if the label changes."""
        if self.unit:
            return _numbered(zip(*self.unit_cells.values(), strict=True))
        changes = len(self.with_several_labels(self.people, np.flatnonzero(self.labelled)))
        return self.speakers if changes else self.people

    @cached_property
    def owners_name(self) -> str:
        """What those are called, such as speakers or visits."""
        if not self.unit or len(np.unique(self.label_owners)) == len(self.speaker_names):
            return "speakers"
        name = list(self.unit_cells)[-1 if column_key(self.unit[-1]) != "speaker" else 0].lower()
        return f"{name.removesuffix('s')}s" if name.isalpha() else "groups"

    def with_several_labels(self, owners: Ints, rows: Ints) -> Ints:
        """Those values of `owners` that have more than one label among `rows`."""
        found, counts = np.unique(np.unique(np.stack([owners, self.targets])[:, rows], axis=1)[0], return_counts=True)
        return np.asarray(found[counts > 1], np.int64)

    def labels_follow(self, owners: Ints, rows: Ints) -> bool:
        """Whether most `owners` have one label among `rows`, or values that hardly vary."""
        names, members = np.unique(owners[rows], return_inverse=True)
        if len(self.with_several_labels(owners, rows)) <= _MOST_MIXED * len(names):
            return True
        location, scale = location_and_scale(self.targets[rows])
        values = self.targets[rows] / scale - location / scale
        within = values - speaker_means(values[:, None], members)[1][members, 0]
        return not self.classes and bool(within.var() <= _MOST_WITHIN)

    def labels_follow_speakers(self, rows: Ints) -> bool:
        return self.knows_speakers(rows) and self.labels_follow(self.speakers, rows)

    def knows_speakers(self, rows: Ints) -> bool:
        """Whether these clips can be told apart by person."""
        return not self.same_speakers and NO_SPEAKER not in self.speakers[rows] and bool(np.ptp(self.people[rows]))

    @cached_property
    def contents(self) -> Ints:
        """Equal for duplicates, and for the duplicates of those."""
        rows = np.arange(len(self.clips))
        first, second = np.array(self.duplicates, np.int64).reshape(-1, 2).T
        return joined(np.r_[rows, first], np.r_[rows, second])[: len(rows)]

    @cached_property
    def sources(self) -> Ints:
        """Equal for the segments of one file, and their copies."""
        files = _numbered(os.path.normpath(clip.audio.source) for clip in self.clips)
        return joined(files, _numbered(clip.recording for clip in self.clips))

    @cached_property
    def people(self) -> Ints:
        """Equal for one person's spellings, visits and copies, in whichever corpus. A clip of nobody stands alone."""
        lone = {
            c.recording for c, is_tested in zip(self.clips, self.testable, strict=True) if c.augmented and is_tested
        }
        copies = ((c.recording, c.audio.start, c.label) if c.recording in lone else None for c in self.clips)
        return joined(_numbered(self._persons), _numbered(copies)) if lone else _numbered(self._persons)

    @cached_property
    def namesakes(self) -> Ints:
        """As `people`, but also equal for names such as P8_1 and P8_2, which may or may not be one person."""
        stems = namesakes(set(filter(None, self._persons)))
        return joined(self.people, _numbered(name and stems.get(name, name) for name in self._persons))

    @cached_property
    def _persons(self) -> list[str | None]:
        person = cache(person_of)
        return [clip.speaker and person(without_prefix(clip.corpus, clip.speaker)) for clip in self.clips]

    @cached_property
    def recordings(self) -> Ints:
        """As `sources`, but each clip of a meeting stands alone."""
        sources, count = self.sources, len(self.clips)
        pairs = np.unique(np.stack([sources, self.targets])[:, self.labelled], axis=1)
        varies = np.bincount(pairs[0].astype(np.int64), minlength=count) > 1
        # Where speakers are given and labels vary, the recording does not give a label away.
        is_meeting = varies & (np.bincount(sources, self.labelled & self._is_unnamed, count) == 0)
        return np.where(is_meeting[sources], count + np.arange(count), sources)

    @cached_property
    def groups(self) -> Ints:
        """The units that cross-validation keeps whole: people, joined where they share a recording or audio."""
        by_clip = self.same_speakers or bool(self._is_unnamed.all())
        groups = -1 - np.arange(len(self.clips)) if by_clip else self._in_order_of_names(self.people)
        groups = self.label_owners if by_clip and self.unit else groups
        for links in (groups if by_clip else self.namesakes, self.recordings, self.contents):
            # A chain of links may join nearly all speakers, and leave too few groups to cross-validate.
            fewer = joined(groups, links - links.min())
            before, after = len(np.unique(groups[self.labelled])), len(np.unique(fewer[self.labelled]))
            if after >= 2 and (by_clip or after >= _ENOUGH_GROUPS or 3 * after >= before):
                groups = fewer
        # Where joining whole speakers was given up, a duplicate follows its first copy.
        return np.asarray(groups[self.first_copies])

    @cached_property
    def first_copies(self) -> Ints:
        """The first row that has the same audio."""
        _, first_rows, content = np.unique(self.contents, return_index=True, return_inverse=True)
        return np.asarray(first_rows[content])

    def _in_order_of_names(self, people: Ints) -> Ints:
        """So that the folds do not depend on the order of the clips."""
        return joined(np.where(self.speakers == NO_SPEAKER, -1 - np.arange(len(people)), self.speakers), people)

    @cached_property
    def _is_unnamed(self) -> Bools:
        """True for a clip of no known speaker, and for every clip of a corpus with one speaker."""
        return np.asarray((self.speakers == NO_SPEAKER) | (len(np.unique(self.people[self.labelled])) < 2))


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


def speaker_means(values: Floats, speakers: Ints) -> tuple[Ints, Floats]:
    """From clips × columns: the position of each speaker's first clip, and speakers × columns of means."""
    _, first_rows, owners = np.unique(speakers, return_index=True, return_inverse=True)
    sums = np.zeros((len(first_rows), values.shape[1]))
    np.add.at(sums, owners, values)
    return first_rows, sums / np.bincount(owners)[:, None]
