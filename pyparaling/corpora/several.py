"""Several DATA paths as one list of clips."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyparaling.base.audio import Audio
from pyparaling.base.errors import InputError
from pyparaling.corpora.clips import MAX_CLIPS, Clip, keys_of_paths
from pyparaling.corpora.data import load_data
from pyparaling.corpora.options import DataOptions


def load_several(sources: Sequence[Path], options: DataOptions) -> list[Clip]:
    """The clips of each path in turn. A key that names different audio in two paths is prefixed with its path."""
    paths = {os.path.abspath(source): source for source in sources}
    loaded = {path: load_data(source, options) for path, source in paths.items()}
    if len(loaded) == 1:
        return loaded.popitem()[1]
    if sum(map(len, loaded.values())) > MAX_CLIPS:
        raise InputError(f"the data holds more than the limit of {MAX_CLIPS:,} clips; give fewer paths at a time")
    audio_of: dict[str, set[Audio]] = defaultdict(set)
    for clips in loaded.values():
        for clip in clips:
            audio_of[clip.key].add(clip.audio)
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    names = {path: Path(path).relative_to(root).as_posix() for path in paths}
    prefixes = keys_of_paths(names.values())

    merged: dict[str, Clip] = {}
    for path, clips in loaded.items():
        for clip in clips:
            key = clip.key
            if len(audio_of[key]) > 1:
                is_audio_file = os.path.abspath(clip.audio.source) == path
                key = prefixes[names[path]] if is_audio_file else f"{prefixes[names[path]]}/{key}"
            while key in merged and merged[key].audio != clip.audio:  # a prefixed key may meet one that was there
                key += "+"
            merged.setdefault(key, replace(clip, key=key))
    return list(merged.values())
