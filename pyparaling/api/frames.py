"""The one door for DATA from Python: paths, sounds, and tables of any library, so that pandas is not needed."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from pyparaling.api.sounds import AUDIO_KEYS, RATE_KEYS, Waveform, copy_file, is_one_sound, is_packed_sound, unpacked
from pyparaling.data.table import FILE_COLUMNS
from pyparaling.io.cells import column_key
from pyparaling.io.grids import Frame, check_table_size
from pyparaling.io.tables import DataSource
from pyparaling.runtime.errors import InputError

Data = Any  # a path, a table or a sound, or a list of them
_Columns = list[tuple[str, list[Any]]]
_MISSING = ("<NA>", "NaT")
_SUBTYPES = {"int16": "PCM_16", "int32": "PCM_32"}
_LONGEST_BYTES = 1000  # in a cell that is text
_DATA = "pass a path, a data frame, a list of dicts with one for each row, or a list of paths, frames or sounds"


@contextmanager
def sources_of_data(data: Data, file_column: Any = None, rate: int | None = None) -> Iterator[tuple[DataSource, ...]]:
    """Audio that a table holds itself lies in temporary files meanwhile, and is read as any file is."""
    items = _items(data)
    if all(isinstance(item, Path) for item in items):
        yield tuple(map(Path, items))  # type: ignore[arg-type]
        return
    titles = [f"data frame {number}" for number in range(len(items))] if len(items) > 1 else ["the data frame"]
    with tempfile.TemporaryDirectory(prefix="pyparaling-") as folder:
        try:
            yield tuple(
                item if isinstance(item, Path) else _frame(item, Path(folder, title), file_column, rate)
                for item, title in zip(items, titles, strict=True)
            )
        except InputError as error:
            error.args = (str(error).replace(os.path.join(folder, ""), ""),)
            raise


def _items(data: Data) -> list[Path | _Columns]:
    if (item := _item(data)) is not None:
        return [item]
    if is_one_sound(data):
        return [[("audio", [data])]]
    if not isinstance(data, Iterable) or isinstance(data, Mapping):
        raise InputError(f"this {type(data).__name__} is not DATA; {_DATA}")
    listed = list(data)
    if not listed:
        raise InputError(f"the list is empty; {_DATA}")
    if all(isinstance(row, Mapping) and not _is_columns(row) for row in listed):
        names = dict.fromkeys(name for row in listed for name in row)
        if not names.keys() <= {*AUDIO_KEYS, *RATE_KEYS}:
            return [[(name, [row.get(name) for row in listed]) for name in names]]
    if any(is_one_sound(item) or (getattr(item, "ndim", 0) == 2 and not hasattr(item, "columns")) for item in listed):
        return [[("audio", listed)]]
    items = list(map(_item, listed))
    if None in items:
        raise InputError(
            f"item {items.index(None)} of the list is a {type(listed[items.index(None)]).__name__}; {_DATA}"
        )
    return [item for item in items if item is not None]


def _item(data: Data) -> Path | _Columns | None:
    """One path, or the columns of one table. A named index counts, for audformat keeps the file and the times there."""
    if isinstance(data, str | os.PathLike):
        return Path(os.fsdecode(data))
    if hasattr(data, "to_pydict"):  # Arrow
        data = data.to_pydict()
    elif hasattr(data, "to_frame") and all(getattr(getattr(data, "index", None), "names", [None])):
        data = data.to_frame()
    elif hasattr(data, "to_pandas") and hasattr(data, "column_names"):  # Hugging Face's Dataset
        data = data.to_pandas()
    if _is_columns(data):
        return [(name, list(cells)) for name, cells in data.items()]
    if not hasattr(data, "columns"):
        return None
    if not hasattr(data, "__len__"):
        raise InputError(f"this {type(data).__name__} has no length; collect it into a data frame first")
    if hasattr(data, "index") and all(name and name not in data.columns for name in data.index.names):
        data = data.reset_index()
    return [(name, list(data[name])) for name in data.columns]


def _is_columns(data: Data) -> bool:
    """Whether it is a dictionary of lists of one length."""
    cells = list(data.values()) if isinstance(data, Mapping) else []
    are_lists = all(isinstance(own, list | tuple) or getattr(own, "ndim", 0) == 1 for own in cells)
    return are_lists and len(set(map(len, cells))) == 1 and data.keys() != {"array"}


def _frame(columns: _Columns, folder: Path, file_column: Any, rate: int | None) -> Frame:
    title, header = folder.name, [as_text(name) for name, _ in columns]
    count = len(columns[0][1]) if columns else 0
    check_table_size(title, count, count * len(header))
    cells = {column_key(name): own for name, (_, own) in zip(header, columns, strict=True)}
    audio = _audio_column(cells, file_column)
    if len(cells) < len(header):
        raise InputError(f"{title}: two columns have the same name; rename one")
    texts = [[""] * count if key == audio else list(map(as_text, own)) for key, own in cells.items()]
    if audio is None:
        return Frame(header, list(map(list, zip(*texts, strict=True))), title)
    folder.mkdir()
    rates = next((cells[key] for key in RATE_KEYS if key in cells), [None] * count)
    paths = next((cells[key] for key in FILE_COLUMNS if key in cells and key != audio), [None] * count)
    files, shown = texts[list(cells).index(audio)], {}
    for row, sound in enumerate(cells[audio]):
        if not _is_sound(sound):
            files[row] = as_text(sound) or as_text(paths[row])
            continue
        path, own_rate = folder / f"row {row}", rates[row] if as_text(rates[row]) else rate
        files[row] = _as_file(unpacked(sound, own_rate, f"{title}, row {row}"), path)
        shown[str(path)] = as_text(paths[row]) or as_text(sound.get("path") if isinstance(sound, Mapping) else None)
    if "id" not in cells and any(folder.iterdir()):  # temporary paths would make poor ids
        header, texts = [*header, "id"], [*texts, [f"{row:0{len(str(count))}}" for row in range(count)]]
    return Frame(header, list(map(list, zip(*texts, strict=True))), title, audio, shown)


def _audio_column(cells: Mapping[str, list[Any]], file_column: Any) -> str | None:
    """The key of the column that holds audio itself. It goes before a column of paths, which are often stale."""
    if file_column is not None:
        keys = [key for key in [column_key(as_text(file_column))] if key in cells]
    else:  # a bare array may as well hold features, and short bytes a label
        keys = [key for key in (*FILE_COLUMNS, "array", "samples", "waveform") if key in cells]
        keys += [key for key, own in cells.items() if any(is_packed_sound(cell) and not as_text(cell) for cell in own)]
    return next((key for key in keys if any(map(_is_sound, cells[key]))), None)


def _is_sound(cell: Any) -> bool:
    return not isinstance(cell, str) and (
        is_packed_sound(cell) or isinstance(cell, list) or bool(getattr(cell, "shape", ()))
    )


def _as_file(sound: Any, path: Path) -> str:
    """A waveform keeps its sample rate, its channels and its kind of samples."""
    if isinstance(sound, str):
        return sound
    if isinstance(sound, Waveform):
        subtype = _SUBTYPES.get(sound.frames.dtype.name, "FLOAT")
        frames = sound.frames.astype(np.float32) if subtype == "FLOAT" else sound.frames
        soundfile.write(path, frames, round(sound.rate), subtype, format="RF64")
    else:
        with path.open("wb") as copy:
            copy_file(sound, copy)
    return str(path)


def as_text(cell: Any) -> str:
    """A cell, or a label that an option names. One missing value turns whole numbers into floats, so 3.0 is 3."""
    if isinstance(cell, bytes) and len(cell) < _LONGEST_BYTES and b"\0" not in cell:
        cell = cell.decode(errors="replace")
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    if not isinstance(cell, str) and (cell is None or is_packed_sound(cell) or str(cell) in _MISSING):
        return ""
    return str(cell).replace("\0", "").strip()
