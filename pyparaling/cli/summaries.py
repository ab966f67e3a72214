"""Commands that summarise spoken documents."""

import json
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import choice, flag, option, reading_with, stacked, switch
from pyparaling.settings.declaration import EXISTING, PATH, CommaList

_reading = reading_with("document", "start", "end", "speaker", "file", "label", "split", "fold", "text")
_audio = switch("--audio", "Read the audio files that SENTENCES names, or use only the timing.")


@click.group()
def summarize() -> None:
    """Summarise speech without a transcript.

    SENTENCES is a table with a row for each sentence. It needs the columns document, start and end, and may have
    speaker, file, label (1 for a sentence in the summary, else 0), split, fold and text. It may also be a folder of
    lhotse manifests or, for run, an audio file or a folder of audio.
    """


@summarize.command()
@click.argument("sentences", type=PATH)
@options.out
@choice(
    "--kind",
    "auto paper hybrid",
    "The emission model: Gaussian mixtures (paper) or a neural network (hybrid). "
    "auto takes the one that scores better on held-out documents.",
)
@option(
    "--bins",
    CommaList(click.IntRange(1, 64)),
    "The numbers of position bins to try. A document is divided into that many parts, each with its own states.",
    default="1,2,4,8",
)
@choice("--normalise", "speaker none", "Whether to divide each prosodic feature by its speaker's average.")
@option("--embeddings", str, "With --kind hybrid, also use the vectors of a model such as hybrid-v1.", metavar="MODEL")
@option("--budget", str, "A length, such as 20% or 5m, at which to score held-out summaries. The model stays the same.")
@stacked(_audio, options.local_jobs, _reading)
def fit(
    sentences: Path, out: Any, bins: Any, budget: str | None, audio: bool, jobs: Any, reading: Any, **given: Any
) -> None:
    """Train a summariser on labelled sentences.

    SENTENCES is a table with the columns document, start, end and label (1 for a sentence in the summary, else 0), or
    a folder of lhotse manifests. Rows whose split is test are left out. The summariser is written to the folder OUT.
    """
    from pyparaling.summarize.budget import Budget
    from pyparaling.summarize.commands import fit_summariser
    from pyparaling.summarize.scores import held_out_tables
    from pyparaling.summarize.sentences import SentenceSource
    from pyparaling.summarize.tuning import TuningSettings

    if not bins:
        raise click.BadParameter("name at least one number.", param_hint="--bins")
    limit = None if budget is None else Budget.parse(budget)
    settings = TuningSettings(given["kind"], bins, given["normalise"] == "speaker", limit)
    record = fit_summariser(SentenceSource(sentences, reading, audio), out, settings, given["embeddings"], jobs.count)
    click.echo("\n\n".join(table.plain() for table in held_out_tables(record)))


@summarize.command()
@click.argument("model", metavar="SUMMARISER")
@click.argument("sentences", type=PATH)
@options.out
@option(
    "--budget",
    str,
    "The longest summary of each document: a share of its speech, such as 0.2 or 20%, or a duration, such as 5m. "
    "With the word model, the trained model decides how much to keep, which may be most of the speech.",
    default="0.2",
)
@stacked(_audio, options.local_jobs, _reading)
def run(model: str, sentences: Path, out: Any, budget: str, audio: bool, jobs: Any, reading: Any) -> None:
    """Choose the most important sentences of each document.

    SUMMARISER is the output of `summarize fit`, or the word `default` for the shipped one. SENTENCES is a table with
    the columns document, start and end, a folder of lhotse manifests, an audio file or a folder of audio. The folder
    OUT gets summary.html, sentences.csv and, where there is audio, each summary as a WAV.
    """
    from pyparaling.summarize.budget import Budget
    from pyparaling.summarize.commands import summarise
    from pyparaling.summarize.sentences import SentenceSource

    limit = None if budget == "model" else Budget.parse(budget)
    record = summarise(model, SentenceSource(sentences, reading, audio), out, limit, jobs.count)
    click.echo(
        f"Kept {record['selected']} of {record['sentences']} sentences, {record['seconds'] / 60:.1f} minutes, "
        f"by {record['chosen_by']}: {out.path / 'summary.html'}"
    )


@summarize.command()
@click.argument("sentences", type=PATH)
@click.argument("run", type=EXISTING)
@choice("--format", "plain markdown json", "The format in which the scores are printed.")
@_reading
def score(sentences: Path, run: Path, format: str, reading: Any) -> None:
    """Score summaries against the labels, beside simple baselines.

    RUN is the output of `summarize run`, and SENTENCES holds the labels. If it has a test split, only that is scored.
    If it has a text column, ROUGE is computed too.
    """
    from pyparaling.summarize.commands import score_run
    from pyparaling.summarize.scores import recovery_table, score_table
    from pyparaling.summarize.sentences import SentenceSource

    result = score_run(SentenceSource(sentences, reading), run)
    if format == "json":
        click.echo(json.dumps(result, indent=1))
    else:
        tables = score_table(result), recovery_table(result)
        click.echo("\n\n".join(table.plain() if format == "plain" else table.markdown() for table in tables))


@summarize.command("import-ami")
@click.argument("annotations", type=EXISTING)
@options.out
@option("--audio", EXISTING, "A folder with the meetings' Mix-Headset.wav files.")
@flag("--text", "Add a text column with the transcripts, from which score computes ROUGE.")
def import_ami(annotations: Path, out: Any, audio: Path | None, text: bool) -> None:
    """Convert the AMI Meeting Corpus to tables of sentences.

    ANNOTATIONS is the folder or archive of AMI's manual annotations. The folder OUT gets train.csv and test.csv, whose
    labels are the extractive summaries.
    """
    from pyparaling.stages import prepare as stage

    stage.import_ami(annotations, out, audio, text)


COMMANDS = (summarize,)
