"""The scoring pipeline of `fit`, `evaluate`, `study`, `compare` and `score`.

`run_experiment` takes six steps: load, plan, embed, cross-validate, diagnose, write. A target is one column of labels,
and a system is one source of vectors. All targets share the first three steps, and each gets the last three alone.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyparaling.classifier.applying import apply_classifier, joined_members, mismatch_warnings, settings_for
from pyparaling.classifier.saving import (
    all_hold_speech,
    copy_network,
    describe_calm_speech,
    describe_training_audio,
    save_classifier,
)
from pyparaling.classifier.starts import check_start, start_warnings
from pyparaling.classifier.stored import CLASSIFIER_FILES, StoredClassifier
from pyparaling.classifier.training_set import find_learned, write_training_clips
from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.columns import column_cells, kept_columns
from pyparaling.data.units import unit_cells
from pyparaling.data.validation import ValidatedAudio, probe_clips, validate_audio
from pyparaling.diagnostics.findings import Findings, diagnose
from pyparaling.diagnostics.measurements import MeasuresByClip
from pyparaling.features.landmarks import Landmarks
from pyparaling.report.files import REPORT_FILES, read_results, write_findings
from pyparaling.runtime.cache import Output, cached_stage
from pyparaling.runtime.errors import InputError, listed, log
from pyparaling.scoring.adaptation import Start
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.duplicates import with_duplicates
from pyparaling.scoring.plan import Plan, plan_of, plan_test, without_learned
from pyparaling.scoring.results import CANDIDATE, Alert, Results
from pyparaling.scoring.study import Study, check_settings, cross_validate, plan_study
from pyparaling.scoring.systems import System
from pyparaling.stages.audio_pass import DegradedCorpus, hear, timed_pass
from pyparaling.stages.enrolling import enrolment_of, without_enrolled
from pyparaling.stages.experiment import Experiment, Target, all_clips, load_targets
from pyparaling.stages.systems import NamedExtractor, Systems, load_extractors, open_systems

_REPORTING = ("evaluate", "study", "compare", "score", "test")  # stages that write only a report, and may replace one


@dataclass(frozen=True)
class Embedded:
    """What step 3 gives all targets."""

    systems: list[System]  # the candidates come first
    landmarks: Mapping[str, Landmarks] = field(default_factory=dict)  # by which copies of a recording are found
    measurements: MeasuresByClip = field(default_factory=dict)  # of the recordings and the voices, for the diagnostics
    skipped: Collection[str] = ()  # the keys of clips that cannot be used
    audio: ValidatedAudio | None = None  # None if the experiment needs only stored vectors
    makers: Mapping[str, NamedExtractor] = field(default_factory=dict)  # by system, to embed degraded audio


class Scored(NamedTuple):
    """What steps 4 and 5 give for one target."""

    findings: Findings
    study: Study
    degraded: Mapping[str, DegradedCorpus]  # by system


def run_experiment(experiment: Experiment) -> dict[Path, Results]:
    """The results, by the folder of each target."""
    # 1. Load the labels and the systems, and the classifier that `score` tests or that `fit --init` adapts.
    stored = StoredClassifier.load(experiment.stored_folder) if experiment.stored_folder else None
    tested = stored if experiment.command == "score" else None
    scoring = settings_for(tested, experiment.scoring) if tested else experiment.scoring
    extractors = load_extractors(experiment, stored)  # first, because reading large DATA takes long
    targets = without_enrolled(experiment, load_targets(experiment.data, experiment.reading, scoring, tested), tested)
    systems = open_systems(experiment, extractors, all_clips(targets), stored)

    # 2. Plan the folds, only to refuse unsound settings before any work. Step 4 plans them for the clips that remain.
    for target in targets:
        plan_target(experiment, target, stored)

    def work(output: Output) -> None:  # not called if OUT is up to date
        # 3. Embed and measure the clips, in one pass over their audio.
        embedded = embed_clips(experiment, all_clips(targets), systems, output)
        for target in targets:
            # 4 and 5. Cross-validate, or for `score` apply its classifier. Then diagnose.
            scored = score_target(experiment, target, embedded, output.scratch, stored)

            # 6. Write the report, and meanwhile, for `fit`, the classifier. The folder is later moved to its home.
            folder, home = output.files / target.folder, output.home / target.folder
            contents = experiment.report.keep_columns, experiment.report.embed_audio
            folder.mkdir(exist_ok=True)
            with ThreadPoolExecutor(1) as pool:
                report = pool.submit(write_findings, scored.findings, folder, home, *contents)
                if experiment.command == "fit":
                    _store(experiment, target, scored, embedded, folder)
                report.result()

    files, alike = (
        ([*REPORT_FILES, *CLASSIFIER_FILES], ()) if experiment.command == "fit" else (REPORT_FILES, _REPORTING)
    )
    writes = [Path(target.folder, name).as_posix() for target in targets for name in files]
    cached_stage(
        experiment.destination, experiment.command, inputs_of(experiment, targets, systems), work, writes, alike
    )
    return {folder: read_results(folder) for folder in (experiment.out / target.folder for target in targets)}


def plan_target(
    experiment: Experiment, target: Target, stored: StoredClassifier | None = None, embedded: Embedded | None = None
) -> tuple[Dataset, Plan]:
    """`stored` is the classifier to test or to adapt. Before step 3, nothing is known of the clips' sound."""
    scoring, tested = target.scoring, stored if experiment.command == "score" else None
    if stored and not tested:
        check_start(stored, scoring)
    classes = tested.classes if tested else ()
    dataset_of = partial(
        Dataset.of,
        regression=scoring.regression,
        classes=classes,
        same_speakers=scoring.same_speakers,
        unit=scoring.unit,
    )
    dataset = dataset_of([clip for clip in target.clips if not embedded or clip.key not in embedded.skipped])
    learned = find_learned(stored, dataset.clips, embedded.landmarks if embedded else {}) if stored else None
    if learned and learned.clips:
        dataset = replace(dataset_of(without_learned(dataset.clips, learned)), is_diarised=dataset.is_diarised)
    if embedded:
        dataset = with_duplicates(dataset, embedded.systems[0], embedded.landmarks)
    if learned and tested:
        check_settings(dataset, scoring)
        return dataset, plan_test(dataset, learned)
    plan = plan_of(dataset, target.division(dataset)) if target.division else plan_study(dataset, scoring, learned)
    if experiment.fitting.refit is False and len(plan.scored_folds(dataset)) > 1:
        raise InputError(
            "--no-refit stores the one model that was scored, but cross-validation scores several; "
            "mark the test clips in a column called split, or drop --no-refit"
        )
    return dataset, plan


