"""The columns of a table that place a clip in its file: its times and its channel."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from pyparaling.io.cells import column_key, to_seconds
from pyparaling.io.tables import Row
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.settings.common import DataOptions

END_COLUMNS = ("end", "stop", "end_time")
_ROLES = {
    "start": "start|begin|beginning|beg|onset|from|tmin|xmin|t0",
    "end": "end|ending|stop|finish|to|tmax|xmax|t1",
    "offset": "offset",
    "duration": "duration|dur|length",
}
_UNITS = {
    "seconds": "s|secs?|seconds?",
    "milliseconds": "ms|msecs?|millis|milliseconds?",
    "samples": "samples?|frames?",
}
_NAME = re.compile(
    r"(?:(?:t|time|seg|segment|utt|utterance|clip|turn|audio|speech)[\W_]*)?"
    + f"(?:{'|'.join(f'(?P<{role}>{words})' for role, words in _ROLES.items())})"
    + r"(?:[\W_]*(?:time|timestamp|offset))?[\W_]*(?:in[\W_]+)?"
    + f"(?:{'|'.join(f'(?P<{unit}>{words})' for unit, words in _UNITS.items())})?"
    + r"[\W_]*"
)
_TIME_WORD = re.compile(r"(?<![^\W_])(?:start|begin|onset|offset|end|stop)(?![^\W_])")
CHANNEL_COLUMNS = ("channel", "chan", "channel_id")
_SIDES = {"left": 0, "right": 1, "l": 0, "r": 1, "a": 0, "b": 1} | {f"channel{n}": n for n in range(256)}
_IMPOSSIBLE_SECONDS = 1e15  # larger times would overflow when they are turned into samples
_MISSING_TIME = "NaT"  # as pandas and audformat write it


def seconds_in(row: Row, column: str) -> float | None:
    """A column's name may state its unit, as start_ms does."""
    name, text = _NAME.fullmatch(column_key(column)), row.get(column)
    if name and name["samples"]:
        raise InputError(f"{row.place}: {column} counts samples or frames; convert it to seconds")
    if text is None or text == _MISSING_TIME:
        return None
    time = to_seconds(text, row.decimal_comma)
    if time is None or not 0 <= time < _IMPOSSIBLE_SECONDS:
        raise InputError(f"{row.place}: {column} is {text!r}; write a time from 0 up, such as 62.5 or 0:01:02.5")
    return round(time / 1000, 9) if name and name["milliseconds"] else time


class Times(NamedTuple):
    """The columns that give a clip's stretch of its file."""

    start: str | None
    end: str | None
    duration: str | None

    def span(self, row: Row) -> tuple[float, float | None]:
        start = (seconds_in(row, self.start) if self.start else None) or 0.0
        end = seconds_in(row, self.end) if self.end else None
        if self.duration and (duration := seconds_in(row, self.duration)) is not None:
            end = round(start + duration, 9)
        if end is not None and end <= start:
            raise InputError(f"{row.place}: ends at {end:g} s, not after its start at {start:g} s; correct the times")
        return start, end


def time_columns(path: object, keys: Sequence[str], first: Row, options: DataOptions) -> tuple[Times, list[str]]:
    """A column is read if it has a usual name, or if its name states a unit. Others may hold times of day.

    The list has those others, unless the start and the end were both found.
    """
    taken = set(map(column_key, options.columns.values()))
    names = {key: name for key in keys if key not in taken and (name := _NAME.fullmatch(key))}

    def column(usual: Sequence[str], *roles: str) -> str | None:
        stated = (k for role in roles for k, n in names.items() if n[role] and (n["seconds"] or n["milliseconds"]))
        return next((key for key in (*usual, *stated) if key in names), None)

    has_onset = any(name["start"] for name in names.values())  # after an onset, an offset is the end
    is_nemo = not has_onset and ("duration" in keys or "audio_filepath" in keys)
    start = options.columns.get("start") or column(["start", *["offset"] * is_nemo], "start")
    end = options.columns.get("end") or (column(END_COLUMNS, "end", "offset") if start else column(["end"]))
    duration = column(["duration"], "duration") if start and not end else None  # else it describes the whole file
    unread = [
        key
        for key in keys
        if key not in {*taken, start, end, duration}
        and (_TIME_WORD.search(key) or (key in names and not names[key]["duration"]))
        and (not (cell := first.cells.get(key)) or to_seconds(cell, True) is not None)
    ]
    if end and not start and unread:
        raise InputError(f"{path}: has an end, but {unread[0]} is not read as the start; pass --start-column")
    if end and not start:
        log.warning("%s: has an end but no start, so each clip starts at 0; pass --start-column", path)
    elif start and not end and not duration and (unread or start != "offset"):
        log.warning("%s: has a start but no end, so each clip runs to the end of its file; pass --end-column", path)
    elif not start and unread:
        remedy = "to cut clips, pass --start-column and --end-column"
        log.warning("%s: its column %s is not read; %s", path, some_of(unread), remedy)
    return Times(start, end, duration), [] if start and (end or duration) else unread


def channel_column(keys: Collection[str], options: DataOptions) -> str | None:
    taken = set(map(column_key, options.columns.values()))
    usual = (key for key in CHANNEL_COLUMNS if key in keys and key not in taken and options.channel is None)
    return options.columns.get("channel") or next(usual, None)


def channel_numbers(path: object, column: str, cells: Collection[str], is_named: bool) -> Mapping[str, int]:
    """By cell. It is empty if the column is about something else, such as the kind of line."""
    numbers = {cell: int(float(cell)) for cell in cells if re.fullmatch(r"\d\d?(\.0)?", cell)}
    if all(cell.lower() in _SIDES for cell in cells):
        return {cell: _SIDES[cell.lower()] for cell in cells}
    if len(numbers) < len(cells):
        if is_named:
            raise InputError(
                f"{path}: {column} holds {some_of(cells - numbers.keys())}; write 0 or 1, or left or right"
            )
        return {}
    if 0 in numbers.values() or is_named:
        return numbers
    if set(numbers.values()) == {1, 2}:
        log.warning("%s: the channels in %s count from 1; if they count from 0, pass --channel-column", path, column)
        return {cell: number - 1 for cell, number in numbers.items()}
    log.warning("%s: its column %s is not read; if it counts channels from 0, pass --channel-column", path, column)
    return {}
