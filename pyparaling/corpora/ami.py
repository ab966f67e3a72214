"""The extractive summaries of the AMI Meeting Corpus (Carletta et al. 2005), as sentence tables."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from pyparaling.base.errors import InputError

TEST_SERIES = ("ES2004", "ES2014", "IS1009", "TS3003", "TS3007")
_NITE = "{http://nite.sourceforge.net/}"
_POINTER = re.compile(r"(?P<file>[^#]+)#id\((?P<first>[^)]+)\)(?:\.\.id\((?P<last>[^)]+)\))?")
COLUMNS = ("document", "start", "end", "speaker", "file", "label", "fold")
Act = tuple[str, float, float, str, str, int, str]  # a series of meetings shares its speakers, so it is the fold


def read_ami(files: Mapping[str, Path], recordings: Mapping[str, str]) -> dict[str, list[Act]]:
    """The dialogue acts of each split. `files` are the annotations by name, and `recordings` the audio by meeting."""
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
    meeting: str, files: Mapping[str, Path], speakers: Mapping[tuple[str, str], str], sound: str
) -> Iterator[Act]:
    """An act whose words have no times cannot be placed, and is left out."""
    summary = _parsed(files, f"{meeting}.extsumm.xml")
    for name in (name for name in files if name.startswith(f"{meeting}.") and name.endswith(".dialog-act.xml")):
        agent, acts = name.split(".")[1], _Elements(files, name)
        words, chosen = _Elements(files, f"{meeting}.{agent}.words.xml"), set(acts.pointed_at(summary))
        for act in acts.elements:
            times = [float(t) for word in words.pointed_at(act) for t in map(word.get, ("starttime", "endtime")) if t]
            if times:
                speaker = speakers.get((meeting, agent)) or agent
                yield meeting, min(times), max(times), speaker, sound, int(act in chosen), meeting[:6]


class _Elements:
    """Of one file, in document order."""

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
