"""`benchmark`: several extractors on several corpora. It has the steps of `stages.scoring`, with other protocols."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pyparaling.augment.corpus import with_recordings
from pyparaling.corpora.emobox import read_folds
from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.corpora import corpus_names
from pyparaling.data.labels import check_labels
from pyparaling.data.loading import load_data
from pyparaling.data.validation import ValidatedAudio, validate_audio
from pyparaling.report.benchmark import BENCHMARK_FILES, write_benchmark
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.cache import Output, cached_stage
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.files import digest
from pyparaling.scoring import protocols
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.duplicates import with_duplicates
from pyparaling.scoring.protocols import BenchmarkScore
from pyparaling.stages.audio_pass import DegradedCorpus, hear
from pyparaling.stages.experiment import Experiment, Systems, embeddings_of


def run_benchmark(
    experiment: Experiment, degrade: Sequence[str], regression: Sequence[str], emobox: Path | None
) -> None:
    """`degrade` and `regression` name corpora. By default, the first one is degraded."""
    named = zip(corpus_names(experiment.data), experiment.data, strict=True)
    corpora, jobs = {name: load_data(path, experiment.reading) for name, path in named}, experiment.jobs
    for option, names in (("--degrade", degrade), ("--regression", regression)):
        if unknown := [name for name in names if name not in corpora]:
            raise InputError(f"{option}: there is no corpus {some_of(unknown)}; choose from {', '.join(corpora)}")
    embeddings, conditions = embeddings_of(experiment), with_recordings(experiment.degrader)
    folds = {name: read_folds(emobox, name) if emobox else {} for name in corpora}
    scores: dict[str, list[BenchmarkScore]] = {embedding.name: [] for embedding in embeddings}

    def planned(name: str) -> tuple[ValidatedAudio, Dataset]:
        check_labels(corpora[name], experiment.reading, name in regression)
        audio = validate_audio(corpora[name], experiment.skip_bad, jobs.count, decode=True)
        dataset = Dataset.of(audio.clips, name in regression)
        if not dataset.knows_speakers(np.flatnonzero(dataset.labelled)):
            raise InputError(f"{name}: the benchmark tests unseen speakers, so every clip needs a speaker; add them")
        protocols.speaker_plan(dataset)  # refuses unsound splits before any extraction
        return audio, dataset

    def write(output: Output) -> None:
        shared: dict[str, list[tuple[Clip, Floats]]] = {name: [] for name in scores}
        for corpus, (audio, dataset) in {name: planned(name) for name in corpora}.items():
            log.info("corpus %s", corpus)
            # Targets on the same audio, such as sex and age, share their vectors.
            scratch = output.scratch / digest([(clip.key, clip.audio) for clip in audio.clips])[:16]
            scratch.mkdir(exist_ok=True)
            heard, emotions = hear(audio, embeddings, False, scratch, jobs), protocols.shared_emotions(corpus, dataset)
            for embedding, system in zip(embeddings, heard.systems, strict=True):
                sample, own = None, scores[system.name]
                if corpus in (degrade or list(corpora)[:1]):
                    degraded = DegradedCorpus(audio, dataset, embedding, experiment, scratch)
                    sample = degraded.under(conditions, protocols.speaker_plan(dataset).scored_rows(dataset))
                unique = with_duplicates(dataset, system, heard.landmarks)
                own += protocols.on_unseen_speakers(corpus, unique, system, sample, jobs.count)
                own += protocols.on_published_folds(corpus, dataset, system, folds[corpus], jobs.count)
                vectors = system.read(list(emotions), embedding.blocks)
                shared[system.name] += zip(emotions.values(), vectors, strict=True)
        for name, clips in shared.items():
            scores[name] += protocols.across_corpora(name, clips, jobs.count)
        descriptions = {name: condition.description for name, condition in conditions.items()}
        synthetic = any(clip.synthetic for clips in corpora.values() for clip in clips)
        write_benchmark(scores, descriptions, synthetic, output.files)

    inputs = [
        [(name, audio_fingerprint(clips)) for name, clips in corpora.items()],
        [{fold: list(map(sorted, sides)) for fold, sides in lists.items()} for lists in folds.values()],
        *Systems([], embeddings).fingerprints(),
        *(degrade, regression, experiment.skip_bad, *experiment.degrader.files),
    ]
    cached_stage(experiment.out, "benchmark", inputs, write, BENCHMARK_FILES)
