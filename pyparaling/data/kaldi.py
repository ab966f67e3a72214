"""Kaldi data directories."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from pyparaling.audio.sources import archive_of
from pyparaling.audio.types import Audio
from pyparaling.data.clips import AUGMENTED_FIELD, ORIGIN_FIELD, Clip, clean_label, is_perturbed, without_affixes
from pyparaling.io.cells import column_key, to_number
from pyparaling.io.text import normalised, read_pairs
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.settings.common import DataOptions

_COLUMN_FILE = re.compile(r"(?P<level>utt|spk)2(?P<name>[\w-]+)")
NO_COLUMNS = ("utt", "spk")  # spk2utt and utt2spk
# `prepare` leaves this file in an output that lies directly in its source, so that it is not read as a part of that.
SOURCE_NOTE = ".source"


def kaldi_directories(source: Path) -> dict[Path, str | None]:
    """`source` if it is a data directory, or else its sub-folders that are, each with its name as the split."""
    if (source / "wav.scp").is_file():
        return {source: None}
    folders = sorted(scp.parent for scp in source.glob("[!.]*/wav.scp"))
    return {folder: folder.name for folder in folders if not (folder / SOURCE_NOTE).is_file()}


def is_kaldi_file(path: Path) -> bool:
    is_named_so = path.name in ("segments", "text") or path.suffix == ".scp" or _COLUMN_FILE.fullmatch(path.name)
    return bool(is_named_so) and path.is_file() and path.with_name("wav.scp").is_file()


def read_kaldi(folder: Path, split: str | None, options: DataOptions) -> Iterator[Clip]:
    def pairs(name: str) -> dict[str, str]:
        return read_pairs(folder / name, options.encoding) if (folder / name).is_file() else {}

    recordings = {key: _recording(key, value, folder, options) for key, value in pairs("wav.scp").items()}
    for key, channel in _channels(pairs("reco2file_and_channel"), folder).items():
        if key in recordings:
            recordings[key] = replace(recordings[key], channel=channel)
    segments = recordings
    if (folder / "segments").is_file():
        segments = {key: _segment(key, value, recordings, folder) for key, value in pairs("segments").items()}
    speakers = pairs("utt2spk")
    if speakers and (lacking := sorted(segments.keys() - speakers.keys())):
        raise InputError(f"{folder / 'utt2spk'}: has no speaker for {some_of(lacking)}; add them")
    if surplus := sorted(speakers.keys() - segments.keys()):
        raise InputError(f"{folder / 'utt2spk'}: there is no audio for {some_of(surplus)}; add or remove them")
    # An utterance that is its own speaker is Kaldi's way to say "unknown".
    named = {speaker for key, speaker in speakers.items() if key != speaker}

    @cache
    def by_utterance(file: str) -> dict[str, str]:
        values = pairs(file)
        owners = speakers if file.startswith("spk2") else {key: key for key in segments}
        found = {key: values[owner] for key, owner in owners.items() if owner in values}
        # A subset of a directory often keeps the lines of the whole, which does no harm.
        if len(found) < len(owners) and (others := sorted(values.keys() - owners.values())):
            lacking = some_of(sorted({owners[key] for key in owners.keys() - found.keys()}), 3)
            message = f"{folder / file}: has the keys {some_of(others, 3)}, but not {lacking}; spell its keys as those"
            if not found:
                raise InputError(message)
            log.warning("%s", message)
        return found

    files = _column_files(folder)

    def field_values(field: str) -> dict[str, str]:
        name = options.column(field)
        names = [name] if name.startswith(("utt2", "spk2")) else [f"utt2{name}", f"spk2{name}"]
        file = next((file for file in names if (folder / file).is_file()), files.get(column_key(name)))
        if file is None and field in options.columns:
            found = some_of(sorted(files.values()), 20) or "none"
            raise InputError(f"{folder}: has no {' or '.join(names)} (--{field}-column); such files in it: {found}")
        return by_utterance(file) if file else {}

    labels, splits, folds, texts = field_values("label"), field_values("split"), field_values("fold"), pairs("text")
    if column_key(options.column("speaker")) not in ("speaker", "spk", "utt2spk"):
        speakers_given = field_values("speaker")
    else:
        speakers_given = {key: speaker for key, speaker in speakers.items() if speaker in named}
    columns = {}
    for name, file in files.items():
        try:
            columns[name] = by_utterance(file)
        except InputError as error:  # the command may not need this file at all
            log.warning("ignoring %s", error)
    origins, augmented = columns.pop(ORIGIN_FIELD, {}), columns.pop(AUGMENTED_FIELD, {})
    originals = {} if origins else pairs("utt2uniq")
    for key, audio in segments.items():
        original = originals.get(key) or key
        # Some recipes keep the unchanged utterance as sp1.0-KEY.
        is_copy = key != original and (is_perturbed(key) or without_affixes(key) != original)
        yield Clip(
            key,
            audio,
            speaker=normalised(speakers_given.get(key, "")) or None,
            label=clean_label(labels.get(key)),
            split=splits.get(key) or split,
            fold=folds.get(key) or None,
            text=texts.get(key),
            origin=origins.get(key) or originals.get(key) or None,
            augmented=bool(augmented.get(key)) or is_copy,
            columns={name: values.get(key, "") for name, values in columns.items()},
        )


def _column_files(folder: Path) -> dict[str, str]:
    """Map each column to the name of its file. utt2X sorts after spk2X, and so takes its place."""
    matches = (_COLUMN_FILE.fullmatch(path.name) for path in sorted(folder.glob("???2*")) if path.is_file())
    return {column_key(match["name"]): match[0] for match in matches if match and match["name"] not in NO_COLUMNS}


def _recording(key: str, location: str, folder: Path, options: DataOptions) -> Audio:
    if not location:
        raise InputError(f"{folder / 'wav.scp'}: {key} has no path; add one after the key")
    if location.endswith("|"):
        if not options.allow_pipes:
            raise InputError(f"{folder / 'wav.scp'}: {key} is a command; if you trust it, run with --allow-pipes")
        return Audio(location[:-1].strip(), is_command=True)
    # Kaldi's paths start at the recipe's folder, which is the current one or lies above the data.
    places = [Path(location).absolute(), *(base / location for base in (folder.absolute() / "wav.scp").parents)]
    found = (place for place in places if os.path.isfile(place) or archive_of(str(place)))
    return Audio(str(next(found, places[0])))


def _channels(lines: dict[str, str], folder: Path) -> dict[str, int]:
    """Each line ends in the side of a call, A or B, or in a number that counts from 1, unless one is 0."""
    sides = {key: (value.split() or [""])[-1].upper() for key, value in lines.items()}
    first = 0 if "0" in sides.values() else 1
    if odd := sorted(side for side in set(sides.values()) if side not in ("A", "B") and not side.isdecimal()):
        raise InputError(f"{folder / 'reco2file_and_channel'}: has the channel {odd[0]!r}; write A or B")
    return {key: int(side) - first if side.isdecimal() else "AB".index(side) for key, side in sides.items()}


def _segment(key: str, value: str, recordings: dict[str, Audio], folder: Path) -> Audio:
    name, *numbers = value.split() or [""]
    start, end, *channel = [to_number(number) for number in numbers] + [None] * (2 - len(numbers))
    if start is None or end is None or start < 0 or (end <= start and end != -1):
        raise InputError(f"{folder / 'segments'}: {key} needs a recording, a start and a later end, not {value!r}")
    if name not in recordings:
        raise InputError(f"{folder / 'segments'}: {key} is in the recording {name}, which wav.scp lacks")
    chosen = int(channel[0]) if channel and channel[0] is not None and channel[0] >= 0 else recordings[name].channel
    return replace(recordings[name], start=start, end=None if end == -1 else end, channel=chosen)
