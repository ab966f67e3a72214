"""Several DATA paths as one list of clips: merged for `predict`, or kept apart as the corpora of a study."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyparaling.base.audio import Audio
from pyparaling.base.errors import InputError
from pyparaling.corpora.clips import MAX_CLIPS, Clip, keys_of_paths, safe_id
from pyparaling.corpora.columns import require_labels
from pyparaling.corpora.data import load_data
from pyparaling.corpora.options import DataOptions

log = logging.getLogger(__name__)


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


def load_corpora(sources: Sequence[Path], options: DataOptions) -> list[Clip]:
    """Labelled data. With several corpora, keys and speakers begin with their corpus's name, so that they differ."""
    if not sources:
        raise InputError("no DATA was given; name at least one corpus")
    corpora = {}
    for name, source in zip(corpus_names(sources), sources, strict=True):
        corpora[name] = load_data(source, options)
        require_labels(corpora[name], source)
    if len(corpora) == 1:
        return corpora.popitem()[1]
    if sum(map(len, corpora.values())) > MAX_CLIPS:
        raise InputError(f"the corpora hold more than the limit of {MAX_CLIPS:,} clips; leave some out")
    unshared: dict[str, None] = {}
    for column in ("split", "fold"):
        have = [name for name, clips in corpora.items() if len({getattr(clip, column) for clip in clips}) > 1]
        if len(have) < len(corpora):
            unshared[column] = None
        if 0 < len(have) < len(corpora):
            log.info("not every corpus has a %s, so that of %s is not used", column, ", ".join(have))
    unchanged = {name: {clip.recording for clip in clips if not clip.augmented} for name, clips in corpora.items()}

    def origin_of(clip: Clip, name: str) -> str | None:
        """Copies may be given as a corpus of their own."""
        home = next((other for other in (name, *corpora) if clip.origin in unchanged[other]), name)
        return clip.origin and in_corpus(home, clip.origin)

    return [
        replace(
            clip,
            key=in_corpus(name, clip.key),
            speaker=clip.speaker and in_corpus(name, clip.speaker),
            origin=origin_of(clip, name),
            corpus=name,
            **unshared,  # type: ignore[arg-type]
        )
        for name, clips in corpora.items()
        for clip in clips
    ]


def in_corpus(corpus: str | None, name: str) -> str:
    """A key or a speaker, as a study of several corpora calls it."""
    return f"{safe_id(corpus)}/{name}" if corpus else name


def outside_corpus(corpus: str | None, name: str) -> str:
    return name.removeprefix(in_corpus(corpus, ""))


def corpus_names(sources: Sequence[Path]) -> list[str]:
    """Each path's last part without its suffixes. Equal names gain as many of their folders as tell them apart."""
    paths = [Path(os.path.abspath(source)) for source in sources]
    if twice := [path for path, count in Counter(paths).items() if count > 1]:
        raise InputError(f"{twice[0]}: is given twice as DATA; give each corpus once")
    stems = [path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem for path in paths]
    names, depth = stems, 0
    while len(set(names)) < len(names):
        depth += 1
        has_more = depth < max(len(path.parts) for path in paths)
        names = [
            name if names.count(name) == 1 else "/".join([*path.parts[1:-1][-depth:], stem]) if has_more else str(path)
            for name, path, stem in zip(names, paths, stems, strict=True)
        ]
    return names
