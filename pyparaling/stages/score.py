"""`evaluate` and `study`: score stored vectors."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from pyparaling.base.errors import InputError, some_of
from pyparaling.classify.dataset import Dataset
from pyparaling.classify.results import Results
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.study import Study, run_study
from pyparaling.classify.systems import System, default_role
from pyparaling.corpora.clips import Clip
from pyparaling.corpora.columns import kept_columns
from pyparaling.embed.folder import Vectors, open_vectors
from pyparaling.report.files import REPORT_FILES, read_results, write_findings
from pyparaling.stages.cache import Destination, Output, cached_stage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudySettings:
    scoring: ScoreSettings
    choose_blocks: bool = False
    skip_bad: bool = False
    keep_columns: tuple[str, ...] = ()


def score_corpus(
    clips: Sequence[Clip],
    sources: Sequence[tuple[Path, str | None]],
    out: Destination,
    settings: StudySettings,
    threads: int,
) -> Results:
    """`sources` are vectors, each with its role. Without one, the kind of model decides."""

    def write(output: Output) -> None:
        skipped = [clip.key for clip in clips if settings.skip_bad and any(clip.key not in v.index for v in stored)]
        dataset = Dataset.of(_without(clips, skipped, stored), settings.scoring.regression)
        systems = list(map(_system, _short_names(list(roles)), roles.values(), stored))
        study = Study(dataset, systems, settings.scoring, settings.choose_blocks, skipped=skipped)
        write_findings(run_study(study, threads), output.files, settings.keep_columns)

    roles = {path.resolve(): role for path, role in sources}
    stored = [open_vectors(path) for path in roles]
    arks = sorted({entry.path for vectors in stored for entry in vectors.index.values()})
    inputs = [clips, kept_columns(clips, settings.keep_columns, ()), roles, *arks, settings]
    inputs += [[vectors.index, vectors.blocks, vectors.model] for vectors in stored]
    cached_stage(out, "score", inputs, write, REPORT_FILES)
    return read_results(out.path)


def _system(name: str, role: str | None, vectors: Vectors) -> System:
    widths = {block: span.stop - span.start for block, span in vectors.blocks.items()}
    role = role or default_role(vectors.model)
    return System(name, role, vectors.model, widths, vectors.matrix, vectors.precision, str(vectors.source))


def _without(clips: Sequence[Clip], skipped: Sequence[str], stored: Sequence[Vectors]) -> list[Clip]:
    if len(skipped) == len(clips):
        raise InputError(f"{stored[0].source}: no clip has vectors, not even {skipped[0]}; embed this data")
    if skipped:
        log.warning("left out %d clip(s) that have no vector: %s", len(skipped), some_of(skipped))
    dropped = set(skipped)
    kept = [clip for clip in clips if clip.key not in dropped]
    for vectors in stored:
        vectors.require([clip.key for clip in kept])
    return kept


def _short_names(sources: Sequence[Path]) -> list[str]:
    """The part of each path that tells it from the others."""
    paths = [source.parts for source in sources]
    if len({path[-1] for path in paths}) == len(paths):
        return [path[-1] for path in paths]
    start, end = _shared_parts(paths), _shared_parts([path[::-1] for path in paths])
    return ["/".join(path[start : len(path) - end]) or "/".join(path[-2:]) for path in paths]


def _shared_parts(paths: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))
