"""Clips, their keys and their perturbed copies, and the options by which any kind of DATA is read."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from pyparaling.audio.loader import sources_of
from pyparaling.audio.sources import source_state
from pyparaling.audio.types import Audio
from pyparaling.io.text import normalised
from pyparaling.runtime.errors import InputError, log, some_of

MAX_CLIPS = 2_000_000
UNLABELLED = ("", "?")
_SPLIT_ROLES = {"train": "train", "dev": "dev", "val": "dev", "test": "test", "eval": "test"}
# These names are long so that they do not clash with a user's columns, such as a speaker's origin.
ORIGIN_FIELD, AUGMENTED_FIELD = "origin_recording", "augmented_copy"
# As Kaldi and lhotse name copies. A bare `_sp1` may well be a speaker.
_AFFIX = re.compile(r"(?<![^/])sp\d\.\d+-|(?:_(?:sp|tp|vp|cl-?)\d+\.\d+|_rvb|_nb_(?:mulaw|lpc10))(?=$|[_-])")
_FACTOR_OF_ONE = re.compile(r"p1\.0+-?$")
_NO = ("", "0", "false", "no")
Rating = tuple[str, str]  # a rater and an answer


@dataclass(frozen=True, slots=True)
class Clip:
    key: str
    audio: Audio
    speaker: str | None = None
    label: str | None = None
    split: str | None = None
    fold: str | None = None
    text: str | None = None
    synthetic: bool = False
    origin: str | None = None  # the recording or clip that it derives from
    augmented: bool = False  # a perturbed copy, which trains but is not scored
    corpus: str | None = None  # where a study has several
    data_name: str | None = field(default=None, repr=False)  # of its corpus or split, where a study has several DATA
    # Every column of the clip's row, by `column_key`. Not in the repr, so that fingerprints ignore unused columns.
    columns: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    row: int | None = field(default=None, compare=False, repr=False)  # in a data frame, whose order results keep
    ratings: tuple[Rating, ...] | None = field(default=None, compare=False, repr=False)  # None without raters

    @property
    def recording(self) -> str:
        """The name that it shares with its copies."""
        return self.origin or self.key

    @property
    def given_labels(self) -> list[str]:
        """As DATA has them: each rating, or else the label."""
        return [answer for _, answer in self.ratings] if self.ratings else [self.label] if self.label else []


def clean_label(label: object) -> str | None:
    text = "" if label is None else normalised(str(label).strip())
    return None if text in UNLABELLED else text


def split_role(split: str | None) -> str | None:
    """Return train, dev or test, according to how the split's name begins.

    >>> [split_role(name) for name in ("Training", "devel", "eval-spont", "other")]
    ['train', 'dev', 'test', None]
    """
    return next((role for start, role in _SPLIT_ROLES.items() if (split or "").lower().startswith(start)), None)


def safe_id(name: str) -> str:
    """Percent-encode the spaces and control characters in an id, which Kaldi could not read."""
    return re.sub(r"[\s\x00-\x1f\x7f]", lambda match: quote(match[0]), name)


def with_prefix(data_name: str | None, name: str) -> str:
    """A key or a speaker, as a study of several DATA calls it."""
    return f"{safe_id(data_name)}/{name}" if data_name else name


def without_prefix(data_name: str | None, name: str) -> str:
    return name.removeprefix(with_prefix(data_name, ""))


def keys_of_paths(paths: Iterable[str]) -> dict[str, str]:
    """Map each path to its key: the path without its extension, percent-encoded.

    Paths that differ only in their extension keep it.

    >>> list(keys_of_paths(["x/a 2.wav", "b.wav", "b.flac"]).values())
    ['x/a%202', 'b.wav', 'b.flac']
    """
    stems = {path: os.path.splitext(path)[0] for path in paths}
    shared = Counter(stems.values())
    return {
        path: quote(os.fsencode((path if shared[stem] > 1 else stem).lstrip("/")), safe="/+,=@")
        for path, stem in stems.items()
    }


def checked(clips: Iterable[Clip], source: object) -> list[Clip]:
    """Sort the clips in Kaldi's order. Exact repeats are dropped, and repeats that disagree are refused."""
    by_key: dict[str, Clip] = {}
    repeated = []
    for clip in clips:
        first = by_key.setdefault(clip.key, clip)
        if first is not clip:
            _refuse_disagreement(first, clip, source)
            repeated += [clip.key] * (clip.ratings is None)  # a rated clip may have a row for each rating
        if len(by_key) > MAX_CLIPS:
            raise InputError(f"{source}: more than the limit of {MAX_CLIPS:,} clips; split it")
    if not by_key:
        raise InputError(f"{source}: holds no clips")
    if repeated:
        log.warning("%s: listed more than once, and taken once: %s", source, some_of(repeated))
    return [by_key[key] for key in sorted(by_key)]


