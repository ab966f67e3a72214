"""`--pattern`: columns taken from a file's path, as in '{label}/{speaker}_*'."""

import os
import re
from collections.abc import Sequence
from pathlib import PurePath

from pyparaling.base.audio import AUDIO_SUFFIXES
from pyparaling.base.cells import column_key
from pyparaling.base.errors import InputError
from pyparaling.base.text_files import normalised
from pyparaling.corpora.clips import split_role

_TOKEN = re.compile(r"\{(?P<name>[^{}/]*)\}|(?P<skip>\*+)|(?P<literal>[^{}*]+)|(?P<brace>[{}])")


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
