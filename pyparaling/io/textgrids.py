"""Praat's TextGrids. praatio writes them; they are read here, because it refuses many files that Praat reads.

Whatever its format, a TextGrid is a sequence of numbers and strings. In the text formats all else is a comment.
"""

import codecs
import io
import math
import re
import struct
from collections import Counter, deque
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pyparaling.runtime.errors import InputError, log

MAX_TEXTGRID_BYTES = 1 << 28
_BINARY_MARK = b"ooBinaryFile\x08TextGrid"
_CHRONOLOGICAL = "Praat chronological TextGrid text file"
_INTERVAL_TIER, _POINT_TIER = "IntervalTier", "TextTier"
_VALUE = re.compile(
    r"""
    "(?P<string>(?:[^"]|"")*+)"(?=\s|$)
    | "(?P<unescaped>.*)"   # some aligners do not double the quotation marks in a label
    | (?P<number>[-+]?(?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\S*
    | !.* | \[[0-9 ]*\] | [^\s=]+
    """,
    re.VERBOSE,
)


class Interval(NamedTuple):
    start: float
    end: float
    label: str


class _Tier(NamedTuple):
    kind: str
    name: str
    end: float
    intervals: list[Interval]


class _Values(deque[float | str]):
    def number(self) -> float:
        value = self.popleft()
        if isinstance(value, str) or not math.isfinite(value):
            raise ValueError(f"{value!r} stands where a number belongs")
        return value

    def string(self) -> str:
        value = self.popleft()
        if not isinstance(value, str):
            raise ValueError(f"{value:g} stands where text in quotation marks belongs")
        return value.strip()

    def number_follows(self) -> bool:
        return bool(self) and not isinstance(self[0], str)


def read_tiers(path: Path) -> dict[str, list[Interval]]:
    """The labelled intervals of each interval tier, in order of time. A repeated name gets a number, as in `a_2`."""
    if path.stat().st_size > MAX_TEXTGRID_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_TEXTGRID_BYTES >> 20} MiB for a TextGrid; split it")
    try:
        tiers = _parse(path.read_bytes(), path)
    except (IndexError, struct.error) as error:
        raise InputError(f"{path}: the TextGrid is cut short; write it again") from error
    except ValueError as error:
        raise InputError(f"{path}: not a valid TextGrid ({error}); check that Praat opens it") from error
    by_name: dict[str, list[Interval]] = {}
    repeats: Counter[str] = Counter()
    for tier in (tier for tier in tiers if tier.kind == _INTERVAL_TIER):
        name = tier.name
        while name in by_name:
            repeats[tier.name] += 1
            name = f"{tier.name}_{repeats[tier.name] + 1}"
        by_name[name] = sorted(own for own in tier.intervals if own.label and own.start < own.end)
    return by_name


def write_tiers(path: Path, tiers: dict[str, list[Interval]], seconds: float) -> None:
    from praatio import textgrid

    grid = textgrid.Textgrid(0, seconds)
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, [tuple(interval) for interval in intervals], 0, seconds))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)


def _parse(data: bytes, path: Path) -> list[_Tier]:
    if data.startswith(_BINARY_MARK):
        return _tiers_in_turn(_Values(_binary_values(data)))
    values, header = _Values(_text_values(_decoded(data, path))), []
    while values and not values.number_follows():
        header.append(values.string())
    if header == [_CHRONOLOGICAL]:
        return _tiers_by_time(values)
    if not any(text.startswith("TextGrid") for text in header):
        raise ValueError('its header does not say "TextGrid"')
    return _tiers_in_turn(values)


def _decoded(data: bytes, path: Path) -> str:
    """Praat's rule for its own files: UTF-16 has a byte order mark, and what is not UTF-8 is Latin-1."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            _warn_of_latin1(path.parent)
            text = data.decode("latin-1")
    return re.sub(r"\r\n?", "\n", text.replace("\0", ""))


@cache
def _warn_of_latin1(folder: Path) -> None:
    log.warning("%s: TextGrids that are not Unicode are read as Latin-1; if they are not, save them as UTF-8", folder)


def _text_values(text: str) -> Iterator[float | str]:
    for match in _VALUE.finditer(text):
        if match.lastgroup == "number":
            yield float(match["number"].replace(",", "."))
        elif match.lastgroup:
            yield match[match.lastgroup].replace('""', '"')


def _binary_values(data: bytes) -> Iterator[float | str]:
    def numbers(layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, stream.read(struct.calcsize(layout)))

    def string(length_layout: str) -> str:
        (length,) = numbers(length_layout)
        if length != 256 ** struct.calcsize(length_layout) - 1:
            return bytes(numbers(f"{length}B")).decode("latin-1")
        # The largest length announces UTF-16, and is followed by the number of characters.
        (length,) = numbers(length_layout)
        decoder = codecs.getincrementaldecoder("utf-16-be")()
        text = ""
        while len(text) < length:
            text += decoder.decode(bytes(numbers("2B")))
        return text

    stream = io.BytesIO(data[len(_BINARY_MARK) :])
    *span, tier_count = numbers(">ddxi")
    yield from (*span, tier_count)
    for _ in range(tier_count):
        kind = string(">B")
        yield from (kind, string(">H"))
        *span, size = numbers(">ddi")
        yield from (*span, size)
        for _ in range(size):
            yield from numbers(">dd" if kind.startswith(_INTERVAL_TIER) else ">d")
            yield string(">H")


def _tiers_in_turn(values: _Values) -> list[_Tier]:
    """The usual layout. Stated sizes are often stale after editing, so they serve only to notice a missing end."""
    tier_count, tiers = _tier_count(values), list[_Tier]()
    while values and (len(tiers) < tier_count or values[0] in (_INTERVAL_TIER, _POINT_TIER)):
        tier, size = _tier_header(values), values.number()
        while values.number_follows():
            tier.intervals.append(_interval(values, tier))
        reaches_end = tier.kind == _POINT_TIER or any(interval.end >= tier.end for interval in tier.intervals)
        if not values and len(tier.intervals) < size and not reaches_end:
            raise IndexError
        tiers.append(tier)
    return tiers


def _tiers_by_time(values: _Values) -> list[_Tier]:
    """The chronological layout: the tiers' headers, and then intervals that start with their tier's number."""
    tiers = {float(number): _tier_header(values) for number in range(1, _tier_count(values) + 1)}
    while values:
        number = values.number()
        if number not in tiers:
            raise ValueError(f"it has no tier {number:g}")
        tiers[number].intervals.append(_interval(values, tiers[number]))
    return list(tiers.values())


def _tier_count(values: _Values) -> int:
    _start, _end = values.number(), values.number()
    return int(values.number())


def _tier_header(values: _Values) -> _Tier:
    kind = values.string().partition(" ")[0]  # a version may follow
    if kind not in (_INTERVAL_TIER, _POINT_TIER):
        raise ValueError(f"{kind!r} stands where the class of a tier belongs")
    name, _start, end = values.string(), values.number(), values.number()
    return _Tier(kind, name, end, [])


def _interval(values: _Values, tier: _Tier) -> Interval:
    start = values.number()
    end = values.number() if tier.kind == _INTERVAL_TIER else start
    return Interval(start, end, values.string())
