"""A label table: one row a clip."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyparaling.base.audio import Audio
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.tables import Row, Table, column_key, normalised, open_table
from pyparaling.corpora.clips import Clip, clean_label, keys_of_paths, safe_id
from pyparaling.corpora.options import DataOptions


def read_columns(path: Path, required: Sequence[str], options: DataOptions) -> Table:
    header, rows = open_columns(path, required, options)
    return Table(header, list(rows))


def open_columns(path: Path, required: Sequence[str], options: DataOptions) -> tuple[list[str], Iterator[Row]]:
    """`open_table`, with the column names that the options give."""
    header, rows = open_table(path, [options.column(name) for name in required], options.encoding)
    for ours, theirs in options.columns.items():
        if column_key(theirs) not in map(column_key, header):
            raise InputError(f"{path}: has no column {theirs!r} (--{ours}-column), only {some_of(header, 12)}")
    return header, rows


def read_label_table(path: Path, options: DataOptions) -> list[Clip]:
    table = read_columns(path, ["file"], options)
    root = path.absolute().parent
    names = [_file_name(row, options, root) for row in table.rows]
    keys = keys_of_paths(names)
    uses = Counter(names)

    def text(row: Row, column: str) -> str | None:
        cell = row.get(options.column(column))
        return cell and normalised(cell)

    clips: dict[Audio, Clip] = {}
    listed = []
    for row, name in zip(table.rows, names, strict=True):
        audio = Audio(str(root / name), *read_span(row, options))
        key = keys[name]
        if uses[name] > 1 and (audio.start or audio.end is not None):
            key += (
                f"-{round(audio.start * 1000):08d}-{'end' if audio.end is None else f'{round(audio.end * 1000):08d}'}"
            )
        clip = Clip(
            safe_id(row.get(options.column("id")) or key),
            audio,
            speaker=text(row, "speaker"),
            label=clean_label(text(row, "label")),
            split=text(row, "split"),
            fold=text(row, "fold"),
            text=text(row, "text"),
            columns=row.cells,
        )
        first = clips.setdefault(audio, clip)
        if first.label != clip.label:
            raise InputError(f"{row.place}: {name} is listed twice, as {first.label!r} and {clip.label!r}; keep one")
        listed.append(clip)
    return listed


def read_span(row: Row, options: DataOptions) -> tuple[float, float | None]:
    start, end = row.seconds(options.column("start")) or 0.0, row.seconds(options.column("end"))
    if end is not None and end <= start:
        raise InputError(f"{row.place}: ends at {end:g} s, not after its start at {start:g} s; correct the times")
    return start, end


def _file_name(row: Row, options: DataOptions, root: Path) -> str:
    name = row.get(options.column("file"))
    if name is None:
        raise InputError(f"{row.place}: names no file; fill the cell or delete the row")
    return spelled_as_on_disk(name, root)


def spelled_as_on_disk(name: str, root: Path) -> str:
    """A table's path, from `root` where it lies below it. Windows turns slashes, and macOS decomposes accents."""
    turned = name.replace("\\", "/")
    spellings = [name, turned, normalised(turned), unicodedata.normalize("NFD", turned)]
    path = Path(next((spelling for spelling in spellings if os.path.exists(root / spelling)), turned))
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
