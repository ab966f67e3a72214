"""The options of `predict`."""

from dataclasses import dataclass
from pathlib import Path

import click

from pyparaling.settings.common import READING_OPTIONS, RunSettings
from pyparaling.settings.declaration import EXISTING, LONG, MAIN, MODEL, NEW_FILE, PATH, SECONDS, option
from pyparaling.settings.scoring import ReportSettings


@dataclass(frozen=True)
class PredictSettings:
    segments: bool = option(False, MAIN, "Find each stretch of speech in long recordings, and label it.")
    html: Path | None = option(
        None, MAIN, "Also write a page that shows the segments or windows, and holds their audio.", NEW_FILE
    )
    rttm: Path | None = option(
        None, LONG, "Label the speaker turns of this RTTM file, or folder of them. Implies --segments.", PATH
    )
    each_channel: bool = option(False, LONG, "Treat each channel as one speaker. Implies --segments.")
    min_pause: float | None = option(
        None, LONG, "The pause that ends a segment, in seconds. Implies --segments.  [default: 0.5]", SECONDS
    )
    max_segment: float | None = option(
        None,
        LONG,
        "The longest segment, in seconds. Implies --segments.  "
        "[default: 10, or twice the median length of the training clips if that is more]",
        click.FloatRange(0.5, 3600),
    )
    timeline: bool = option(False, LONG, "Label a sliding window along each clip.")
    window: float | None = option(
        None, LONG, "A window's length in seconds. Implies --timeline.  [default: the median training clip]", SECONDS
    )
    hop: float | None = option(
        None, LONG, "Seconds from one window to the next. Implies --timeline.  [default: half the window]", SECONDS
    )
    summary: Path | None = option(
        None,
        LONG,
        "Also write a CSV with a row for each recording and speaker. Implies --segments, unless --timeline is given.",
        NEW_FILE,
    )
    vectors: Path | None = option(
        None, MODEL, "Use these vectors, which embed wrote for DATA, instead of the audio.", EXISTING
    )


PREDICT_OPTIONS = (PredictSettings, ReportSettings, *READING_OPTIONS, RunSettings)
