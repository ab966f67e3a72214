"""A folder of audio, or one file. Columns come from a pattern, from metadata.csv, and from transcripts."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip, clean_label, keys_of_paths, split_role
from pyparaling.data.columns import PackedColumns, PathPattern
from pyparaling.data.table import TEXT_FIELDS, read_label_table, segment_key
from pyparaling.data.walk import input_files, is_audio
from pyparaling.io.cells import column_key
from pyparaling.io.tables import NoHeaderError
from pyparaling.io.text import normalised, read_text
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.settings.common import DataOptions

MAX_TRANSCRIPT_BYTES = 1 << 20
_METADATA = ("metadata.csv", "metadata.jsonl")
_TRANSCRIPT_SUFFIXES = (".lab", ".txt")  # the first wins
_CLUTTER = ("thumbs.db", "desktop.ini")
_STARTS_WITH_TIMES = re.compile(r"\s*-?[\d.]+\s+-?[\d.]+(\s|$)")


def warn_of_missing_audio(listing: Path, names: Collection[str]) -> None:
    if names:
        log.warning("%s: lists %d clip(s) that have no audio: %s", listing, len(names), some_of(sorted(names)))


def read_folder(source: Path, options: DataOptions) -> list[Clip]:
    source = source.absolute()
    pattern = PathPattern(options.pattern) if options.pattern else None
    root, files = (source, input_files(source)) if source.is_dir() else (source.parent, _with_transcripts(source))
    names = {str(file): file.relative_to(root).as_posix() for file in files if is_audio(file) or file == source}
    others = [file for file in files if str(file) not in names]
    metadata = [file for file in others if file.name.lower() in _METADATA]
    transcripts = _transcript_files(names, others)
    if source == root:
        _warn_of_other_files(root, set(others) - {*metadata, *transcripts.values()})
    path_keys = keys_of_paths(names.values())
    keys = {path: path_keys[name] for path, name in names.items()}
    clips = _listed_clips(root, metadata, keys, _without_columns_of(pattern, options))
    if pattern:
        clips = _with_captured_columns(clips, names, pattern, options, source)
    texts = _read_transcripts(root, transcripts, options.encoding)
    return [
        replace(clip, text=texts[clip.audio.source]) if clip.audio.source in texts and _lacks_text(clip) else clip
        for clip in clips
    ]


def _warn_of_other_files(root: Path, files: Collection[Path]) -> None:
    files = sorted(file for file in files if file.name.lower() not in _CLUTTER)
    if files:
        suffixes = Counter(file.suffix.lower() or "without an extension" for file in files)
        kinds = some_of((f"{count} {suffix}" for suffix, count in suffixes.most_common()), 8)
        example = files[0].relative_to(root)
        log.warning("%s: left out %d file(s) that are not audio (%s), such as %s", root, len(files), kinds, example)


def _listed_clips(root: Path, metadata: Sequence[Path], keys: Mapping[str, str], options: DataOptions) -> list[Clip]:
    """A clip for each row of the metadata, and one for each audio file that no row names."""
    paths = {os.path.normpath(path): path for path in keys} if metadata else {}
    rows = defaultdict(list)
    for table in metadata:
        try:
            listed = read_label_table(table, replace(options, audio_root=None), use_ids="id" in options.columns)
        except NoHeaderError as error:
            if "file" in options.columns:
                raise
            log.warning("the metadata is not read: %s", error)
            continue
        split = table.parent.name if table.parent != root and split_role(table.parent.name) else None
        missing = []
        for clip in listed:
            if path := paths.get(os.path.normpath(clip.audio.source)):
                rows[path].append(replace(clip, audio=replace(clip.audio, source=path), split=clip.split or split))
            else:
                missing.append(clip.key)
        warn_of_missing_audio(table, missing)
    if rows and (unlisted := [key for path, key in keys.items() if path not in rows]):
        log.warning("%s: its metadata has no row for %d audio file(s): %s", root, len(unlisted), some_of(unlisted))
    clips = []
    for path, key in keys.items():
        if path not in rows:
            clips.append(Clip(key, Audio(path)))
        elif "id" in options.columns:
            clips += rows[path]
        else:
            several = len(rows[path]) > 1
            clips += [replace(clip, key=segment_key(key, clip.audio) if several else key) for clip in rows[path]]
    return clips


def _without_columns_of(pattern: PathPattern | None, options: DataOptions) -> DataOptions:
    """The metadata need not have a column that the pattern supplies."""
    captured = pattern.names if pattern else []
    columns = {ours: theirs for ours, theirs in options.columns.items() if column_key(theirs) not in captured}
    return replace(options, columns=columns)


def _with_captured_columns(
    clips: Sequence[Clip], names: Mapping[str, str], pattern: PathPattern, options: DataOptions, source: Path
) -> list[Clip]:
    columns = {field: column_key(options.column(field)) for field in TEXT_FIELDS}
    has_metadata = any(clip.columns for clip in clips)
    for field in TEXT_FIELDS:
        if field in options.columns and columns[field] not in pattern.names and not has_metadata:
            raise InputError(
                f"--pattern has no column {options.column(field)!r} (--{field}-column), only {some_of(pattern.names)}"
            )
    positions = {name: position for position, name in enumerate(pattern.names)}
    matched, others = [], []
    for clip in clips:
        captured = pattern.columns(names[clip.audio.source])
        if captured is None:
            others.append(names[clip.audio.source])
            continue
        fields: dict[str, Any] = {field: captured[name] or None for field, name in columns.items() if name in captured}
        if "label" in fields:
            fields["label"] = clean_label(fields["label"])
        cells = {**clip.columns, **captured} if clip.columns else PackedColumns(positions, captured.values())
        matched.append(replace(clip, columns=cells, **fields))
    if others and not matched:
        raise InputError(
            f"{source}: no file matches --pattern {options.pattern!r}; "
            f"it must match a whole path without its extension, such as {os.path.splitext(others[0])[0]}"
        )
    if others:
        log.warning("%s: left out %d file(s) that do not match --pattern: %s", source, len(others), some_of(others))
    return matched


def _with_transcripts(file: Path) -> list[Path]:
    return [file, *filter(os.path.isfile, (file.with_suffix(suffix) for suffix in _TRANSCRIPT_SUFFIXES))]


def _transcript_files(audio_paths: Collection[str], files: Sequence[Path]) -> dict[str, Path]:
    """For each audio file that has one, the .lab or .txt file of the same name."""
    by_stem = {
        os.path.splitext(file)[0]: file
        for suffix in reversed(_TRANSCRIPT_SUFFIXES)
        for file in files
        if file.suffix.lower() == suffix and os.path.isfile(file)
    }
    return {path: by_stem[stem] for path in audio_paths if (stem := os.path.splitext(path)[0]) in by_stem}


def _read_transcripts(root: Path, files: Mapping[str, Path], encoding: str) -> dict[str, str]:
    """A file that is no transcript only causes a warning, since most commands need none."""
    texts, faults = {}, []
    for audio_path, file in files.items():
        try:
            texts[audio_path] = _transcript(file, encoding)
        except InputError as error:
            faults.append(error)
    if faults:
        log.warning("%s: %d text file(s) are not read as transcripts, such as %s", root, len(faults), faults[0])
    return texts


def _transcript(file: Path, encoding: str) -> str:
    if file.stat().st_size > MAX_TRANSCRIPT_BYTES:
        raise InputError(f"{file}: larger than the limit of {MAX_TRANSCRIPT_BYTES >> 20} MiB for a transcript")
    text = read_text(file, encoding).strip()
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) > 1 and all(map(_STARTS_WITH_TIMES.match, lines)):
        raise InputError(f"{file}: holds times, as the labels of HTK and Audacity do, and not only words")
    return normalised(" ".join(text.split()))


def _lacks_text(clip: Clip) -> bool:
    """A file's transcript does not fit a segment of it."""
    return not clip.text and not clip.audio.start and clip.audio.end is None
