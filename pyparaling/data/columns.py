"""The columns of DATA: taking them from paths, holding them compactly, and copying them into an output table."""

import hashlib
import os
import re
from collections.abc import Callable, Collection, ItemsView, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath

from pyparaling.audio.types import AUDIO_SUFFIXES
from pyparaling.data.clips import AUGMENTED_FIELD, ORIGIN_FIELD, Clip, split_role
from pyparaling.data.guesses import REMEDY, is_guess
from pyparaling.io.cells import column_key
from pyparaling.io.tables import LISTED_COLUMNS, TABLE_SUFFIXES, DataSource
from pyparaling.io.text import normalised
from pyparaling.runtime.errors import InputError, some_of

NO_FILE = "names no file)"  # ends the path of a table's row that has none
_TOKEN = re.compile(r"\{(?P<name>[^{}/]*)\}|(?P<skip>\*+)|(?P<literal>[^{}*]+)|(?P<brace>[{}])")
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
# A column with one of these names would be read back in place of the clip's own value, or would contradict it.
_RESERVED = frozenset([*_FIELDS, "duration", "synthetic", ORIGIN_FIELD, AUGMENTED_FIELD])


class PathPattern:
    """`{name}` captures within one part of the path, and `*` skips any text. Each takes as little as it can.

    >>> PathPattern("{label}/{speaker}_*").columns("sad/anna_take_2.wav")
    {'label': 'sad', 'speaker': 'anna'}
    """

    def __init__(self, pattern: str) -> None:
        def refuse(cause: str) -> InputError:
            return InputError(f"--pattern {pattern!r}: {cause}; write it as in '{{label}}/{{speaker}}_*'")

        self.names: list[str] = []
        text = normalised(pattern).replace("\\", "/").removeprefix("./")
        stem, suffix = os.path.splitext(text)
        parts, previous = [], None
        for token in _TOKEN.finditer(stem if suffix.lower() in AUDIO_SUFFIXES else text):
            kind = token.lastgroup
            if kind == "brace" or (kind == "name" and not token["name"].strip()):
                raise refuse("braces must stand around a column's name")
            if previous in ("name", "skip") and kind != "literal":
                raise refuse(f"nothing shows where {token[0]} begins")
            previous = kind
            if kind == "literal":
                parts.append(re.escape(token[0]))
            elif kind == "skip":
                parts.append(".*?")
            elif (name := column_key(token["name"])) in self.names:
                parts.append(f"(?P=column{self.names.index(name)})")
            else:
                parts.append(f"(?P<column{len(self.names)}>[^/]+?)")
                self.names.append(name)
        if not self.names:
            raise refuse("it names no column")
        self._expression = re.compile("".join(parts), re.DOTALL)

    def columns(self, path: str) -> dict[str, str] | None:
        """The columns of a relative path, whose extension is left aside. None if it does not match."""
        match = self._expression.fullmatch(normalised(os.path.splitext(path)[0]))
        return None if match is None else dict(zip(self.names, map(str.strip, match.groups()), strict=True))


def pattern_of_class_folders(paths: Sequence[PurePath]) -> str | None:
    """The likeliest pattern: of the levels of folders that differ, the one with the fewest names holds the classes."""
    folders = {path.parts[:-1] for path in paths} - {()}
    levels = [set(names) for names in zip(*folders, strict=False)]
    parts = ["{split}" if len(names) > 1 and all(map(split_role, names)) else "*" for names in levels]
    varying = [depth for depth, names in enumerate(levels) if len(names) > 1 and parts[depth] == "*"]
    if not varying:
        return None
    varying.sort(key=lambda depth: len(levels[depth]))
    parts[varying[0]] = "{label}"
    if len(varying) == 2:
        parts[varying[1]] = "{speaker}"
    # A leading * could stop short of the right level, so the fixed folders are spelled out.
    fixed = [next(iter(names)) if len(names) == 1 else part for names, part in zip(levels, parts, strict=True)]
    return "/".join([*(part if re.fullmatch(r"[\w .-]+|\{\w+\}", part) else "*" for part in fixed), "*"])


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
    clips: Sequence[Clip],
    names: Iterable[str],
    present: Iterable[str],
    label_as: str = "label",
    targets: Collection[str] = (),
) -> dict[str, list[str]]:
    """The columns to append to a CSV whose header already has `present`, each with one cell for each clip.

    A cell is copied as the data has it. A clip's fields, such as `speaker` and `start`, count as columns where the
    data has no column of that name. `label` is always the clip's label, and is renamed to `label_as`.
    A column that is named like one of the predicted `targets` gets the prefix true_.
    """
    names = list(names)
    if not names:
        return {}
    _require_columns(clips, names, "--keep-columns")
    taken = set(map(column_key, present))
    kept = {}
    for name in names:
        key = column_key(name)
        heading = label_as if key == "label" else f"true_{name}" if key in map(column_key, targets) else name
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
    if unknown := some_of(name for name in names if column_key(name) not in found):
        raise InputError(f"{option}: the data has no column {unknown}; choose from {some_of(found, LISTED_COLUMNS)}")


def column_names(clips: Iterable[Clip]) -> list[str]:
    """The keys of the columns that any clip has, in the data's order."""
    return list(dict.fromkeys(name for clip in clips for name in clip.columns if name))


def columns_fingerprint(clips: Iterable[Clip]) -> str:
    """For a stage that writes the data's columns. `audio_fingerprint` ignores them."""
    state = hashlib.sha256()
    for clip in clips:
        state.update(ascii(list(clip.columns.items())).encode())
    return state.hexdigest()


def require_labels(clips: Sequence[Clip], source: DataSource) -> None:
    """Refuse DATA in which no clip has a label, with the remedy that fits its kind."""
    if not any(clip.label for clip in clips):
        if any(clip.ratings for clip in clips):  # `check_labels` finds the cause
            return
        if any(is_guess(clip.columns) for clip in clips):
            raise InputError(f"{source}: its column label holds the answers of predict, and not true labels; {REMEDY}")
        raise InputError(f"{source}: no clip has a label; {_remedy(clips, Path(str(source)))}")
    with_files = [clip for clip in clips if not clip.audio.source.endswith(NO_FILE)]
    if with_files and not any(clip.label for clip in with_files):
        raise InputError(
            f"{source}: only rows without a file have a label, as when each person has a row of their own; "
            "repeat the label in the row of each recording, and delete the others"
        )


def _remedy(clips: Sequence[Clip], source: Path) -> str:
    columns = some_of(column_names(clips), LISTED_COLUMNS)
    root = source.absolute()
    paths = [Path(clip.audio.source) for clip in clips]
    is_audio_folder = source.is_dir() and all(path.is_relative_to(root) for path in paths)
    if (source / "wav.scp").exists():
        return "add a file utt2label, or pass --label-column NAME to read utt2NAME or spk2NAME"
    if not columns and any(path.is_dir() for name in ("lab", "arff", "dist") for path in source.glob(name)):
        return "if it is a challenge's package, run pyparaling prepare compare on it, and give that output as DATA"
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


def further_columns(clip: Clip) -> dict[str, str]:
    """The columns that the fields of a clip do not already hold."""
    return {name: value for name, value in clip.columns.items() if name and value and name not in _RESERVED}
