"""The clips in lhotse's recordings and cuts: their audio, their origin, and whether they are augmented copies."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from lhotse import Recording, SupervisionSegment
from lhotse.cut import MixedCut, PaddingCut
from lhotse.cut.set import deserialize_cut
from lhotse.utils import compute_num_samples

from pyparaling.audio.types import MAX_OVERSHOOT_SECONDS, SAMPLE_RATE, Audio
from pyparaling.data.clips import is_perturbed, split_role, without_affixes
from pyparaling.data.manifest_files import Manifest, lhotse_errors, read_items, resolve_sources
from pyparaling.runtime.errors import InputError, some_of

_EPSILON = 1e-6  # seconds
_PREPROCESSING = ("Resample", "LoudnessNormalization", "DereverbWPE")  # every other transform augments
_PREPROCESSED_ID = re.compile(r"(?:_ln-?\d+\.\d+|_ln-\d+|_wpe)(?=$|[_-])")


@dataclass(frozen=True)
class Supervised:
    """A supervision with its audio."""

    supervision: Any  # clipped to the audio, and with the custom fields of its cut
    audio: Audio
    recording: Any  # that holds the speech; None for pure padding
    augmented: bool
    cut_key: str | None = None  # an id that tells it from the same supervision in other cuts


_Listed = tuple[Supervised, str | None, str]  # with the split and the place that it is listed in


@dataclass(frozen=True)
class _Recording:
    recording: Any
    description: dict[str, Any]  # its JSON
    manifest: Manifest


@dataclass(frozen=True)
class _Track:
    """A cut of one recording, placed on the timeline of the mix that holds it."""

    cut: Any
    start: float
    is_noise: bool = False
    is_transformed: bool = False  # by augmentation of the whole mix

    @property
    def end(self) -> float:
        return float(self.start + self.cut.duration)

    def overlaps(self, other: "_Track") -> bool:
        return min(self.end, other.end) - max(self.start, other.start) > 1e-3


class Origins:
    """Gives one name to a recording and all its copies."""

    def __init__(self) -> None:
        self._by_source: dict[str, str] = {}
        self._roles: dict[str, str | None] = {}

    def of(self, recording: Any, split: str | None) -> str:
        source = recording.sources[0].source
        if source not in self._by_source:
            name = _PREPROCESSED_ID.sub("", without_affixes(str(recording.id)))
            role = split_role(split)
            is_reused = self._roles.setdefault(name, role) != role and role is not None  # for another recording
            self._by_source[source] = f"{role}/{name}" if is_reused else name
        return self._by_source[source]


def read_segments(manifests: list[Manifest], allow_pipes: bool) -> list[_Listed]:
    return list(_of_recordings(manifests, allow_pipes)) or list(_of_cuts(manifests, allow_pipes))


def _of_recordings(manifests: list[Manifest], allow_pipes: bool) -> Iterator[_Listed]:
    has_supervisions = any(manifest.kind == "supervisions" for manifest in manifests)
    by_id: dict[str, list[_Recording]] = defaultdict(list)
    for manifest, place, item in read_items(manifests, "recordings"):
        with lhotse_errors(place):
            description = resolve_sources(item, place, allow_pipes)
            recording = Recording.from_dict(item)
            by_id[recording.id].append(_Recording(recording, description, manifest))
            if not has_supervisions:
                whole = SupervisionSegment(recording.id, recording.id, 0, recording.duration, recording.channel_ids)
                yield _recording_segment(whole, recording, description, place), manifest.split, place
    for manifest, place, item in read_items(manifests, "supervisions") if by_id else []:
        with lhotse_errors(place):
            supervision = SupervisionSegment.from_dict(item)
            chosen = _recording_of(supervision, by_id.get(supervision.recording_id, []), manifest, place)
            yield _recording_segment(supervision, chosen.recording, chosen.description, place), manifest.split, place


def _recording_of(supervision: Any, candidates: list[_Recording], manifest: Manifest, place: str) -> _Recording:
    """An id may name different recordings in different files, so the file that is named like `manifest` comes first."""
    if not candidates:
        raise InputError(f"{place}: {supervision.id} is in {supervision.recording_id}, which no manifest lists; add it")
    same_split = [item for item in candidates if item.manifest.split == manifest.split]
    same_corpus = [item for item in same_split or candidates if item.manifest.corpus == manifest.corpus]
    first, *others = same_corpus or same_split or candidates
    if any(other.description != first.description for other in others):
        files = some_of(dict.fromkeys(item.manifest.path.name for item in [first, *others]))
        raise InputError(f"{place}: {supervision.recording_id} names different recordings in {files}; rename them")
    return first


def _of_cuts(manifests: list[Manifest], allow_pipes: bool) -> Iterator[_Listed]:
    for manifest, place, item in read_items(manifests, "cuts"):
        with lhotse_errors(place):
            description = resolve_sources(item, place, allow_pipes)
            for segment in _cut_segments(deserialize_cut(item), description, place):
                yield segment, manifest.split, place


def is_augmented(item: Any) -> bool:
    """Whether the transforms of a recording or a mixed cut make it an augmented copy."""
    changing = (transform for transform in item.transforms or [] if getattr(transform, "factor", None) != 1)
    return any(type(transform).__name__ not in _PREPROCESSING for transform in changing)


def _recording_segment(supervision: Any, recording: Any, description: dict[str, Any], place: str) -> Supervised:
    """`description` is the recording's JSON, as `resolve_sources` returns it."""
    channels = _listed(supervision.channel)
    if not set(channels) <= set(recording.channel_ids):
        raise InputError(f"{place}: {recording.id} has no channel {supervision.channel}; correct the manifest")
    start, end = max(float(supervision.start), 0.0), float(supervision.end)
    if not start <= end < math.inf:
        raise InputError(f"{place}: {supervision.id} runs from {start:g} to {end:g} s; correct its start and duration")
    audio = _plain_audio(recording, channels, start, end)
    if audio is None:
        overshoots = 0 < end - recording.duration <= MAX_OVERSHOOT_SECONDS
        duration = recording.duration - start if overshoots else float(supervision.duration)
        cut = {"id": "", "start": start, "duration": duration, "recording": description}
        audio = Audio(recording.sources[0].source, cut=_json(_with_channels(cut, channels)))
    return Supervised(supervision, audio, recording, is_augmented(recording))


