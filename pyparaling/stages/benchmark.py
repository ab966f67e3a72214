"""`benchmark`: several extractors on several corpora, by the same protocols."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pyparaling.augment.corpus import CorpusDegrader
from pyparaling.augment.multi_condition import Degrader, Recording, with_recordings
from pyparaling.corpora.emobox import FoldLists, read_folds
from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.validation import ValidatedAudio, validate_audio
from pyparaling.embed.extractor import Extractor
from pyparaling.embed.models import by_short_name
from pyparaling.features.landmarks import Landmarks
from pyparaling.report.benchmark import BENCHMARK_FILES, write_benchmark
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.runtime.files import digest
from pyparaling.runtime.jobs import Jobs
from pyparaling.scoring import protocols
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.duplicates import with_duplicates
from pyparaling.scoring.protocols import Measurement
from pyparaling.scoring.scorer import DegradedSample
from pyparaling.stages.extract import Extraction
from pyparaling.stages.measure import landmarks_of
from pyparaling.stages.recordings import recordings_in

log = logging.getLogger(__name__)

_GROUP_SECONDS = 10


@dataclass(frozen=True)
class BenchmarkSettings:
    degrade: tuple[str, ...] = ()  # the names of corpora; by default, the first
    regression: tuple[str, ...] = ()
    noise: Path | None = None
    rirs: Path | None = None
    emobox: Path | None = None
    skip_bad: bool = False


@dataclass(frozen=True)
class _Corpus:
    name: str
    audio: ValidatedAudio
    dataset: Dataset
    published_folds: FoldLists
    degrader: CorpusDegrader | None
    landmarks: Mapping[str, Landmarks]


def run_benchmark(
    corpora: Mapping[str, Sequence[Clip]],
    extractors: Sequence[Extractor],
    out: Destination,
    settings: BenchmarkSettings,
    jobs: Jobs,
) -> None:
    for option, names in (("--degrade", settings.degrade), ("--regression", settings.regression)):
        if unknown := [name for name in names if name not in corpora]:
            raise InputError(f"{option}: there is no corpus {some_of(unknown)}; choose from {', '.join(corpora)}")
    conditions = with_recordings(recordings_in(settings.noise, "--noise"), recordings_in(settings.rirs, "--rirs"))
    folds = {name: read_folds(settings.emobox, name) if settings.emobox else {} for name in corpora}
    degraded, named = settings.degrade or list(corpora)[:1], by_short_name(extractors)

    def opened(name: str) -> _Corpus:
        audio = validate_audio(corpora[name], settings.skip_bad, jobs.count, decode=True)
        audio.raise_or_skip()
        dataset = Dataset.of(audio.clips, name in settings.regression)
        if not dataset.knows_speakers(np.flatnonzero(dataset.labelled)):
            raise InputError(f"{name}: the benchmark tests unseen speakers, so every clip needs a speaker; add them")
        protocols.speaker_plan(dataset)  # refuses unsound splits before any extraction
        recordings = {c.key: Recording(c.audio, i.seconds) for c, i in zip(audio.clips, audio.infos, strict=True)}
        degrader = CorpusDegrader(recordings, {c.key: c.speaker for c in audio.clips}, Degrader(), 0, conditions)
        landmarks = landmarks_of(audio.clips, jobs.count)
        return _Corpus(name, audio, dataset, folds[name], degrader if name in degraded else None, landmarks)

    def write(output: Output) -> None:
        checked = list(map(opened, corpora))
        scores = {name: list(_measure(name, extractor, checked, output, jobs)) for name, extractor in named.items()}
        descriptions = {name: condition.description for name, condition in conditions.items()}
        synthetic = any(clip.synthetic for clips in corpora.values() for clip in clips)
        write_benchmark(scores, descriptions, synthetic, output.files)

    inputs = [
        [(name, audio_fingerprint(clips)) for name, clips in corpora.items()],
        [(extractor.description, extractor.precision) for extractor in named.values()],
        [{fold: list(map(sorted, sides)) for fold, sides in lists.items()} for lists in folds.values()],
        *(settings, settings.noise, settings.rirs),
    ]
    cached_stage(out, "benchmark", inputs, write, BENCHMARK_FILES)


def _measure(
    name: str, extractor: Extractor, corpora: Sequence[_Corpus], output: Output, jobs: Jobs
) -> Iterator[Measurement]:
    shared: list[Clip] = []
    vectors: dict[str, Floats] = {}
    for corpus in corpora:
        log.info("scoring %s on %s", name, corpus.name)
        # Targets on the same audio, such as sex and age, share their vectors.
        scratch = output.scratch / digest(name, [(clip.key, clip.audio) for clip in corpus.audio.clips])[:16]
        scratch.mkdir(exist_ok=True)
        extraction = Extraction(extractor, extractor.recommended, replace(output, scratch=scratch), jobs)
        system = extraction.of_clips(corpus.audio, name, "embedding")
        degraded = _degraded(corpus, corpus.degrader, extraction) if corpus.degrader else None
        first_block = system.read(corpus.dataset.keys, extractor.recommended[:1])
        dataset = with_duplicates(corpus.dataset, first_block, corpus.landmarks)
        yield from protocols.on_unseen_speakers(corpus.name, dataset, system, degraded, jobs.count)
        if corpus.dataset.classes:
            yield from protocols.on_published_folds(
                corpus.name, corpus.dataset, system, corpus.published_folds, jobs.count
            )
        if sample := protocols.shared_emotions(corpus.name, corpus.dataset):
            shared += sample.values()
            rows = system.read(list(sample), extractor.recommended)
            vectors.update(zip((clip.key for clip in sample.values()), rows, strict=True))
    if len({clip.corpus for clip in shared}) > 1:
        yield from protocols.across_corpora(shared, vectors, system, jobs.count)


def _degraded(corpus: _Corpus, degrader: CorpusDegrader, extraction: Extraction) -> DegradedSample:
    rows = protocols.speaker_plan(corpus.dataset).scored_rows(corpus.dataset)
    clips, infos = ([items[row] for row in rows.tolist()] for items in (corpus.audio.clips, corpus.audio.infos))
    groups = replace(corpus.audio, clips=clips, infos=infos).groups(_GROUP_SECONDS)
    copies = extraction.of_copies(groups, lambda clip: degrader.test_copies(clip.key), "embedding degraded clips")
    return DegradedSample(rows, dict(zip(degrader.conditions, copies.swapaxes(0, 1), strict=True)), {})
