"""`evaluate` and `study`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.stored import Json, read_record
from pyparaling.classify.folds import make_plan
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.study import run_study
from pyparaling.classify.systems import default_role, short_names
from pyparaling.classify.task import Task
from pyparaling.corpora.clips import Clip
from pyparaling.embed.folder import Vectors, open_vectors
from pyparaling.report.files import REPORT_FILES, RESULTS_FILE, write_findings
from pyparaling.stages.cache import Destination, Output, cached_stage

log = logging.getLogger(__name__)


def score_corpus(
    clips: Sequence[Clip],
    sources: Sequence[tuple[Path, str | None]],
    out: Destination,
    choosing: bool,
    settings: ScoreSettings,
    skip_bad: bool,
    threads: int,
) -> Json:
    """`sources` are vectors, each with its role; without one, the kind of model decides."""

    def write(output: Output) -> None:
        skipped = [clip.key for clip in clips if skip_bad and any(clip.key not in own.index for own in systems)]
        task = Task.of(_without(clips, skipped, systems), settings.regression)
        given = {
            name: (vectors, roles[path] or default_role(vectors))
            for name, path, vectors in zip(short_names(list(roles)), roles, systems, strict=True)
        }
        findings = run_study(task, make_plan(task, settings.folds), given, choosing, settings, threads)
        findings.results["skipped"] = skipped
        write_findings(findings, output.files)

    roles = {path.resolve(): role for path, role in sources}
    systems = [open_vectors(path) for path in roles]
    arks = sorted({entry.path for vectors in systems for entry in vectors.index.values()})
    cached_stage(out, "score", [clips, *roles, roles, *arks, choosing, settings, skip_bad], write, REPORT_FILES)
    return read_record(out.path / RESULTS_FILE, "results")


def _without(clips: Sequence[Clip], skipped: Sequence[str], systems: Sequence[Vectors]) -> list[Clip]:
    if len(skipped) == len(clips):
        raise InputError(f"{systems[0].source}: no clip has vectors, not even {skipped[0]}; embed this data")
    if skipped:
        log.warning("left out %d clip(s) that have no vector: %s", len(skipped), some_of(skipped))
    dropped = set(skipped)
    kept = [clip for clip in clips if clip.key not in dropped]
    for vectors in systems:
        vectors.require([clip.key for clip in kept])
    return kept
