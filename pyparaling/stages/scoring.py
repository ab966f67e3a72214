"""The scoring pipeline of `fit`, `evaluate`, `study`, `compare` and `score`.

Its six steps are numbered below: load, plan, embed, cross-validate, diagnose, write. A target is one column of labels,
and a system is one source of vectors. All targets share the first three steps, and each gets the last three alone.
"""

import operator
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyparaling.classifier.saving import copy_network, describe_training_audio, save_classifier
from pyparaling.classifier.stored import CLASSIFIER_FILES, StoredClassifier
from pyparaling.classifier.testing import (
    apply_classifier,
    mismatch_warnings,
    overlap_warnings,
    plan_test,
    settings_for,
    write_training_clips,
)
from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.columns import column_cells, kept_columns
from pyparaling.data.validation import ValidatedAudio, probe_clips, validate_audio
from pyparaling.diagnostics.findings import Context, Findings, diagnose
from pyparaling.diagnostics.measurements import Measurements
from pyparaling.features.landmarks import Landmarks
from pyparaling.report.files import REPORT_FILES, read_results, write_findings
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError, log
from pyparaling.runtime.jobs import Jobs, thread_map
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.duplicates import with_duplicates
from pyparaling.scoring.results import Alert, Results
from pyparaling.scoring.splitters import Plan
from pyparaling.scoring.study import Trial, cross_validate, plan_study
from pyparaling.scoring.systems import System
from pyparaling.stages.audio_pass import DegradedCorpus, hear, timed_pass
from pyparaling.stages.experiment import Embedding, Experiment, Systems, Target, all_clips, load_targets, open_systems


class _Corpus(NamedTuple):
    """What all targets share."""

    systems: list[System]  # the first gives the classifier
    landmarks: dict[str, Landmarks]
    measurements: Measurements
    skipped: set[str]
    audio: ValidatedAudio | None  # None if stored vectors are scored, with or without it
    maker: Embedding | None  # of the first system's vectors, for degraded audio


def run_experiment(experiment: Experiment) -> dict[Path, Results]:
    """The results, by the folder of each target."""
    # 1. Load the labels and the systems, and for `score` the classifier.
    classifier = StoredClassifier.load(experiment.classifier) if experiment.classifier else None
    scoring = settings_for(classifier, experiment.scoring) if classifier else experiment.scoring
    targets = load_targets(experiment.data, experiment.reading, scoring)
    systems = open_systems(experiment, all_clips(targets), classifier)

    # 2. Plan the folds. That needs no vectors, so unsound settings are refused before any work.
    for target in targets:
        _plan(experiment, target, _dataset(target, classifier))

    def work(output: Output) -> None:  # not called if OUT is up to date
        corpus = _embed(experiment, all_clips(targets), systems, output)
        for target in targets:
            _score(experiment, target, corpus, classifier, output)

    files = [*REPORT_FILES, *CLASSIFIER_FILES] if experiment.store else REPORT_FILES
    writes = [Path(target.folder, name).as_posix() for target in targets for name in files]
    cached_stage(experiment.out, experiment.stage, _depends_on(experiment, targets, systems), work, writes)
    folders = (experiment.out.path / target.folder for target in targets)
    return {folder: read_results(folder) for folder in folders}


def _dataset(target: Target, classifier: StoredClassifier | None, skipped: Collection[str] = ()) -> Dataset:
    clips = [clip for clip in target.clips if clip.key not in skipped]
    return Dataset.of(clips, target.scoring.regression, classifier.classes if classifier else ())


def _plan(experiment: Experiment, target: Target, dataset: Dataset) -> Plan:
    plan = (plan_test if experiment.classifier else plan_study)(dataset, target.scoring)
    if experiment.store and not experiment.refit and len(plan.scored_folds(dataset)) > 1:
        raise InputError(
            "--no-refit stores the one model that was scored, but cross-validation scores several; "
            "mark the test clips in a column called split, or drop --no-refit"
        )
    return plan


def _embed(experiment: Experiment, clips: Sequence[Clip], systems: Systems, output: Output) -> _Corpus:
    # 3. Embed and measure the clips, in one pass over their audio.
    jobs, kept = experiment.jobs, systems.with_vectors(clips, experiment.skip_bad)
    audio = (validate_audio if systems.needs_audio else probe_clips)(kept, experiment.skip_bad, jobs.count)
    untimed = [] if experiment.models else systems.embeddings
    embedded, landmarks, measurements = hear(audio, untimed, experiment.audit, output.scratch, jobs)
    if systems.needs_audio:
        audio.raise_or_skip(folder=output.files)
        kept = audio.clips
    elif audio.faults:
        log.info("the audio of %d clip(s) cannot be read, so the diagnostics leave it out", len(audio.faults))
    if experiment.models:
        embedded = [timed_pass(audio, embedding, output.scratch, jobs) for embedding in systems.embeddings]
    stored = [system for system, _ in systems.stored]
    ordered = [*stored, *embedded] if experiment.vectors else [embedded[0], *stored, *embedded[1:]]
    skipped = {clip.key for clip in clips} - {clip.key for clip in kept}
    return _Corpus(ordered, landmarks, measurements, skipped, audio if systems.needs_audio else None, systems.maker)


