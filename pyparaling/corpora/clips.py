"""Clips and their keys."""

import hashlib
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from pyparaling.base.audio import Audio, sources_of
from pyparaling.base.audio.sources import source_state
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.tables import normalised

log = logging.getLogger(__name__)

MAX_CLIPS = 2_000_000
UNLABELLED = ("", "?")
_SPLIT_ROLES = {"train": "train", "dev": "dev", "val": "dev", "test": "test", "eval": "test"}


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
    # Every column of the clip's row, by `column_key`. Not in the repr, so that fingerprints ignore unused columns.
    columns: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def recording(self) -> str:
        """The name that it shares with its copies."""
        return self.origin or self.key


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
            repeated.append(clip.key)
        if len(by_key) > MAX_CLIPS:
            raise InputError(f"{source}: more than the limit of {MAX_CLIPS:,} clips; split it")
    if not by_key:
        raise InputError(f"{source}: holds no clips")
    if repeated:
        log.warning("%s: listed more than once, and taken once: %s", source, some_of(repeated))
    return [by_key[key] for key in sorted(by_key)]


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
