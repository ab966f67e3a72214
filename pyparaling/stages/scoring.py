"""The scoring pipeline of `fit`, `evaluate`, `study`, `compare` and `score`.

`run_experiment` takes six steps: load, plan, embed, cross-validate, diagnose, write. A target is one column of labels,
and a system is one source of vectors. All targets share the first three steps, and each gets the last three alone.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyparaling.classifier import testing
from pyparaling.classifier.saving import copy_network, describe_training_audio, save_classifier
from pyparaling.classifier.stored import CLASSIFIER_FILES, StoredClassifier
from pyparaling.classifier.training_set import find_learned, write_training_clips
from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.columns import column_cells, kept_columns
from pyparaling.data.validation import ValidatedAudio, probe_clips, validate_audio
from pyparaling.diagnostics.findings import Findings, diagnose
from pyparaling.diagnostics.measurements import MeasuresByClip
from pyparaling.features.landmarks import Landmarks
from pyparaling.report.files import REPORT_FILES, read_results, write_findings
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError, log
from pyparaling.runtime.jobs import Jobs
from pyparaling.scoring.adaptation import Start
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.duplicates import with_duplicates
from pyparaling.scoring.plan import Plan, plan_test, without_learned
from pyparaling.scoring.results import Alert, Results
from pyparaling.scoring.study import Trial, check_settings, cross_validate, plan_study
from pyparaling.scoring.systems import System
from pyparaling.stages.audio_pass import DegradedCorpus, hear, timed_pass
from pyparaling.stages.experiment import Embedding, Experiment, Systems, Target, all_clips, load_targets, open_systems


class _Embedded(NamedTuple):
    """What step 3 gives all targets."""

    systems: list[System]  # the first gives the classifier
    landmarks: dict[str, Landmarks]  # fingerprints of the sound, by which copies of a recording are found
    measurements: MeasuresByClip  # of the recordings and the voices, for the diagnostics
    skipped: set[str]  # the keys of clips that cannot be used
    audio: ValidatedAudio | None  # None if the experiment needs only stored vectors
    maker: Embedding | None  # the extractor behind the first system, if it is at hand


def run_experiment(experiment: Experiment) -> dict[Path, Results]:
    """The results, by the folder of each target."""
    # 1. Load the labels and the systems, and the classifier that `score` tests or that `fit --init` adapts.
    classifier, start = (
        StoredClassifier.load(folder) if folder else None for folder in (experiment.classifier, experiment.init)
    )
    scoring = testing.settings_for(classifier, experiment.scoring) if classifier else experiment.scoring
    targets = load_targets(experiment.data, experiment.reading, scoring, classifier)
    systems = open_systems(experiment, all_clips(targets), classifier or start)

    # 2. Plan the folds, only to refuse unsound settings before any work. Step 4 plans them for the clips that remain.
    for target in targets:
        if start:
            testing.check_start(start, target.scoring)
        _plan(experiment, target, classifier or start)

    def work(output: Output) -> None:  # not called if OUT is up to date
        # 3. Embed and measure the clips, in one pass over their audio.
        embedded = _embed(experiment, all_clips(targets), systems, output)
        for target in targets:
            # 4. Cross-validate, with duplicates kept in one fold. `score` applies its classifier instead.
            dataset, plan = _plan(experiment, target, classifier or start, embedded)
            degraded = _degraded(experiment, dataset, embedded, output.scratch)
            if classifier:
                trial = _test(target, dataset, plan, embedded, classifier)
            else:
                trial = _cross_validate(experiment, target, dataset, plan, embedded, degraded, start)

            # 5. Diagnose: the scores with their intervals, the audit and the warnings.
            measurements = embedded.measurements if experiment.audit else None
            findings = diagnose(trial, measurements, sorted(embedded.skipped), target.name)

            # 6. Write the report, and meanwhile, for `fit`, the classifier. The folder is later moved to its home.
            folder, home = output.files / target.folder, output.home / target.folder
            contents = experiment.keep_columns, experiment.embed_audio
            folder.mkdir(exist_ok=True)
            with ThreadPoolExecutor(1) as pool:
                report = pool.submit(write_findings, findings, folder, home, *contents)
                if experiment.store:
                    _store(experiment, target, findings, trial, embedded, degraded, folder)
                report.result()

    files = [*REPORT_FILES, *CLASSIFIER_FILES] if experiment.store else REPORT_FILES
    writes = [Path(target.folder, name).as_posix() for target in targets for name in files]
    cached_stage(experiment.out, experiment.stage, _depends_on(experiment, targets, systems), work, writes)
    folders = (experiment.out.path / target.folder for target in targets)
    return {folder: read_results(folder) for folder in folders}


def _plan(
    experiment: Experiment, target: Target, stored: StoredClassifier | None, embedded: _Embedded | None = None
) -> tuple[Dataset, Plan]:
    """`stored` is the classifier to test or to adapt. Before step 3, nothing is known of the clips' sound."""
    scoring, classes = target.scoring, stored.classes if stored and experiment.classifier else ()
    dataset_of = partial(
        Dataset.of, regression=scoring.regression, classes=classes, same_speakers=scoring.same_speakers
    )
    dataset = dataset_of([clip for clip in target.clips if not embedded or clip.key not in embedded.skipped])
    learned = find_learned(stored, dataset.clips, embedded.landmarks if embedded else {}) if stored else None
    if learned and learned.clips:
        dataset = replace(dataset_of(without_learned(dataset.clips, learned)), is_diarised=dataset.is_diarised)
    if embedded:
        dataset = with_duplicates(dataset, embedded.systems[0], embedded.landmarks)
    if learned and experiment.classifier:
        check_settings(dataset, scoring)
        return dataset, plan_test(dataset, learned)
    plan = plan_study(dataset, scoring, learned)
    if experiment.refit is False and len(plan.scored_folds(dataset)) > 1:
        raise InputError(
            "--no-refit stores the one model that was scored, but cross-validation scores several; "
            "mark the test clips in a column called split, or drop --no-refit"
        )
    return dataset, plan


