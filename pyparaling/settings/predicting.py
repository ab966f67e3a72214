"""The options of `predict`."""

from dataclasses import dataclass
from pathlib import Path

from pyparaling.settings.common import READING_OPTIONS, RunSettings
from pyparaling.settings.declaration import EXISTING, LONG, MAIN, MODEL, NAMES, NEW_FILE, PATH, SECONDS, Option, Range
from pyparaling.settings.scoring import ReportSettings


@dataclass(frozen=True)
class PredictSettings:
    segments: bool = Option(False, MAIN).meaning("Find each stretch of speech in long recordings, and label it.")
    unit: tuple[str, ...] = Option((), MAIN, NAMES).meaning(
        "Print one decision for each group of clips that share these columns, such as speaker or speaker,visit."
    )
    enrol: tuple[Path, ...] = Option((), MAIN, PATH, metavar="DATA", multiple=True).meaning(
        "Calm speech of some speakers, such as three clips of each. Their other clips are judged relative to it."
    )
    html: Path | None = Option(None, MAIN, NEW_FILE).meaning(
        "Also write a page that shows the segments or windows, and holds their audio."
    )
    rttm: Path | None = Option(None, LONG, PATH).meaning(
        "Label the speaker turns of this RTTM file, or folder of them. Implies --segments."
    )
    each_channel: bool = Option(False, LONG).meaning("Treat each channel as one speaker. Implies --segments.")
    min_pause: float | None = Option(None, LONG, SECONDS).meaning(
        "The pause that ends a segment, in seconds. Implies --segments.  [default: 0.5]"
    )
    max_segment: float | None = Option(None, LONG, Range(0.5, 3600)).meaning(
        "The longest segment, in seconds. Implies --segments.  "
        "[default: 10, or twice the median length of the training clips if that is more]"
    )
    timeline: bool = Option(False, LONG).meaning("Label a sliding window along each clip.")
    window: float | None = Option(None, LONG, SECONDS).meaning(
        "A window's length in seconds. Implies --timeline.  [default: the median training clip]"
    )
    hop: float | None = Option(None, LONG, SECONDS).meaning(
        "Seconds from one window to the next. Implies --timeline.  [default: half the window]"
    )
    summary: Path | None = Option(None, LONG, NEW_FILE).meaning(
        "Also write a CSV with a row for each recording and speaker. Implies --segments, unless --timeline is given."
    )
    vectors: tuple[Path, ...] = Option((), MODEL, EXISTING, multiple=True).meaning(
        "Use these vectors, which embed wrote for DATA, instead of the audio. A fusion needs those of each member."
    )


PREDICT_OPTIONS = (PredictSettings, ReportSettings, *READING_OPTIONS, RunSettings)
