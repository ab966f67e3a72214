"""Commands that download, check and convert corpora, and that score the submissions to a challenge."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import choice, comma_list, flag, option, repeatable, stacked
from pyparaling.settings.common import READING_OPTIONS
from pyparaling.settings.declaration import EXISTING, PATH, declared
from pyparaling.settings.scoring import ScoreSettings

_LABEL_OPTIONS = {
    name: declared(READING_OPTIONS, "fit")[name]
    for name in ("label_column", "file_column", "speaker_column", "label_map", "classes", "encoding")
}


@click.command()
@click.argument("kind")
@click.argument("source", type=PATH)
@options.out
@choice("--format", "lhotse kaldi", "Write lhotse manifests or a Kaldi data directory.")
@comma_list("--splits", "Keep only these splits, such as dev-clean.  [default: all]")
@repeatable("--labels", EXISTING, "For ComParE corpora: an extra table of file names and labels.")
@repeatable("--speakers", EXISTING, "For ComParE corpora: a table of file names and speakers.")
@flag("--synthetic", "Mark the data as synthetic, so that every result from it says so.")
@flag("--require-labels", "Stop if no clip has a label.")
@stacked(options.skip_bad, options.local_jobs, options.reading_options)
def prepare(
    kind: str, source: Path, out: Any, jobs: Any, labels: Any, speakers: Any, reading: Any, **settings: Any
) -> None:
    """Check a corpus, and write its manifests.

    KIND says what SOURCE is. It is a general format (table, folder, kaldi or lhotse), a known corpus (librispeech,
    emodb, ravdess, cremad, emovo, turevdb, voiced, bea, aibo, urtic or eat), or the word `compare` for any corpus in
    the layout of the ComParE challenges, which `table` recognises too. Other commands take OUT as their DATA.
    """
    from pyparaling.stages.prepare import PrepareSettings, prepare_corpus

    reading = replace(reading, label_tables=labels, speaker_tables=speakers)
    prepare_corpus(kind, source, out, reading, PrepareSettings(**settings), jobs.count)


@click.command()
@click.argument("name")
@options.out
@option("--url", str, "Download the archive from this address instead of the official one.")
@option("--md5", str, "The archive's MD5 checksum.  [default: the published one, for the official address]")
def download(name: str, out: Any, url: str | None, md5: str | None) -> None:
    """Download and unpack an open corpus.

    NAME is emodb, ravdess, voiced, speechocean762, ami (its annotations only), or a part of LibriSpeech such as
    librispeech/dev-clean.
    """
    from pyparaling.stages.prepare import download_corpus

    download_corpus(name, out, url, md5)


@click.command()
@click.argument("data", type=PATH)
@stacked(options.out, options.skip_bad, options.jobs, options.reading_options)
def features(data: Path, out: Any, skip_bad: bool, jobs: Any, reading: Any) -> None:
    """Compute the input features of the hybrid model.

    A frame has 40 log mel filter banks and the log energy, with their deltas and delta-deltas: 123 values every
    10 ms. They are written to OUT/feats.ark and OUT/feats.scp.
    """
    from pyparaling.data.loading import load_data
    from pyparaling.stages.embed import write_features

    write_features(load_data(data, reading), out, jobs, skip_bad)


@click.command()
@options.out
@option("--sentences", click.IntRange(4, 1000), "Number of sentences for each synthetic voice.", default=24)
def synthesize(out: Any, sentences: int) -> None:
    """Generate the synthetic speech of the demo recipe.

    OUT receives the audio and two tables: asr.csv has transcripts, and styles.csv has speaking styles as labels.
    """
    from pyparaling.stages.prepare import synthesize_corpus

    synthesize_corpus(out, sentences)


@click.command("score-submissions")
@click.argument("submissions", metavar="SUBMISSION...", type=EXISTING, nargs=-1, required=True)
@click.argument("labels", type=EXISTING)
@options.out
@option(
    "--metric", declared([ScoreSettings], "fit")["metric"].kind, "What to score by.  [default: that of the run, or uar]"
)
@repeatable("--speakers", EXISTING, "A table of file names and speakers, over whom the intervals are then made.")
@options.from_declarations(_LABEL_OPTIONS)
def score_submissions(
    submissions: tuple[Path, ...], labels: Path, out: Any, metric: str | None, speakers: Any, **values: Any
) -> None:
    """Score the submissions to a challenge by its released test labels.

    SUBMISSION is an output folder of fit or study, which gives that of each system, or a CSV file with the columns
    filename and prediction. LABELS is a table or an ARFF file, or a package that now has its test labels. Nothing is
    trained. OUT receives scores.csv, with 95% intervals, and the tables in scores.md and scores.tex.
    """
    from pyparaling.api.options import reading_of
    from pyparaling.report.submissions import TEXT_FILE
    from pyparaling.stages import submissions as stage

    stage.score_submissions(submissions, labels, out, replace(reading_of(values), speaker_tables=speakers), metric)
    click.echo((out.path / TEXT_FILE).read_text("utf-8"), nl=False)


COMMANDS = (prepare, download, synthesize, features, score_submissions)
