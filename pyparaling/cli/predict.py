"""The command that applies a stored classifier."""

import sys
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import EXISTING, PATH, POSITIVE, keep_columns, reading_options

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("folder", metavar="MODEL", type=EXISTING)
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--segments", is_flag=True, help="Find each stretch of speech in long recordings, and label it.")
@click.option("--rttm", type=_FILE, help="Label the speaker turns of this RTTM file. Implies --segments.")
@click.option("--each-channel", is_flag=True, help="Treat each channel as one speaker. Implies --segments.")
@click.option(
    "--min-pause",
    type=POSITIVE,
    help="The shortest pause that ends a segment, in seconds. Implies --segments.  [default: 0.5]",
)
@click.option(
    "--max-segment",
    type=click.FloatRange(0.5, 3600),
    help="The longest segment, in seconds. Implies --segments.  "
    "[default: 10, or twice the median length of the training clips if that is more]",
)
@click.option("--timeline", is_flag=True, help="Label a sliding window along each clip.")
@click.option(
    "--window",
    type=POSITIVE,
    help="The length of a window, in seconds. Implies --timeline.  [default: the median length of the training clips]",
)
@click.option(
    "--hop",
    type=POSITIVE,
    help="The time from one window to the next, in seconds. Implies --timeline.  [default: half the window]",
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a page that shows the segments or windows and plays them. The page contains the audio.",
)
@click.option("--no-vad", is_flag=True, help="Label audio without speech too: turn off voice activity detection.")
@keep_columns
@click.option("--vectors", type=EXISTING, help="Use these vectors, which embed wrote for DATA, instead of the audio.")
@click.option("--model", metavar="M", help="The new location of the model that `fit` took as --model, if it has moved.")
@options.runtime
@options.skip_bad
@options.local_jobs
@reading_options
def predict(
    folder: Path,
    data: tuple[Path, ...],
    segments: bool,
    rttm: Path | None,
    each_channel: bool,
    min_pause: float | None,
    max_segment: float | None,
    timeline: bool,
    window: float | None,
    hop: float | None,
    html: Path | None,
    no_vad: bool,
    keep_columns: tuple[str, ...],
    vectors: Path | None,
    model: str | None,
    runtime: Any,
    skip_bad: bool,
    jobs: Any,
    reading: Any,
) -> None:
    """Print each clip's label and class probabilities, as CSV.

    MODEL is the output folder of fit. Each DATA is an audio file, a folder of audio, a table, a Kaldi data directory
    or a folder of lhotse manifests. If the classifier was trained on speech, audio without speech gets an empty label.
    """
    timeline = bool(timeline or window or hop)
    segments = bool(segments or rttm or each_channel or min_pause or max_segment or (html and not timeline))
    if segments and timeline:
        raise click.UsageError("the options of --segments and of --timeline do not go together; choose one")
    if vectors and (segments or timeline):
        raise click.UsageError("segments and timelines need the audio; drop --vectors")
    if segments and no_vad and not rttm:
        raise click.UsageError("--segments finds speech with the detector; drop --no-vad, or add --rttm")
    if each_channel and reading.channel is not None:
        raise click.UsageError("--each-channel reads every channel; drop --channel")
    if html and html.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter(f"{html} must end in .html.", param_hint="--html")

    from pyparaling.classifier import predict as stage
    from pyparaling.classifier.predictor import Predictor
    from pyparaling.classifier.segments import SegmentSettings, predict_segments
    from pyparaling.classifier.stored import StoredClassifier
    from pyparaling.data.loading import load_several
    from pyparaling.data.validation import validate_audio
    from pyparaling.io.cells import write_rows
    from pyparaling.report.timeline import prepare_page, write_timeline_page

    classifier, clips = StoredClassifier.load(folder), load_several(data, reading)
    places = ["speaker", "start", "end"] if segments else ["start", "end"] if timeline else []
    table = stage.PredictionTable(classifier.classes, clips, places, keep_columns)
    if vectors:
        write_rows(sys.stdout, table.header, table.rows(stage.predict_stored(classifier, clips, vectors)))
        return
    predictor = Predictor(classifier, stage.extractor_of(classifier, folder, runtime, model), not no_vad, jobs.count)
    audio = validate_audio(clips, skip_bad, jobs.count)
    if html:
        prepare_page(html, audio, each_channel)
    if segments:
        settings = SegmentSettings(min_pause, max_segment, each_channel, rttm, reading.encoding)
        results = predict_segments(predictor, audio, settings)
    elif timeline:
        results = stage.predict_windows(predictor, audio, *predictor.window_and_hop(window, hop))
    else:
        results = stage.predict_clips(predictor, audio)
    write_rows(sys.stdout, table.header, table.rows(results))
    if html:
        write_timeline_page(html, predictor, audio, results, windows=timeline)


COMMANDS = (predict,)
