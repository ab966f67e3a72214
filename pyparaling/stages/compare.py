"""`compare`: several extractors on one corpus, by score and by speed."""

import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pyparaling.base.audio import SAMPLE_RATE
from pyparaling.base.jobs import Jobs
from pyparaling.base.stored import Json, read_record
from pyparaling.classify.folds import make_plan
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.study import run_study
from pyparaling.classify.systems import default_role
from pyparaling.classify.task import Task
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.corpora.validation import validate_audio
from pyparaling.embed.extractor import Extractor
from pyparaling.embed.folder import open_vectors
from pyparaling.embed.models import exact_name
from pyparaling.report.files import REPORT_FILES, RESULTS_FILE, write_findings
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.embed import EmbedSettings, embed_corpus


def compare_models(
    clips: Sequence[Clip],
    extractors: Sequence[Extractor],
    out: Destination,
    settings: ScoreSettings,
    skip_bad: bool,
    jobs: Jobs,
) -> Json:
    def write(output: Output) -> None:
        # Decoding also brings the files into the cache, for the first model as for the last.
        found = validate_audio(clips, skip_bad, jobs.count, decode=True)
        found.raise_or_skip(folder=output.files)
        task = Task.of(found.clips, settings.regression)
        plan, seconds = make_plan(task, settings.folds), sum(info.seconds for info in found.infos)
        # A resumed extraction would seem faster, so none outlives this run.
        with TemporaryDirectory(dir=output.scratch) as work:
            folders = {name: Path(work, str(number)) for number, name in enumerate(named)}
            speeds = {name: seconds / _timed(found.clips, named[name], folders[name], jobs) for name in named}
            vectors = {name: open_vectors(folder) for name, folder in folders.items()}
            given = {name: (own, default_role(own)) for name, own in vectors.items()}
            findings = run_study(task, plan, given, False, settings, jobs.count)
        findings.results["skipped"] = sorted(found.faults)
        for system in findings.results["systems"]:
            system |= {"source": None, "speed": speeds[system["name"]]}
        write_findings(findings, output.files)

    named = _by_short_name(extractors)
    models = [(extractor.description, extractor.precision) for extractor in named.values()]
    cached_stage(
        out, "compare", [audio_fingerprint(clips), models, settings, skip_bad, jobs.count], write, REPORT_FILES
    )
    return read_record(out.path / RESULTS_FILE, "results")


def _by_short_name(extractors: Sequence[Extractor]) -> Mapping[str, Extractor]:
    """Without their folders, unless two would then be called alike."""
    whole = {exact_name(extractor.description): extractor for extractor in extractors}
    short = {re.sub(r"[^:]*/", "", extractor.description["name"]): extractor for extractor in whole.values()}
    return short if len(short) == len(whole) else whole


def _timed(clips: Sequence[Clip], extractor: Extractor, out: Path, jobs: Jobs) -> float:
    """Seconds, after a first call has compiled what it needs."""
    extractor.vectors([[np.zeros(SAMPLE_RATE, np.float32)]], extractor.recommended)
    start = time.perf_counter()
    embed_corpus(clips, extractor, Destination(out), EmbedSettings(tuple(extractor.recommended)), jobs)
    return time.perf_counter() - start
