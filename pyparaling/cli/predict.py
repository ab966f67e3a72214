"""The command that applies a stored classifier."""

import sys
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import EXISTING, PATH, POSITIVE
from pyparaling.cli.reading import reading_options


@click.command()
@click.argument("folder", metavar="MODEL", type=EXISTING)
@click.argument("data", type=PATH)
@click.option("--timeline", is_flag=True, help="Label a sliding window along each clip.")
@click.option("--window", type=POSITIVE, help="Seconds; implies --timeline.  [default: the training clips' median]")
@click.option("--hop", type=POSITIVE, help="Seconds; implies --timeline.  [default: half the window]")
@click.option("--vectors", type=EXISTING, help="The output of embed for DATA, in place of its audio.")
@click.option("--model", metavar="M", help="Where the classifier's extractor lies now, if it has moved.")
@options.runtime
@options.skip_bad
@options.local_jobs
@reading_options
def predict(
    folder: Path,
    data: Path,
    timeline: bool,
    window: float | None,
    hop: float | None,
    vectors: Path | None,
    model: str | None,
    runtime: Any,
    skip_bad: bool,
    jobs: Any,
    reading: Any,
) -> None:
    """Print each clip's label and posteriors as CSV. MODEL is the output of fit."""
    from pyparaling.base.tables import write_rows
    from pyparaling.classify.classifier import StoredClassifier
    from pyparaling.corpora.data import load_data
    from pyparaling.stages.predict import extractor_of, header, predict_audio, predict_stored, window_and_hop

    classifier, clips = StoredClassifier.load(folder), load_data(data, reading)
    windows = window_and_hop(classifier, window, hop) if timeline or window or hop else None
    if vectors and windows:
        raise click.UsageError("a timeline needs the audio; drop --vectors")
    if vectors:
        rows = predict_stored(classifier, clips, vectors)
    else:
        extractor = extractor_of(classifier, folder, runtime, model)
        rows = predict_audio(classifier, extractor, clips, windows, skip_bad, jobs.count)
    write_rows(sys.stdout, header(classifier, bool(windows)), rows)


COMMANDS = (predict,)
