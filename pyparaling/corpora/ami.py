"""The extractive summaries of the AMI Meeting Corpus (Carletta et al. 2005), as sentence tables."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.outputs import Output, produce
from pyparaling.base.tables import write_csv
from pyparaling.corpora.clips import visible_files
from pyparaling.corpora.download import unpack
from pyparaling.corpora.folder import audio_files

log = logging.getLogger(__name__)

TEST_SERIES = ("ES2004", "ES2014", "IS1009", "TS3003", "TS3007")
_NITE = "{http://nite.sourceforge.net/}"
_POINTER = re.compile(r"(?P<file>[^#]+)#id\((?P<first>[^)]+)\)(?:\.\.id\((?P<last>[^)]+)\))?")
_HEADER = ("document", "start", "end", "speaker", "file", "label", "fold")


def import_ami(source: Path, out: Path, audio: Path | None) -> None:
    """`source` is the annotations' folder or archive. A series shares its speakers, so it is a fold."""

    def write(output: Output) -> None:
        if source.is_file():
            unpack(source, output.scratch)
        files = {path.name: path for path in visible_files(source if source.is_dir() else output.scratch)}
        meetings = sorted(name.split(".")[0] for name in files if name.endswith(".extsumm.xml"))
        if not meetings:
            raise InputError(f"{source}: holds no *.extsumm.xml; name AMI's manual annotations")
        if audio and (silent := [meeting for meeting in meetings if meeting not in sounds]):
            log.warning("%s: has no Mix-Headset.wav for %s", audio, some_of(silent))
        speakers = _speakers(files)
        for split in ("train", "test"):
            own = [meeting for meeting in meetings if meeting.startswith(TEST_SERIES) == (split == "test")]
            rows = [row for meeting in own for row in sorted(_acts(meeting, files, speakers, sounds.get(meeting, "")))]
            write_csv(output.files / f"{split}.csv", _HEADER, rows)
            log.info("%s: %d meetings, %d dialogue acts", split, len(own), len(rows))

    mixes = (path for path in (audio_files(audio) if audio else ()) if ".Mix-Headset" in path.name)
    sounds = {path.name.split(".")[0]: str(path) for path in mixes}
    produce(out, "import-ami", [*(visible_files(source) if source.is_dir() else [source]), sounds], write)


def _speakers(files: Mapping[str, Path]) -> dict[tuple[str, str], str]:
    return {
        (meeting.get("observation", ""), speaker.get("nxt_agent", "")): speaker.get("global_name", "")
        for meeting in (_parsed(files, "meetings.xml") if "meetings.xml" in files else ())
        for speaker in meeting.iter("speaker")
    }


def _acts(
    meeting: str, files: Mapping[str, Path], speakers: Mapping[tuple[str, str], str], sound: str
) -> Iterator[tuple[str, float, float, str, str, int, str]]:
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
