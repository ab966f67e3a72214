"""A folder of audio, or one file."""

import logging
from collections.abc import Collection
from pathlib import Path

from pyparaling.base.audio import AUDIO_SUFFIXES, Audio
from pyparaling.base.errors import some_of
from pyparaling.corpora.clips import Clip, DataOptions, keys_of_paths, visible_files

log = logging.getLogger(__name__)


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
