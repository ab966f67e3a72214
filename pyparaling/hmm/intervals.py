"""Timed words and phones, as CTM and TextGrid files."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from math import inf
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from pyparaling.base.errors import InputError
from pyparaling.base.tables import read_lines, to_number
from pyparaling.base.textgrids import Interval, read_tiers, write_tiers
from pyparaling.corpora.clips import Clip
from pyparaling.corpora.folder import visible_files
from pyparaling.features.spectra import FRAMES_PER_SECOND
from pyparaling.hmm.lexicon import Word
from pyparaling.hmm.utterance import NO_WORD, Alignment


def timed(alignment: Alignment, phones: Sequence[str], transcript: Sequence[Word]) -> dict[str, list[Interval]]:
    """Frame t counts from t × 10 ms, as in Kaldi."""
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
        start, duration = map(to_number, fields[2:4]) if len(fields) >= 5 else (None, None)
        if start is None or duration is None or min(start, duration) < 0:
            raise InputError(f"{place}: a CTM line holds a key, a channel, a start, a duration and a label")
        by_key[fields[0]].append(Interval(start, start + duration, fields[4]))
    return {key: sorted(intervals) for key, intervals in by_key.items()}


def write_textgrid(folder: Path, key: str, tiers: dict[str, list[Interval]], seconds: float) -> None:
    folder.mkdir(exist_ok=True)
    write_tiers(folder / f"{_file_stem(key)}.TextGrid", tiers, seconds)


def read_textgrids(folder: Path, clips: Sequence[Clip]) -> dict[str, list[Interval]]:
    """The phones of each clip whose TextGrid is named after its key, or else after its audio file."""
    files: dict[str, list[Path]] = defaultdict(list)
    for path in visible_files(folder):
        if path.suffix.lower() == ".textgrid":
            for name in {path.stem, path.relative_to(folder).with_suffix("").as_posix()}:
                files[name].append(path)
    if not files:
        raise InputError(f"{folder}: holds neither alignments of ours nor TextGrids; name the CTM or ark itself")
    tiers, found = lru_cache(4)(_phone_tiers), {}
    for clip in clips:
        own = files.get(_file_stem(clip.key)) or files.get(unquote(clip.key))
        paths = own or files.get(Path(clip.audio.source).stem, [])
        if len(paths) > 1:
            raise InputError(f"{clip.key}: both {paths[0]} and {paths[1]} could be its TextGrid; rename one")
        if paths:
            by_name = tiers(paths[0])
            phones = by_name.get(f"{clip.speaker} - phones".lower()) or sorted(chain(*by_name.values()))
            first, last = (0.0, inf) if own else (clip.audio.start, clip.audio.end or inf)
            found[clip.key] = [
                Interval(max(start, first) - first, min(end, last) - first, label)
                for start, end, label in phones
                if start < last and end > first
            ]
    return found


def _phone_tiers(path: Path) -> dict[str, list[Interval]]:
    tiers = {name.lower(): tier for name, tier in read_tiers(path).items() if "phone" in name.lower()}
    if not tiers:
        raise InputError(f"{path}: has no tier named phones")
    return tiers


def _file_stem(key: str) -> str:
    """A key may hold slashes and dots, and must not lead out of the folder."""
    return quote(key, safe="%+,=@")
