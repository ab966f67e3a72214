"""What a classifier keeps of its training clips, so that `score` knows them again. It is deployed, so it names none."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import compress
from pathlib import Path

import numpy as np

from pyparaling.base.errors import some_of
from pyparaling.base.files import digest
from pyparaling.base.stored import read_arrays, write_arrays
from pyparaling.classify.results import Alert
from pyparaling.corpora.clips import Clip
from pyparaling.corpora.several import outside_corpus
from pyparaling.embed.sources import file_checksum
from pyparaling.features.landmarks import Landmarks, matching_pairs

TRAINING_FILE = "trained_on.npz"


def write_training_clips(folder: Path, clips: Sequence[Clip], landmarks: Mapping[str, Landmarks]) -> None:
    identities, sounds = _identities(clips), [landmarks[clip.key] for clip in clips]
    salt = digest(identities)  # of this classifier alone, and yet the same in every run
    arrays = {
        "salt": salt,
        "audio": sorted(_hashed(identities, salt)),
        "speakers": sorted(_hashed(set(_speakers(clips)) - {""}, salt)),
        "landmarks": np.concatenate(sounds),
        "landmark_counts": list(map(len, sounds)),
    }
    write_arrays(folder / TRAINING_FILE, arrays)


def overlap_warnings(folder: Path, clips: Sequence[Clip], landmarks: Mapping[str, Landmarks]) -> Iterator[Alert]:
    if not (folder / TRAINING_FILE).exists():
        message = f"the classifier has no {TRAINING_FILE}, so check yourself that it was not trained on these speakers"
        yield Alert("unknown_training", message)
        return
    known = read_arrays(folder / TRAINING_FILE, ["audio", "speakers"])

    def recurs(names: Sequence[str], part: str) -> list[bool]:
        stored = set(known[part].tolist())  # version 2 of the format has plain names, and no landmarks
        return [name in stored for name in (_hashed(names, str(known["salt"])) if "salt" in known else names)]

    is_seen = np.array(recurs(_identities(clips), "audio"))
    if "landmarks" in known:
        trained = np.split(known["landmarks"], np.cumsum(known["landmark_counts"])[:-1])
        ours, theirs = matching_pairs([*(landmarks[clip.key] for clip in clips), *trained]).T
        is_seen[ours[(ours < len(clips)) & (theirs >= len(clips))]] = True
    if seen := [clip.key for clip in compress(clips, is_seen)]:
        message = f"the classifier was trained on {len(seen)} of these {len(clips)} clips ({some_of(seen)})"
        yield Alert("seen_clips", f"{message}, so the score is too high; leave them out")
    speakers = sorted(set(_speakers(clips)))
    if heard := list(compress(speakers, recurs(speakers, "speakers"))):
        message = f"the classifier was trained on {len(heard)} speaker(s) of the same name ({some_of(heard)})"
        yield Alert("seen_speakers", f"{message}; if they are the same people, the score is not speaker-independent")


def _hashed(names: Iterable[str], salt: str) -> list[str]:
    return [digest(salt, name)[:16] for name in names]


def _speakers(clips: Sequence[Clip]) -> list[str]:
    return [outside_corpus(clip.corpus, clip.speaker or "") for clip in clips]


def _identities(clips: Sequence[Clip]) -> list[str]:
    """By the file's content, so that a moved or renamed file is known too."""
    checksum = cache(file_checksum)
    return [f"{checksum(clip.audio.source) or clip.audio.source} {clip.audio.start:.1f}" for clip in clips]
