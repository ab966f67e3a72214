"""The labelled clips of a study. Several DATA are the splits of one corpus, or else corpora of their own."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pyparaling.data.clips import MAX_CLIPS, Clip, with_prefix
from pyparaling.data.columns import require_labels
from pyparaling.data.loading import load_each
from pyparaling.data.splits import as_splits
from pyparaling.io.tables import DataSource
from pyparaling.runtime.errors import InputError, log
from pyparaling.settings.common import DataOptions

Loaded = Mapping[str, Sequence[Clip]]  # by the name of each DATA


def load_corpora(sources: Sequence[DataSource], options: DataOptions, may_be_splits: bool = True) -> list[Clip]:
    """With several DATA, keys begin with the name of theirs, so that they differ. So do the speakers of corpora."""
    if not sources:
        raise InputError("no DATA was given; name at least one corpus")
    name_of = dict(zip(map(str, sources), corpus_names(sources), strict=True))
    found = load_each(sources, options)
    sources, loaded = [source for source, _ in found], [clips for _, clips in found]
    names = [name_of[str(source)] for source in sources]
    if sum(map(len, loaded)) > MAX_CLIPS:
        raise InputError(f"the corpora hold more than the limit of {MAX_CLIPS:,} clips; leave some out")
    if len(sources) > 1 and may_be_splits and (splits := as_splits(sources, loaded)):
        if not any(clip.label for clips in splits for clip in clips):
            require_labels(splits[0], sources[0])
        log.info("%s are taken as the splits of one corpus", ", ".join(names))
        return _joined(dict(zip(names, splits, strict=True)), are_splits=True)
    for source, clips in zip(sources, loaded, strict=True):
        require_labels(clips, source)
    if len(sources) == 1:
        return loaded[0]
    return _joined(_without_unshared_columns(dict(zip(names, loaded, strict=True))), are_splits=False)


def _without_unshared_columns(corpora: Loaded) -> Loaded:
    for column, fewest in (("split", 2), ("fold", 1)):
        values = {name: {getattr(clip, column) for clip in clips} for name, clips in corpora.items()}
        have = [name for name, own in values.items() if len(own) >= fewest and own != {None}]
        if len(have) < len(corpora):
            blank = {column: None}
            corpora = {name: [replace(c, **blank) for c in clips] for name, clips in corpora.items()}  # type: ignore[arg-type]
        if 0 < len(have) < len(corpora):
            log.info("not every corpus has a %s, so that of %s is not used", column, ", ".join(have))
    return corpora


def _joined(loaded: Loaded, are_splits: bool) -> list[Clip]:
    originals = {name: {c.recording: c.label for c in clips if not c.augmented} for name, clips in loaded.items()}
    joined = []
    for name, clips in loaded.items():
        # Copies may be given as DATA of their own. Equal ids may also be chance, and then the labels disagree.
        homes = [
            other
            for other in (name, *loaded)
            if other == name or all(originals[other].get(c.recording, c.label) == c.label for c in clips if c.augmented)
        ]
        for clip in clips:
            home = next((other for other in homes if clip.origin in originals[other]), name)
            clip = replace(clip, key=with_prefix(name, clip.key), origin=clip.origin and with_prefix(home, clip.origin))
            speaker = clip.speaker if are_splits else clip.speaker and with_prefix(name, clip.speaker)
            joined.append(replace(clip, speaker=speaker, corpus=None if are_splits else name, data_name=name))
    return joined


def corpus_names(sources: Sequence[DataSource]) -> list[str]:
    """Each path's last part without its suffixes. Equal names gain as many of their folders as tell them apart."""
    paths = [Path(os.path.abspath(str(source))) for source in sources]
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
