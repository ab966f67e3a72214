"""What the two sides of a plan's folds share, or may share, and the warnings about that. Only `plan` asks."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from pyparaling.data.clips import without_prefix
from pyparaling.runtime.arrays import Ints
from pyparaling.runtime.errors import some_of
from pyparaling.scoring.dataset import NO_SPEAKER, Dataset
from pyparaling.scoring.results import Alert
from pyparaling.scoring.splitters import Fold, Split

_LISTED = 10
_NOT_INDEPENDENT = "if they are the same people, the score is not speaker-independent"


class Learned(NamedTuple):
    """What a stored classifier has learned from, among the clips of a study."""

    name: str
    is_listed: bool  # else it has no list of its training clips, and nothing is known
    clips: Collection[str] = ()  # their keys
    speakers: Collection[str] = ()  # by their names, or because it learned from one of their clips
    knows_names: bool = False  # all its training speakers had names, from a user's own data


class Overlaps(NamedTuple):
    keeps_speakers_apart: bool
    warnings: list[Alert]


def find_overlaps(dataset: Dataset, folds: Sequence[Fold], learned: Learned | None) -> Overlaps:
    trained = [fold for fold in folds if len(fold.outer.train) and len(fold.scored_rows(dataset))]
    are_named = NO_SPEAKER not in dataset.speakers[dataset.labelled]
    # A duplicate that follows its first copy into another speaker's fold is that speaker's voice.
    owners = dataset.namesakes, dataset.namesakes[dataset.first_copies]
    shared = {
        name for f in trained for name in min((shared_speakers(dataset, f.outer, own) for own in owners), key=len)
    }
    is_apart, warnings = are_named and not shared, list[Alert]()
    if learned:
        heard = sorted(set(learned.speakers) & set(dataset.speaker_names))
        is_apart = is_apart and learned.is_listed and not heard and (learned.knows_names or bool(trained))
        warnings += _of_classifier(learned, heard, are_named)
    if trained and not are_named and not dataset.same_speakers:
        warnings.append(
            Alert("unknown_speakers", "the speakers are not all known, so the score may not be speaker-independent")
        )
    if not dataset.same_speakers:
        warnings += [*_of_names(dataset, shared), *_of_dev(dataset, trained)]
    return Overlaps(is_apart, [*warnings, *_of_recordings(dataset, trained), *_of_duplicates(dataset)])


def shared_speakers(dataset: Dataset, split: Split, owners: Ints) -> list[str]:
    """The names of the scored speakers whose value in `owners` is in training too."""
    is_named = dataset.labelled & (dataset.speakers != NO_SPEAKER)
    train, test = (rows[is_named[rows]] for rows in split)
    speakers = np.unique(dataset.speakers[test[np.isin(owners[test], owners[train])]])
    return [dataset.speaker_names[speaker] for speaker in speakers.tolist()]


def _of_classifier(learned: Learned, heard: Sequence[str], are_named: bool) -> Iterator[Alert]:
    name, advice = learned.name, "so check yourself that it was not trained on these people"
    if not learned.is_listed:
        yield Alert("unknown_training", f"{name} has no list of its training clips, {advice}")
    if learned.clips:
        message = f"{name} was trained on {len(learned.clips)} of the clips ({some_of(sorted(learned.clips))})"
        yield Alert("seen_clips", f"{message}, so they were left out")
    if heard:
        message = f"{name} was trained on {len(heard)} speaker(s) of the same name or the same clips ({some_of(heard)})"
        yield Alert("seen_speakers", f"{message}; {_NOT_INDEPENDENT}")
    elif learned.is_listed and not (learned.knows_names and are_named):
        cause = f"{name} does not know its training speakers by your names" if are_named else "not all have a name"
        yield Alert("unchecked_speakers", f"the speakers were not checked: {cause}, {advice}")


def _of_names(dataset: Dataset, shared: Collection[str]) -> Iterator[Alert]:
    """Different names that may be one person, and one name that may be several."""
    alike: dict[int, dict[str, str]] = defaultdict(dict)
    for row in np.unique(dataset.speakers, return_index=True)[1].tolist():
        if (clip := dataset.clips[row]).speaker:
            alike[dataset.namesakes[row]][clip.speaker] = without_prefix(clip.corpus, clip.speaker)
    recurring = [names for names in alike.values() if len(set(names.values())) < len(names)]
    similar = [names for names in alike.values() if len(set(names.values())) > 1]

    def outcome(people: Sequence[Collection[str]]) -> str:
        is_divided = any(name in shared for names in people for name in names)
        return _NOT_INDEPENDENT if is_divided else "no such person was in both training and test"

    if recurring:
        names = some_of(sorted(min(own.values()) for own in recurring), _LISTED)
        yield Alert("shared_speakers", f"the speaker(s) {names} recur in several corpora; {outcome(recurring)}")
    if similar:
        names = some_of(" and ".join(map(repr, list(own)[:2])) for own in similar)
        yield Alert("similar_names", f"the speakers {names} look alike, and may be one person; {outcome(similar)}")
    if dataset.is_diarised:
        message = f"the speakers' names start again in each recording, so they are taken for {len(alike)} people"
        remedy = "if someone speaks in several recordings, give everyone a name of their own"
        yield Alert("speakers_of_recordings", f"{message} ({some_of(dataset.speaker_names, 3)}); {remedy}")


def _of_dev(dataset: Dataset, folds: Sequence[Fold]) -> Iterator[Alert]:
    for fold in folds:
        if len(fold.inner) == 1 and (names := shared_speakers(dataset, fold.inner[0], dataset.people)):
            message = f"the speaker {some_of(names)} is in both train and dev, which may mislead the choices"
            yield Alert("shared_speakers", message)
            return


def _of_recordings(dataset: Dataset, folds: Sequence[Fold]) -> Iterator[Alert]:
    divided = set()
    for fold in folds:
        others = np.setdiff1d(np.flatnonzero(dataset.labelled & dataset.testable), fold.outer.test)
        is_shared = np.isin(dataset.recordings[others], dataset.recordings[fold.scored_rows(dataset)])
        divided.update(others[is_shared].tolist())
    if files := sorted({PurePath(dataset.clips[row].audio.source).name for row in divided}):
        outcome = "a recording's other segments were left out of training while it was scored"
        if len(np.unique(dataset.recordings[dataset.labelled])) < 2:
            outcome = "there is no other recording, so the score may not hold for one"
        yield Alert("shared_recordings", f"the folds or splits divide the recording(s) {some_of(files)}; {outcome}")


def _of_duplicates(dataset: Dataset) -> Iterator[Alert]:
    keys = dataset.keys
    if pairs := [f"{keys[first]} = {keys[second]}" for first, second in dataset.duplicates]:
        message = f"{len(pairs)} pair(s) of clips hold the same audio: {some_of(pairs, _LISTED)}"
        yield Alert("duplicates", f"{message}. No clip was trained on while its duplicate was scored")
