"""From the flat options of a command, or of a Python function, to the settings that the stages take."""

import inspect
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pyparaling.api.frames import as_text
from pyparaling.classifier.stored import classifier_folder
from pyparaling.data.clips import DataOptions
from pyparaling.data.selection import read_label_map
from pyparaling.data.table import TEXT_FIELDS
from pyparaling.io.text import normalised
from pyparaling.runtime.errors import InputError, some_of

Settings = TypeVar("Settings")
_PATHS = ("audio_root", "noise", "rirs", "rttm", "html", "summary")
_CLASSIFIERS = ("classifier", "init")
_LISTS = ("by", "classes", "keep_columns")  # which may also be text with commas
_CHOICES = {
    "balance": ("weights", "downsample"),
    "scale": ("train", "speaker", "corpus"),
    "decision": ("posterior", "svm"),
}
_LOWEST = {"folds": 2, "nj": 1, "seed": 0, "repeats": 1, "speaker_clusters": 1, "channel": 0}
_SECONDS = ("min_pause", "max_segment", "window", "hop", "max_duration")
_MOST_SECONDS = 1_000_000_000


def paths_of(data: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> tuple[Path, ...]:
    return (Path(data),) if isinstance(data, str | os.PathLike) else tuple(map(Path, data))


def checked_options(**options: Any) -> dict[str, Any]:
    """Without those that are None, and with the types that the command line gives."""
    options = {name: value for name, value in options.items() if value is not None}
    for name, value in options.items():
        if name in _CHOICES and value not in _CHOICES[name]:
            raise InputError(f"there is no {name} {value!r}; choose from {', '.join(_CHOICES[name])}")
        if name in _LOWEST and value < _LOWEST[name]:
            raise InputError(f"{name} is {value}; give a whole number of at least {_LOWEST[name]}")
        if name in _SECONDS and not 0 < value < _MOST_SECONDS:
            raise InputError(f"{name} is {value}; give a number of seconds above zero, and below {_MOST_SECONDS:,}")
        if name in _LISTS:
            options[name] = tuple(
                map(
                    as_text,
                    value.split(",")
                    if isinstance(value, str)
                    else np.atleast_1d(np.array(list(value) if isinstance(value, Iterable) else value, object)),
                )
            )
        if name in _PATHS:
            options[name] = Path(value)
        if name in _CLASSIFIERS:
            options[name] = classifier_folder(value)
    return options


def taken(kind: type[Settings], options: dict[str, Any], **given: Any) -> Settings:
    """Settings from those options that are their fields and are not `given`. They are removed from `options`."""
    names = [name for name in inspect.signature(kind).parameters if name in options and name not in given]
    return kind(**given, **{name: options.pop(name) for name in names})


def reading_of(options: dict[str, Any]) -> DataOptions:
    names = [f"{column}_column" for column in ("document", "file", "id", *TEXT_FIELDS, "start", "end", "channel")]
    columns = {name.removesuffix("_column"): theirs for name in names if (theirs := as_text(options.pop(name, None)))}
    renamed = options.pop("label_map", None) or {}
    if isinstance(renamed, str | os.PathLike):
        renamed = read_label_map(os.fspath(renamed), options.get("encoding", "utf-8"))
    return taken(
        DataOptions,
        options,
        columns=columns,
        label_map={normalised(as_text(old)): normalised(as_text(new)) for old, new in dict(renamed).items()},
    )


def refuse_others(options: Collection[str]) -> None:
    if options:
        raise InputError(f"there is no option {some_of(options)}; the command's --help lists them")