def _embed(experiment: Experiment, clips: Sequence[Clip], systems: Systems, output: Output) -> _Embedded:
    jobs, kept = experiment.jobs, systems.with_vectors(clips, experiment.skip_bad)
    audio = (validate_audio if systems.needs_audio else probe_clips)(kept, experiment.skip_bad, jobs.count)
    embeddings = [] if experiment.is_timed else systems.embeddings  # `compare` times each in a pass of its own
    embedded, landmarks, measurements = hear(audio, embeddings, experiment.audit, output.scratch, jobs)
    if systems.needs_audio:
        audio.raise_or_skip(folder=output.files)
        kept = audio.clips
    elif audio.faults:
        log.info("the audio of %d clip(s) cannot be read, so the diagnostics leave it out", len(audio.faults))
    if experiment.is_timed:
        embedded = [timed_pass(audio, embedding, output.scratch, jobs) for embedding in systems.embeddings]
    # The experiment's own system comes first, then stored baselines, and last the controls.
    stored = [system for system, _ in systems.stored]
    ordered = [*stored, *embedded] if experiment.vectors else [embedded[0], *stored, *embedded[1:]]
    skipped = {clip.key for clip in clips} - {clip.key for clip in kept}
    return _Embedded(ordered, landmarks, measurements, skipped, audio if systems.needs_audio else None, systems.maker)


def _degraded(experiment: Experiment, dataset: Dataset, embedded: _Embedded, scratch: Path) -> DegradedCorpus | None:
    """Only `fit` degrades audio. With stored vectors and --no-augment, it embeds nothing at all."""
    is_wanted = experiment.store and (experiment.augment or not experiment.vectors)
    if is_wanted and embedded.audio and embedded.maker:
        return DegradedCorpus(embedded.audio, dataset, embedded.maker, experiment, scratch)
    return None


