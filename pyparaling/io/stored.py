"""Stored formats: a JSON record with a format name and a version, beside arrays that cannot hold code."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from pyparaling.runtime import VERSION
from pyparaling.runtime.arrays import Json
from pyparaling.runtime.errors import InputError

RESULTS_FILE = "results.json"
SHIPPED = Path(__file__).resolve().parents[1] / "models"

# The newest version of each format. Readers open every earlier one.
FORMAT_VERSIONS = {
    "aligner": 1,
    "alignment": 1,
    "blocks": 1,
    "classifier": 4,
    "decoding": 1,
    "lessons": 2,
    "network": 1,
    "results": 1,
    "summariser": 1,
    "summary": 1,
}
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class _FileContents(dict[str, Any]):
    """The named parts of a stored file. Asking for a part that it lacks reports the file as damaged."""

    path: Path | None = None

    def __missing__(self, key: str) -> NoReturn:
        raise damaged(self.path, f"{key!r} is missing")


def _contents_of(path: Path, parts: Mapping[str, Any]) -> Json:
    contents = _FileContents(parts)
    contents.path = path
    return contents


def damaged(path: Path | None, cause: str) -> InputError:
    return InputError(f"{path}: is damaged ({cause}); copy it again, or run the command that wrote it with --force")


def require_stored_file(path: Path) -> None:
    """Refuse a missing file, and the small text file that a clone without Git LFS has in place of a large one."""
    if not path.is_file():
        raise InputError(f"{path}: is missing, or is a broken link; copy the whole folder again")
    with path.open("rb") as stream:
        if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(f"{path}: is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", "utf-8", "backslashreplace")


def write_record(path: Path, format_name: str, content: Mapping[str, Any]) -> None:
    head = {"format": format_name, "format_version": FORMAT_VERSIONS[format_name], "pyparaling": VERSION}
    write_json(path, head | {key: value for key, value in content.items() if key not in head})


def read_record(path: Path, format_name: str) -> Json:
    if not path.is_file():
        raise InputError(f"{path.parent}: not a pyparaling {format_name} folder ({path.name} is missing)")
    require_stored_file(path)
    try:
        record: Json = json.loads(path.read_bytes(), object_hook=lambda parts: _contents_of(path, parts))
        found, version = record["format"], int(record["format_version"])
    except (ValueError, TypeError) as error:
        raise damaged(path, "it is not a JSON record that pyparaling wrote") from error
    if found != format_name:
        raise InputError(f"{path}: its format is {found}, where {format_name} is needed")
    if version > FORMAT_VERSIONS[format_name]:
        raise InputError(f"{path}: format version {version} is newer than this pyparaling reads; upgrade it")
    return record


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    np.savez_compressed(path, **arrays)


def read_arrays(path: Path, required: Iterable[str] = ()) -> dict[str, NDArray[Any]]:
    """Read an npz file. It counts as damaged if it lacks a `required` array, or one that is asked for later."""
    require_stored_file(path)
    with path.open("rb") as stream:
        try:
            arrays = _contents_of(path, np.load(stream, allow_pickle=False))
        except Exception as error:  # zipfile, zlib and numpy's header parser each raise several kinds
            raise damaged(path, "it is not a readable npz file") from error
    if missing := [name for name in required if name not in arrays]:
        raise damaged(path, f"{missing[0]!r} is missing")
    return arrays
