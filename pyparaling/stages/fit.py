"""`fit`: from labelled audio to a score, a report and a classifier."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pyparaling.base.jobs import Jobs
from pyparaling.base.stored import Json, read_record
from pyparaling.classify.classifier import StoredClassifier
from pyparaling.classify.folds import make_plan
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.study import run_study
from pyparaling.classify.systems import CANDIDATE, CONTROL
from pyparaling.classify.task import Task
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.corpora.validation import validate_audio
from pyparaling.embed.extractor import Extractor, Runtime
from pyparaling.embed.folder import Vectors, open_vectors
from pyparaling.embed.models import KINDS_WITH_UNTRAINED, load_extractor
from pyparaling.nnet.folder import RECORD_FILE, WEIGHTS_FILE
from pyparaling.report.files import REPORT_FILES, RESULTS_FILE, write_findings
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.embed import EmbedSettings, embed_corpus
from pyparaling.stages.predict import EXTRACTOR_FOLDER


def fit_corpus(
    clips: Sequence[Clip],
    extractor: Extractor,
    out: Destination,
    embedding: EmbedSettings,
    settings: ScoreSettings,
    runtime: Runtime,
    jobs: Jobs,
    controls: bool = True,
) -> Json:
    model = extractor.description

    def write(output: Output) -> None:
        found = validate_audio(clips, embedding.skip_bad, jobs.count, decode=embedding.skip_bad)
        found.raise_or_skip(folder=output.files)
        task = Task.of(found.clips, settings.regression)
        plan = make_plan(task, settings.folds)

        def embedded(name: str, own: Extractor, blocks: Sequence[str]) -> Vectors:
            embed_corpus(found.clips, own, Destination(output.scratch / name), EmbedSettings(tuple(blocks)), jobs)
            return open_vectors(output.scratch / name)

        vectors = embedded("vectors", extractor, embedding.blocks)
        given = {Path(model["name"]).name: (vectors, CANDIDATE)}
        if controls and model["kind"] in KINDS_WITH_UNTRAINED:
            untrained = load_extractor(f"untrained:{model['name']}", runtime)
            given["untrained network"] = embedded("untrained", untrained, embedding.blocks), CONTROL
        if controls and model["kind"] != "fbank":
            fbank = load_extractor("fbank", runtime)
            given["filter banks"] = embedded("fbank", fbank, fbank.recommended), CONTROL
        findings = run_study(task, plan, given, False, settings, jobs.count)
        findings.results["skipped"] = sorted(found.faults)
        for system in findings.results["systems"]:
            system["source"] = None  # the vectors do not outlive this run
        write_findings(findings, output.files)
        facts = {"extractor": model, "clip_seconds": float(np.median([info.seconds for info in found.infos]))}
        facts |= {name: findings.results[name] for name in ("metric", "score", "speaker_independent", "synthetic")}
        matrices = {name: vectors.matrix(task.keys, [name]) for name in embedding.blocks}
        StoredClassifier.fit(task, matrices, settings, facts).save(output.files)
        _copy_own_network(model["name"], output.files / EXTRACTOR_FOLDER)

    settings = replace(settings, decision="posterior")  # the score must be that of the labels that `predict` gives
    cached_stage(
        out,
        "fit",
        [audio_fingerprint(clips), model, extractor.precision, embedding, settings, controls],
        write,
        REPORT_FILES,
    )
    return read_record(out.path / RESULTS_FILE, "results")


def _copy_own_network(name: str, folder: Path) -> None:
    """The classifier then outlives the user's model folder, and travels alone."""
    if Path(name).is_absolute():
        folder.mkdir()
        for file in (RECORD_FILE, WEIGHTS_FILE):
            shutil.copyfile(Path(name) / file, folder / file)
