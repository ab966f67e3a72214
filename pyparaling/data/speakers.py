"""Who spoke, as people write it down: the usual names of the column, and placeholders for "not known"."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pyparaling.data.clips import Clip
from pyparaling.io.cells import column_key, is_placeholder
from pyparaling.io.text import normalised
from pyparaling.runtime.errors import log, some_of
from pyparaling.settings.common import DataOptions

# In order of preference.
_PEOPLE = "speaker spk spkr talker participant subject subj proband person patient client actor user"
_USUAL_NAME = re.compile(
    rf"(?P<prefix>id[\W_]*)?(?P<who>{'|'.join(_PEOPLE.split())})"
    r"(?:s|[\W_]*(?P<suffix>id|idx|index|name|code|no|nr|num|number|#))?\.?"
)
_ANSWERS = {"yes", "no", "y", "n", "true", "false", "0", "1", ""}
_NOT_KNOWN = re.compile(
    r"(?:speaker\W?)?(?:unknown|unk|unidentified|unspecified|undefined|anonymous|anon|missing|none|nil|tbd)(?:\W?speaker)?"
    r"|not (?:known|available|applicable|given|recorded)|[?.–—-]+"
)


def speaker_column(rows: Sequence[Mapping[str, str]], options: DataOptions) -> str | None:
    """The key of the column of speakers: the one that was named, or else the likeliest that has a usual name."""
    if "speaker" in options.columns:
        return column_key(options.columns["speaker"])
    taken = {column_key(name) for value in options.columns.values() for name in (value, *value.split(","))}
    names = (_USUAL_NAME.fullmatch(key) for key in {key for row in rows for key in row} - taken)

    def rank(name: re.Match[str]) -> tuple[bool, bool, int, str]:
        is_bare = not (name["prefix"] or name["suffix"])
        return name[0] != "speaker", is_bare, _PEOPLE.split().index(name["who"]), name[0]

    for name in sorted(filter(None, names), key=rank):
        # A column `patient` may as well say whether someone is one.
        nobody = _ANSWERS if name[0] == "patient" else {""}
        if any(row.get(name[0], "").lower() not in nobody for row in rows):
            return name[0]
    return None


def is_each_file_a_speaker(options: DataOptions) -> bool:
    return column_key(options.column("speaker")) == "file"


def with_speakers(clips: list[Clip], options: DataOptions, source: object) -> list[Clip]:
    """For every kind of DATA, after its reader has taken the speakers that the format itself names."""
    if is_each_file_a_speaker(options):
        return [replace(clip, speaker=clip.audio.source) for clip in clips]
    if "speaker" in options.columns or not any(clip.speaker for clip in clips):
        column = speaker_column([clip.columns for clip in clips], options)
        if column and any(column in clip.columns for clip in clips):
            if column != column_key(options.column("speaker")):
                log.info("%s: read %s as speaker", source, column)
            clips = [replace(clip, speaker=normalised(clip.columns.get(column, "")) or None) for clip in clips]
    if not (unknown := _placeholders(clip.speaker for clip in clips)):
        return clips
    log.warning("%s: the speaker %s is taken to mean that the speaker is not known", source, some_of(sorted(unknown)))
    return [replace(clip, speaker=None) if clip.speaker in unknown else clip for clip in clips]


def _placeholders(names: Iterable[str | None]) -> set[str]:
    """
    >>> sorted(_placeholders(["Unknown", "#N/A", "NA", "Nan", "anna", "-1", "?", "0"]))
    ['#N/A', '-1', '?', 'NA', 'Unknown']
    """
    return {
        name
        for name in filter(None, set(names) - {"Na", "Nan"})  # those two are given names
        if is_placeholder(name) or _NOT_KNOWN.fullmatch(name.casefold().replace("_", " ").strip("<>[]()"))
    }
