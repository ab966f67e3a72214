"""A label table, which has one row for each clip, and the audio files that it names."""

import os
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from pyparaling.audio.types import AUDIO_SUFFIXES, Audio
from pyparaling.data.clips import Clip, clean_label, keys_of_paths, safe_id
from pyparaling.data.columns import NO_FILE, PackedColumns
from pyparaling.data.guesses import without_guesses
from pyparaling.data.places import CHANNEL_COLUMNS, Times, channel_column, channel_numbers, time_columns
from pyparaling.data.walk import audio_files
from pyparaling.io.cells import column_key, has_ambiguous_comma, shows_decimal_commas, to_number
from pyparaling.io.grids import Frame
from pyparaling.io.tables import LISTED_COLUMNS, DataSource, NoHeaderError, Row, open_table
from pyparaling.io.text import normalised
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.settings.common import DataOptions

_SAMPLED_NAMES = 10
_SEARCHED_FOLDERS = 200
_USUAL_FOLDERS = ("audio", "clips", "wav", "wavs")  # beside the table's own folder
TEXT_FIELDS = ("speaker", "label", "split", "fold", "text")
FILE_COLUMNS = (
    *("file", "file_name", "filename", "file name", "audio_filepath", "path", "file_path", "filepath"),
    *("wav", "wav_path", "wav_filename", "audio", "audio_path", "audio_file"),
)
_FIELDS = ("id", *TEXT_FIELDS, "start", "end")


