"""The extractive summaries of the AMI Meeting Corpus (Carletta et al. 2005), as sentence tables."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from pyparaling.runtime.errors import InputError

TEST_SERIES = ("ES2004", "ES2014", "IS1009", "TS3003", "TS3007")
_NITE = "{http://nite.sourceforge.net/}"
_POINTER = re.compile(r"(?P<file>[^#]+)#id\((?P<first>[^)]+)\)(?:\.\.id\((?P<last>[^)]+)\))?")


class Act(NamedTuple):
    """A dialogue act, as a row of a sentence table."""

    document: str
    start: float
    end: float
    speaker: str
    file: str
    label: int
    fold: str  # the series of meetings, since a series shares its speakers
    text: str


def read_ami(files: Mapping[str, Path], recordings: Mapping[str, str]) -> dict[str, list[Act]]:
    """Return each split's dialogue acts. `files` are the annotations by name; `recordings`, the audio by meeting."""
    speakers, splits = _speakers(files), {"train": list[Act](), "test": list[Act]()}
    for meeting in sorted(name.split(".")[0] for name in files if name.endswith(".extsumm.xml")):
        acts = sorted(_acts(meeting, files, speakers, recordings.get(meeting, "")))
        splits["test" if meeting.startswith(TEST_SERIES) else "train"] += acts
    return splits


def _speakers(files: Mapping[str, Path]) -> dict[tuple[str, str], str]:
    return {
        (meeting.get("observation", ""), speaker.get("nxt_agent", "")): speaker.get("global_name", "")
        for meeting in (_parsed(files, "meetings.xml") if "meetings.xml" in files else ())
        for speaker in meeting.iter("speaker")
    }


def _acts(
    meeting: str, files: Mapping[str, Path], speakers: Mapping[tuple[str, str], str], recording: str
) -> Iterator[Act]:
    """An act whose words have no times cannot be placed, and is left out."""
    summary = _parsed(files, f"{meeting}.extsumm.xml")
    for name in (name for name in files if name.startswith(f"{meeting}.") and name.endswith(".dialog-act.xml")):
        agent, acts = name.split(".")[1], _Elements(files, name)
        words, chosen = _Elements(files, f"{meeting}.{agent}.words.xml"), set(acts.pointed_at(summary))
        for act in acts.elements:
            tokens = list(words.pointed_at(act))
            times = [float(time) for token in tokens for time in map(token.get, ("starttime", "endtime")) if time]
            if times:
                speaker = speakers.get((meeting, agent)) or agent
                label, series = int(act in chosen), meeting[:6]
                yield Act(meeting, min(times), max(times), speaker, recording, label, series, _text(tokens))


def _text(tokens: Iterable[ElementTree.Element]) -> str:
    """Join the words and punctuation. Laughter, coughs and marks of disfluency have other tags, and are left out."""
    words = (token for token in tokens if token.tag == "w" and token.text)
    return "".join(f"{'' if word.get('punc') else ' '}{word.text}" for word in words).strip()


class _Elements:
    """The elements of one annotation file, in document order."""

    def __init__(self, files: Mapping[str, Path], name: str) -> None:
        self.name, self.elements = name, list(_parsed(files, name))
        self._places = {element.get(f"{_NITE}id"): place for place, element in enumerate(self.elements)}

    def pointed_at(self, parent: ElementTree.Element) -> Iterable[ElementTree.Element]:
        for child in parent.iter(f"{_NITE}child"):
            if (pointer := _POINTER.fullmatch(child.get("href", ""))) and pointer["file"] == self.name:
                first, last = self._places.get(pointer["first"]), self._places.get(pointer["last"] or pointer["first"])
                if first is None or last is None:
                    raise InputError(f"{self.name}: lacks what {pointer[0]} points at; unpack the annotations again")
                yield from self.elements[first : last + 1]


def _parsed(files: Mapping[str, Path], name: str) -> ElementTree.Element:
    try:
        return ElementTree.parse(files[name]).getroot()
    except (KeyError, ElementTree.ParseError) as error:
        raise InputError(f"{name}: missing or damaged; unpack the annotations again") from error