def listed_order(clips: Sequence[Clip]) -> list[tuple[int, int]]:
    """For each clip, a key for a stable sort that gives the rows of a data frame their order back."""
    sources = {name: number for number, name in enumerate(dict.fromkeys(clip.data_name for clip in clips))}
    return [(sources[clip.data_name], clip.row or 0) for clip in clips]


def _refuse_disagreement(first: Clip, second: Clip, source: object) -> None:
    for name in ("label", "speaker", "split", "fold", "text", "audio"):
        values = getattr(first, name), getattr(second, name)
        if values[0] != values[1]:
            one, other = (_describe(value) if isinstance(value, Audio) else value for value in values)
            raise InputError(f"{source}: {first.key} is listed twice, with {name} {one!r} and {other!r}; keep one")


def _describe(audio: Audio) -> str:
    return audio.source if audio.end is None else f"{audio.source} from {audio.start:g} to {audio.end:g} s"


def audio_fingerprint(clips: Sequence[Clip]) -> str:
    """A digest that changes whenever a clip does, or a file behind it, or what a command or a URL gives."""
    state = hashlib.sha256()
    seen = set()
    for clip in clips:
        state.update(ascii(clip).encode())
        for source in sources_of(clip.audio):
            if source not in seen:
                seen.add(source)
                state.update(source_state(*source).encode())
    return state.hexdigest()


def without_affixes(name: str) -> str:
    return _AFFIX.sub("", name)


def is_perturbed(name: str) -> bool:
    """
    >>> [is_perturbed(name) for name in ("sp0.9-a", "sp1.0-a", "a_sp1.1", "a_sp1")]
    [True, False, True, False]
    """
    return any(not _FACTOR_OF_ONE.search(affix) for affix in _AFFIX.findall(name))


def mark_copies(clips: Sequence[Clip]) -> list[Clip]:
    """By the two columns, or else by keys that differ only in their affixes."""
    originals = [without_affixes(clip.key) for clip in clips]
    counts = Counter(originals)
    marked = []
    for clip, original in zip(clips, originals, strict=True):
        if not clip.origin and (origin := clip.columns.get(ORIGIN_FIELD)):
            clip = replace(clip, origin=origin, augmented=clip.columns.get(AUGMENTED_FIELD, "").lower() not in _NO)
        elif not clip.origin and counts[original] > 1:
            clip = replace(clip, origin=original, augmented=clip.augmented or is_perturbed(clip.key))
        marked.append(clip)
    return marked


def with_original_speakers(clips: Sequence[Clip]) -> list[Clip]:
    """Kaldi gives the copies of a speaker X to new ones, such as sp0.9-X. They are still one person."""
    real = {without_affixes(clip.speaker or ""): clip.speaker for clip in clips if not clip.augmented}
    owners = {(clip.corpus, clip.recording): clip.speaker for clip in clips if not clip.augmented}

    def speaker_of(copy: Clip) -> str | None:
        name = without_affixes(copy.speaker or "")
        return real.get(name) or owners.get((copy.corpus, copy.recording)) or name or None

    known = {clip.speaker for clip in clips if not clip.augmented}
    return [clip if clip.speaker in known else replace(clip, speaker=speaker_of(clip)) for clip in clips]
