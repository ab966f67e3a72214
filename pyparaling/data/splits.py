"""Splits as people bring them: in a column of another name, or as a table or a folder for each split."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyparaling.data.clips import Clip, split_role
from pyparaling.data.columns import column_names
from pyparaling.io.cells import column_key
from pyparaling.io.tables import DataSource
from pyparaling.runtime.errors import log
from pyparaling.settings.common import DataOptions

_WORD = re.compile(r"(?:train(?:ing)?|dev(?:el(?:opment)?)?|val(?:id(?:ation)?)?|test(?:ing)?|eval(?:uation)?)(?:set)?")
_USUAL_COLUMN = re.compile(r"(?:data[\W_]*)?(?:split|set|subset|part|partition)(?:[\W_]*name)?")


def role_in_name(name: str) -> str | None:
    """Train, dev or test, if a whole word of the name says so, and no other word disagrees.

    >>> [role_in_name(name) for name in ("emodb_train", "devel", "TestSet2", "valence", "train_and_test")]
    ['train', 'dev', 'test', None, None]
    """
    words = (word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
    roles = {split_role(word) for word in words if _WORD.fullmatch(word)}
    return roles.pop() if len(roles) == 1 else None


def with_splits(clips: list[Clip], options: DataOptions, source: object) -> list[Clip]:
    """Clips that have no splits take them from a column such as `partition`, if all its cells name splits."""
    if "split" in options.columns or any(clip.split for clip in clips):
        return clips
    keys = set(column_names(clips)) - set(map(column_key, options.columns.values()))
    for key in sorted(filter(_USUAL_COLUMN.fullmatch, keys)):
        roles = {cell: role_in_name(cell) for cell in {clip.columns.get(key, "") for clip in clips} if cell}
        if roles and all(roles.values()):
            log.info("%s: read %s as split", source, key)
            return [replace(clip, split=roles.get(clip.columns.get(key, ""))) for clip in clips]
    return clips


def as_splits(sources: Sequence[DataSource], loaded: Sequence[list[Clip]]) -> list[list[Clip]] | None:
    """The clips with their splits, if the sources are the splits of one corpus, and not corpora of their own."""
    if len({clip.split for clips in loaded for clip in clips}) == 1:  # such a column says nothing
        loaded = [[replace(clip, split=None) for clip in clips] for clips in loaded]
    named = [
        [replace(clip, split=role) for clip in clips] if not any(clip.split for clip in clips) else clips
        for clips, role in zip(loaded, _roles_of_paths(sources), strict=True)
    ]
    kinds = [frozenset(split_role(clip.split) or clip.split for clip in clips if clip.split) for clips in named]
    in_any = frozenset[str]().union(*kinds)
    has_part = any(len(own) == 1 or (own and "train" not in own) for own in kinds)
    has_test = len(in_any) > 1 or bool(in_any & {"dev", "test"})
    return named if has_part and has_test and len(set(kinds)) > 1 else None


def _roles_of_paths(sources: Sequence[DataSource]) -> list[str | None]:
    """By the last name in each path that has a role, below the folder that all share."""
    paths = [Path(os.path.abspath(str(source))) for source in sources]
    shared = os.path.commonpath([path.parent for path in paths])
    return [next(filter(None, map(role_in_name, path.relative_to(shared).parts[::-1])), None) for path in paths]
