"""The clips of a study: what is to be predicted, who spoke, and which clips must share a fold."""

import os
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pyparaling.data.clips import Clip, with_original_speakers
from pyparaling.data.loading import outside_corpus
from pyparaling.io.cells import to_number
from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.runtime.errors import InputError, some_of

_ENOUGH_GROUPS = 5
MAX_CLASSES = 100
NO_SPEAKER = -1


@dataclass(frozen=True)
class ScoreSettings:
    regression: bool = False
    balance: str = "weights"  # or downsample
    repeats: int = 3  # of downsampling; their heads are averaged
    scale: str = "train"  # or speaker, or corpus
    speaker_clusters: int | None = None
    decision: str = "posterior"  # or svm, the vote of the pairs of classes
    folds: int | None = None
    seed: int = 0
    cross_corpus: bool = False
    positive: str | None = None  # the class to detect, by a threshold on its posterior
    sensitivity: float | None = None  # as a share, that the threshold must reach; else it is balanced
    by: tuple[str, ...] = ()  # the columns of subgroups
    learning_curve: bool = False


def find_lookalikes(names: Sequence[str], what: str) -> list[tuple[str, str]]:
    """Pairs such as 3 and 03, which may be two things. A pair that can only be a slip is refused.

    >>> find_lookalikes(["03", "3", "4", "s1", "s01"], "speakers")
    [('03', '3'), ('s1', 's01')]
    """
    by_appearance: dict[str, str] = {}
    by_value: dict[str, str] = {}
    by_case: dict[str, str] = {}
    pairs = []
    for name in names:
        visible = _visible(name)
        if (first := by_appearance.setdefault(visible, name)) != name:
            raise InputError(
                f"the {what} {first!a} and {name!a} differ only in spaces or invisible characters; spell them alike"
            )
        # Some corpora do use a and A for two things; longer words that differ only in case are a slip.
        if (first := by_case.setdefault(visible.casefold(), name)) != name and len(visible) > 1:
            raise InputError(f"the {what} {first!r} and {name!r} differ only in case; spell them alike or rename")
        if (first := by_value.setdefault(_without_padding(visible), name)) != name:
            pairs.append((first, name))
    return pairs


def _visible(name: str) -> str:
    shown = "".join(letter for letter in name if letter.isspace() or unicodedata.category(letter) not in ("Cf", "Cc"))
    return " ".join(shown.split())


def _without_padding(name: str) -> str:
    """As a spreadsheet may leave it: numbers without leading zeros or a closing .0."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<![\d.])0+(?=\d)|(?<=\d)\.0+$", "", plain)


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

    @classmethod
    def of(cls, clips: Sequence[Clip], regression: bool, classes: Sequence[str] = ()) -> Self:
        """`classes` are those of a stored classifier. Without them, they are the labels that occur."""
        clips = with_original_speakers(clips)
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
        )

    @property
    def keys(self) -> list[str]:
        return [clip.key for clip in self.clips]

    @cached_property
    def labelled(self) -> Bools:
        return np.asarray(~np.isnan(self.targets))

    @cached_property
    def testable(self) -> Bools:
        """False for perturbed copies of a recording that is also there unchanged: they only train."""
        unchanged = {clip.recording for clip in self.clips if not clip.augmented}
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

    def knows_speakers(self, rows: Ints) -> bool:
        speakers = self.speakers[rows]
        return bool(NO_SPEAKER not in speakers and len(np.unique(speakers)) > 1)

    def unit_without_speakers(self, rows: Ints) -> str:
        """What folds and intervals then keep whole."""
        return "recordings" if 1 < len(np.unique(self.recordings[rows])) < len(rows) else "clips"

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
        """Speakers whose names look alike, or recur in another corpus, may be one person."""
        spellings = {other: first for first, other in find_lookalikes(self.speaker_names, "speakers")}
        names = ((clip.corpus, clip.speaker) for clip in self.clips)
        return _numbered(name and outside_corpus(corpus, spellings.get(name, name)) for corpus, name in names)

    @cached_property
    def recordings(self) -> Ints:
        """As `sources`, but each clip of a meeting stands alone."""
        sources, count = self.sources, len(self.clips)
        pairs = np.unique(np.stack([sources, self.targets])[:, self.labelled], axis=1)
        varies = np.bincount(pairs[0].astype(np.int64), minlength=count) > 1
        # Where speakers are given and labels vary, the recording does not give a label away.
        is_meeting = varies & (np.bincount(sources, self.labelled & self._is_alone, count) == 0)
        return np.where(is_meeting[sources], count + np.arange(count), sources)

    @cached_property
    def groups(self) -> Ints:
        """The units that cross-validation keeps whole: speakers, joined where they share a recording or audio."""
        groups = np.where(self._is_alone, -1 - np.arange(len(self.clips)), self.speakers)
        for links in (self.people, self.recordings, self.contents):
            # A chain of links may join nearly all speakers, and leave too few groups to cross-validate.
            fewer = joined(groups, links)
            before, after = len(np.unique(groups[self.labelled])), len(np.unique(fewer[self.labelled]))
            if after >= 2 and (self._is_alone.all() or after >= _ENOUGH_GROUPS or 3 * after >= before):
                groups = fewer
        # Where joining whole speakers was given up, a duplicate follows its first copy.
        _, first_rows, content = np.unique(self.contents, return_index=True, return_inverse=True)
        return np.asarray(groups[first_rows[content]])

    @cached_property
    def _is_alone(self) -> Bools:
        """A clip of no known speaker is its own unit, and so is each clip of a corpus with one speaker."""
        return np.asarray((self.speakers == NO_SPEAKER) | (len(np.unique(self.speakers[self.labelled])) < 2))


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
