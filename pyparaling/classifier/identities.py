"""The hashes by which a stored classifier knows a clip again. `predict` needs these, and nothing else of a study."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pyparaling.data.clips import Clip
from pyparaling.embed.sources import file_checksum
from pyparaling.io.stored import read_arrays
from pyparaling.runtime.arrays import Bools
from pyparaling.runtime.files import digest

TRAINING_FILES = "trained_on*.npz"


def training_lists(folder: Path) -> Iterator[Mapping[str, Any]]:
    return (read_arrays(path, ["audio", "speakers"]) for path in folder.glob(TRAINING_FILES))


def are_listed(clips: Sequence[Clip], lists: Iterable[Mapping[str, Any]]) -> Bools:
    """A channel is part of the whole file."""
    spellings, found = (identities_of(clips), identities_of(clips, False)), np.zeros(len(clips), bool)
    for known in lists:
        for identities in spellings:
            found |= recur(identities, known, "audio")
    return found


def recur(names: Sequence[str], known: Mapping[str, Any], part: str) -> Bools:
    stored = set(known[part].tolist())  # version 2 of the format has plain names, and no landmarks
    return np.array([name in stored for name in (hashed(names, str(known["salt"])) if "salt" in known else names)])


def hashed(names: Iterable[str], salt: str) -> list[str]:
    return [digest(salt, name)[:16] for name in names]


def identities_of(clips: Sequence[Clip], by_channel: bool = True) -> list[str]:
    """By the file's content, so that a moved or renamed file is known too."""
    checksum = cache(file_checksum)
    return [
        f"{checksum(audio.source) or audio.source} {audio.start:.1f}"
        + f" {audio.channel}" * (by_channel and audio.channel is not None)
        for audio in (clip.audio for clip in clips)
    ]
