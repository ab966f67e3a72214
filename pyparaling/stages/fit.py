"""`fit`: from labelled audio to a score, a report and a classifier, for each of one or more targets."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from pyparaling.augment.multi_condition import Degrader
from pyparaling.classifier.audio_profile import describe_training_audio
from pyparaling.classifier.predict import EXTRACTOR_FOLDER
from pyparaling.classifier.stored import (
    CLASSIFIER_ARRAYS,
    CLASSIFIER_FILE,
    TRAINING_FILE,
    StoredClassifier,
    write_training_clips,
)
from pyparaling.data.clips import audio_fingerprint
from pyparaling.data.validation import ValidatedAudio
from pyparaling.diagnostics.findings import Findings
from pyparaling.diagnostics.measurements import Measurements
from pyparaling.embed.models import without_folders
from pyparaling.features.landmarks import Landmarks
from pyparaling.io.stored import Json, write_json
from pyparaling.nnet.stored import NETWORK_FILE, WEIGHTS_FILE, open_network
from pyparaling.report.files import REPORT_FILES, ReportSettings, read_results, write_findings
from pyparaling.runtime.arrays import Ints
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import Jobs
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.model import digits_for
from pyparaling.scoring.results import Results
from pyparaling.scoring.splitters import Plan
from pyparaling.scoring.study import Study, plan_study, run_study
from pyparaling.stages.evaluate import used_columns
from pyparaling.stages.fit_inputs import Extracted, Inputs
from pyparaling.stages.measure import landmarks_of, measure_corpus
from pyparaling.stages.recordings import recordings_in
from pyparaling.stages.robustness import DegradedCorpus
from pyparaling.stages.targets import Target


@dataclass(frozen=True)
class FitSettings:
    report: ReportSettings
    controls: bool = True
    augment: bool = True
    noise: Path | None = None
    rirs: Path | None = None
    refit: bool = True
    skip_bad: bool = False


def fit_targets(
    targets: Sequence[Target], inputs: Inputs, out: Destination, settings: FitSettings, jobs: Jobs
) -> list[Results]:
    if not settings.augment and (settings.noise or settings.rirs):
        raise InputError("--noise and --rirs are for augmentation; drop them, or drop --no-augment")
    degrader = Degrader(recordings_in(settings.noise, "--noise"), recordings_in(settings.rirs, "--rirs"))
    depends_on = [settings, *inputs.fingerprints()]
    depends_on += [Path(recording.audio.source) for recording in (*degrader.noises, *degrader.rooms)]
    for target in targets:
        _plan(target, Dataset.of(target.clips, target.scoring.regression), settings)
        depends_on += [target.folder, target.scoring, audio_fingerprint(target.clips)]
        depends_on += used_columns(target.clips, target.scoring, settings.report)
    files = [*REPORT_FILES, CLASSIFIER_FILE, CLASSIFIER_ARRAYS, TRAINING_FILE]
    writes = [Path(target.folder, name).as_posix() for target in targets for name in files]
    cached_stage(out, "fit", depends_on, partial(_fit, targets, inputs, degrader, settings, jobs), writes)
    return [read_results(out.path / target.folder) for target in targets]


def _plan(target: Target, dataset: Dataset, settings: FitSettings) -> Plan:
    plan = plan_study(dataset, target.scoring)
    if not settings.refit and len(_scored_folds(plan, dataset)) > 1:
        raise InputError(
            "--no-refit stores the one model that was scored, but cross-validation scores several; "
            "mark the test clips in a column called split, or drop --no-refit"
        )
    return plan


def _scored_folds(plan: Plan, dataset: Dataset) -> list[int]:
    return [number for number, fold in enumerate(plan.folds) if dataset.labelled[fold.outer.test].any()]


def _fit(
    targets: Sequence[Target], inputs: Inputs, degrader: Degrader, settings: FitSettings, jobs: Jobs, output: Output
) -> None:
    extracted = inputs.extract(output, jobs, settings.skip_bad, settings.controls, settings.augment)
    measurements = measure_corpus(extracted.clips, jobs.count) if settings.report.audit else None
    landmarks = landmarks_of(extracted.clips, jobs.count)
    for target in targets:
        folder = output.files / target.folder
        folder.mkdir(exist_ok=True)
        findings, degraded = _study(target, extracted, measurements, landmarks, degrader, settings, jobs)
        write_findings(findings, folder, output.home / target.folder, settings.report)
        _store(findings, extracted, degraded, landmarks, folder, jobs)


def _study(
    target: Target,
    extracted: Extracted,
    measurements: Measurements | None,
    landmarks: Mapping[str, Landmarks],
    degrader: Degrader,
    settings: FitSettings,
    jobs: Jobs,
) -> tuple[Findings, DegradedCorpus | None]:
    skipped = set(extracted.skipped)
    dataset = Dataset.of([clip for clip in target.clips if clip.key not in skipped], target.scoring.regression)
    (system, *others), degraded, sample = extracted.systems, None, None
    if extracted.audio and extracted.extraction:
        audio = extracted.audio.of(dataset.clips)
        degraded = DegradedCorpus(audio, dataset, extracted.extraction, degrader, target.scoring.seed)
        if settings.augment:
            system = replace(system, copies=degraded.training_copies(system))
        sample = degraded.test_sample(system, _plan(target, dataset, settings).scored_rows(dataset))
    study = Study(dataset, [system, *others], target.scoring, refit=settings.refit, degraded=sample)
    findings = run_study(
        replace(study, skipped=extracted.skipped, measurements=measurements, landmarks=landmarks), jobs.count
    )
    results = replace(findings.results, stored_model="refitted" if settings.refit else "scored")
    return replace(findings, results=replace(results, warnings=[*results.warnings, *extracted.warnings])), degraded


def _store(
    findings: Findings,
    extracted: Extracted,
    degraded: DegradedCorpus | None,
    landmarks: Mapping[str, Landmarks],
    folder: Path,
    jobs: Jobs,
) -> None:
    dataset, system = findings.dataset, extracted.systems[0]
    outcome = findings.refitted
    rows: Ints = np.flatnonzero(dataset.labelled)
    if outcome is None:
        (number,) = _scored_folds(findings.plan, dataset)
        outcome, rows = findings.outcomes[number], findings.plan.folds[number].outer.train
    assert outcome.model
    clips, augmented = [dataset.clips[row] for row in rows.tolist()], bool(outcome.augmented)
    audio = extracted.audio.of(clips) if extracted.audio else None
    record = _record(findings, audio) | {"blocks": list(system.widths), "extractor": _deployed(system.model)}
    record |= {"C": outcome.C, "augmented": augmented}
    if not dataset.classes:
        record["label_range"] = [float(dataset.targets[rows].min()), float(dataset.targets[rows].max())]
    if audio:
        record |= describe_training_audio(audio, jobs.count, degraded.some_copies if degraded and augmented else None)
    StoredClassifier(record, outcome.model).save(folder)
    write_training_clips(folder, clips, landmarks)
    if extracted.network:
        _copy_network(extracted.network, folder / EXTRACTOR_FOLDER)


def _record(findings: Findings, audio: ValidatedAudio | None) -> Json:
    dataset, results = findings.dataset, findings.results
    record = {
        "classes": list(dataset.classes),
        "clip_seconds": float(np.median([info.seconds for info in audio.infos])) if audio else None,
        "scale": results.settings["scale"],
        "metric": results.metric,
        "score": results.score,
        "speaker_independent": results.speaker_independent,
        "synthetic": results.synthetic,
    }
    return record if dataset.classes else record | {"digits": digits_for(dataset.targets[dataset.labelled])}


def _deployed(model: Json) -> Json:
    """The classifier's files leave this machine, and a path may name a person or a study."""
    if "fingerprint" not in model:
        return model | {"name": Path(model["name"]).name}
    short: Json = without_folders(model)
    return short if short == model else short | {"local": True}


def _copy_network(source: Path, folder: Path) -> None:
    """The classifier then works without the user's model folder, and can be copied alone."""
    folder.mkdir()
    shutil.copyfile(source / WEIGHTS_FILE, folder / WEIGHTS_FILE)
    write_json(folder / NETWORK_FILE, without_folders(open_network(source).record))