class AudioFinder:
    """Spells a table's paths as they are on disk. A missing file keeps its name, since `evaluate` needs none."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = os.path.join(root, "")
        self._stems: dict[str, dict[str, list[str]]] = {}  # for each folder, the audio files of each stem
        self._deeper: dict[str, list[str]] = defaultdict(list)  # for each name and stem, the paths below the root
        self._claimed: dict[str, list[str]] = {}  # for each of those, the folders that the table gives it

    def look_deeper(self) -> None:
        """From now on, a name is also found in any folder below the root, and a path by its end."""
        for file in audio_files(self.root):
            for name in (file.name, file.stem):
                self._deeper[normalised(name)].append(file.relative_to(self.root).as_posix())

    def find(self, name: str) -> str | None:
        """Windows turns slashes, macOS decomposes accents, and many tables leave out the extension."""
        turned = name.replace("\\", "/")
        spellings = dict.fromkeys([name, turned, normalised(turned), unicodedata.normalize("NFD", turned)])
        for spelling in spellings:
            if os.path.isfile(self.path(spelling)):
                return spelling
        if found := self._by_end(normalised(turned)):
            return found
        if os.path.splitext(name)[1].lower() in AUDIO_SUFFIXES:
            return None
        for spelling in spellings:
            folder, stem = os.path.split(spelling)
            files = self._audio_by_stem(folder).get(stem, [])
            if len(files) > 1:
                raise InputError(f"{self.path(name)}: may be {' or '.join(sorted(files))}; write the extension")
            if files:
                return spelling + files[0].removeprefix(stem)
        return None

    def relative_name(self, name: str) -> str:
        """The path with forward slashes, and relative to the root if it lies below it."""
        found = self.find(name) or name.replace("\\", "/")
        is_plain = os.sep == "/" and not {"", "."} & set(found.split("/"))
        if is_plain:  # pathlib would take most of the time for a long table
            return found
        path = Path(found)
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def path(self, name: str) -> str:
        return os.path.join(self._prefix, name.replace("/", os.sep))

    def _by_end(self, name: str) -> str | None:
        """The file whose path below the root ends as `name` does, or is itself the end of `name`."""
        *folders, last = name.split("/")
        depths = {}
        for path in self._deeper.get(last, []):
            own = normalised(path).split("/")[:-1]
            if all(a == b for a, b in zip(own[::-1], folders[::-1], strict=False)):
                depths[path] = min(len(own), len(folders))
        paths = [path for path, depth in depths.items() if depth == max(depths.values())]
        if len(paths) > 1:
            raise InputError(f"{name}: may be {some_of(paths)} in {self.root}; write its folder in the table")
        if paths and folders and (other := self._claimed.setdefault(paths[0], folders)) != folders:
            raise InputError(
                f"{name} and {'/'.join([*other, last])} would both be {self.path(paths[0])}; "
                "keep their folders below --audio-root"
            )
        return paths[0] if paths else None

    def _audio_by_stem(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._stems:
            stems = self._stems[folder] = defaultdict(list)
            with suppress(OSError):
                for file in os.listdir(self.path(folder)):
                    stem, suffix = os.path.splitext(file)
                    if suffix.lower() in AUDIO_SUFFIXES:
                        stems[stem].append(file)
        return self._stems[folder]


def audio_finder(table: DataSource, names: Collection[str], audio_root: Path | None) -> AudioFinder:
    """Paths start at `audio_root`, or else at the table's folder, which for a data frame is the working directory.

    If the files are not there but in exactly one of its sub-folders, as in Common Voice's clips/, that one is used.
    """
    sample = list(islice(names, 0, None, max(1, len(names) // _SAMPLED_NAMES)))
    if audio_root is not None:
        if not audio_root.is_dir():
            raise InputError(f"{audio_root}: no such folder; correct --audio-root")
        finder = AudioFinder(audio_root.absolute())
        if not all(map(finder.find, sample)):
            finder.look_deeper()
        if not any(map(finder.find, sample)):
            _say_where_names_are(table, sample, [finder.root, *_subfolders(finder.root)])
        return finder
    beside = AudioFinder(_folder_of(table))
    if not sample or any(map(beside.find, sample)):
        return beside

    below = [finder for finder in map(AudioFinder, _subfolders(beside.root)) if any(map(finder.find, sample))]
    if len(below) == 1:
        log.info("%s: its audio is read from %s", table, os.path.join(below[0].root, ""))
        return below[0]
    parent = beside.root.resolve().parent
    near = [Path.cwd(), parent, *(parent / name for name in _USUAL_FOLDERS)]
    _say_where_names_are(table, sample, [beside.root, *_subfolders(beside.root), *near])
    return beside


def _say_where_names_are(table: DataSource, sample: Sequence[str], folders: Iterable[Path]) -> None:
    names = [*sample, *(name.replace("\\", "/").rpartition("/")[2] for name in sample)]
    if holding := [folder for folder in dict.fromkeys(folders) if any(map(AudioFinder(folder).find, names))]:
        log.warning(
            "%s: %s is not found, but files of its names are in %s; pass --audio-root, or correct the paths",
            *(table, sample[0], some_of(os.path.join(folder, "") for folder in holding)),
        )


def _folder_of(table: DataSource) -> Path:
    return Path.cwd() if isinstance(table, Frame) else table.absolute().parent


def _subfolders(folder: Path) -> list[Path]:
    with suppress(OSError):
        visible = (folder / name for name in sorted(os.listdir(folder)) if not name.startswith("."))
        return list(islice(filter(os.path.isdir, visible), _SEARCHED_FOLDERS))
    return []


class _Entry(NamedTuple):
    """A row, reduced to what its clip needs."""

    position: int
    file: str
    id: str | None
    start: float
    end: float | None
    channel: str | None
    speaker: str | None
    label: str | None
    split: str | None
    fold: str | None
    text: str | None
    columns: PackedColumns


def read_label_table(path: DataSource, options: DataOptions, use_ids: bool = True) -> list[Clip]:
    """The clips, in the table's order. Without `use_ids`, keys come from the paths even if there is a column `id`."""
    required = [options.columns.get("file") or FILE_COLUMNS]
    try:
        header, rows = open_table(path, required, options.encoding, [options.column(name) for name in _FIELDS])
    except NoHeaderError as error:
        raise NoHeaderError(f"{error}, or pass --file-column") from error
    require_named_columns(path, header, options)
    first = next(rows, None)
    if first is None:
        return []
    keys = list(dict.fromkeys(map(column_key, header)))
    file_column = options.columns.get("file") or _file_column(path, keys, first, options)
    (times, unread), channel = time_columns(path, keys, first, options), channel_column(keys, options)
    entries = list(_entries(chain([first], rows), keys, file_column, times, channel, options))
    cells = {entry.channel for entry in entries if entry.channel}
    channels = channel_numbers(path, channel, cells, "channel" in options.columns) if channel else {}
    if cells and not channels:
        entries = [entry._replace(channel=None) for entry in entries]
        unread += [channel] if channel and all(map(str.isdecimal, cells)) else []
    _refuse_unread_places(path, entries, unread)
    roles = {"file": file_column, **times._asdict(), "channel": channel if channels else None}
    _say_what_is_read(path, header, {role: own for role, own in roles.items() if role not in options.columns})
    written = dict.fromkeys(entry.file for entry in entries)
    finder = audio_finder(path, written, options.audio_root)
    names = {file: finder.relative_name(file) for file in written}
    del written
    if not options.has_raters:
        _refuse_two_labels(entries, names, first.origin)
    use_ids = use_ids and _ids_are_keys(entries, names, first.origin, options)
    path_keys, uses = keys_of_paths(names.values()), Counter(names[entry.file] for entry in entries)
    # Other raters' tables may list other segments of the same file, so a key must not depend on this table's rows.
    most_uses = 0 if "rater" in options.columns else 1
    commas_are_decimal = _commas_are_decimal({entry.label for entry in entries if entry.label}, first.decimal_comma)
    clips, is_frame = [], isinstance(path, Frame)
    while entries:  # each entry is freed as its clip is made
        entry = entries.pop()
        name, label = names[entry.file], entry.label
        audio = Audio(finder.path(name), entry.start, entry.end, channels.get(entry.channel or ""))
        key = segment_key(path_keys[name], audio) if uses[name] > most_uses else path_keys[name]
        if use_ids and entry.id:
            key = safe_id(entry.id)
        if commas_are_decimal and label and has_ambiguous_comma(label):
            label = label.replace(",", ".")
        fields, row = (entry.speaker, label, entry.split, entry.fold, entry.text), entry.position if is_frame else None
        clips.append(Clip(key, audio, *fields, columns=entry.columns, row=row))
    return without_guesses(clips[::-1], options, path)


