"""Commands that summarise spoken documents."""

import json
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import EXISTING, PATH
from pyparaling.cli.reading import reading_with

_reading = reading_with("document", "start", "end", "speaker", "file", "label")


@click.group()
def summarize() -> None:
    """Summarise speech without text.

    SENTENCES is a table with document, start and end, and any of speaker, file and label (1: in the summary);
    or lhotse manifests; or, for run, plain audio.
    """


@summarize.command()
@click.argument("sentences", type=PATH)
@options.out
@options.choice(
    "--kind", "auto paper hybrid", "Gaussian mixtures or a network; auto takes the better on held-out data."
)
@click.option(
    "--bins", type=options.CommaList(click.IntRange(1, 64)), default="1,2,4,8", help="The values of L to try."
)
@options.choice("--normalise", "speaker none", "Divide each feature by its speaker's average, or not.")
@click.option("--embeddings", metavar="M", help="Also give the network this model's vectors, such as hybrid-v1.")
@click.option("--audio/--no-audio", default=True, help="Use the files that SENTENCES names.")
@options.local_jobs
@_reading
def fit(
    sentences: Path,
    out: Any,
    kind: str,
    bins: Any,
    normalise: str,
    embeddings: Any,
    audio: bool,
    jobs: Any,
    reading: Any,
) -> None:
    """Learn which sentences belong in a summary."""
    from pyparaling.report.summaries import held_out_table
    from pyparaling.stages.summarize import fit_summariser
    from pyparaling.summarize.choosing import FitSettings
    from pyparaling.summarize.documents import read_sentences

    if not bins:
        raise click.BadParameter("name at least one.", param_hint="--bins")
    found, settings = read_sentences(sentences, reading), FitSettings(kind, bins, normalise == "speaker")
    record = fit_summariser(found if audio else found.without_audio(), out, settings, embeddings, jobs.count)
    click.echo(held_out_table(record).plain())


@summarize.command()
@click.argument("model")
@click.argument("sentences", type=PATH)
@options.out
@click.option("--budget", help="For each document: a share of its speech, such as 0.2, or a duration, such as 5m.")
@click.option("--audio/--no-audio", default=True, help="Use the files that SENTENCES names.")
@options.local_jobs
@_reading
def run(model: str, sentences: Path, out: Any, budget: str | None, audio: bool, jobs: Any, reading: Any) -> None:
    """Choose the sentences worth hearing. MODEL is the output of fit, or default."""
    from pyparaling.stages.summarize import summarise
    from pyparaling.summarize.budget import Budget
    from pyparaling.summarize.documents import read_sentences

    length, found = None if budget is None else Budget.parse(budget), read_sentences(sentences, reading)
    record = summarise(model, found if audio else found.without_audio(), out, length, jobs.count)
    click.echo(
        f"Kept {record['selected']} of {record['sentences']} sentences, {record['seconds'] / 60:.1f} minutes, "
        f"by {record['chosen_by']}: {out.path / 'summary.html'}"
    )


@summarize.command()
@click.argument("sentences", type=PATH)
@click.argument("run", type=EXISTING)
@options.choice("--format", "plain markdown json", "Of what is printed.")
@_reading
def score(sentences: Path, run: Path, format: str, reading: Any) -> None:
    """Score the output of run against the labels, beside the trivial baselines."""
    from pyparaling.report.summaries import score_table
    from pyparaling.stages.summarize import score_run
    from pyparaling.summarize.documents import read_sentences

    result = score_run(read_sentences(sentences, reading), run, reading)
    table = score_table(result)
    click.echo({"plain": table.plain(), "markdown": table.markdown(), "json": json.dumps(result, indent=1)}[format])


@summarize.command("import-ami")
@click.argument("annotations", type=EXISTING)
@options.out
@click.option("--audio", type=EXISTING, help="A folder with the meetings' Mix-Headset.wav files.")
@click.option("--text", is_flag=True, help="Add a text column with the transcripts, from which score computes ROUGE.")
def import_ami(annotations: Path, out: Any, audio: Path | None, text: bool) -> None:
    """Write AMI's extractive summaries as train.csv and test.csv."""
    from pyparaling.stages import import_ami as stage

    stage.import_ami(annotations, out, audio, text)


COMMANDS = (summarize,)
