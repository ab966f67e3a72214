"""Measures a corpus's audio, to find duplicates, to audit confounds and to explain a classifier."""

import logging
from collections.abc import Sequence

import numpy as np

from pyparaling.audio.loader import probe, read_blocks
from pyparaling.audio.types import AudioError
from pyparaling.data.clips import Clip
from pyparaling.diagnostics.measurements import Measured, Measurements
from pyparaling.features.landmarks import NO_LANDMARKS, Landmarks, find_landmarks
from pyparaling.features.recording import measure_channel, measure_conditions, measure_envelope
from pyparaling.features.voice_measures import measure_voice
from pyparaling.runtime.jobs import tracked_map

log = logging.getLogger(__name__)

_VOICE_CLIPS = 2000  # get every measure, and are audited
_CHECKED_CLIPS = 20_000  # are searched for silence and clipping


def landmarks_of(clips: Sequence[Clip], threads: int) -> dict[str, Landmarks]:
    """By key. A clip whose audio cannot be read has none."""

    def find(clip: Clip) -> Landmarks:
        try:
            return find_landmarks(read_blocks(clip.audio))
        except AudioError:
            return NO_LANDMARKS

    order = sorted(clips, key=_place_on_disk)
    found = tracked_map(find, order, threads, "searching for duplicates")
    return {clip.key: landmarks for clip, landmarks in zip(order, found, strict=True)}


def measure_corpus(clips: Sequence[Clip], threads: int) -> Measurements:
    """Clips whose audio cannot be read are left out, since stored vectors may be scored without it."""
    order = _balanced_order(clips)[:_CHECKED_CLIPS]

    def measure(place: int) -> Measured | None:
        audio = order[place].audio
        try:
            info, (envelope, head) = probe(audio), measure_envelope(read_blocks(audio))
        except AudioError:
            return None
        facts = info.rate, info.channels, info.codec, info.seconds, envelope
        if place >= _VOICE_CLIPS:
            return Measured(*facts)
        return Measured(*facts, measure_voice(head), measure_channel(head), measure_conditions(head))

    places = sorted(range(len(order)), key=lambda place: _place_on_disk(order[place]))
    results = zip(places, tracked_map(measure, places, threads, "measuring the recordings"), strict=True)
    found = {order[place].key: measured for place, measured in results if measured}
    if len(found) < len(order):
        log.info("the audio of %d clip(s) cannot be read, so the confound audit leaves it out", len(order) - len(found))
    return found


def _place_on_disk(clip: Clip) -> tuple[str, float]:
    """Segments of one compressed file are read fastest one after another."""
    return clip.audio.source, clip.audio.start


def _balanced_order(clips: Sequence[Clip]) -> list[Clip]:
    """A random order in which the labels take turns, so that its beginning has the rare ones too."""
    shuffled = [clips[row] for row in np.random.default_rng(0).permutation(len(clips)).tolist()]
    counts: dict[str | None, int] = {}
    turns = {}
    for clip in shuffled:
        turns[clip.key] = counts[clip.label] = counts.get(clip.label, 0) + 1
    return sorted(shuffled, key=lambda clip: (clip.label is None, turns[clip.key]))
