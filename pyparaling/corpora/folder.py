"""A folder of audio, or one file."""

import logging
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from pyparaling.base.audio import AUDIO_SUFFIXES, Audio
from pyparaling.base.errors import InputError, some_of
from pyparaling.corpora.clips import Clip, keys_of_paths
from pyparaling.corpora.options import DataOptions

log = logging.getLogger(__name__)


def visible_files(root: Path) -> list[Path]:
    """Every file below `root` that is not hidden. Links to folders are followed, but never in a circle."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")

    def below(folder: Path, above: frozenset[Path]) -> Iterable[Path]:
        real = folder.resolve()
        if real in above:
            return
        for entry in os.scandir(folder):
            if not entry.name.startswith(".") and entry.name != "__MACOSX":
                yield from below(Path(entry), above | {real}) if entry.is_dir() else [Path(entry)]

    return sorted(below(root.absolute(), frozenset()))


def audio_files(root: Path) -> list[Path]:
    return [path for path in visible_files(root) if path.suffix.lower() in AUDIO_SUFFIXES]


def warn_of_missing_audio(listing: Path, names: Collection[str]) -> None:
    if names:
        log.warning("%s: lists %d clip(s) that have no audio: %s", listing, len(names), some_of(sorted(names)))


def read_folder(source: Path, options: DataOptions) -> list[Clip]:
    source = source.absolute()
    root, files = (source.parent, [source]) if source.is_file() else (source, audio_files(source))
    keys = keys_of_paths(file.relative_to(root).as_posix() for file in files)
    return [Clip(key, Audio(str(root / name))) for name, key in keys.items()]
