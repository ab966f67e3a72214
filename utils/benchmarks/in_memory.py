"""The steps of the scoring pipeline without its files, for benchmarks and tests that run many studies."""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyparaling.api.fit import experiment_of
from pyparaling.data.validation import validate_audio
from pyparaling.diagnostics.findings import diagnose
from pyparaling.runtime.jobs import Jobs
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.duplicates import with_duplicates
from pyparaling.scoring.scorer import DegradedSample
from pyparaling.scoring.study import cross_validate, plan_study
from pyparaling.settings.scoring import ScoreSettings
from pyparaling.stages.audio_pass import DegradedCorpus, hear


@dataclass(frozen=True)
class Study:
    dataset: Dataset
    systems: list
    settings: ScoreSettings
    choose_blocks: bool = False
    refit: bool = False
    fuses: bool = True
    degraded: DegradedSample | None = None
    measurements: dict | None = field(default_factory=dict)


def trial_of(study, threads):
    dataset = with_duplicates(
        replace(study.dataset, same_speakers=study.settings.same_speakers, unit=study.settings.unit),
        study.systems[0],
        {},
    )
    plan = plan_study(dataset, study.settings)
    return cross_validate(
        dataset, plan, study.systems, study.settings, threads, study.choose_blocks, study.refit, study.fuses
    )


def run_study(study, threads):
    return diagnose(
        replace(trial_of(study, threads), degraded=study.degraded and {study.systems[0].name: study.degraded}),
        study.measurements,
    )


def heard(clips, embeddings=(), audit=False, threads=1):
    with tempfile.TemporaryDirectory() as work:
        return hear(validate_audio(clips, False, threads), embeddings, audit, Path(work), Jobs(threads))


def degraded_corpus(clips, embedding, work, seed=0):
    """As `fit` degrades it by default."""
    experiment = experiment_of("fit", [], Path(work), {"seed": seed})
    audio = validate_audio(clips, False, experiment.jobs.count)
    return DegradedCorpus(audio, Dataset.of(clips, regression=False), embedding, experiment, Path(work))
