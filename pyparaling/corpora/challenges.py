"""The packages of the ComParE challenges: URTIC (2017), iHEARu-EAT (2015) and the others."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from pyparaling.audio.types import AUDIO_SUFFIXES, Audio
from pyparaling.data.clips import Clip, clean_label
from pyparaling.data.folder import warn_of_missing_audio
from pyparaling.data.speakers import speaker_column
from pyparaling.data.walk import input_files, is_audio
from pyparaling.io.cells import column_key
from pyparaling.io.tables import NoHeaderError, Table, open_table
from pyparaling.io.text import read_lines
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.settings.common import DataOptions

URTIC_CLIPS = {"train": 9505, "dev": 9596, "test": 9551}
EAT_CLIPS = {"train": 658, "dev": 287, "test": 469}
_EAT_DEV = {f"Prob{number}" for number in (25, 26, 27, 29, 30, 31)}
_SPLITS = {"train": "train", "devel": "dev", "test": "test"}
_FILE_COLUMNS = ("file_name", "filename", "file", "name")

Fact = tuple[str, str, str, str | None]  # its place, a file's name, label or speaker, the value


def read_compare(root: Path, options: DataOptions) -> list[Clip]:
    files = input_files(root)
    named = ((path, re.match("train|devel|test", path.name)) for path in filter(is_audio, files))
    audio = {path.stem: (path, _SPLITS[match[0]]) for path, match in named if match}
    tables = [path for path in files if path.parent.name == "lab" and path.suffix in (".tsv", ".csv")]
    arffs = [path for path in files if path.suffix == ".arff"]
    # The ARFFs are large, and repeat the tables; they may still hold test labels that the tables lack.
    sources = [*tables, *options.label_tables, *(p for p in arffs if not tables or ".test." in p.name)]
    if not sources:
        raise InputError(f"{root}: holds no labels in lab/ or arff/; name their table with --labels")
    facts = [fact for path in dict.fromkeys(sources) for fact in _labels(path, options)]
    facts += [fact for path in options.speaker_tables for fact in _speakers(path, options)]
    known: dict[tuple[str, str], str] = {}
    for place, name, field, value in facts:
        if value and known.setdefault((name, field), value) != value:
            raise InputError(f"{place}: {name} has the {field} {value!r}, and {known[name, field]!r} too; keep one")
    warn_of_missing_audio(root, {name for name, _ in known} - audio.keys())
    return [
        Clip(key, Audio(str(path)), known.get((key, "speaker")), known.get((key, "label")), split)
        for key, (path, split) in audio.items()
    ]


def read_eat(root: Path, options: DataOptions) -> list[Clip]:
    """The package has no development set; the paper takes six training speakers for it."""
    clips = read_compare(root, options)
    return [replace(c, split="dev") if c.split == "train" and c.speaker in _EAT_DEV else c for c in clips]


def _labels(path: Path, options: DataOptions) -> Iterator[Fact]:
    if path.suffix == ".arff":
        for place, line in read_lines(path, options.encoding):
            if not line.startswith(("@", "%")):
                name, last = (cell.strip(" '\"") for cell in (line.partition(",")[0], line.rpartition(",")[2]))
                yield place, _stem(name), "label", clean_label(last)
        return
    table, file, speaker = _table(path, options)
    others = [name for name in table.header if name and column_key(name) not in map(column_key, (file, speaker or ""))]
    label = options.column("label") if table.has(options.column("label")) else None
    if not label and len(others) == 1 and ("label" not in options.columns or path in options.label_tables):
        label = others[0]
    if not label and others:
        raise InputError(f"{path}: has the columns {some_of(others, 12)}; choose one with --label-column")
    for field, column in (("label", label), ("speaker", speaker)):
        if column:
            yield from _column(table, file, field, column)


def _speakers(path: Path, options: DataOptions) -> Iterator[Fact]:
    table, file, speaker = _table(path, options)
    if not speaker:
        raise InputError(f"{path}: has no column of speakers; name it with --speaker-column")
    return _column(table, file, "speaker", speaker)


def _column(table: Table, file: str, field: str, column: str) -> Iterator[Fact]:
    return ((row.place, _stem(row.get(file) or ""), field, clean_label(row.get(column))) for row in table.rows)


def _table(path: Path, options: DataOptions) -> tuple[Table, str, str | None]:
    """The table, its column of files, and its column of speakers if it has one."""
    names = (*filter(None, [options.columns.get("file")]), *_FILE_COLUMNS)
    try:
        header, rows = open_table(path, [names], options.encoding)
    except NoHeaderError as error:
        raise InputError(f"{error}, or pass --file-column") from error
    table = Table(header, list(rows))
    cells = [row.cells for row in table.rows]
    named = [speaker_column(cells, options), speaker_column(cells, DataOptions()), "speaker"]
    speaker = next(filter(table.has, filter(None, named)), None)
    return table, next(filter(table.has, names)), speaker


def _stem(name: str) -> str:
    path = PureWindowsPath(name)  # which takes both kinds of slash
    return path.stem if path.suffix.lower() in AUDIO_SUFFIXES else path.name
