"""`fit`: from labelled audio to a score, a report and a classifier."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from pyparaling.augment.multi_condition import Degrader
from pyparaling.base.errors import InputError
from pyparaling.base.jobs import Jobs
from pyparaling.base.stored import Json
from pyparaling.classify.classifier import ARRAYS_FILE, RECORD_FILE, StoredClassifier
from pyparaling.classify.dataset import Dataset
from pyparaling.classify.model import digits_for
from pyparaling.classify.results import CANDIDATE, Results
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.splitters import make_plan
from pyparaling.classify.study import Findings, Study, run_study
from pyparaling.classify.systems import System
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.corpora.columns import kept_columns
from pyparaling.corpora.validation import ValidatedAudio, validate_audio
from pyparaling.embed.extractor import Extractor, Runtime
from pyparaling.embed.models import KINDS_WITH_UNTRAINED, load_extractor
from pyparaling.nnet.folder import NETWORK_FILES
from pyparaling.report.files import REPORT_FILES, read_results, write_findings
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.extract import Extraction
from pyparaling.stages.predict import EXTRACTOR_FOLDER
from pyparaling.stages.robustness import DegradedCorpus, recordings_in
from pyparaling.stages.training_audio import describe_training_audio


@dataclass(frozen=True)
class FitSettings:
    blocks: tuple[str, ...]
    scoring: ScoreSettings
    runtime: Runtime  # of the controls
    controls: bool = True
    augment: bool = True
    noise: Path | None = None
    rirs: Path | None = None
    skip_bad: bool = False
    keep_columns: tuple[str, ...] = ()


def fit_corpus(
    clips: Sequence[Clip], extractor: Extractor, out: Destination, settings: FitSettings, jobs: Jobs
) -> Results:
    if not settings.augment and (settings.noise or settings.rirs):
        raise InputError("--noise and --rirs are for augmentation; drop them, or drop --no-augment")
    # The score must be that of the labels that `predict` gives.
    settings = replace(settings, scoring=replace(settings.scoring, decision="posterior"))
    degrader = Degrader(recordings_in(settings.noise, "--noise"), recordings_in(settings.rirs, "--rirs"))
    inputs = [audio_fingerprint(clips), kept_columns(clips, settings.keep_columns, ()), settings]
    inputs += [extractor.description, extractor.precision]
    inputs += [Path(recording.audio.source) for recording in (*degrader.noises, *degrader.rooms)]
    write = partial(_fit, clips, extractor, degrader, settings, jobs)
    cached_stage(out, "fit", inputs, write, [*REPORT_FILES, RECORD_FILE, ARRAYS_FILE])
    return read_results(out.path)


def _fit(
    clips: Sequence[Clip],
    extractor: Extractor,
    degrader: Degrader,
    settings: FitSettings,
    jobs: Jobs,
    output: Output,
) -> None:
    scoring = settings.scoring
    audio = validate_audio(clips, settings.skip_bad, jobs.count, decode=settings.skip_bad)
    audio.raise_or_skip(folder=output.files)
    dataset = Dataset.of(audio.clips, scoring.regression)
    scored_rows = make_plan(dataset, scoring).scored_rows(dataset)  # which refuses unsound splits before any work

    extraction = Extraction(extractor, settings.blocks, output, jobs)
    system = extraction.of_clips(audio, Path(extractor.description["name"]).name, "embedding")
    degraded = DegradedCorpus(audio, dataset, extraction, degrader, scoring.seed)
    system = replace(system, role=CANDIDATE, copies=degraded.training_copies(system) if settings.augment else None)
    systems = [system, *(_controls(extraction, audio, settings.runtime) if settings.controls else ())]
    sample = degraded.test_sample(system, scored_rows)

    study = Study(dataset, systems, scoring, refit=True, degraded=sample, skipped=sorted(audio.faults))
    findings = run_study(study, jobs.count)
    write_findings(findings, output.files, settings.keep_columns)

    assert findings.refitted and findings.refitted.model
    augmented = bool(findings.refitted.augmented)
    record = _record(findings, system, audio) | {"C": findings.refitted.C, "augmented": augmented}
    record |= describe_training_audio(audio, jobs.count, degraded.some_copies if augmented else None)
    StoredClassifier(record, findings.refitted.model).save(output.files)
    _copy_own_network(extractor.description["name"], output.files / EXTRACTOR_FOLDER)


def _controls(extraction: Extraction, audio: ValidatedAudio, runtime: Runtime) -> list[System]:
    model, controls = extraction.extractor.description, []
    if model["kind"] in KINDS_WITH_UNTRAINED:
        untrained = replace(extraction, extractor=load_extractor(f"untrained:{model['name']}", runtime))
        controls.append(untrained.of_clips(audio, "untrained network", "embedding with the untrained network"))
    if model["kind"] != "fbank":
        fbank = load_extractor("fbank", runtime)
        filter_banks = replace(extraction, extractor=fbank, blocks=fbank.recommended)
        controls.append(filter_banks.of_clips(audio, "filter banks", "pooling filter banks"))
    return controls


def _record(findings: Findings, system: System, audio: ValidatedAudio) -> Json:
    dataset, results = findings.dataset, findings.results
    record = {
        "classes": list(dataset.classes),
        "blocks": list(system.widths),
        "extractor": system.model,
        "clip_seconds": float(np.median([info.seconds for info in audio.infos])),
        "metric": results.metric,
        "score": results.score,
        "speaker_independent": results.speaker_independent,
        "synthetic": results.synthetic,
    }
    return record if dataset.classes else record | {"digits": digits_for(dataset.targets[dataset.labelled])}


def _copy_own_network(name: str, folder: Path) -> None:
    """The classifier then works without the user's model folder, and can be copied alone."""
    if Path(name).is_absolute():
        folder.mkdir()
        for file in NETWORK_FILES:
            shutil.copyfile(Path(name) / file, folder / file)
