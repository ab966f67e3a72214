"""Choosing among clips: renaming labels, keeping some classes, and holding out speakers."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyparaling.data.clips import Clip, clean_label
from pyparaling.data.ratings import with_consensus
from pyparaling.io.tables import read_two_columns
from pyparaling.io.text import normalised
from pyparaling.runtime.arrays import Ints
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.settings.common import DataOptions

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
    if any(clip.ratings for clip in clips):
        clips = with_consensus(clips, options, source)
    if options.classes:
        return _of_classes(clips, {normalised(name) for name in options.classes}, source)
    labels = _labels(clips) - set(options.label_map.values())
    if any(label.startswith(("[{", '{"', "{'", '["', "['")) for label in labels):
        log.warning("%s: its labels hold JSON; write one label in a cell, and a row for each region of a file", source)
    return clips


def _renamed(clips: list[Clip], label_map: Mapping[str, str], source: object) -> list[Clip]:
    found = {label for clip in clips for label in clip.given_labels}
    unused = [old for old in label_map if old not in found]
    # One map may serve several corpora, so unused names are usual, unless they look like a mistake.
    others = {label.casefold() for label in found if label not in label_map and label not in label_map.values()}
    suspect = unused if len(unused) == len(label_map) else [old for old in unused if old.casefold() in others]
    if found and suspect:
        log.warning("%s: has no label %s (--map), only %s", source, some_of(suspect), _listed(found))
    renamed: dict[str | None, str | None] = {old: clean_label(new) for old, new in label_map.items()}
    return [replace(clip, label=renamed[clip.label]) if clip.label in renamed else clip for clip in clips]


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


def held_out_speakers(clips: Sequence[Clip], given: Sequence[str]) -> tuple[str, ...]:
    """Resolve the value of --held-out, which is a list of speakers or one share such as 5%."""
    if len(given) == 1 and re.fullmatch(r"[1-9]\d?%", given[0]):
        given = sample_speakers(clips, share=int(given[0][:-1]) / 100)
    speakers = {clip.speaker for clip in clips}
    if unknown := [speaker for speaker in given if speaker not in speakers]:
        raise InputError(f"--held-out: the data has no speaker {some_of(unknown)}")
    if speakers <= set(given):
        raise InputError("--held-out: no speaker is left to train on")
    return tuple(given)


def sample_speakers(clips: Sequence[Clip], at_least: int = 1, share: float = 0.05) -> tuple[str, ...]:
    """Choose a `share` of the speakers, always the same ones. Choose none if too few would be left to train on."""
    speakers = sorted({clip.speaker for clip in clips if clip.speaker})
    if len(speakers) <= 2 * at_least:
        return ()
    count = max(at_least, round(share * len(speakers)))
    return tuple(speakers[i] for i in sorted(np.random.default_rng(0).permutation(len(speakers))[:count]))


def in_turns(strata: Sequence[Any] | NDArray[Any]) -> Ints:
    """A random order of positions in which the strata take turns, so that its beginning has the rare ones too."""
    strata, shuffled = np.asarray(strata), np.random.default_rng(0).permutation(len(strata))
    shuffled = shuffled[np.argsort(strata[shuffled], kind="stable")]
    turns = np.arange(len(shuffled)) - np.searchsorted(strata[shuffled], strata[shuffled])
    return np.asarray(shuffled[np.lexsort((np.random.default_rng(1).random(len(turns)), turns))])
