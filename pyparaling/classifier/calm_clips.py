"""The DATA of `--enrol`: which of its clips are calm speech, and whose."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pyparaling.audio.types import Audio, AudioInfo
from pyparaling.classifier.calm import neutral_among
from pyparaling.data.clips import Clip, without_prefix
from pyparaling.data.loading import load_data
from pyparaling.data.manifests import holds_manifests
from pyparaling.data.speakers import is_each_file_a_speaker
from pyparaling.data.table import FILE_COLUMNS
from pyparaling.data.walk import is_audio_input
from pyparaling.embed.sources import file_checksum
from pyparaling.io.cells import column_key
from pyparaling.io.tables import DataSource, open_table
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.scoring.names import person_of
from pyparaling.settings.common import DataOptions

# As channels and diarisers name the people of every recording anew.
_ROLE = re.compile(r"(?:speaker|spk|channel)[ _-]?\d\d?|[a-z\d]?", re.IGNORECASE)
_SAME_SECONDS = 0.02
_NAME_THEM = "name the speakers in a table with the columns file and speaker, or by --pattern '{speaker}/*'"


class Person(NamedTuple):
    name: str  # empty if the data names no speaker
    recording: str = ""  # the one file in which the name holds, if it is only a role such as channel0

    @classmethod
    def of(cls, calm: Clip) -> "Person":
        name, is_segment = calm.speaker or "", calm.audio.start or calm.audio.end is not None
        return cls(name, os.path.realpath(calm.audio.source) if is_segment and _ROLE.fullmatch(name) else "")

    def __str__(self) -> str:
        return (self.name or "the unnamed speaker") + f" of {os.path.basename(self.recording)}" * bool(self.recording)


def read_calm(sources: Sequence[DataSource], reading: DataOptions) -> list[Clip]:
    """Of labelled data, only the neutral clips."""
    calm = []
    for source in sources:
        clips = load_data(source, _options_for(source, reading))
        if labels := {clip.label for clip in clips if clip.label}:
            if not (neutral := neutral_among(labels)):
                raise InputError(
                    f"--enrol: {source} has no clip labelled neutral, only {some_of(sorted(labels))}; "
                    "name the calm class with --map OLD=neutral"
                )
            count, clips = len(clips), [clip for clip in clips if (clip.label or "").casefold() == neutral.casefold()]
            if others := count - len(clips):
                log.info("%s: %d clip(s) are not labelled %s, and are not enrolled", source, others, neutral)
        else:
            _refuse_unread_labels(source, clips)
        unnamed = {os.path.dirname(clip.audio.source) for clip in clips if Person.of(clip) == Person("")}
        if len(unnamed) > 1:
            raise InputError(f"--enrol: {source} has clips without a speaker in several folders; {_NAME_THEM}")
        calm += clips
    return calm


def _options_for(source: DataSource, reading: DataOptions) -> DataOptions:
    """Those of the main DATA. A table of calm clips need not have the columns that were named for that."""
    reading = replace(reading, classes=(), channel=None, raters=())
    if isinstance(source, Path) and (not source.is_file() or is_audio_input(source) or holds_manifests(source)):
        return reading
    if not (named := reading.columns):
        return replace(reading, pattern=None)
    files, others = (reading.column("file"), *FILE_COLUMNS), [*named.values(), "speaker", "label"]
    header = {*map(column_key, open_table(source, [files], reading.encoding, others)[0])}
    header |= {"file"} if is_each_file_a_speaker(reading) else set()
    return replace(reading, pattern=None, columns={k: v for k, v in named.items() if column_key(v) in header})


def _refuse_unread_labels(source: DataSource, clips: Sequence[Clip]) -> None:
    """Or all emotions would be taken for calm speech."""
    for column in clips[0].columns:
        if len(cells := {clip.columns.get(column, "") for clip in clips}) > 1 and neutral_among(cells):
            raise InputError(
                f"--enrol: by its column {column}, not all of {source} is calm; "
                f"pass --label-column {column} to enrol its neutral clips, or delete that column"
            )


def on_channels(clip: Clip, info: AudioInfo, channel: int | None, each_channel: bool) -> Iterator[Clip]:
    """A calm clip, as `--channel` and `--each-channel` read it. A file with one channel is read as it is."""
    if not clip.audio.start and info.seconds > info.samples / info.rate - _SAME_SECONDS:
        clip = replace(clip, audio=replace(clip.audio, end=None))  # manifests give the end of a whole file too
    names = {f"channel{number}": number for number in range(info.channels)}
    if each_channel and not clip.speaker and info.channels > 1:
        for name, number in names.items():
            if clip.audio.channel in (None, number):
                yield replace(clip, speaker=name, audio=replace(clip.audio, channel=number))
    elif info.channels > 1 and clip.audio.channel is None:
        yield replace(clip, audio=replace(clip.audio, channel=names.get(clip.speaker or "", channel)))
    else:
        yield clip


def owners_of(clips: Sequence[Clip], enrolled: Collection[Person]) -> list[Person]:
    """Whose each clip is. Names must be spelled alike, so that no other clip decides whom a name means."""
    path_of, roles = cache(os.path.realpath), {person.name for person in enrolled if person.recording}

    def owner(clip: Clip) -> Person:
        name = without_prefix(clip.corpus, clip.speaker or "")
        here = Person(name, path_of(clip.audio.source) if name in roles else "")
        found = (own for own in (here, Person(clip.speaker or ""), Person(name)) if own in enrolled)
        return next(found, here._replace(name=clip.speaker or ""))

    owners = list(map(owner, clips))
    unused = {person_of(own.name): own.name for own in set(enrolled) - set(owners)}
    for name in sorted({own.name for own in owners} - {own.name for own in enrolled}):
        if other := unused.get(person_of(name)):
            raise InputError(f"--enrol has the speaker {other!r}, and the data has {name!r}; spell them alike")
    shared = {(own, clip.speaker) for own, clip in zip(owners, clips, strict=True) if own in enrolled}
    if len(shared) > len(dict(shared)):
        example = max(str(name) for own, name in shared if dict(shared)[own] != name)
        raise InputError(f"--enrol: several corpora have speakers of the same name; write them as in {example}")
    if clips and not shared:
        ours, theirs = (some_of(sorted(set(map(str, people)))) for people in (enrolled, owners))
        remedy = _NAME_THEM if Person("") in {*enrolled, *owners} else "give each person one name in both"
        raise InputError(f"--enrol has calm speech of {ours}, but the data has only {theirs}; {remedy}")
    return owners


def without_calm(clips: Sequence[Clip], calm: Sequence[Clip]) -> list[Clip]:
    """The clips that share no audio with the calm ones. A file is known by its content, so its copies are too."""
    content, stretches = cache(lambda path: file_checksum(path) or path), defaultdict(list)
    for clip in calm:
        stretches[content(clip.audio.source)].append(clip.audio)
    return [c for c in clips if not any(_overlap(c.audio, own) for own in stretches.get(content(c.audio.source), ()))]


def _overlap(one: Audio, other: Audio) -> bool:
    on_same_channel = None in (one.channel, other.channel) or one.channel == other.channel
    return on_same_channel and max(one.start, other.start) < min(one.end or math.inf, other.end or math.inf)
