"""The page of `predict --html`: labelled segments on a timeline, with the audio inside the page."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pyparaling.classifier.segments import Labelled
from pyparaling.data.clips import Clip
from pyparaling.data.validation import ValidatedAudio
from pyparaling.report.pages import write_mp3, write_page
from pyparaling.runtime.arrays import Json
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.files import replacing

_MAX_HOURS = 12  # the page holds the audio, at 19 MB an hour
_MAX_PLAYERS = 500  # browsers refuse to load many more
_AUDIO_PLACE = "<audio-data>"  # users' text is escaped, so it never holds this
_ROW_SECONDS = (60, 120, 300, 600, 1200)
_MAX_ROWS = 12
_TICKS_PER_ROW = 6
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#f0e442", "#333333")
_NO_SPEECH, _NO_SPEECH_COLOUR = "no speech", "#d8dee4"


class _Segment(NamedTuple):
    start: float  # seconds in the file
    end: float
    speaker: str
    channel: int | None
    label: str | float | None
    posterior: float | None


def prepare_page(path: Path, audio: ValidatedAudio, each_channel: bool) -> None:
    """Refuse before the work what would fail after it."""
    if path.exists() and path.stat().st_size and not _is_timeline(path):
        raise InputError(f"--html: {path} exists and is not a timeline page; choose another name, or delete it")
    lengths = [info.seconds for info in audio.infos for _ in range(info.channels if each_channel else 1)]
    if sum(lengths) > _MAX_HOURS * 3600 or len(lengths) > _MAX_PLAYERS:
        raise InputError(
            f"--html: a page holds at most {_MAX_HOURS} hours of audio in {_MAX_PLAYERS} recordings or channels, and "
            f"this is {sum(lengths) / 3600:.1f} hours in {len(lengths)}; give fewer files at a time"
        )
    path.parent.mkdir(parents=True, exist_ok=True)


def _is_timeline(path: Path) -> bool:
    with path.open("rb") as page:
        return b'<link rel="icon" href="data:,"><title>Timeline</title>' in b"".join(page.read(1000).splitlines())


def write_timeline(
    path: Path, audio: ValidatedAudio, results: Sequence[Labelled], classes: Sequence[str], unit: str, notes: list[str]
) -> None:
    """Of the first target, whose `classes` are empty for a regressor. `unit` is segments, or windows."""
    segments, labels = defaultdict(list), [result.answers[0].label for result in results]
    for clip, ((label, posteriors, *_), *_) in results:
        times, posterior = (clip.audio.start, clip.audio.end or 0.0), max(posteriors, default=None) if label else None
        segments[clip.key].append(_Segment(*times, clip.speaker or "", clip.audio.channel, label, posterior))
    style = _Style(classes, [label for label in labels if isinstance(label, float)])
    sections = [
        _section(clip, info.seconds, segments[clip.key], style, unit == "windows")
        for clip, info in audio
        if clip.key not in audio.faults
    ]
    legend = style.legend + [(_NO_SPEECH, _NO_SPEECH_COLOUR)] * (None in labels)
    content = {"sections": sections, "legend": legend, "classes": classes, "notes": notes}
    with replacing(path) as draft:
        write_page(draft, "timeline.html", unit=unit.removesuffix("s"), **content)
        first, *rest = draft.read_text("utf-8").split(_AUDIO_PLACE)
        with draft.open("w", encoding="utf-8") as page:
            page.write(first)
            for sound, text in zip((sound for section in sections for sound in section["players"]), rest, strict=True):
                write_mp3(page, sound)
                page.write(text)


class _Style:
    """The colour and the text of each label. A regressor's values run from light to dark."""

    def __init__(self, classes: Sequence[str], values: Sequence[float]) -> None:
        self.classes = classes
        self._low, self._high = min(values, default=0.0), max(values, default=0.0)
        shown: Sequence[str | float] = classes or sorted({self._low, self._high} if values else ())
        self.legend = [(self.text(label), self.colour(label)) for label in shown]

    def colour(self, label: str | float | None) -> str:
        if label is None:
            return _NO_SPEECH_COLOUR
        if isinstance(label, str):
            number = self.classes.index(label)
            return _COLOURS[number] if number < len(_COLOURS) else f"hsl({number * 137.5 % 360:.0f} 45% 45%)"
        return f"hsl(205 80% {80 - 60 * (label - self._low) / (self._high - self._low or 1):.0f}%)"

    def text(self, label: str | float | None) -> str:
        if label is None:
            return _NO_SPEECH
        return label if isinstance(label, str) else f"{label:.4g}"


def _section(clip: Clip, seconds: float, segments: Sequence[_Segment], style: _Style, windows: bool) -> Json:
    origin = clip.audio.start
    channels = sorted({segment.channel for segment in segments} or {clip.audio.channel}, key=lambda c: c or 0)
    speakers = sorted({segment.speaker for segment in segments}) or [""]
    row_seconds = next((size for size in _ROW_SECONDS if seconds <= size * _MAX_ROWS), _ROW_SECONDS[-1])
    row_seconds = min(row_seconds, _TICKS_PER_ROW * math.ceil(seconds / _TICKS_PER_ROW))
    rows: list[Json] = [
        {
            "ticks": [origin + row_seconds * (number + tick / _TICKS_PER_ROW) for tick in range(_TICKS_PER_ROW)],
            "filled": min(100.0, 100 * (seconds / row_seconds - number)),
            "lanes": {speaker: [] for speaker in speakers},
        }
        for number in range(math.ceil(seconds / row_seconds))
    ]
    listed = []
    totals: dict[str, dict[object, float]] = {speaker: defaultdict(float) for speaker in speakers}
    for number, (segment, (start, end)) in enumerate(zip(segments, _drawn_spans(segments, windows), strict=True)):
        item = segment._asdict() | {
            "number": number,
            "player": channels.index(segment.channel),
            "offset": segment.start - origin,
            "text": style.text(segment.label),
            "colour": style.colour(segment.label),
        }
        listed.append(item)
        totals[segment.speaker][segment.label] += end - start
        start, end = (start - origin) / row_seconds, (end - origin) / row_seconds
        for row in range(int(start), min(math.ceil(end), len(rows))):  # a segment may run on into the next row
            left, right = max(start - row, 0), min(end - row, 1)
            rows[row]["lanes"][segment.speaker].append(item | {"left": 100 * left, "width": 100 * (right - left)})
    return {
        "name": unquote(clip.key),
        "seconds": seconds,
        "players": [replace(clip.audio, channel=channel) for channel in channels],
        "has_speakers": any(speakers),
        "rows": rows,
        "segments": listed,
        "totals": totals,
    }


def _drawn_spans(segments: Sequence[_Segment], windows: bool) -> list[tuple[float, float]]:
    """Windows that overlap are drawn up to the middle of their overlap."""
    starts, ends = [segment.start for segment in segments], [segment.end for segment in segments]
    for number in range(1, len(segments)) if windows else ():
        if starts[number] < ends[number - 1]:
            starts[number] = ends[number - 1] = (starts[number] + ends[number - 1]) / 2
    return list(zip(starts, ends, strict=True))
