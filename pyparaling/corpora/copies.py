"""Perturbed copies of clips, in any kind of DATA. A copy shares its original's fold, and trains but is not scored."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pyparaling.corpora.clips import Clip

# These names are long so that they do not clash with a user's columns, such as a speaker's origin.
ORIGIN_FIELD, AUGMENTED_FIELD = "origin_recording", "augmented_copy"
# As Kaldi and lhotse name copies. A bare `_sp1` may well be a speaker.
_AFFIX = re.compile(r"(?<![^/])sp\d\.\d+-|(?:_(?:sp|tp|vp|cl-?)\d+\.\d+|_rvb|_nb_(?:mulaw|lpc10))(?=$|[_-])")
_FACTOR_OF_ONE = re.compile(r"p1\.0+-?$")
_NO = ("", "0", "false", "no")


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
    counts = Counter(originals) if originals != [clip.key for clip in clips] else Counter()

    def marked(clip: Clip, original: str) -> Clip:
        if clip.origin:
            return clip
        if origin := clip.columns.get(ORIGIN_FIELD):
            return replace(clip, origin=origin, augmented=clip.columns.get(AUGMENTED_FIELD, "").lower() not in _NO)
        if counts[original] > 1:
            return replace(clip, origin=original, augmented=clip.augmented or is_perturbed(clip.key))
        return clip

    return list(map(marked, clips, originals))


def with_original_speakers(clips: Sequence[Clip]) -> list[Clip]:
    """Kaldi gives the copies of a speaker X to new ones, such as sp0.9-X. They are still one person."""
    real = {without_affixes(clip.speaker or ""): clip.speaker for clip in clips if not clip.augmented}
    owners = {clip.recording: clip.speaker for clip in clips if not clip.augmented}

    def speaker_of(copy: Clip) -> str | None:
        name = without_affixes(copy.speaker or "")
        return real.get(name) or owners.get(copy.recording) or name or None

    known = {clip.speaker for clip in clips if not clip.augmented}
    return [clip if clip.speaker in known else replace(clip, speaker=speaker_of(clip)) for clip in clips]
