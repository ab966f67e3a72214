"""The one pass of a scoring command over its audio. Each clip is decoded once, for all extractors and all measures."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyparaling.audio.types import AudioInfo
from pyparaling.data.clips import Clip
from pyparaling.data.selection import in_turns
from pyparaling.data.validation import ValidatedAudio, signal_of
from pyparaling.diagnostics.measurements import Measured
from pyparaling.embed.extractor import Extractor, Signal
from pyparaling.features.landmarks import Landmarks, find_landmarks
from pyparaling.features.recording import measure_channel, measure_conditions, measure_envelope
from pyparaling.features.voice_measures import measure_voice
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.files import digest, save_array
from pyparaling.runtime.jobs import Jobs, Result, network_threads, tracked_map
from pyparaling.runtime.parts import Part, parts_in
from pyparaling.scoring.systems import System

_VOICE_CLIPS = 2000  # get every measure, and are audited
_CHECKED_CLIPS = 20_000  # are searched for silence and clipping
_KEPT_SECONDS = 600  # a longer clip is decoded again for each use, so that memory stays bounded


class Embedding(NamedTuple):
    """An extractor as one system of a study."""

    name: str
    role: str
    extractor: Extractor
    blocks: Sequence[str]


class Heard(NamedTuple):
    systems: list[System]
    landmarks: dict[str, Landmarks]  # by key
    measurements: dict[str, Measured]


def hear(audio: ValidatedAudio, embeddings: Sequence[Embedding], audit: bool, scratch: Path, jobs: Jobs) -> Heard:
    """Clips that fail to decode are noted in `audio.faults`. The vectors in `scratch` survive an interruption."""
    heard, infos = Heard([], {}, {}), {clip.key: info for clip, info in audio}
    mixed = (audio.clips[row] for row in in_turns([clip.label or "" for clip in audio.clips]).tolist())
    checked = sorted(mixed, key=lambda clip: clip.label is None)[: _CHECKED_CLIPS * audit]
    places = {clip.key: place for place, clip in enumerate(checked)}
    widths = [own.extractor.widths(own.blocks) for own in embeddings]

    def work(part: Part[Clip]) -> list[Floats]:
        kept = {c.key: list(signal_of(c, audio.faults)) for c in part.items if infos[c.key].seconds < _KEPT_SECONDS}

        def signal(clip: Clip) -> Signal:
            return kept[clip.key] if clip.key in kept else signal_of(clip, audio.faults)

        for clip in part.items:
            heard.landmarks[clip.key] = find_landmarks(signal(clip))
            if clip.key in places and clip.key not in audio.faults:
                heard.measurements[clip.key] = _measure(signal(clip), infos[clip.key], places[clip.key] < _VOICE_CLIPS)
        if any(clip.key in audio.faults for clip in part.items):  # a fault may pass, so keep these from a later run
            return [own.extractor.matrix(list(map(signal, part.items)), own.blocks) for own in embeddings]
        return [embedded(part, own, lambda: map(signal, part.items)) for own in embeddings]

    by_part = in_parts(work, audio.groups(), scratch / "clips", jobs, "embedding" if embeddings else "measuring")
    rows = {key: row for row, key in enumerate(infos)}
    for embedding, own_widths, matrices in zip(embeddings, widths, zip(*by_part, strict=True), strict=False):
        heard.systems.append(_system(embedding, own_widths, np.concatenate(matrices), rows))
    return heard


def in_parts(
    work: Callable[[Part[Clip]], Result], groups: Sequence[Sequence[Clip]], folder: Path, jobs: Jobs, title: str
) -> list[Result]:
    with network_threads(jobs.threads_each(len(groups))):
        return list(tracked_map(work, parts_in(folder, groups), jobs.count, title))


def embedded(part: Part[Clip], embedding: Embedding, signals: Callable[[], Iterable[Signal]]) -> Floats:
    """The vectors of a part's signals, unless an interrupted run has left them."""
    if not (path := part.file(f"{digest(embedding.name)[:16]}.npy")).exists():
        save_array(path, embedding.extractor.matrix(list(signals()), embedding.blocks))
    return np.asarray(np.load(path))


def timed_pass(audio: ValidatedAudio, embedding: Embedding, scratch: Path, jobs: Jobs) -> System:
    """In a pass of its own. A resumed one would seem faster, so none outlives this run."""

    def work(part: Part[Clip]) -> Floats:
        return embedding.extractor.matrix([signal_of(clip, audio.faults) for clip in part.items], embedding.blocks)

    widths, start = embedding.extractor.widths(embedding.blocks), time.perf_counter()  # which compiles what it needs
    vectors = np.concatenate(in_parts(work, audio.groups(), scratch / "clips", jobs, f"timing {embedding.name}"))
    system = _system(embedding, widths, vectors, {clip.key: row for row, clip in enumerate(audio.clips)})
    return replace(system, speed=audio.seconds / (time.perf_counter() - start))


def _system(embedding: Embedding, widths: Mapping[str, int], vectors: Floats, rows: Mapping[str, int]) -> System:
    columns = dict(zip(widths, np.split(vectors, np.cumsum(list(widths.values()))[:-1], axis=1), strict=True))

    def read(keys: Sequence[str], blocks: Sequence[str]) -> Floats:
        chosen = [rows[key] for key in keys]
        return np.concatenate([columns[block][chosen] for block in blocks], axis=1)

    name, role, extractor, _ = embedding
    return System(name, role, extractor.description, widths, read, extractor.precision)


def _measure(signal: Signal, info: AudioInfo, with_voice: bool) -> Measured:
    envelope, head = measure_envelope(signal)
    facts = info.rate, info.channels, info.codec, info.seconds, envelope
    if not with_voice:
        return Measured(*facts)
    return Measured(*facts, measure_voice(head), measure_channel(head), measure_conditions(head))