def segment_key(file_key: str, audio: Audio) -> str:
    """The key of one of a file's several clips, with its times in milliseconds."""
    channel = "" if audio.channel is None else f"-c{audio.channel}"
    if not audio.start and audio.end is None:
        return file_key + channel
    end = "end" if audio.end is None else f"{round(audio.end * 1000):08d}"
    return f"{file_key}-{round(audio.start * 1000):08d}-{end}{channel}"


def _say_what_is_read(path: DataSource, header: Sequence[str], roles: Mapping[str, str | None]) -> None:
    """Only the columns that were recognised under another name."""
    by_key = {column_key(column): role for role, column in roles.items() if column and column_key(column) != role}
    if said := [f"{name} as {by_key[column_key(name)]}" for name in header if column_key(name) in by_key]:
        log.info("%s: read %s", path, ", ".join(said))


def require_named_columns(path: DataSource, header: Sequence[str], options: DataOptions) -> None:
    for ours, theirs in options.columns.items():
        if column_key(theirs) not in map(column_key, header):
            found = some_of(filter(None, header), LISTED_COLUMNS)
            raise InputError(f"{path}: has no column {theirs!r} (--{ours}-column), only {found}")


def _file_column(path: DataSource, keys: Collection[str], first: Row, options: DataOptions) -> str:
    """`file`, or else another usual name. Of several, such as filename and path, the one that leads to a file."""
    present = [name for name in FILE_COLUMNS if name in keys]
    if present[0] == "file" or len(present) == 1:
        return present[0]
    finder = AudioFinder(options.audio_root or _folder_of(path))
    return next((name for name in present if finder.find(first.cells.get(name, ""))), present[0])


def _entries(
    rows: Iterable[Row], keys: Sequence[str], file_column: str, times: Times, channel: str | None, options: DataOptions
) -> Iterator[_Entry]:
    positions = {key: position for position, key in enumerate(keys) if key}
    id_column, speaker, label, split, fold, text = (
        key if (key := column_key(options.column(name))) in positions else None for name in ("id", *TEXT_FIELDS)
    )

    def shared(row: Row, column: str | None) -> str | None:
        """Rows that have the same value share one string."""
        cell = column and row.get(column)
        return sys.intern(normalised(cell)) if cell else None

    for row in rows:
        # It becomes a clip whose audio is missing, which --skip-bad leaves out.
        file = row.get(file_column) or f"(row {row.position} {NO_FILE}"
        yield _Entry(
            row.position,
            file,
            id_column and row.get(id_column),
            *times.span(row),
            shared(row, channel),
            shared(row, speaker),
            clean_label(shared(row, label)),
            shared(row, split),
            shared(row, fold),
            shared(row, text),
            PackedColumns(positions, row.cells.values()),
        )


def _refuse_unread_places(path: DataSource, entries: Sequence[_Entry], unread: Iterable[str]) -> None:
    """A column in which the rows of one file differ is no time of day, and no fact about the whole file."""
    for column in unread:
        is_channel, cells = column in CHANNEL_COLUMNS, dict[str, str]()
        for entry in entries:
            if cells.setdefault(entry.file, entry.columns[column]) != entry.columns[column]:
                options = "--channel-column, which counts from 0" if is_channel else "--start-column and --end-column"
                raise InputError(
                    f"{path}: the rows of {entry.file} differ in {column}, which is not read; "
                    f"if it places each clip in the file, pass {options}; otherwise rename it"
                )


def _refuse_two_labels(entries: Sequence[_Entry], names: dict[str, str], origin: str) -> None:
    labels: dict[tuple[object, ...], str | None] = {}
    for entry in entries:
        name = names[entry.file]
        first = labels.setdefault((name, entry.start, entry.end, entry.channel), entry.label)
        if first != entry.label:
            raise InputError(
                f"{origin} {entry.position}: {name} is listed twice, as {first!r} and {entry.label!r}; "
                "keep one, or give each row its start and end; if several people rated it, pass --rater-column"
            )


def _ids_are_keys(entries: Sequence[_Entry], names: dict[str, str], origin: str, options: DataOptions) -> bool:
    """A column `id` that repeats does not identify clips. That is fine if an option gives it another role."""
    owners: dict[str, _Entry] = {}
    for entry in entries:
        first = owners.setdefault(entry.id, entry) if entry.id else entry
        if len({(names[own.file], own.start, own.end, own.channel) for own in (first, entry)}) == 1:
            continue
        if "id" not in options.columns and "id" in map(column_key, options.columns.values()):
            return False
        raise InputError(
            f"{origin} {entry.position}: the id {entry.id} is listed twice, here and in row {first.position}; "
            f"if it is the person, pass --speaker-column {options.column('id')}; "
            "otherwise name a column that differs for each clip with --id-column"
        )
    return True


def _commas_are_decimal(labels: Collection[str], decimal_comma: bool) -> bool:
    """Whether a label such as 2,107 is 2.107: all labels are numbers, and the table uses decimal commas."""
    if any("." in label or to_number(label, decimal_comma=True) is None for label in labels):
        return False
    return decimal_comma or shows_decimal_commas(labels)
