"""DATA: whatever the user names as input, read as clips. Several paths are merged."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from pyparaling.audio.types import Audio
from pyparaling.data.clips import MAX_CLIPS, Clip, checked, keys_of_paths, mark_copies
from pyparaling.data.folder import read_folder
from pyparaling.data.kaldi import is_kaldi_file, kaldi_directories, read_kaldi
from pyparaling.data.manifest_files import find_manifests
from pyparaling.data.manifests import holds_manifests, read_supervised
from pyparaling.data.ratings import place_of, pooled, with_ratings
from pyparaling.data.selection import select_labels
from pyparaling.data.speakers import is_each_file_a_speaker, with_speakers
from pyparaling.data.splits import with_splits
from pyparaling.data.table import read_label_table
from pyparaling.data.walk import is_audio, is_audio_input, own_and_written_files, written_files
from pyparaling.io.grids import Frame
from pyparaling.io.tables import DataSource
from pyparaling.runtime.errors import InputError, log
from pyparaling.settings.common import DataOptions


def load_data(source: DataSource, options: DataOptions | None = None) -> list[Clip]:
    options = options or DataOptions()
    return apply_options(checked(read_data(source, options), source), options, source)


def load_each(sources: Sequence[DataSource], options: DataOptions) -> list[tuple[DataSource, list[Clip]]]:
    """With --rater-column, DATA that share a clip are several raters' tables of one corpus, named after the first."""
    if "rater" not in options.columns or len(sources) == 1:
        return [(source, load_data(source, options)) for source in sources]
    tables = [_read_rows(source, options) for source in sources]
    places, firsts = [set(map(place_of, rows)) for rows in tables], list(range(len(tables)))
    for one, other in combinations(range(len(tables)), 2):
        if not places[one].isdisjoint(places[other]):
            kept, dropped = sorted([firsts[one], firsts[other]])
            firsts = [kept if first == dropped else first for first in firsts]
    loaded = []
    for first in sorted(set(firsts)):
        members = [number for number, own in enumerate(firsts) if own == first]
        title = " and ".join(str(sources[number]) for number in members)
        rows = pooled([row for number in members for row in with_ratings(tables[number], options, sources[number])])
        loaded.append((sources[first], apply_options(checked(rows, title), options, title)))
    return loaded


def apply_options(clips: list[Clip], options: DataOptions, source: object) -> list[Clip]:
    """What holds for every kind of DATA: speakers and splits, the marks of copies, --map, --classes and --channel."""
    clips = with_splits(with_speakers(clips, options, source), options, source)
    clips = select_labels(mark_copies(clips), options, source)
    if options.channel is None:
        return clips
    return [replace(clip, audio=replace(clip.audio, channel=options.channel)) for clip in clips]


def require_source(source: Path) -> None:
    if not os.path.exists(source):
        cause = "is a link that leads nowhere, or in a circle" if os.path.islink(source) else "no such file or folder"
        raise InputError(f"{source}: {cause}")


def read_data(source: DataSource, options: DataOptions, as_kaldi: bool = False) -> list[Clip]:
    rows = _read_rows(source, options, as_kaldi)
    return pooled(with_ratings(rows, options, source)) if options.has_raters else rows


def _read_rows(source: DataSource, options: DataOptions, as_kaldi: bool = False) -> list[Clip]:
    """A folder is read as its manifests, or else as its Kaldi data directories, or else as its audio."""
    if is_each_file_a_speaker(options):  # that names no column, and `apply_options` sets the speakers
        options = replace(options, columns={role: name for role, name in options.columns.items() if role != "speaker"})
    if isinstance(source, Frame):
        audio = {"file": source.audio_column} if source.audio_column else {}
        return read_label_table(source, replace(options, columns={**options.columns, **audio}))
    require_source(source)
    if is_kaldi_file(source):
        raise InputError(
            f"{source}: is one file of a Kaldi data directory; give its folder, {source.absolute().parent}"
        )
    if holds_manifests(source) and not as_kaldi:
        _warn_of_hidden_data(source, [manifest.path for manifest in find_manifests(source)])
        clips = [clip for clip, _ in read_supervised(source, options)]
    elif folders := kaldi_directories(source):
        _warn_of_hidden_data(source, [folder / "wav.scp" for folder in folders])
        clips = [clip for folder, split in folders.items() for clip in read_kaldi(folder, split, options)]
    elif as_kaldi:
        raise InputError(f"{source}: not a Kaldi data directory (wav.scp is missing)")
    elif source.is_dir() or is_audio_input(source):
        return read_folder(source, options)
    else:
        clips = read_label_table(source, options)
    if options.pattern:
        log.warning("%s: --pattern is not used here, since it is for folders of audio", source)
    return clips


def _warn_of_hidden_data(source: Path, listings: Sequence[Path]) -> None:
    if source.is_dir() and all(file in written_files(file.parent) for file in listings):
        own, _ = own_and_written_files(source)
        if any(is_audio(file) or file.name == "wav.scp" for file in own):
            log.warning("%s: only the clips that prepare listed there are read, and no data added later", source)


def load_several(sources: Sequence[DataSource], options: DataOptions) -> list[Clip]:
    """The clips of each DATA in turn. A key that names different audio in two of them is prefixed with its path."""
    paths = {os.path.abspath(str(source)): source for source in sources}
    found = dict(load_each([source for source in paths.values() if not isinstance(source, Frame)], options))
    loaded = {
        path: _row_by_row(source, options) if isinstance(source, Frame) else found[source]
        for path, source in paths.items()
        if isinstance(source, Frame) or source in found
    }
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

    merged: list[Clip] = []
    owners: dict[str, Audio] = {}
    for path, clips in loaded.items():
        for clip in clips:
            key = clip.key
            if key and len(audio_of[key]) > 1:
                is_audio_file = os.path.abspath(clip.audio.source) == path
                key = prefixes[names[path]] if is_audio_file else f"{prefixes[names[path]]}/{key}"
            while owners.get(key, clip.audio) != clip.audio:  # a prefixed key may meet one that was there
                key += "+"
            if key not in owners or clip.row is not None:
                merged.append(replace(clip, key=key))
            owners[key] = clip.audio
    return merged


def _row_by_row(frame: Frame, options: DataOptions) -> list[Clip]:
    """In the frame's order, and with its repeats. A blank row is a clip without a key."""
    clips = read_data(frame, options)
    checked(clips, frame)
    blank = [Clip("", Audio(""), row=row) for row, cells in enumerate(frame.rows) if not any(cells)]
    return sorted([*apply_options(clips, options, frame), *blank], key=lambda clip: clip.row or 0)
