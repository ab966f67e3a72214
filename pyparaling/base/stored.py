"""Stored formats: JSON with a name and a version, beside arrays that hold no code."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyparaling.base.errors import InputError
from pyparaling.base.version import VERSION

Json = dict[str, Any]
SHIPPED = Path(__file__).resolve().parents[1] / "models"

# The newest version of each format. Readers open every earlier one.
FORMAT_VERSIONS = {
    "aligner": 1,
    "alignment": 1,
    "blocks": 1,
    "classifier": 1,
    "decoding": 1,
    "lessons": 1,
    "network": 1,
    "results": 1,
    "summariser": 1,
    "summary": 1,
}


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", "utf-8", "backslashreplace")


def write_record(path: Path, format_name: str, content: Mapping[str, Any]) -> None:
    head = {"format": format_name, "format_version": FORMAT_VERSIONS[format_name], "pyparaling": VERSION}
    write_json(path, head | {key: value for key, value in content.items() if key not in head})


def read_record(path: Path, format_name: str) -> Json:
    if not path.is_file():
        raise InputError(f"{path.parent}: not a pyparaling {format_name} folder ({path.name} is missing)")
    try:
        record: Json = json.loads(path.read_bytes())
        found, version = record["format"], int(record["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged, or not written by pyparaling") from error
    if found != format_name:
        raise InputError(f"{path}: its format is {found}, where {format_name} is needed")
    if version > FORMAT_VERSIONS[format_name]:
        raise InputError(f"{path}: format version {version} is newer than this pyparaling reads; upgrade it")
    return record


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    np.savez_compressed(path, **arrays)


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: damaged, or not written by pyparaling") from error
