"""Reading many clips: bad ones are gathered, so that they are named at once or skipped by request."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE, AudioError, AudioInfo, probe, read_blocks
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.jobs import tracked_map
from pyparaling.base.tables import write_pairs
from pyparaling.corpora.clips import Clip

log = logging.getLogger(__name__)

GROUP_SECONDS = 40
SKIPPED_FILE = "skipped.txt"
_NAMED_AT_ONCE = 100


def signal_of(clip: Clip, faults: dict[str, str]) -> Iterator[Floats]:
    """The clip's samples. A fault ends them early and is noted, so that the rest of a batch goes on."""
    try:
        yield from read_blocks(clip.audio)
    except AudioError as error:
        faults[clip.key] = str(error)


@dataclass
class ValidatedAudio:
    """The clips whose headers are sound, and the faults of all others."""

    clips: list[Clip]
    infos: list[AudioInfo]
    faults: dict[str, str]
    skip_bad: bool

    def groups(self, seconds: float = GROUP_SECONDS) -> list[list[Clip]]:
        """Runs of clips that are long enough to fill a batch."""
        groups: list[list[Clip]] = []
        filled = seconds
        for clip, info in zip(self.clips, self.infos, strict=True):
            if filled >= seconds:
                groups.append([])
                filled = 0
            groups[-1].append(clip)
            filled += max(info.seconds, 0.1)
        return groups

    def raise_or_skip(self, later_faults: Iterable[Mapping[str, str]] = (), folder: Path | None = None) -> None:
        """Refuse if any clip was bad, or else list the skipped ones in `folder`."""
        for faults in later_faults:
            self.faults.update(faults)
        kept = [pair for pair in zip(self.clips, self.infos, strict=True) if pair[0].key not in self.faults]
        self.clips, self.infos = [clip for clip, _ in kept], [info for _, info in kept]
        if not self.faults:
            return
        causes = some_of(dict.fromkeys(cause for _, cause in sorted(self.faults.items())), _NAMED_AT_ONCE)
        if not self.clips:
            raise InputError(f"no clip can be read; mend the files or their paths: {causes}")
        if not self.skip_bad:
            raise InputError(f"bad audio in {len(self.faults)} clip(s); mend them, or pass --skip-bad: {causes}")
        log.warning("skipped %d bad clip(s): %s", len(self.faults), causes)
        if folder:
            write_pairs(folder / SKIPPED_FILE, self.faults.items())


def validate_audio(clips: Sequence[Clip], skip_bad: bool, threads: int, decode: bool = False) -> ValidatedAudio:
    """Check the headers, which is quick. `decode` also finds the faults that only reading shows."""
    found = ValidatedAudio([], [], {}, skip_bad)
    for clip in clips:
        try:
            found.infos.append(probe(clip.audio))
            found.clips.append(clip)
        except AudioError as error:
            found.faults[clip.key] = str(error)
    refusing = not found.clips or (found.faults and not skip_bad)
    if decode or refusing:
        reading = tracked_map(
            lambda clip: deque(signal_of(clip, found.faults), maxlen=0),
            found.clips,
            threads,
            "checking audio",
        )
        deque(reading, maxlen=0)
        found.raise_or_skip()
    if low := [info.rate for info in found.infos if info.rate < SAMPLE_RATE]:
        log.warning("upsampling %d clip(s) from as low as %d Hz: their top band is empty", len(low), min(low))
    return found
