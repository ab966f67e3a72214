"""`evaluate` and `study`: score stored vectors."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.columns import column_cells, kept_columns
from pyparaling.embed.vectors import Vectors
from pyparaling.report.files import REPORT_FILES, ReportSettings, read_results, write_findings
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.scoring.dataset import Dataset, ScoreSettings
from pyparaling.scoring.results import Results
from pyparaling.scoring.study import Study, plan_study, run_study
from pyparaling.stages.measure import landmarks_of, measure_corpus
from pyparaling.stages.stored_vectors import VectorSource, fingerprints, open_sources

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudySettings:
    scoring: ScoreSettings
    report: ReportSettings
    choose_blocks: bool = False
    skip_bad: bool = False


def evaluate_vectors(
    clips: Sequence[Clip], sources: Sequence[VectorSource], out: Destination, settings: StudySettings, threads: int
) -> Results:
    def write(output: Output) -> None:
        kept, skipped = with_vectors(clips, [vectors for _, vectors in opened], settings.skip_bad)
        dataset = Dataset.of(kept, settings.scoring.regression)
        plan_study(dataset, settings.scoring)
        study = Study(
            dataset,
            [system for system, _ in opened],
            settings.scoring,
            settings.choose_blocks,
            skipped=skipped,
            measurements=measure_corpus(kept, threads) if settings.report.audit else None,
            landmarks=landmarks_of(kept, threads),
        )
        write_findings(run_study(study, threads), output.files, output.home, settings.report)

    opened = open_sources(sources, clips)
    # Running every command of a wav.scp, only to learn that nothing has changed, would take longer than scoring.
    audio = audio_fingerprint([clip for clip in clips if not clip.audio.is_command])
    inputs = [clips, audio, used_columns(clips, settings.scoring, settings.report), settings, *fingerprints(opened)]
    cached_stage(out, "score", inputs, write, REPORT_FILES)
    return read_results(out.path)


def used_columns(clips: Sequence[Clip], scoring: ScoreSettings, report: ReportSettings) -> list[object]:
    """The further columns that a result depends on. One that the data lacks is refused."""
    return [kept_columns(clips, report.keep_columns, ()), *(column_cells(clips, name, "--by") for name in scoring.by)]


def with_vectors(clips: Sequence[Clip], stored: Sequence[Vectors], skip_bad: bool) -> tuple[list[Clip], list[str]]:
    """The clips that every source has a vector for, and the keys of the others, which only `skip_bad` allows."""
    skipped = [clip.key for clip in clips if skip_bad and any(clip.key not in vectors.index for vectors in stored)]
    if len(skipped) == len(clips):
        raise InputError(f"{stored[0].source}: no clip has vectors, not even {skipped[0]}; embed this data")
    if skipped:
        log.warning("left out %d clip(s) that have no vector: %s", len(skipped), some_of(skipped))
    dropped = set(skipped)
    kept = [clip for clip in clips if clip.key not in dropped]
    for vectors in stored:
        vectors.require([clip.key for clip in kept])
    return kept, skipped
