"""DATA from Python: paths, and data frames. Any library's will do, so pandas is not needed."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from pyparaling.api.sounds import is_audio_value, signal_of_sound, unpacked
from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.io.cells import column_key
from pyparaling.io.grids import Frame
from pyparaling.io.tables import DataSource
from pyparaling.runtime.errors import InputError

Data = Any  # a path or a data frame, or a list of them
_MISSING = ("<NA>", "NaT")


@contextmanager
def sources_of_data(data: Data) -> Iterator[tuple[DataSource, ...]]:
    """Audio that a data frame holds itself lies in temporary files meanwhile."""
    items = [data] if isinstance(data, str | os.PathLike) or hasattr(data, "columns") else list(data)
    if not any(hasattr(item, "columns") for item in items):
        yield tuple(map(Path, items))
        return
    titles = [f"data frame {number}" for number in range(len(items))] if len(items) > 1 else ["the data frame"]
    with tempfile.TemporaryDirectory() as folder:
        yield tuple(
            _frame(item, title, Path(folder, title)) if hasattr(item, "columns") else Path(item)
            for item, title in zip(items, titles, strict=True)
        )


def _frame(frame: Any, title: str, folder: Path) -> Frame:
    """A named index counts as columns, for audformat keeps the file and the times there."""
    if hasattr(frame, "index") and all(name and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    header = [str(name).strip() for name in frame.columns]
    if len(set(header)) < len(header):
        raise InputError(f"{title}: two columns have the same name; rename one")
    columns, digits = [], len(str(len(frame)))
    numbers = [f"{row:0{digits}}" for row in range(len(frame))]
    for place, name in enumerate(frame.columns):
        paths = (folder / f"{place}_{number}" for number in numbers)
        columns.append(
            [_text(_file(cell, path)) for cell, path in zip(frame[name], paths, strict=True)]
            if any(map(is_audio_value, frame[name]))
            else list(map(_text, frame[name]))
        )
    if folder.exists() and "id" not in map(column_key, header):  # temporary paths would make poor ids
        header, columns = [*header, "id"], [*columns, numbers]
    return Frame(header, list(map(list, zip(*columns, strict=True))), title)


def _file(cell: Any, path: Path) -> Any:
    """A Hugging Face audio value as a path."""
    sound, rate = unpacked(cell, None)
    if not is_audio_value(cell) or isinstance(sound, str):
        return sound
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(sound, bytes):
        path.write_bytes(sound)
    else:
        samples = np.concatenate(
            list(signal_of_sound(sound, rate, f"{path.parent.name}, row {path.name.partition('_')[2]}"))
        )
        soundfile.write(path, samples, SAMPLE_RATE, "FLOAT", format="WAV")
    return path


def _text(cell: Any) -> str:
    """One missing value turns a column of whole numbers into floats, so 3.0 is read as 3."""
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    is_missing = cell is None or (not isinstance(cell, str) and str(cell) in _MISSING)
    return "" if is_missing else str(cell).replace("\0", "").strip()
