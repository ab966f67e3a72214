"""A folder of audio, or one file."""

from pathlib import Path

from pyparaling.base.audio import AUDIO_SUFFIXES, Audio
from pyparaling.corpora.clips import Clip, DataOptions, keys_of_paths, visible_files


def audio_files(root: Path) -> list[Path]:
    return [path for path in visible_files(root) if path.suffix.lower() in AUDIO_SUFFIXES]


def read_folder(source: Path, options: DataOptions) -> list[Clip]:
    source = source.absolute()
    root, files = (source.parent, [source]) if source.is_file() else (source, audio_files(source))
    keys = keys_of_paths(file.relative_to(root).as_posix() for file in files)
    return [Clip(key, Audio(str(root / name))) for name, key in keys.items()]
