"""Validation of audio. Bad clips are collected, so that they are all named at once, or skipped on request."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from pyparaling.audio.checks import reset_warnings
from pyparaling.audio.loader import probe_in_turn, read_blocks
from pyparaling.audio.types import SAMPLE_RATE, AudioError, AudioInfo
from pyparaling.data.clips import Clip
from pyparaling.io.text import write_pairs
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.jobs import batched, tracked_map

_MOST_RUNS = 3  # of labelled and unlabelled clips: devel, test and train
GROUP_SECONDS = 40
SKIPPED_FILE = "skipped.txt"
_NAMED_AT_ONCE = 100


def signal_of(clip: Clip, faults: dict[str, str]) -> Iterator[Floats]:
    """Yield the clip's samples. An error ends them early and is noted in `faults`, so that the batch can go on."""
    try:
        yield from read_blocks(clip.audio)
    except AudioError as error:
        faults[clip.key] = str(error)


@dataclass
class ValidatedAudio:
    """The clips whose audio opens, and the error message of each other clip by its key."""

    clips: list[Clip]
    infos: list[AudioInfo]
    faults: dict[str, str]
    skip_bad: bool

    @property
    def seconds(self) -> float:
        return sum(info.seconds for info in self.infos)

    def __iter__(self) -> Iterator[tuple[Clip, AudioInfo]]:
        return zip(self.clips, self.infos, strict=True)

    def groups(self, seconds: float = GROUP_SECONDS) -> list[list[Clip]]:
        """Group consecutive clips, so that each group is long enough to fill a batch.

        A blind test split shares no group with other clips. Given alone, it then gets the same batches and rounding.
        """
        runs = [list(run) for _, run in groupby(self, lambda pair: pair[0].label is None)]
        runs = runs if len(runs) <= _MOST_RUNS else [list(self)]
        groups = (group for run in runs for group in batched(run, lambda pair: max(pair[1].seconds, 0.1), seconds))
        return [[clip for clip, _ in group] for group in groups]

    def of(self, clips: Sequence[Clip]) -> "ValidatedAudio":
        """For some of the clips, which may have other labels."""
        infos = {clip.key: info for clip, info in self}
        return ValidatedAudio(list(clips), [infos[clip.key] for clip in clips], self.faults, self.skip_bad)

    def raise_or_skip(self, later_faults: Iterable[Mapping[str, str]] = (), folder: Path | None = None) -> None:
        """Raise an error if any clip was bad. With `skip_bad`, drop those clips and list them in `folder`."""
        for faults in later_faults:
            self.faults.update(faults)
        kept = [(clip, info) for clip, info in self if clip.key not in self.faults]
        self.clips, self.infos = [clip for clip, _ in kept], [info for _, info in kept]
        if not self.faults:
            return
        causes = some_of(dict.fromkeys(cause for _, cause in sorted(self.faults.items())), _NAMED_AT_ONCE)
        if not self.clips:
            raise InputError(f"no clip can be read; repair the files or their paths: {causes}")
        if not self.skip_bad:
            raise InputError(f"bad audio in {len(self.faults)} clip(s); repair them, or pass --skip-bad: {causes}")
        log.warning("skipped %d bad clip(s): %s", len(self.faults), causes)
        if folder:
            write_pairs(folder / SKIPPED_FILE, self.faults.items())


def probe_clips(clips: Sequence[Clip], skip_bad: bool, threads: int) -> ValidatedAudio:
    """Open every clip and find its length, without refusing any."""

    def measure(clip: Clip) -> AudioInfo | str:
        try:
            return probe(clip.audio)
        except AudioError as error:
            return str(error)

    reset_warnings()
    probe = probe_in_turn()
    found = ValidatedAudio([], [], {}, skip_bad)
    # Reading a header takes less time than handing it to a thread. Compressed files and commands take far longer.
    only_headers = all(not clip.audio.is_command and clip.audio.source.endswith((".wav", ".flac")) for clip in clips)
    results = map(measure, clips) if only_headers else tracked_map(measure, clips, threads, "measuring audio")
    for clip, result in zip(clips, results, strict=True):
        if isinstance(result, AudioInfo):
            found.clips.append(clip)
            found.infos.append(result)
        else:
            found.faults[clip.key] = result
    return found


def validate_audio(clips: Sequence[Clip], skip_bad: bool, threads: int, decode: bool = False) -> ValidatedAudio:
    """Refuse clips that do not open, unless `skip_bad`. `decode` also finds the errors that only the samples show."""
    found = probe_clips(clips, skip_bad, threads)
    if decode or not found.clips or (found.faults and not skip_bad):
        deque(tracked_map(lambda c: deque(signal_of(c, found.faults), 0), found.clips, threads, "checking audio"), 0)
        found.raise_or_skip()
    if low := [info.rate for info in found.infos if info.rate < SAMPLE_RATE]:
        message = "upsampling %d clip(s) from as low as %d Hz; such audio has nothing above %d Hz"
        log.warning(message, len(low), min(low), min(low) // 2)
    return found
