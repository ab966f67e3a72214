"""The passes of a scoring command over its audio.

The main one decodes each clip once, for all extractors and all measures. `fit` then degrades two bounded samples of the
clips: one to train on, and one to test under each condition.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyparaling.audio.types import AudioInfo
from pyparaling.augment.corpus import CONDITIONS, LONGEST_SECONDS, Condition, CorpusDegrader
from pyparaling.augment.degradations import recordings_of
from pyparaling.data.clips import Clip
from pyparaling.data.selection import in_turns
from pyparaling.data.validation import GROUP_SECONDS, ValidatedAudio, signal_of
from pyparaling.diagnostics.measurements import ClipMeasures
from pyparaling.embed.extractor import Signal
from pyparaling.features.landmarks import Landmarks, find_landmarks
from pyparaling.features.recording import measure_channel, measure_envelope, measure_quality
from pyparaling.features.voice_measures import measure_voice
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.files import digest, save_array
from pyparaling.runtime.jobs import Jobs, Result, network_threads, tracked_map
from pyparaling.runtime.parts import Part, parts_in
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.scorer import DegradedSample
from pyparaling.scoring.systems import System
from pyparaling.scoring.training import Copies
from pyparaling.stages.experiment import Experiment
from pyparaling.stages.systems import NamedExtractor

_PRAAT_CLIPS = 100  # get Praat's measures, which are slow
_VOICE_CLIPS = 2000  # get every other measure, and are audited
_CHECKED_CLIPS = 20_000  # are searched for silence and clipping
_KEPT_SECONDS = 600  # a longer clip is decoded again for each use, so that memory stays bounded
# By the kind of model: the copies wanted in all, and the fewest and most of each clip. A robust network needs few.
_USUAL_COPIES = (1700, 3, 8)
_COPIES = {"robust": (1000, 2, 8), "hf": (1700, 3, 4), "opensmile": (1700, 3, 4), "praat": (1000, 2, 4)}
_SLOW_KINDS = ("hf", "opensmile", "praat")


class Heard(NamedTuple):
    systems: list[System]
    landmarks: dict[str, Landmarks]  # by key
    measurements: dict[str, ClipMeasures]


def hear(audio: ValidatedAudio, extractors: Sequence[NamedExtractor], audit: bool, scratch: Path, jobs: Jobs) -> Heard:
    """Clips that fail to decode are noted in `audio.faults`. The vectors in `scratch` survive an interruption."""
    heard, infos = Heard([], {}, {}), {clip.key: info for clip, info in audio}
    mixed = (audio.clips[row] for row in in_turns([clip.label or "" for clip in audio.clips]).tolist())
    checked = sorted(mixed, key=lambda clip: clip.label is None)[: _CHECKED_CLIPS * audit]
    places = {clip.key: place for place, clip in enumerate(checked)}
    widths = [own.extractor.widths(own.blocks) for own in extractors]

    def work(part: Part[Clip]) -> list[Floats]:
        kept = {c.key: list(signal_of(c, audio.faults)) for c in part.items if infos[c.key].seconds < _KEPT_SECONDS}

        def signal(clip: Clip) -> Signal:
            return kept[clip.key] if clip.key in kept else signal_of(clip, audio.faults)

        for clip in part.items:
            heard.landmarks[clip.key] = find_landmarks(signal(clip))
            if clip.key in places and clip.key not in audio.faults:
                heard.measurements[clip.key] = _measure(signal(clip), infos[clip.key], places[clip.key])
        if any(clip.key in audio.faults for clip in part.items):  # a fault may pass, so keep these from a later run
            return [own.extractor.matrix(list(map(signal, part.items)), own.blocks) for own in extractors]
        return [embedded(part, own, lambda: map(signal, part.items)) for own in extractors]

    by_part = in_parts(work, audio.groups(), scratch / "clips", jobs, "embedding" if extractors else "measuring")
    rows = {key: row for row, key in enumerate(infos)}
    for named, own_widths, matrices in zip(extractors, widths, zip(*by_part, strict=True), strict=False):
        heard.systems.append(_system(named, own_widths, np.concatenate(matrices), rows))
    return heard


def in_parts(
    work: Callable[[Part[Clip]], Result], groups: Sequence[Sequence[Clip]], folder: Path, jobs: Jobs, title: str
) -> list[Result]:
    with network_threads(jobs.threads_each(len(groups))):
        return list(tracked_map(work, parts_in(folder, groups), jobs.count, title))


def embedded(part: Part[Clip], named: NamedExtractor, signals: Callable[[], Iterable[Signal]]) -> Floats:
    """The vectors of a part's signals, unless an interrupted run has left them."""
    if not (path := part.file(f"{digest(named.name)[:16]}.npy")).exists():
        save_array(path, named.extractor.matrix(list(signals()), named.blocks))
    return np.asarray(np.load(path))


def timed_pass(audio: ValidatedAudio, named: NamedExtractor, scratch: Path, jobs: Jobs) -> System:
    """In a pass of its own. A resumed one would seem faster, so none outlives this run."""

    def work(part: Part[Clip]) -> Floats:
        return named.extractor.matrix([signal_of(clip, audio.faults) for clip in part.items], named.blocks)

    widths, start = named.extractor.widths(named.blocks), time.perf_counter()  # which compiles what it needs
    vectors = np.concatenate(in_parts(work, audio.groups(), scratch / "clips", jobs, f"timing {named.name}"))
    system = _system(named, widths, vectors, {clip.key: row for row, clip in enumerate(audio.clips)})
    return replace(system, speed=audio.seconds / (time.perf_counter() - start))