def _cross_validate(
    experiment: Experiment,
    target: Target,
    dataset: Dataset,
    plan: Plan,
    embedded: _Embedded,
    degraded: DegradedCorpus | None,
    start: StoredClassifier | None,
) -> Trial:
    systems, jobs = list(embedded.systems), experiment.jobs.count
    refit = experiment.store and (not plan.tests_a_split if experiment.refit is None else experiment.refit)
    if degraded and experiment.augment:
        systems[0] = replace(systems[0], copies=degraded.training_copies(systems[0]))
    if start:
        systems[0] = replace(systems[0], start=Start(start.name, start.model, start.classes))
    trial = cross_validate(dataset, plan, systems, target.scoring, jobs, experiment.choose_blocks, refit)
    warnings = list(testing.start_warnings(start, dataset)) if start else []
    if degraded:
        trial = replace(trial, degraded=degraded.test_sample(systems[0], plan.scored_rows(dataset)))
    elif experiment.augment:
        lacking = "the model that made the vectors" if embedded.audio else "the audio"
        message = f"{lacking} is not at hand, so the classifier was trained without degraded copies"
        warnings.append(Alert("no_augmentation", f"{message}; --no-augment says that this is meant"))
    stored_model = ("refitted" if refit else "scored") if experiment.store else None
    return replace(trial, warnings=warnings, stored_model=stored_model)


def _test(target: Target, dataset: Dataset, plan: Plan, embedded: _Embedded, classifier: StoredClassifier) -> Trial:
    trial = testing.apply_classifier(classifier, dataset, plan, embedded.systems[0], target.scoring)
    return replace(trial, warnings=list(testing.mismatch_warnings(classifier, embedded.measurements, trial)))


def _store(
    experiment: Experiment,
    target: Target,
    findings: Findings,
    trial: Trial,
    embedded: _Embedded,
    degraded: DegradedCorpus | None,
    folder: Path,
) -> None:
    dataset, number = findings.dataset, findings.plan.scored_folds(findings.dataset)[0]
    outcome = trial.refitted or findings.outcomes[number]
    rows = np.flatnonzero(dataset.labelled) if trial.refitted else findings.plan.folds[number].outer.train
    clips = [dataset.clips[row] for row in rows.tolist()]
    audio = embedded.audio.of(clips) if embedded.audio else None
    degrader = degraded.degrader if degraded and outcome.augmented else None
    facts = describe_training_audio(audio, len(dataset.classes), degrader, experiment.jobs.count) if audio else {}
    save_classifier(findings, outcome, rows, embedded.systems[0], {"target": target.name, **facts}, folder)
    write_training_clips(folder, clips, embedded.landmarks, experiment.init)
    if embedded.maker:
        copy_network(embedded.maker.extractor, folder)


def _depends_on(experiment: Experiment, targets: Sequence[Target], systems: Systems) -> Iterator[object]:
    """A change in any of these makes the output stale. Columns count only where they are used."""
    jobs = experiment.jobs if experiment.is_timed else Jobs(1)  # they change only the speeds that `compare` measures
    # Data and vectors count by what they hold, below.
    yield replace(experiment, data=(), vectors=(), baseline=(), control=(), out=Destination(Path()), jobs=jobs)
    yield from [experiment.classifier, experiment.init, *systems.fingerprints()]
    yield from experiment.degrader.files
    for target in targets:
        # For stored vectors, running every command of a wav.scp would take longer than scoring them.
        watched = [clip for clip in target.clips if systems.needs_audio or not clip.audio.is_command]
        yield [target.name, target.scoring, audio_fingerprint(watched)]
        yield [clip if clip.audio.is_command else clip.row for clip in target.clips]
        yield kept_columns(target.clips, experiment.keep_columns, ())
        yield [column_cells(target.clips, name, "--by") for name in target.scoring.by]