def _score(
    experiment: Experiment, target: Target, corpus: _Corpus, classifier: StoredClassifier | None, output: Output
) -> None:
    system, *rivals = corpus.systems
    dataset = with_duplicates(_dataset(target, classifier, corpus.skipped), system, corpus.landmarks)
    plan = _plan(experiment, target, dataset)  # again, now that the skipped clips and the duplicates are known

    # 4. Cross-validate. `fit` first embeds degraded audio, and `score` applies its classifier instead.
    warnings: list[Alert] = []
    degraded = sample = None
    if experiment.store and corpus.audio and corpus.maker and (experiment.augment or not experiment.vectors):
        degraded = DegradedCorpus(corpus.audio, dataset, corpus.maker, experiment, output.scratch)
        system = replace(system, copies=degraded.training_copies(system) if experiment.augment else None)
        sample = degraded.test_sample(system, plan.scored_rows(dataset))
    elif experiment.augment:
        lacking = "the model that made the vectors" if corpus.audio else "the audio"
        message = f"{lacking} is not at hand, so the classifier was trained without degraded copies"
        warnings.append(Alert("no_augmentation", f"{message}; --no-augment says that this is meant"))
    if classifier and experiment.classifier:
        trial = apply_classifier(classifier, dataset, plan, system, target.scoring)
        warnings += overlap_warnings(experiment.classifier, dataset.clips, corpus.landmarks)
        warnings += mismatch_warnings(classifier, corpus.measurements, trial)
    else:
        choices = experiment.choose_blocks, experiment.refit
        trial = cross_validate(dataset, plan, [system, *rivals], target.scoring, experiment.jobs.count, *choices)

    # 5. Diagnose.
    stored = "given" if classifier else "refitted" if experiment.refit else "scored" if experiment.store else None
    measurements = corpus.measurements if experiment.audit else None
    findings = diagnose(trial, Context(measurements, sample, sorted(corpus.skipped), stored, warnings))

    # 6. Write the report, and for `fit` the classifier.
    folder = output.files / target.folder
    folder.mkdir(exist_ok=True)
    home, threads = output.home / target.folder, experiment.jobs.count
    writers = [partial(write_findings, findings, folder, home, experiment.keep_columns, experiment.embed_audio)]
    writers += [partial(_store, findings, trial, corpus, degraded, folder, threads)] * experiment.store
    list(thread_map(operator.call, writers, threads))  # side by side, since figures are drawn on one core


def _store(
    findings: Findings, trial: Trial, corpus: _Corpus, degraded: DegradedCorpus | None, folder: Path, threads: int
) -> None:
    dataset, number = findings.dataset, findings.plan.scored_folds(findings.dataset)[0]
    outcome = trial.refitted or findings.outcomes[number]
    rows = np.flatnonzero(dataset.labelled) if trial.refitted else findings.plan.folds[number].outer.train
    clips = [dataset.clips[row] for row in rows.tolist()]
    audio = corpus.audio.of(clips) if corpus.audio else None
    degrader = degraded.degrader if degraded and outcome.augmented else None
    facts = describe_training_audio(audio, len(dataset.classes), degrader, threads) if audio else {}
    save_classifier(findings, outcome, rows, corpus.systems[0], facts, folder)
    write_training_clips(folder, clips, corpus.landmarks)
    if corpus.maker:
        copy_network(corpus.maker.extractor, folder)


def _depends_on(experiment: Experiment, targets: Sequence[Target], systems: Systems) -> Iterator[object]:
    """A change in any of these makes the output stale. Columns count only where they are used."""
    jobs = experiment.jobs if experiment.models else Jobs(1)  # they change only the speeds that `compare` measures
    # Data and vectors count by what they hold, below.
    yield replace(experiment, data=(), vectors=(), baseline=(), control=(), out=Destination(Path()), jobs=jobs)
    yield from [experiment.classifier, *systems.fingerprints()]
    yield from (Path(recording.audio.source) for recording in (*experiment.degrader.noises, *experiment.degrader.rooms))
    for target in targets:
        # For stored vectors, running every command of a wav.scp would take longer than scoring them.
        watched = [clip for clip in target.clips if systems.needs_audio or not clip.audio.is_command]
        yield [target.folder, target.scoring, audio_fingerprint(watched)]
        yield [clip for clip in target.clips if clip.audio.is_command]
        yield kept_columns(target.clips, experiment.keep_columns, ())
        yield [column_cells(target.clips, name, "--by") for name in target.scoring.by]