def _cut_segments(cut: Any, description: dict[str, Any], place: str) -> list[Supervised]:
    """One segment for each supervision, or for the whole cut if it has none. `description` is the cut's JSON."""
    tracks = list(_tracks(cut, 0.0))
    if not (all(track.cut.has_recording for track in tracks) if tracks else cut.has_recording):
        raise InputError(f"{place}: the cut {cut.id} has no audio; use the cuts from before drop_recordings")
    if not all(0 <= part.start < math.inf and 0 < part.duration < math.inf for part in (t.cut for t in tracks)):
        raise InputError(f"{place}: the cut {cut.id} needs a start from 0 up and a positive duration; correct them")
    if not tracks:
        silence = SupervisionSegment(cut.id, cut.id, 0, cut.duration)
        return [Supervised(silence, Audio(f"padding {cut.id}", cut=_json(description)), None, False, cut.id)]
    speech = [track for track in tracks if not track.is_noise] or tracks[:1]
    supervised = [(track, item) for track in speech for item in _supervisions(track.cut)]
    if not supervised:
        supervised = [(speech[0], _whole_track(cut.id, speech))]
    mix = _json(description) if isinstance(cut, MixedCut) else None
    segments = []
    for track, supervision in supervised:
        recording = track.cut.recording
        if mix is None:
            supervision, audio = supervision.with_offset(cut.start), _unmixed_audio(cut, supervision, description)
        else:
            # A label for all the speech in a mix also holds for its padding and its noise.
            is_whole = len(supervised) == 1 and supervision.duration > track.cut.duration - 1e-3
            is_whole &= all(other is track or other.overlaps(track) for other in speech) or not cut.supervisions
            start, duration = (0, cut.duration) if is_whole else (track.start + supervision.start, supervision.duration)
            supervision = replace(supervision, recording_id=cut.id, start=start, duration=duration)
            audio = _cut_audio(cut, mix, recording, start, duration)
        augmented = (
            track.is_transformed
            or is_augmented(recording)
            or (not recording.transforms and is_perturbed(str(recording.id)))  # saved audio has only its id to tell
            or any(other is not track and other.overlaps(track) for other in tracks)
        )
        cut_key = cut.id if len(supervised) == 1 else f"{cut.id}-{supervision.id}"
        segments.append(Supervised(supervision, audio, recording, augmented, cut_key))
    return segments


def _tracks(cut: Any, start: float, is_noise: bool = False, is_transformed: bool = False) -> Iterator[_Track]:
    if isinstance(cut, MixedCut):
        is_transformed = is_transformed or is_augmented(cut)
        for track in cut.tracks:
            if not track.mute:
                at_snr = track.snr is not None and not track.is_snr_reference
                yield from _tracks(track.cut, start + track.offset, is_noise or at_snr, is_transformed)
    elif not isinstance(cut, PaddingCut):
        yield _Track(cut, start, is_noise, is_transformed)


