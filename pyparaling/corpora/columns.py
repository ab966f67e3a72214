"""The columns of DATA: holding them compactly, copying them into an output table, and asking for labels."""

import hashlib
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.tables import LISTED_COLUMNS, TABLE_SUFFIXES, column_key
from pyparaling.corpora.clips import Clip
from pyparaling.corpora.patterns import PathPattern, pattern_of_class_folders

_FIELDS: dict[str, Callable[[Clip], str | None]] = {
    "id": lambda clip: clip.key,
    "file": lambda clip: clip.audio.source,
    "speaker": lambda clip: clip.speaker,
    "label": lambda clip: clip.label,
    "split": lambda clip: clip.split,
    "fold": lambda clip: clip.fold,
    "text": lambda clip: clip.text,
    "start": lambda clip: _seconds(clip.audio.start),
    "end": lambda clip: _seconds(clip.audio.end),
}


class PackedColumns(Mapping[str, str]):
    """A row's cells by column key. Joined in one string, two million rows take a fraction of a dictionary's memory."""

    __slots__ = ("_joined", "_positions")

    def __init__(self, positions: Mapping[str, int], cells: Iterable[str]) -> None:
        """All rows of a table share `positions`. No cell holds a NUL, since text with one is refused."""
        self._positions, self._joined = positions, "\0".join(cells)

    def __getitem__(self, key: str) -> str:
        position = self._positions[key]
        cells = self._joined.split("\0", position + 1)
        return cells[position] if position < len(cells) else ""

    def items(self) -> ItemsView[str, str]:
        """Splits the row once, and not once for each column."""
        cells = self._joined.split("\0")
        return {key: cells[index] if index < len(cells) else "" for key, index in self._positions.items()}.items()

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)


def kept_columns(
    clips: Sequence[Clip], names: Iterable[str], present: Iterable[str], label_as: str = "label"
) -> dict[str, list[str]]:
    """The columns to append to a CSV whose header already has `present`, each with one cell for each clip.

    A cell is copied as the data has it. A clip's fields, such as `speaker` and `start`, count as columns where the
    data has no column of that name. `label` is always the clip's label, and is renamed to `label_as`.
    """
    names = list(names)
    if not names:
        return {}
    _require_columns(clips, names, "--keep-columns")
    taken = set(map(column_key, present))
    kept = {}
    for name in names:
        key = column_key(name)
        heading = label_as if key == "label" else name
        if column_key(heading) not in taken:
            taken.add(column_key(heading))
            kept[heading] = [_cell(clip, key) for clip in clips]
    return kept


def column_cells(clips: Sequence[Clip], name: str, option: str) -> list[str]:
    """One column, with the same rules as in `kept_columns`. If it is missing, the message names `option`."""
    _require_columns(clips, [name], option)
    key = column_key(name)
    return [_cell(clip, key) for clip in clips]


def _require_columns(clips: Sequence[Clip], names: Sequence[str], option: str) -> None:
    found = dict.fromkeys([*column_names(clips), *_FIELDS, *["corpus"] * bool(clips[0].corpus)])
    if unknown := [name for name in names if column_key(name) not in found]:
        raise InputError(
            f"{option}: the data has no column {some_of(unknown)}; choose from {some_of(found, LISTED_COLUMNS)}"
        )


def column_names(clips: Iterable[Clip]) -> list[str]:
    """The keys of the columns that any clip has, in the data's order."""
    return list(dict.fromkeys(name for clip in clips for name in clip.columns if name))


def columns_fingerprint(clips: Iterable[Clip]) -> str:
    """For a stage that writes the data's columns. `audio_fingerprint` ignores them."""
    state = hashlib.sha256()
    for clip in clips:
        state.update(ascii(list(clip.columns.items())).encode())
    return state.hexdigest()


def require_labels(clips: Sequence[Clip], source: Path) -> None:
    """Refuse DATA in which no clip has a label, with the remedy that fits its kind."""
    if not any(clip.label for clip in clips):
        raise InputError(f"{source}: no clip has a label; {_remedy(clips, source)}")


def _remedy(clips: Sequence[Clip], source: Path) -> str:
    columns = some_of(column_names(clips), LISTED_COLUMNS)
    root = source.absolute()
    paths = [Path(clip.audio.source) for clip in clips]
    is_audio_folder = source.is_dir() and all(path.is_relative_to(root) for path in paths)
    if (source / "wav.scp").exists():
        return "add a file utt2label, or pass --label-column NAME to read utt2NAME or spk2NAME"
    remedies = [f"name the column of labels with --label-column (the columns are {columns})"] if columns else []
    if is_audio_folder:
        tables = sorted(path for path in source.glob("[!.]*") if path.suffix.lower() in TABLE_SUFFIXES)
        if tables and not columns:
            remedies.append(f"give a table as DATA in place of the folder, such as {tables[0]}")
        paths = [path.relative_to(root) for path in paths]
        if pattern := pattern_of_class_folders(paths):
            speakers = "" if "{speaker}" in pattern else ", adding {speaker} where the path names the speaker"
            captured = filter(None, map(PathPattern(pattern).columns, (path.as_posix() for path in paths)))
            classes = some_of(sorted({cells["label"] for cells in captured}), 3)
            remedies.append(f"pass --pattern '{pattern}' if the classes are the folders {classes}{speakers}")
        elif not columns:
            example = "'*/{speaker}_{label}_*'" if len(paths[0].parts) > 1 else "'{speaker}_{label}_*'"
            remedies.append(f"pass a --pattern such as {example} if paths like {paths[0].as_posix()} hold the labels")
    return "; or ".join(remedies) or "list the clips in a table with the columns file, speaker and label"


def _cell(clip: Clip, key: str) -> str:
    if clip.corpus and key in ("corpus", "speaker"):  # the speakers of two corpora may have the same names
        return getattr(clip, key) or ""
    if key in clip.columns and key != "label":
        return clip.columns[key]
    return (_FIELDS[key](clip) if key in _FIELDS else None) or ""


def _seconds(time: float | None) -> str | None:
    return None if time is None else str(round(float(time), 6))
