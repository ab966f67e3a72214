"""`--map` and `--classes`: renaming labels, and keeping some of them."""

import logging
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.tables import read_two_columns
from pyparaling.base.text_files import normalised
from pyparaling.corpora.clips import Clip, clean_label
from pyparaling.corpora.options import DataOptions

log = logging.getLogger(__name__)

_LISTED_LABELS = 20


def read_label_map(value: str, encoding: str = "utf-8") -> dict[str, str]:
    """The value of `--map`: pairs such as anger=angry,W=angry, or the path of a file with two columns."""
    if os.path.exists(value):
        pairs = read_two_columns(Path(value), encoding)
    else:
        parts = [part for part in value.split(",") if part.strip()]
        if unpaired := [part for part in parts if part.count("=") != 1]:
            raise InputError(f"--map: {unpaired[0]!r} is neither a file nor a pair; write pairs such as anger=angry")
        pairs = [(old, new) for old, _, new in (part.partition("=") for part in parts)]
    if not pairs:
        raise InputError(f"--map: {value} is empty; write pairs of an old and a new label")
    renamed: dict[str, str] = {}
    for old, new in ((normalised(old.strip()), normalised(new.strip())) for old, new in pairs):
        if renamed.setdefault(old, new) != new:
            raise InputError(f"--map: {old!r} becomes both {renamed[old]!r} and {new!r}; keep one")
    return renamed


def select_labels(clips: list[Clip], options: DataOptions, source: object) -> list[Clip]:
    """Rename the labels, and then leave out the clips of other classes. Clips without a label stay."""
    if options.label_map:
        clips = _renamed(clips, options.label_map, source)
    if options.classes:
        clips = _of_classes(clips, {normalised(name) for name in options.classes}, source)
    return clips


def _renamed(clips: list[Clip], label_map: Mapping[str, str], source: object) -> list[Clip]:
    found = _labels(clips)
    unused = [old for old in label_map if old not in found]
    # One map may serve several corpora, so unused names are usual, unless they look like a mistake.
    others = {label.casefold() for label in found if label not in label_map and label not in label_map.values()}
    suspect = unused if len(unused) == len(label_map) else [old for old in unused if old.casefold() in others]
    if found and suspect:
        log.warning("%s: has no label %s (--map), only %s", source, some_of(suspect), _listed(found))
    return [
        replace(clip, label=clean_label(label_map[clip.label])) if clip.label and clip.label in label_map else clip
        for clip in clips
    ]


def _of_classes(clips: list[Clip], classes: set[str], source: object) -> list[Clip]:
    found = _labels(clips)
    if found and not found & classes:
        raise InputError(f"{source}: has none of the labels in --classes; choose from {_listed(found)}")
    if found and classes - found:
        log.warning("%s: has no label %s (--classes), only %s", source, _listed(classes - found), _listed(found))
    kept = [clip for clip in clips if clip.label is None or clip.label in classes]
    if len(kept) < len(clips):
        log.info("%s: left out %d clip(s) labelled %s", source, len(clips) - len(kept), _listed(found - classes))
    return kept


def _labels(clips: list[Clip]) -> set[str]:
    return {clip.label for clip in clips if clip.label}


def _listed(labels: Collection[str]) -> str:
    return some_of(sorted(labels), _LISTED_LABELS)