def embed_clips(experiment: Experiment, clips: Sequence[Clip], systems: Systems, output: Output) -> Embedded:
    jobs, skip_bad, is_timed = experiment.jobs, experiment.run.skip_bad, experiment.command == "compare"
    kept = systems.with_vectors(clips, skip_bad)
    audio = (validate_audio if systems.needs_audio else probe_clips)(kept, skip_bad, jobs.count)
    extractors = [] if is_timed else systems.extractors  # each is timed in a pass of its own
    embedded, landmarks, measurements = hear(audio, extractors, experiment.report.audit, output.scratch, jobs)
    if systems.needs_audio:
        audio.raise_or_skip(folder=output.files)
        kept = audio.clips
    elif audio.faults:
        log.info("the audio of %d clip(s) cannot be read, so the diagnostics leave it out", len(audio.faults))
    if is_timed:
        embedded = [timed_pass(audio, named, output.scratch, jobs) for named in systems.extractors]
    stored = [system for system, _ in systems.stored]
    ordered = [*stored, *embedded]
    if not experiment.systems.vectors:  # its own models come first, then stored vectors, and last its controls
        own = len(systems.makers) or len(embedded)
        ordered = [*embedded[:own], *stored, *embedded[own:]]
    skipped = {clip.key for clip in clips} - {clip.key for clip in kept}
    return Embedded(ordered, landmarks, measurements, skipped, audio if systems.needs_audio else None, systems.makers)


def score_target(
    experiment: Experiment, target: Target, embedded: Embedded, scratch: Path, stored: StoredClassifier | None = None
) -> Scored:
    """Duplicates share a fold. The findings have the scores with their intervals, the audit and the warnings."""
    (dataset, plan), degraded = plan_target(experiment, target, stored, embedded), {}
    for system in embedded.systems:
        # With stored vectors and without copies, `fit` embeds nothing at all.
        embeds = experiment.command == "fit" and not experiment.systems.vectors
        maker = embedded.makers.get(system.name)
        if maker and embedded.audio and (embeds or target.conditions or _augments(experiment, system)):
            degraded[system.name] = DegradedCorpus(embedded.audio, dataset, maker, experiment, scratch)
    if stored and experiment.command == "score":
        joined = joined_members(stored.name, embedded.systems[: len(stored.members)])
        study = apply_classifier(
            stored, dataset, plan, joined, target.scoring, enrolment_of(experiment, target, stored)
        )
        study = replace(study, warnings=list(mismatch_warnings(stored, embedded.measurements, study)))
    else:
        study = _cross_validate(experiment, target, dataset, plan, embedded, degraded, stored)
    measurements = embedded.measurements if experiment.report.audit else None
    return Scored(diagnose(study, measurements, sorted(embedded.skipped), target.name), study, degraded)


def _augments(experiment: Experiment, system: System) -> bool:
    """On average, degraded copies gain nothing with a robust network. They spoil Praat's measures."""
    fitting = experiment.fitting
    if experiment.command != "fit" or fitting.augment is not None:
        return bool(fitting.augment)
    return bool(fitting.noise or fitting.rirs) or system.model["kind"] not in ("robust", "praat")


