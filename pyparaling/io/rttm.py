"""RTTM files, in which diarisation tools say who spoke when."""

import math
from pathlib import Path
from typing import NamedTuple

from pyparaling.io.cells import to_number
from pyparaling.io.text import read_lines
from pyparaling.runtime.errors import InputError

_LAYOUT = "SPEAKER RECORDING CHANNEL START DURATION <NA> <NA> NAME <NA> <NA>"
_ABSENT = "<NA>"
_COMMENT_STARTS = (";", "#")
# NIST's other record types, which say nothing about turns.
_OTHER_TYPES = "SPKR-INFO SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P"


class Turn(NamedTuple):
    start: float
    end: float
    speaker: str
    channel: str  # as written


def read_rttm(path: Path, encoding: str = "utf-8") -> dict[str, list[Turn]]:
    """The turns of each recording, in the order of time. Repeated turns and turns of no length are left out.

    `path` is a file, or a folder of them.
    """
    files = sorted(path.rglob("[!.]*.[rR][tT][tT][mM]")) if path.is_dir() else [path]
    turns: dict[str, set[Turn]] = {}
    for place, line in (line for file in files for line in read_lines(file, encoding)):
        fields = line.split()
        kind = fields[0].upper()
        if kind.startswith(_COMMENT_STARTS) or kind in _OTHER_TYPES.split():
            continue
        if kind != "SPEAKER":
            raise InputError(f"{place}: starts with {fields[0][:40]!r}; an RTTM line reads {_LAYOUT}")
        recording, turn = _parse_turn(fields, place)
        if turn.end > turn.start:
            turns.setdefault(recording, set()).add(turn)
    if not turns:
        raise InputError(f"{path}: holds no speaker turns; an RTTM line reads {_LAYOUT}")
    return {recording: sorted(found) for recording, found in turns.items()}


def _parse_turn(fields: list[str], place: str) -> tuple[str, Turn]:
    # Some tools write names with spaces. The two absent fields after the duration show where the first name ends.
    pairs = (index for index in range(5, len(fields) - 2) if fields[index] == fields[index + 1] == _ABSENT)
    middle = 5 if fields[5:6] == [_ABSENT] else next(pairs, 5)
    speaker = fields[middle + 2 :]
    for _ in ("lookahead", "confidence"):
        if len(speaker) > 1 and (speaker[-1].upper() == _ABSENT or to_number(speaker[-1]) is not None):
            speaker = speaker[:-1]
    if not speaker:
        raise InputError(f"{place}: has {len(fields)} fields and no speaker; an RTTM line reads {_LAYOUT}")
    if _ABSENT in speaker[1:]:
        raise InputError(f"{place}: has more fields after the speaker than RTTM allows; it should read {_LAYOUT}")
    channel, start_text, duration_text = fields[middle - 3 : middle]
    start, duration = _seconds(start_text, "start", place), _seconds(duration_text, "duration", place)
    if not math.isfinite(start + duration):
        raise InputError(f"{place}: the turn ends at no finite time; write its start and duration in seconds")
    name = "" if speaker[0].upper() == _ABSENT else " ".join(speaker)
    return " ".join(fields[1 : middle - 3]), Turn(start, start + duration, name, channel)


def _seconds(text: str, name: str, place: str) -> float:
    value = to_number(text)
    if value is None or value < 0:
        raise InputError(f"{place}: the {name} is {text[:40]!r}; write seconds from 0 up, such as 12.5")
    return value
