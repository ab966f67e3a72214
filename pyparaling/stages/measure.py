"""`measure`: a table of Praat's voice measures, with a row for each clip."""

from collections.abc import Iterator, Sequence
from math import isnan
from typing import Any

from pyparaling.audio.loader import read_original_blocks
from pyparaling.audio.types import AudioError, AudioInfo
from pyparaling.data.clips import Clip
from pyparaling.data.columns import kept_columns
from pyparaling.data.validation import probe_clips
from pyparaling.features.praat import PraatMeasures, measure_with_praat, parselmouth
from pyparaling.runtime.jobs import Jobs, tracked_map


def measure_table(
    listed: Sequence[Clip], keep_columns: Sequence[str], skip_bad: bool, jobs: Jobs
) -> Iterator[Sequence[Any]]:
    """The header and the rows. A skipped clip keeps its row, with empty measures."""
    parselmouth()  # a missing extra is named before any audio is read
    header = ["id", "file", *PraatMeasures._fields]
    kept = kept_columns(listed, keep_columns, header)
    audio = probe_clips(list({c.key: c for c in listed if c.audio.source}.values()), skip_bad, jobs.count)
    if not skip_bad:
        audio.raise_or_skip()

    def measure(pair: tuple[Clip, AudioInfo]) -> tuple[str, PraatMeasures]:
        clip, info = pair
        try:
            return clip.key, measure_with_praat(read_original_blocks(clip.audio), info.rate)
        except AudioError as error:
            audio.faults[clip.key] = str(error)
            return clip.key, PraatMeasures()

    measured = dict(tracked_map(measure, list(audio), jobs.count, "measuring"))
    audio.raise_or_skip()
    yield [*header, *kept]
    for clip, *further in zip(listed, *kept.values(), strict=True):
        cells = (None if isnan(value) else round(value, 6) for value in measured.get(clip.key, PraatMeasures()))
        yield [clip.key, clip.audio.source, *cells, *further]