def _cross_validate(
    experiment: Experiment,
    target: Target,
    dataset: Dataset,
    plan: Plan,
    embedded: Embedded,
    degraded: Mapping[str, DegradedCorpus],
    start: StoredClassifier | None,
) -> Study:
    systems, stores, asked = list(embedded.systems), experiment.command == "fit", experiment.fitting.refit
    refit = stores and (not plan.tests_a_split if asked is None else asked)
    warnings, plain = list(start_warnings(start, dataset)) if start else [], list[str]()
    for number, system in enumerate(systems):
        if system.role == CANDIDATE and _augments(experiment, system):
            copies = degraded[system.name].training_copies(system) if system.name in degraded else None
            systems[number], plain = replace(system, copies=copies), plain + [system.name] * (copies is None)
    if plain:
        lacking = "the model that made the vectors" if embedded.audio else "the audio"
        message = f"{lacking} is not at hand, so the classifier of {listed(plain)} was trained without degraded copies"
        warnings.append(Alert("no_augmentation", f"{message}; --no-augment says that this is meant"))
    if start:
        systems[0] = replace(systems[0], start=Start(start.name, start.heads[0], start.classes))
    choose_blocks, threads = experiment.command == "study", experiment.jobs.count
    fuses = experiment.command != "compare"
    study = cross_validate(dataset, plan, systems, target.scoring, threads, choose_blocks, refit, fuses)
    used = {part.system for outcome in study.scorer.of_scored_folds(study.outcomes) for part in outcome.parts}
    rows, samples = plan.scored_rows(dataset), {}
    for system in (own for own in systems if own.name in used and used <= degraded.keys()):
        corpus, conditions = degraded[system.name], target.conditions
        samples[system.name] = corpus.under(conditions, rows) if conditions else corpus.test_sample(system, rows)
    stored_model = ("refitted" if refit else "scored") if stores else None
    return replace(study, degraded=samples, warnings=warnings, stored_model=stored_model)


def _store(experiment: Experiment, target: Target, scored: Scored, embedded: Embedded, folder: Path) -> None:
    findings, study, degraded = scored
    dataset, outcome, fold = findings.dataset, study.stored, study.scorer.of_scored_folds(findings.plan.folds)[0]
    assert outcome
    rows = np.flatnonzero(dataset.labelled) if study.refitted else fold.outer.train
    clips = [dataset.clips[row] for row in rows.tolist()]
    audio = embedded.audio.of(clips) if embedded.audio else None
    degrader = next((degraded[own.system].degrader for own in outcome.parts if own.augmented), None)
    facts = describe_training_audio(audio, len(dataset.classes), degrader, experiment.jobs.count) if audio else {}
    if facts.get("vad") and findings.results.submission and findings.results.scored_on != "test":
        (submitted,) = findings.plan.submitted_folds(dataset).values()
        facts["vad"] = all_hold_speech([dataset.clips[row] for row in submitted.tolist()], experiment.jobs.count)
    candidates = [system for system in embedded.systems if system.role == CANDIDATE]
    facts |= describe_calm_speech(dataset, outcome, study.refitted_fold or fold, candidates)
    classifier = save_classifier(findings, outcome, rows, candidates, {"target": target.name, **facts}, folder)
    write_training_clips(folder, clips, embedded.landmarks, experiment.stored_folder)
    for part, member in zip(outcome.parts, classifier.members, strict=True):
        if maker := embedded.makers.get(part.system):
            copy_network(maker.extractor, member.extractor_folder)


def inputs_of(experiment: Experiment, targets: Sequence[Target], systems: Systems) -> Iterator[object]:
    """A change in any of these makes the output stale. Columns count only where they are used."""
    # Data and vectors count by what they hold, below. The jobs change only the speeds that `compare` measures.
    run = replace(experiment.run, force=False, nj=experiment.jobs.count if experiment.command == "compare" else 1)
    own = replace(experiment.systems, vectors=(), baseline=(), control=(), enrol=())
    yield replace(experiment, data=(), out=Path(), systems=own, run=run)
    yield from [experiment.stored_folder, *systems.fingerprints(), audio_fingerprint(experiment.calm)]
    yield from experiment.degrader.files
    for target in targets:
        # For stored vectors, running every command of a wav.scp would take longer than scoring them.
        watched = [clip for clip in target.clips if systems.needs_audio or not clip.audio.is_command]
        yield [target.name, target.scoring, audio_fingerprint(watched)]
        yield [clip if clip.audio.is_command else clip.row for clip in target.clips]
        yield [clip.ratings for clip in target.clips if clip.ratings]
        yield kept_columns(target.clips, experiment.report.keep_columns, ())
        yield [column_cells(target.clips, name, "--by") for name in target.scoring.by]
        yield unit_cells(target.clips, target.scoring.unit) if target.scoring.unit else None
