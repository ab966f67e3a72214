"""The page of `predict --html`: labelled segments on a timeline, with the audio inside the page."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pyparaling.classifier.segments import Labelled
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.clips import Clip
from pyparaling.data.validation import ValidatedAudio
from pyparaling.features.cutting import Span
from pyparaling.report.pages import clock, natural, write_page
from pyparaling.report.sounds import data_url
from pyparaling.report.speech_summary import summary_cells
from pyparaling.runtime.arrays import Json
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.files import replacing

_MAX_HOURS = 12  # the page holds the audio, at 24 MB an hour
_MAX_PLAYERS = 500  # browsers refuse to load many more
_ROW_SECONDS = (60, 120, 300, 600, 1200)
_MAX_ROWS = 12
_TICKS_PER_ROW = 6
# Mostly Okabe and Ito's colours, which colour-blind readers can tell apart. Further classes get stripes.
_COLOURS = ("#d55e00", "#f0d842", "#009e73", "#0072b2", "#cc79a7", "#333333", "#56b4e9", "#6a3d9a")
_STRIPES = (None, 45, 135, 0, 90)  # degrees
_NO_SPEECH, _NO_SPEECH_COLOUR = "no speech", "#d8dee4"


def prepare_page(path: Path, audio: ValidatedAudio, each_channel: bool) -> None:
    """Refuse before the work what would fail after it."""
    if path.exists() and path.stat().st_size and not _is_timeline(path):
        raise InputError(f"--html: {path} exists and is not a timeline page; choose another name, or delete it")
    lengths = [
        i.seconds for c, i in audio for _ in range(i.channels if each_channel and c.audio.channel is None else 1)
    ]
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
    path: Path,
    audio: ValidatedAudio,
    results: Sequence[Labelled],
    classifiers: Mapping[str, StoredClassifier],
    unit: str,
    notes: list[str],
) -> None:
    """`unit` is segments, turns or windows."""
    targets: list[_Lane] = []
    for name, classifier in classifiers.items():
        labels = [result.answers[len(targets)].label for result in results]
        targets.append(_Lane(name, classifier, labels, sum(len(earlier.classes) for earlier in targets)))
    by_key = defaultdict(list)
    for result in results:
        by_key[result.clip.key].append(result)
    shown = sorted(
        ((c, info) for c, info in audio if c.key not in audio.faults), key=lambda p: natural(unquote(p[0].key))
    )
    sections = [_section(clip, info.seconds, by_key[clip.key], targets, unit == "windows") for clip, info in shown]
    has_silence = any(answer.label is None for result in results for answer in result.answers)
    content = {"sections": sections, "targets": targets, "notes": notes, "has_silence": has_silence}
    with replacing(path) as draft:
        write_page(draft, "timeline.html", unit=unit.removesuffix("s"), **content)


class _Lane:
    """How one classifier's answers are drawn: classes as coloured bars, and values as a curve."""

    def __init__(self, name: str, classifier: StoredClassifier, labels: Sequence[object], first_colour: int) -> None:
        self.name, self.classifier, self.classes = name, classifier, classifier.classes
        self._first_colour = first_colour
        # The range of the training labels is the same on every page. Earlier classifiers do not record it.
        values = [label for label in labels if isinstance(label, float)] or [0.0]
        known = (0, 1) if classifier.model.rule.is_bounded else classifier.record.get("label_range")
        self.low, self.high = map(float, known or (min(values), max(values)))

    def colour(self, label: str | float | None) -> str:
        if not isinstance(label, str):
            return _NO_SPEECH_COLOUR
        turn, number = divmod(self._first_colour + self.classes.index(label), len(_COLOURS))
        colour, angle = _COLOURS[number], _STRIPES[turn % len(_STRIPES)]
        return colour if angle is None else f"repeating-linear-gradient({angle}deg, {colour} 0 4px, white 4px 6px)"

    def text(self, label: str | float | None) -> str:
        return _NO_SPEECH if label is None else label if isinstance(label, str) else f"{label:.3g}"

    def height(self, value: float) -> float:
        """In percent of the lane."""
        return min(max(100 * (value - self.low) / (self.high - self.low or 1), 0), 100)


class _Cell(NamedTuple):
    """Of the overview."""

    value: float | None
    text: str
    moment: int | None = None  # the number of the segment to hear


def _section(clip: Clip, seconds: float, results: Sequence[Labelled], targets: Sequence[_Lane], windows: bool) -> Json:
    """Times count from the start of the clip, as the player's do."""
    origin, speakers = clip.audio.start, sorted({result.clip.speaker or "" for result in results}, key=natural)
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
    spans = [(own.audio.start - origin, (own.audio.end or 0) - origin) for own, _ in results]
    channels = sorted({own.audio.channel for own, _ in results} or {clip.audio.channel}, key=lambda own: own or 0)
    segments = [
        {"number": number, "start": start, "end": end, "speaker": own.speaker or "", "answers": answers}
        | {"player": channels.index(own.audio.channel)}
        for number, ((own, answers), (start, end)) in enumerate(zip(results, spans, strict=True))
    ]
    for segment, (start, end) in zip(segments, _drawn_spans(spans) if windows else spans, strict=True):
        start, end = start / row_seconds, end / row_seconds
        for row in range(int(start), min(math.ceil(end), len(rows))):  # a segment may run on into the next row
            place = {"left": 100 * max(start - row, 0), "right": 100 * min(end - row, 1)}
            rows[row]["lanes"][segment["speaker"]].append(segment | place)
    overview = {speaker: list(_overview(results, speaker, targets)) for speaker in speakers}
    facts: Json = {"name": unquote(clip.key), "seconds": seconds, "origin": origin, "row_seconds": row_seconds}
    facts["players"] = {channel: data_url(replace(clip.audio, channel=channel)) for channel in channels}
    facts["player_of"] = {segment["speaker"]: segment["player"] for segment in segments}
    return facts | {"has_speakers": any(speakers), "rows": rows, "segments": segments, "overview": overview}


def _overview(results: Sequence[Labelled], speaker: str, targets: Sequence[_Lane]) -> Iterator[_Cell]:
    """The figures of `predict --summary`. A class leads to its surest segment, and an extreme to its own."""
    own = {n: result for n, result in enumerate(results) if (result.clip.speaker or "") == speaker}
    own = {n: result for n, result in own.items() if any(answer.label is not None for answer in result.answers)}
    if not own:
        return
    figures = summary_cells(list(own.values()), [target.classifier for target in targets])
    yield _Cell(seconds := next(figures), clock(seconds or 0))
    for place, target in enumerate(targets):
        answers = {n: result.answers[place] for n, result in own.items()}
        for name in target.classes:
            sureness = {n: max(answer.posteriors) for n, answer in answers.items() if answer.label == name}
            yield _Cell(
                share := next(figures), f"{share or 0:.0%}", max(sureness, key=sureness.__getitem__, default=None)
            )
        for is_extreme in () if target.classes else (False, True, True):
            value = next(figures)
            moments = (n for n, answer in answers.items() if is_extreme and answer.label == value)
            yield _Cell(value, target.text(value), next(moments, None))


def _drawn_spans(spans: Sequence[Span]) -> list[Span]:
    """Windows that overlap are drawn up to the middle of their overlap."""
    starts, ends = [start for start, _ in spans], [end for _, end in spans]
    for number in range(1, len(spans)):
        if starts[number] < ends[number - 1]:
            starts[number] = ends[number - 1] = (starts[number] + ends[number - 1]) / 2
    return list(zip(starts, ends, strict=True))
