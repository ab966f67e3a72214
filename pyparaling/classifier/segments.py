"""`predict --segments`: a label for each stretch of speech in long recordings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from pyparaling.audio.checks import warn
from pyparaling.audio.types import MAX_OVERSHOOT_SECONDS, SAMPLE_RATE, AudioInfo
from pyparaling.classifier.predictor import Answers, Predictor
from pyparaling.data.clips import Clip, safe_id
from pyparaling.data.validation import GROUP_SECONDS, ValidatedAudio, signal_of
from pyparaling.embed.extractor import Signal
from pyparaling.features.cutting import Span, cut_spans, equal_parts
from pyparaling.features.vad import speech_segments
from pyparaling.io.rttm import Turn, read_rttm
from pyparaling.io.text import normalised
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.jobs import batched, progress_bar, tracked_map
from pyparaling.settings.predicting import PredictSettings

NOT_SPEECH = "this classifier was not trained on speech, but segments are found by detecting speech; {remedy}"
_MIN_PAUSE_SECONDS = 0.5
_MAX_SEGMENT_SECONDS = 10.0
_MAX_LATE_SECONDS = 10.0  # diarisers pad their last window; a turn that ends later belongs to other audio


class _Track(NamedTuple):
    """One channel of a clip, or their average, with its segments in the order of their starts."""

    clip: Clip
    seconds: float
    turns: Iterable[tuple[Span, str | None]]  # the times from the start of the clip, and the speaker

    def segment(self, span: Span, speaker: str | None) -> Clip:
        return replace(part_of(self.clip, span), speaker=speaker)


class Labelled(NamedTuple):
    """A clip, or a window or segment of one, with the answer of each target."""

    clip: Clip  # the times and the channel of its audio are those of the window or segment
    answers: Answers


def part_of(clip: Clip, span: Span) -> Clip:
    """`span` counts from the start of the clip."""
    offset = clip.audio.start
    return replace(clip, audio=replace(clip.audio, start=offset + span[0], end=offset + span[1]))


def part_id(part: Clip) -> str:
    """Unique among the segments or windows of all clips. The times are in milliseconds."""
    channel = None if part.audio.channel is None else f"channel{part.audio.channel}"
    names = dict.fromkeys(filter(None, [channel, safe_id(part.speaker or "")]))
    times = (f"{round(1000 * time):07d}" for time in (part.audio.start, part.audio.end or 0))
    return "-".join([part.key, *names, *times])


def find_segments(predictor: Predictor | None, signal: Signal, settings: PredictSettings) -> Iterator[Span]:
    return speech_segments(signal, settings.min_pause or _MIN_PAUSE_SECONDS, longest_segment(predictor, settings))


def longest_segment(predictor: Predictor | None, settings: PredictSettings) -> float:
    return settings.max_segment or max(_MAX_SEGMENT_SECONDS, 2 * predictor.clip_seconds if predictor else 0)


def label_segments(predictor: Predictor, segments: Iterable[Floats], known_speech: bool = True) -> Iterator[Answers]:
    """Label waveforms, of which only a few batches are in memory at a time."""
    batches = batched(segments, len, GROUP_SECONDS * SAMPLE_RATE)
    return predictor.predict(([[samples] for samples in batch] for batch in batches), known_speech)


def predict_segments(
    predictor: Predictor, audio: ValidatedAudio, settings: PredictSettings, encoding: str
) -> list[Labelled]:
    """Segments are labelled while later ones are still being found, because the detector can use only one core."""
    tracks = _tracks(predictor, audio, settings, encoding)
    segments: list[Clip] = []

    def spans(track: _Track, bar: Any) -> Iterator[Span]:
        before = bar.n
        for span, speaker in track.turns:
            segments.append(track.segment(span, speaker))
            bar.update(before + span[0] - bar.n)
            yield span
        bar.update(before + track.seconds - bar.n)

    with progress_bar("predicting", sum(track.seconds for track in tracks)) as bar:
        by_track = (cut_spans(signal_of(track.clip, audio.faults), spans(track, bar)) for track in tracks)
        predictions = list(label_segments(predictor, chain.from_iterable(by_track), not settings.rttm))
    results = [Labelled(*pair) for pair in zip(segments, predictions, strict=True)]
    audio.raise_or_skip()
    order = {clip.key: number for number, clip in enumerate(audio.clips)}
    results = [result for result in results if result.clip.key in order]
    with_rows = {result.clip.key for result in results}
    if without := [unquote(key) for key in order if key not in with_rows]:
        cause = f"{settings.rttm} has no turns" if settings.rttm else "no speech was found"
        log.warning("%s in %d recording(s), which have no rows: %s", cause, len(without), some_of(without))
    return sorted(results, key=lambda result: (order[result.clip.key], result.clip.audio.start))


def segments_of(
    predictor: Predictor | None, audio: ValidatedAudio, settings: PredictSettings, encoding: str, threads: int
) -> list[list[Clip]]:
    """For each track, the segments that `predict_segments` would label. `part_id` gives their ids."""
    tracks = _tracks(predictor, audio, settings, encoding)
    return list(tracked_map(lambda own: [own.segment(*turn) for turn in own.turns], tracks, threads, "finding speech"))


def _tracks(
    predictor: Predictor | None, audio: ValidatedAudio, settings: PredictSettings, encoding: str
) -> list[_Track]:
    if settings.rttm:
        return _tracks_of_turns(
            audio, settings.rttm, encoding, settings.each_channel, longest_segment(predictor, settings)
        )
    return _tracks_of_speech(predictor, audio, settings)


def _tracks_of_speech(predictor: Predictor | None, audio: ValidatedAudio, settings: PredictSettings) -> list[_Track]:
    def track(clip: Clip, info: AudioInfo) -> _Track:
        spans = find_segments(predictor, signal_of(clip, audio.faults), settings)
        return _Track(clip, info.seconds, ((span, clip.speaker) for span in spans))

    if predictor and not predictor.is_for_speech:
        log.warning(NOT_SPEECH.format(remedy="use --timeline, or give the times with --rttm"))
    tracks = []
    for clip, info in audio:
        if not settings.each_channel:
            tracks.append(track(clip, info))
            continue
        channels = range(info.channels) if clip.audio.channel is None else [clip.audio.channel]
        tracks += [track(replace(_on_channel(clip, number), speaker=f"channel{number}"), info) for number in channels]
    return tracks


def _tracks_of_turns(
    audio: ValidatedAudio, rttm: Path, encoding: str, each_channel: bool, longest: float
) -> list[_Track]:
    recordings = read_rttm(rttm, encoding)
    names = _names_in_rttm(audio.clips, recordings, rttm)
    tracks = []
    for clip, info in audio:
        turns = recordings.get(names.get(clip.key, ""), [])
        end, file_end = max((turn.end for turn in turns), default=0), info.samples / info.rate
        if end > file_end + _MAX_LATE_SECONDS:
            raise InputError(
                f"{rttm}: a turn of {names[clip.key]} ends at {end:g} s, but {clip.audio.source} ends at "
                f"{file_end:g} s; check that they belong together, and that the fifth field is a duration"
            )
        if end > file_end + MAX_OVERSHOOT_SECONDS:
            warn("late turn", clip.audio.source, f"ends at {file_end:g} s, so a turn up to {end:g} s is shortened")
        by_channel = _turns_by_channel(turns, info, rttm) if each_channel else {clip.audio.channel: turns}
        for channel, channel_turns in by_channel.items():
            parts = []
            for turn in channel_turns:  # their times count from the start of the file
                span = max(turn.start - clip.audio.start, 0.0), min(turn.end - clip.audio.start, info.seconds)
                if span[0] < span[1]:
                    parts += [(part, turn.speaker) for part in equal_parts(span, longest)]
            tracks.append(_Track(_on_channel(clip, channel), info.seconds, sorted(parts)))
    return tracks


def _names_in_rttm(clips: Sequence[Clip], recordings: Mapping[str, object], rttm: Path) -> dict[str, str]:
    """For each clip's key, what the RTTM file calls its recording: that key, or its file's name or path."""
    known = {normalised(name): name for name in recordings}
    names, files = {}, defaultdict(set)
    for clip in clips:
        path = Path(clip.audio.source)
        candidates = [clip.key, unquote(clip.key), path.stem, path.stem.replace(" ", "_"), path.name, str(path)]
        if name := next((known[text] for text in map(normalised, candidates) if text in known), None):
            names[clip.key] = name
            files[name].add(clip.audio.source)
    for name, sources in files.items():
        if len(sources) > 1:
            keys = some_of(key for key in names if names[key] == name)
            raise InputError(f"{rttm}: the recording {name} could be any of {keys}; use these ids in its second field")
    if names:
        return names
    if len(recordings) == len({clip.audio.source for clip in clips}) == 1:  # some tools write a fixed name
        (name,) = recordings
        log.warning("%s: its only recording is called %s, and is taken for %s", rttm, name, clips[0].audio.source)
        return {clip.key: name for clip in clips}
    raise InputError(
        f"{rttm}: names the recordings {some_of(recordings)}, but the data has {some_of(clip.key for clip in clips)}; "
        "use these ids in its second field"
    )


def _turns_by_channel(turns: Sequence[Turn], info: AudioInfo, rttm: Path) -> dict[int | None, list[Turn]]:
    """RTTM counts channels from 1. Some tools count from 0, and telephone corpora write A and B."""
    first = 0 if any(turn.channel == "0" for turn in turns) else 1
    numbers = {str(first + channel): channel for channel in range(info.channels)}
    numbers |= dict(zip("AB", range(info.channels), strict=False))
    by_channel: dict[int | None, list[Turn]] = defaultdict(list)
    for turn in turns:
        if turn.channel not in numbers:
            raise InputError(
                f"{rttm}: the turn at {turn.start:g} s is on channel {turn.channel}, but the audio has "
                f"{info.channels} channel(s); correct its third field, or drop --each-channel"
            )
        by_channel[numbers[turn.channel]].append(turn)
    return by_channel


def _on_channel(clip: Clip, channel: int | None) -> Clip:
    return replace(clip, audio=replace(clip.audio, channel=channel))
