"""The lines of a lexicon file, as Kaldi, CMUdict and the Montreal Forced Aligner write them."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pyparaling.io.text import normalised, read_lines
from pyparaling.runtime.errors import InputError, log, some_of

_FRACTION = re.compile(r"([0-9]+[.,][0-9]+|\.[0-9]+|[0-9]+\.)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+][0-9]+")
_WHOLE_PROBABILITIES = ("0", "1")
_WITH_SILENCE = 4  # the pronunciation's probability, that of silence after it, and two corrections for silence before


class _Line(NamedTuple):
    place: str
    word: str
    fields: list[str]  # any numbers, then the phones
    cells: list[str]  # the line split at tabs

    @property
    def numbers(self) -> list[str]:
        """The leading fields that may be numbers. X-SAMPA also has phones that are digits."""
        return list(takewhile(_is_number, self.fields))


def read_pronunciations(path: Path, encoding: str, digits_are_phones: bool) -> list[tuple[str, list[str]]]:
    """Each line's word and phones, without its probabilities."""
    lines = []
    for place, text in read_lines(path, encoding):
        text = normalised(text).partition(" # ")[0]
        if not text.startswith(";;;"):
            word, *fields = text.split()
            lines.append(_Line(place, word, fields, [cell.strip() for cell in text.split("\t") if cell.strip()]))
    if not lines:
        raise InputError(f"{path}: holds no words")
    if digits_are_phones:
        counts = [len(list(takewhile(_FRACTION.fullmatch, line.fields))) for line in lines]
    else:
        _refuse_csv(lines)
        lines = _without_phrases(lines, path)
        _refuse_text_among_numbers(lines)
        counts = _probability_counts(lines, path)
    for line, count in zip(lines, counts, strict=True):
        if count == len(line.fields):
            raise InputError(f"{line.place}: the word {line.word!r} has no phones; add them or delete the line")
    return [(line.word, line.fields[count:]) for line, count in zip(lines, counts, strict=True)]


def _refuse_csv(lines: Sequence[_Line]) -> None:
    separated = [line for line in lines if re.search(r".[,;|]", line.word)]
    if 2 * len(separated) > len(lines):
        raise InputError(
            f"{separated[0].place}: {separated[0].word!r} looks like a row of a CSV file; "
            "separate each word from its phones with a tab or a space"
        )
    quoted = [line for line in lines if line.fields and line.word[0] == line.word[-1] == line.fields[-1][-1] == '"']
    if 2 * len(quoted) > len(lines):
        raise InputError(f"{quoted[0].place}: the word and its phones are in quotation marks; save it without them")


def _refuse_text_among_numbers(lines: Sequence[_Line]) -> None:
    """In a column of probabilities, `NaN` is not a phone."""
    in_columns = [line for line in lines if len(line.cells) > 2]
    with_text = [line for line in in_columns if not _is_number(line.cells[1].split()[0])]
    if with_text and 2 * (len(in_columns) - len(with_text)) > len(lines):
        line = with_text[0]
        raise InputError(f"{line.place}: {line.cells[1]!r} stands where other lines have a probability; correct it")


def _without_phrases(lines: list[_Line], path: Path) -> list[_Line]:
    """Where a tab ends the word, `new york` is a phrase, and `york` is not its first phone."""
    if 2 * sum(len(line.cells) > 1 and line.cells[0] == line.word for line in lines) <= len(lines):
        return lines

    def is_phrase(line: _Line) -> bool:
        return len(line.cells) > 1 and line.cells[0] != line.word and not line.numbers

    if phrases := [line.cells[0] for line in lines if is_phrase(line)]:
        log.warning("%s: entries of several words are not used: %s", path, some_of(phrases))
    return [line for line in lines if not is_phrase(line)]


def _probability_counts(lines: Sequence[_Line], path: Path) -> list[int]:
    """How many leading fields of each line are numbers, not phones. The whole file decides what a `1` is."""
    starting = [line for line in lines if _starts_with_probability(line)]
    has_fractions = any(_FRACTION.fullmatch(line.fields[0]) for line in starting)
    later_phones = {phone for line in lines for phone in line.fields[len(line.numbers) :] or line.fields[-1:]}
    digit_is_phone = not later_phones.isdisjoint(_WHOLE_PROBABILITIES)
    is_common = has_fractions or 2 * len(starting) > len(lines)
    has_probabilities = len(starting) == len(lines) or (is_common and not digit_is_phone)
    has_silence = 2 * sum(map(_starts_with_silence_numbers, starting)) > len(starting)
    has_columns = any(len(line.cells) > 1 and " " in line.cells[-1] for line in lines)

    def count(line: _Line) -> int:
        numbers = line.numbers
        fractions = [position for position, number in enumerate(numbers, 1) if _FRACTION.fullmatch(number)]
        certain = max(fractions, default=0)
        if has_columns and len(line.cells) > 2 and line.cells[1:-1] == numbers[: len(line.cells) - 2]:
            return max(certain, len(line.cells) - 2)
        if not certain and not (has_probabilities and _starts_with_probability(line)):
            return 0
        return max(certain, _WITH_SILENCE if has_silence and _starts_with_silence_numbers(line) else 1)

    counts = [count(line) for line in lines]
    unclear = [line.word for line, n in zip(lines, counts, strict=True) if not n and _starts_with_probability(line)]
    if unclear and not digit_is_phone:
        log.warning("%s: 1 or 0 is read as the first phone of %s; write 1.0 for a probability", path, some_of(unclear))
    return counts


def _is_number(field: str) -> bool:
    return field.isdecimal() or bool(_FRACTION.fullmatch(field))


def _is_probability(field: str) -> bool:
    return field in _WHOLE_PROBABILITIES or bool(_FRACTION.fullmatch(field))


def _starts_with_probability(line: _Line) -> bool:
    return len(line.fields) > 1 and _is_probability(line.fields[0])


def _starts_with_silence_numbers(line: _Line) -> bool:
    return len(line.fields) > _WITH_SILENCE and len(line.numbers) >= _WITH_SILENCE and _is_probability(line.fields[1])