def _system(named: NamedExtractor, widths: Mapping[str, int], vectors: Floats, rows: Mapping[str, int]) -> System:
    columns = dict(zip(widths, np.split(vectors, np.cumsum(list(widths.values()))[:-1], axis=1), strict=True))

    def read(keys: Sequence[str], blocks: Sequence[str]) -> Floats:
        chosen = [rows[key] for key in keys]
        return np.concatenate([columns[block][chosen] for block in blocks], axis=1)

    name, role, extractor, _ = named
    names = [column for block in widths for column in extractor.column_names(block) or ()]
    return System(name, role, extractor.description, widths, read, extractor.precision, columns=names)


def _measure(signal: Signal, info: AudioInfo, place: int) -> ClipMeasures:
    """The earlier a clip's `place` in the sample, the more is measured."""
    envelope, head = measure_envelope(signal)
    facts = info.rate, info.channels, info.codec, info.seconds, envelope
    if place >= _VOICE_CLIPS:
        return ClipMeasures(*facts)
    return ClipMeasures(*facts, measure_voice(head, place < _PRAAT_CLIPS), measure_channel(head), measure_quality(head))


class _Limit(NamedTuple):
    clips: int
    seconds: float


_TRAINING, _SLOW_TRAINING = _Limit(1500, 3600), _Limit(300, 1200)
_TESTING, _PRAAT_TESTING = _Limit(100, 300), _Limit(50, 100)


class DegradedCorpus:
    def __init__(
        self, audio: ValidatedAudio, dataset: Dataset, named: NamedExtractor, experiment: Experiment, scratch: Path
    ) -> None:
        self._audio, self._dataset, self._named = audio.of(dataset.clips), dataset, named
        self._scratch, self._jobs, self._kind = scratch, experiment.jobs, named.extractor.description["kind"]
        clips = {row: dataset.clips[row] for row in np.flatnonzero(dataset.labelled).tolist()}
        speakers = {clip.key: (dataset.groups[row], clip.speaker, clip.split, clip.fold) for row, clip in clips.items()}
        self.degrader = CorpusDegrader(recordings_of(audio), speakers, experiment.degrader, experiment.scoring.seed)

    def training_copies(self, system: System) -> Copies:
        limit = _SLOW_TRAINING if self._kind in _SLOW_KINDS else _TRAINING
        rows = self._sample(np.flatnonzero(self._dataset.labelled), limit, self._dataset.groups)
        wanted, fewest, most = _COPIES.get(self._kind, _USUAL_COPIES)
        count = int(np.clip(wanted // len(rows), fewest, most))
        copies = self._embed(rows, partial(self.degrader.training_copies, count=count), count, "degraded copies")
        return Copies.of(rows, np.concatenate([self._clean_vectors(system, rows)[:, None], copies], axis=1))

    def _embed(self, rows: Ints, copies: Callable[[str], list[Floats]], count: int, title: str) -> Floats:
        """Rows × copies × columns. `copies` gives the waveforms of a key. Targets with the same rows share the work."""

        def work(part: Part[Clip]) -> Floats:
            return embedded(part, self._named, lambda: ([wave] for clip in part.items for wave in copies(clip.key)))

        audio = self._audio.of([self._dataset.clips[row] for row in rows.tolist()])
        folder = self._scratch / digest(title, count, [clip.key for clip in audio.clips])[:16]
        parts = in_parts(work, audio.groups(GROUP_SECONDS / count), folder, self._jobs, f"embedding {title}")
        return np.concatenate(parts).reshape(len(rows), count, -1)

    def test_sample(self, system: System, scored_rows: Ints) -> DegradedSample:
        strata = self._dataset.targets if self._dataset.classes else self._dataset.groups
        rows = self._sample(scored_rows, _PRAAT_TESTING if self._kind == "praat" else _TESTING, strata)
        _, vectors, descriptions = self.under(CONDITIONS, rows)
        clean = self._clean_vectors(system, rows)
        return DegradedSample(rows, {"clean": clean, **vectors}, {"clean": "nothing", **descriptions})

    def under(self, conditions: Mapping[str, Condition], rows: Ints) -> DegradedSample:
        degraded = partial(self.degrader.test_copies, conditions=conditions)
        copies = self._embed(rows, degraded, len(conditions), "test conditions")
        descriptions = {name: condition.description for name, condition in conditions.items()}
        return DegradedSample(rows, dict(zip(conditions, copies.swapaxes(0, 1), strict=True)), descriptions)

    def _clean_vectors(self, system: System, rows: Ints) -> Floats:
        """Of exactly the audio that was degraded, which for a long clip is an excerpt."""
        keys = [self._dataset.clips[row].key for row in rows.tolist()]
        vectors, is_excerpted = system.read(keys, list(system.widths)), list(map(self.degrader.is_excerpted, keys))
        if any(is_excerpted):
            excerpts = self._embed(rows[is_excerpted], lambda key: [self.degrader.clean(key)], 1, "excerpts")
            vectors[is_excerpted] = excerpts[:, 0]
        return vectors

    def _sample(self, rows: Ints, limit: _Limit, strata: Floats | Ints) -> Ints:
        """Take from the strata in turn until the limit is reached, but at least once from each."""
        order = rows[in_turns(strata[rows])][: limit.clips]
        seconds = np.cumsum([min(self._audio.infos[row].seconds, LONGEST_SECONDS) for row in order.tolist()])
        return np.sort(order[: max(np.count_nonzero(seconds <= limit.seconds), len(self._dataset.classes))])
