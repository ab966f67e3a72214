"""The columns of DATA: copying them into an output table, and saying where missing labels could come from."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.tables import column_key
from pyparaling.corpora.clips import Clip, split_role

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
_LISTED_COLUMNS = 30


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
    found = dict.fromkeys([*column_names(clips), *_FIELDS])
    if unknown := [name for name in names if column_key(name) not in found]:
        raise InputError(
            f"--keep-columns: the data has no column {some_of(unknown)}; choose from {some_of(found, _LISTED_COLUMNS)}"
        )
    taken = set(map(column_key, present))
    kept = {}
    for name in names:
        key = column_key(name)
        heading = label_as if key == "label" else name
        if column_key(heading) not in taken:
            taken.add(column_key(heading))
            kept[heading] = [_cell(clip, key) for clip in clips]
    return kept


def column_names(clips: Iterable[Clip]) -> list[str]:
    """The keys of the columns that any clip has, in the data's order."""
    return list(dict.fromkeys(name for clip in clips for name in clip.columns if name))


def require_labels(clips: Sequence[Clip], source: Path) -> None:
    """Refuse DATA in which no clip has a label, with the remedy that fits its kind."""
    if not any(clip.label for clip in clips):
        raise InputError(f"{source}: no clip has a label; {_remedy(clips, source)}")


def _cell(clip: Clip, key: str) -> str:
    if key in clip.columns and key != "label":
        return clip.columns[key]
    return (_FIELDS[key](clip) if key in _FIELDS else None) or ""


def _seconds(time: float | None) -> str | None:
    return None if time is None else str(round(float(time), 6))


def _remedy(clips: Sequence[Clip], source: Path) -> str:
    if columns := column_names(clips):
        return f"name the column of labels with --label-column (the columns are {some_of(columns, _LISTED_COLUMNS)})"
    if (source / "wav.scp").exists():
        return "add a file utt2label, or pass --label-column NAME to read utt2NAME or spk2NAME"
    root = source.absolute()
    paths = [Path(clip.audio.source) for clip in clips]
    if not source.is_dir() or not all(path.is_relative_to(root) for path in paths):
        return "list the clips in a table with the columns file, speaker and label"
    paths = [path.relative_to(root) for path in paths]
    if pattern := _pattern_of_class_folders(paths):
        speakers = "" if "{speaker}" in pattern else ", with {speaker} where the path names the speaker"
        return f"if its folders are the classes, pass --pattern '{pattern}'{speakers}"
    return (
        f"if paths such as {paths[0].as_posix()} hold the labels, say where with --pattern, "
        "as in --pattern '{speaker}_{label}_*'; otherwise list the clips in a table"
    )


def _pattern_of_class_folders(paths: Sequence[Path]) -> str | None:
    """The likeliest pattern: of the levels of folders that differ, the one with the fewest names holds the classes."""
    folders = {path.parts[:-1] for path in paths}
    levels = [set(names) for names in zip(*folders, strict=False)]
    parts = ["{split}" if all(map(split_role, names)) else "*" for names in levels]
    varying = [depth for depth, names in enumerate(levels) if len(names) > 1 and parts[depth] == "*"]
    if not varying:
        return None
    varying.sort(key=lambda depth: len(levels[depth]))
    parts[varying[0]] = "{label}"
    if len(varying) == 2:
        parts[varying[1]] = "{speaker}"
    return "/".join([*parts, "*"])
