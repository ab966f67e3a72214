"""The list of the clips and the speakers that a stored classifier learned from."""

import shutil
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import compress
from pathlib import Path

import numpy as np

from pyparaling.classifier.identities import TRAINING_FILES, are_listed, hashed, identities_of, recur, training_lists
from pyparaling.classifier.stored import TRAINING_FILE, StoredClassifier
from pyparaling.data.clips import Clip, without_prefix
from pyparaling.features.landmarks import NO_LANDMARKS, Landmarks, pairs_of_same_sound
from pyparaling.io.stored import SHIPPED, read_arrays, write_arrays
from pyparaling.runtime.files import digest
from pyparaling.scoring.names import person_of
from pyparaling.scoring.overlaps import Learned


def write_training_clips(
    folder: Path, clips: Sequence[Clip], landmarks: Mapping[str, Landmarks], start: Path | None = None
) -> None:
    """An adapted classifier has also learned from the clips of its `start`, and keeps that one's files."""
    for number, path in enumerate(sorted(start.glob(TRAINING_FILES)) if start else (), 1):
        shutil.copyfile(path, folder / TRAINING_FILES.replace("*", str(number)))
    identities, sounds = identities_of(clips), [landmarks.get(clip.key, NO_LANDMARKS) for clip in clips]
    salt = digest(identities)  # of this classifier alone, and yet the same in every run
    arrays = {
        "salt": salt,
        "audio": sorted(hashed(identities, salt)),
        "speakers": sorted(hashed(set(map(person_of, _speakers(clips))) - {""}, salt)),
        "unnamed": "" in _speakers(clips),
        "landmarks": np.concatenate(sounds),
        "landmark_counts": list(map(len, sounds)),
    }
    write_arrays(folder / TRAINING_FILE, arrays)


def find_learned(classifier: StoredClassifier, clips: Sequence[Clip], landmarks: Mapping[str, Landmarks]) -> Learned:
    if not (classifier.folder / TRAINING_FILE).exists():
        return Learned(classifier.name, is_listed=False)
    names, knows_names = _speakers(clips), True
    lists, spellings = list(training_lists(classifier.folder)), (names, list(map(cache(person_of), names)))
    is_seen, is_heard = are_listed(clips, lists), np.zeros(len(clips), bool)
    for known in lists:
        for own_names in spellings:  # a classifier may have stored plain names
            is_heard |= recur(own_names, known, "speakers")
        if "landmarks" in known and landmarks:
            trained = np.split(known["landmarks"], np.cumsum(known["landmark_counts"])[:-1])
            ours, theirs = pairs_of_same_sound([*(landmarks.get(c.key, NO_LANDMARKS) for c in clips), *trained]).T
            is_seen[ours[(ours < len(clips)) & (theirs >= len(clips))]] = True
        is_named = len(known["speakers"]) > 0 and not known.get("unnamed", False)
        knows_names = knows_names and is_named and str(known.get("salt")) not in _salts_of_ready_classifiers()
    speakers = {clip.speaker for clip in compress(clips, is_seen | is_heard) if clip.speaker}
    return Learned(classifier.name, True, {c.key for c in compress(clips, is_seen) if c.label}, speakers, knows_names)


@cache
def _salts_of_ready_classifiers() -> set[str]:
    """They name their speakers as no user does. An adapted classifier holds a copy of its start's list."""
    return {str(read_arrays(path)["salt"]) for path in SHIPPED.glob(f"*/{TRAINING_FILE}")}


def _speakers(clips: Sequence[Clip]) -> list[str]:
    return [without_prefix(clip.corpus, clip.speaker or "") for clip in clips]