def _supervisions(cut: Any) -> Iterator[Any]:
    """A cut's supervisions, clipped to it: after truncation they may reach outside."""
    for item in cut.supervisions:
        start, end = max(item.start, 0), min(item.end, cut.duration)
        if end - start > _EPSILON or (item.duration <= _EPSILON and 0 <= item.start < cut.duration):
            lost = item.duration - (end - start)
            yield replace(
                item,
                start=start,
                duration=item.duration if lost < _EPSILON else round(end - start, 8),
                text=item.text if lost <= MAX_OVERSHOOT_SECONDS else None,  # it would no longer match the audio
                custom=(cut.custom or {}) | (item.custom or {}),
            )


def _whole_track(name: str, speech: list[_Track]) -> Any:
    """A supervision for a cut that has none. A field is left out if an appended track has another value for it."""
    cut = speech[0].cut
    appended = [track.cut.custom or {} for track in speech[1:] if not track.overlaps(speech[0])]
    fields = (cut.custom or {}).items()
    custom = {key: value for key, value in fields if all(other.get(key, value) == value for other in appended)}
    return SupervisionSegment(name, cut.recording_id, 0, cut.duration, cut.channel, custom=custom)


def _unmixed_audio(cut: Any, supervision: Any, description: dict[str, Any]) -> Audio:
    available, channels = sorted(_listed(cut.channel)), sorted(_listed(supervision.channel))
    if not set(channels) <= set(available):
        channels = available
    placed = supervision.with_offset(cut.start)
    start, end = float(placed.start), float(placed.end)
    if not cut.recording.transforms:
        start, end = _on_lhotse_samples(start, end, cut.sampling_rate)
    if plain := _plain_audio(cut.recording, channels, start, end):
        return plain
    if 1 < len(channels) < len(available):
        description = _with_channels(description, channels)
    audio = _cut_audio(cut, _json(description), cut.recording, supervision.start, supervision.duration)
    return replace(audio, channel=available.index(channels[0])) if len(channels) == 1 < len(available) else audio


def _cut_audio(cut: Any, description: str, recording: Any, start: float, duration: float) -> Audio:
    if start < _EPSILON and duration > cut.duration - _EPSILON:  # the whole cut
        return Audio(recording.sources[0].source, cut=description)
    start, end = _on_lhotse_samples(float(start), float(start + duration), cut.sampling_rate)
    return Audio(recording.sources[0].source, start, end, cut=description)


def _on_lhotse_samples(start: float, end: float, rate: int) -> tuple[float, float]:
    """lhotse rounds the start and the duration to samples, where our loader rounds the start and the end."""
    first = compute_num_samples(start, rate)
    last = first + compute_num_samples(end - start, rate)
    return start if round(start * rate) == first else first / rate, end if round(end * rate) == last else last / rate


def _plain_audio(recording: Any, channels: list[int], start: float, end: float) -> Audio | None:
    """The audio as a segment of one file or command, which is read without lhotse; None if it is more than that."""
    source = next((source for source in recording.sources if set(channels) <= set(source.channels)), None)
    if source is None or source.type == "url" or 1 < len(channels) < len(source.channels):
        return None
    if not all(map(_changes_nothing_at_our_rate, recording.transforms or [])):
        return None
    is_whole = start == 0 and abs(end - recording.duration) < _EPSILON
    channel = source.channels.index(channels[0]) if len(channels) == 1 < len(source.channels) else None
    return Audio(
        source.source, start, None if is_whole else end, channel, source.type == "command", None, recording.duration
    )


def _changes_nothing_at_our_rate(transform: Any) -> bool:
    if type(transform).__name__ != "Resample":
        return False
    return bool(transform.target_sampling_rate >= min(transform.source_sampling_rate, SAMPLE_RATE))


def _with_channels(cut: dict[str, Any], channels: list[int]) -> dict[str, Any]:
    if len(channels) == 1:
        return cut | {"type": "MonoCut", "channel": channels[0]}
    return cut | {"type": "MultiCut", "channel": channels}


def _listed(channel: int | list[int]) -> list[int]:
    return channel if isinstance(channel, list) else [channel]


def _json(cut: dict[str, Any]) -> str:
    return json.dumps(cut, sort_keys=True, separators=(",", ":"))
