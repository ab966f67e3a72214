"""What the names of speakers and labels say: which are the same, and which speakers may be one person."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from pyparaling.data.clips import Clip, with_prefix, without_prefix
from pyparaling.runtime.errors import InputError

_STAGE = r"visit\d+|pre|post|pre_?op|post_?op|before|after|baseline|follow_?up\d*"
_OCCASION = rf"{_STAGE}|(?:session|sess|ses|day|week|month|year|take|time|timepoint|wave|rec|recording|fu)\d+"
_DATE = r"\d{4}_\d\d?_\d\d?"
# Without a number of its own, as in clinic_rec12, the stem may not be a person.
_VISIT = re.compile(rf"(.*\d[^_]*?)_?(?:{_OCCASION})|(.*\d)_{_DATE}|(.+)_(?:{_STAGE})")
# These may as well number the people of a site, so they count only if they vary less than the rest of the name.
_PERHAPS_VISITS = (
    re.compile(r"(?P<stem>.*\d|.+(?=_))(?P<affix>_\d\d?|_?[a-e]|_?(?:v|t|s|m|w|d|r|tp|wk)\d\d?|_?(?:on|off|bl|fu))"),
    re.compile(rf"(?P<stem>.+)_(?P<affix>{_OCCASION})"),
    re.compile(rf"(?P<affix>{_OCCASION}|[vt]\d)_(?P<stem>.+)"),
)
_DIARISED = re.compile(r"(?:(?:speaker|spk|spkr|channel|ch|guest|s)[ _-]?)?(?:\d\d?|[a-z])", re.IGNORECASE)
_FEW_NAMES = 3


def find_lookalikes(names: Sequence[str], what: str) -> list[tuple[str, str]]:
    """Pairs such as 3 and 03, which may be two things. A pair that can only be a slip is refused.

    >>> find_lookalikes(["03", "3", "4", "s1", "s01"], "speakers")
    [('03', '3'), ('s1', 's01')]
    """
    by_appearance: dict[str, str] = {}
    by_value: dict[str, str] = {}
    by_case: dict[str, str] = {}
    pairs = []
    for name in names:
        visible = _visible(name)
        if (first := by_appearance.setdefault(visible, name)) != name:
            raise InputError(
                f"the {what} {first!a} and {name!a} differ only in spaces or invisible characters; spell them alike"
            )
        # Some corpora do use a and A for two things; longer words that differ only in case are a slip.
        if (first := by_case.setdefault(visible.casefold(), name)) != name and len(visible) > 1:
            raise InputError(f"the {what} {first!r} and {name!r} differ only in case; spell them alike or rename")
        if (first := by_value.setdefault(_without_padding(visible), name)) != name:
            pairs.append((first, name))
    return pairs


def _visible(name: str) -> str:
    shown = "".join(letter for letter in name if letter.isspace() or unicodedata.category(letter) not in ("Cf", "Cc"))
    return " ".join(shown.split())


def _without_padding(name: str) -> str:
    """As a spreadsheet may leave it: numbers without leading zeros or a closing .0."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<![\d.])0+(?=\d)|(?<=\d)\.0+$", "", plain)


def person_of(name: str) -> str:
    """Equal for the spellings of one person's name, and for that person's visits.

    >>> {person_of(name) for name in ("P8", "p-08", "P8_visit1", "P8 Session 2", "P8pre", "P8_2021-03-01")}
    {'p8'}
    """
    plain = re.sub(r"(?<=[^\W\d])_(?=\d)", "", re.sub(r"[\s_./-]+", "_", _without_padding(_visible(name))))
    return next(filter(None, match.groups())) if (match := _VISIT.fullmatch(plain)) else plain


def namesakes(people: Collection[str]) -> dict[str, str]:
    """For some of the values of `person_of`, a name that they share with others who may be the same person.

    >>> namesakes(["p1_1", "p1_2", "p2_1", "p3_1"])["p1_2"], namesakes(["site1_1", "site1_2", "site1_3", "site2_1"])
    ('p1', {})
    """
    stems: dict[str, str] = {}
    for pattern in _PERHAPS_VISITS:
        matches = [match for name in people if (match := pattern.fullmatch(name))]
        if len({match["stem"] for match in matches}) > len({match["affix"] for match in matches}):
            stems |= {match.string: match["stem"] for match in matches}
    return stems


def with_speakers_of_recordings(clips: Sequence[Clip]) -> Sequence[Clip]:
    """A diariser calls the people of every recording A and B, or SPEAKER_00 and so on. Those get the file's name."""
    by_corpus = defaultdict(list)
    for clip in clips:
        by_corpus[clip.corpus].append(clip)
    renamed: dict[str, Clip] = {}
    for corpus, own in by_corpus.items():
        if _are_diarised(own):
            folder = os.path.commonpath({os.path.abspath(clip.audio.source) for clip in own})
            for clip in (clip for clip in own if clip.speaker):
                file = os.path.splitext(os.path.relpath(clip.audio.source, folder))[0]
                name = with_prefix(corpus, f"{file}:{without_prefix(corpus, clip.speaker or '')}")
                renamed[clip.key] = replace(clip, speaker=name)
    return [renamed.get(clip.key, clip) for clip in clips] if renamed else clips


def _are_diarised(clips: Sequence[Clip]) -> bool:
    """Whether most files have several speakers, whose names start again from the first."""
    by_file, labels = defaultdict[str, set[str]](set), defaultdict[str, set[str | None]](set)
    for clip in (clip for clip in clips if clip.speaker):
        by_file[clip.audio.source].add(name := without_prefix(clip.corpus, clip.speaker or ""))
        labels[name] |= {clip.label} - {None}
    names = sorted(labels, key=lambda name: (len(name), name))
    if len(by_file) < 2 or not all(map(_DIARISED.fullmatch, names)):
        return False
    if len(names) > _FEW_NAMES and all(len(own) < 2 for own in labels.values()):
        return False  # so many names would not keep their labels from file to file by chance
    return 2 * sum(len(own) > 1 and own == set(names[: len(own)]) for own in by_file.values()) > len(by_file)
