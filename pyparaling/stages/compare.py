"""`compare`: several extractors on the same clips, by score and by speed."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.validation import ValidatedAudio, validate_audio
from pyparaling.embed.extractor import Extractor
from pyparaling.embed.models import by_short_name
from pyparaling.report.files import REPORT_FILES, read_results, write_findings
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.jobs import Jobs
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.results import Results
from pyparaling.scoring.study import Study, plan_study, run_study
from pyparaling.scoring.systems import System
from pyparaling.stages.evaluate import StudySettings, used_columns
from pyparaling.stages.extract import Extraction
from pyparaling.stages.measure import landmarks_of, measure_corpus


def compare_models(
    clips: Sequence[Clip], extractors: Sequence[Extractor], out: Destination, settings: StudySettings, jobs: Jobs
) -> Results:
    def write(output: Output) -> None:
        # Decoding also brings the files into the system's cache, for the first model as for the last.
        audio = validate_audio(clips, settings.skip_bad, jobs.count, decode=True)
        audio.raise_or_skip(folder=output.files)
        dataset = Dataset.of(audio.clips, settings.scoring.regression)
        plan_study(dataset, settings.scoring)
        systems = [_timed(name, extractor, audio, output, jobs) for name, extractor in named.items()]
        measurements = measure_corpus(audio.clips, jobs.count) if settings.report.audit else None
        study = Study(dataset, systems, settings.scoring, skipped=sorted(audio.faults), measurements=measurements)
        study = replace(study, landmarks=landmarks_of(audio.clips, jobs.count))
        write_findings(run_study(study, jobs.count), output.files, output.home, settings.report)

    named = by_short_name(extractors)
    models = [(extractor.description, extractor.precision) for extractor in named.values()]
    inputs = [
        audio_fingerprint(clips),
        used_columns(clips, settings.scoring, settings.report),
        models,
        settings,
        jobs.count,
    ]
    cached_stage(out, "compare", inputs, write, REPORT_FILES)
    return read_results(out.path)


def _timed(name: str, extractor: Extractor, audio: ValidatedAudio, output: Output, jobs: Jobs) -> System:
    extractor.vectors([[np.zeros(SAMPLE_RATE, np.float32)]], extractor.recommended)  # compiles what it needs
    # A resumed extraction would seem faster, so none outlives this run.
    with TemporaryDirectory(dir=output.scratch) as scratch:
        extraction = Extraction(extractor, extractor.recommended, replace(output, scratch=Path(scratch)), jobs)
        start = time.perf_counter()
        system = extraction.of_clips(audio, name, "embedding")
        return replace(system, speed=sum(info.seconds for info in audio.infos) / (time.perf_counter() - start))
