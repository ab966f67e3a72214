"""Timed words and phones, and the CTM files that hold them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from pyparaling.features.spectra import FRAMES_PER_SECOND
from pyparaling.hmm.aligner import NO_WORD, Alignment
from pyparaling.hmm.lexicon import Word
from pyparaling.io.cells import to_number
from pyparaling.io.text import normalised, read_lines
from pyparaling.io.textgrids import Interval
from pyparaling.runtime.errors import InputError


def timed(alignment: Alignment, phones: Sequence[str], transcript: Sequence[Word]) -> dict[str, list[Interval]]:
    """The tiers of words and of phones. Frame t starts at t × 10 ms, as in Kaldi."""
    ends = (np.cumsum(alignment.durations) / FRAMES_PER_SECOND).tolist()
    spans = list(zip([0.0, *ends], ends, strict=False))
    words: dict[int, Interval] = {}
    for (start, end), place in zip(spans, alignment.words.tolist(), strict=True):
        if place != NO_WORD and not transcript[place].is_tag:
            words[place] = Interval(words[place].start if place in words else start, end, transcript[place].spelling)
    spoken = [Interval(*span, phones[phone]) for span, phone in zip(spans, alignment.phones.tolist(), strict=True)]
    return {"words": list(words.values()), "phones": spoken}


def ctm_lines(key: str, intervals: Iterable[Interval]) -> str:
    return "".join(f"{key} 1 {start:.3f} {end - start:.3f} {label}\n" for start, end, label in intervals)


def read_ctm(path: Path, encoding: str = "utf-8") -> dict[str, list[Interval]]:
    by_key = defaultdict(list)
    for place, line in read_lines(path, encoding):
        if line.startswith(";;"):
            continue
        fields = line.split()
        times = [to_number(time, decimal_comma=True) for time in fields[2:4]]
        start, duration = times if len(fields) >= 5 else (None, None)
        if start is None or duration is None or min(start, duration) < 0:
            raise InputError(
                f"{place}: not a CTM line; write a key, a channel, the start and duration in seconds, and a label, "
                "separated by spaces"
            )
        by_key[fields[0]].append(Interval(start, start + duration, normalised(fields[4])))
    return {key: sorted(intervals) for key, intervals in by_key.items()}


def read_phone_ctm(path: Path, encoding: str = "utf-8") -> dict[str, list[Interval]]:
    """A CTM whose labels are the names of phones. Numbers would hide which phone is silence."""
    by_key = read_ctm(path, encoding)
    labels = {interval.label for intervals in by_key.values() for interval in intervals}
    if labels and all(label.isdecimal() for label in labels):
        raise InputError(
            f"{path}: holds phone numbers, as ali-to-phones writes them; "
            "convert them to names with Kaldi's `utils/int2sym.pl -f 5 lang/phones.txt`"
        )
    return by_key
