"""Commands that bring a corpus in."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import EXISTING, PATH
from pyparaling.cli.reading import reading_options


@click.command()
@click.argument("kind")
@click.argument("source", type=PATH)
@options.out
@options.choice("--format", "lhotse kaldi", "Manifests, or a Kaldi data directory.")
@click.option("--splits", type=options.CommaList(), default="", help="Keep only these, such as dev-clean.")
@click.option("--labels", type=EXISTING, multiple=True, help="ComParE: a further table of file names and labels.")
@click.option("--speakers", type=EXISTING, multiple=True, help="ComParE: a table of file names and speakers.")
@click.option("--synthetic", is_flag=True, help="Have every result from this data say that it is synthetic.")
@options.skip_bad
@options.local_jobs
@reading_options
def prepare(
    kind: str, source: Path, out: Any, jobs: Any, labels: Any, speakers: Any, reading: Any, **settings: Any
) -> None:
    """Check a corpus, and write its manifests.

    KIND is table, folder, kaldi, lhotse, librispeech, emodb, ravdess, bea, aibo, urtic, eat or compare.
    """
    from pyparaling.stages.prepare import PrepareSettings, prepare_corpus

    reading = replace(reading, label_tables=labels, speaker_tables=speakers)
    prepare_corpus(kind, source, out, reading, PrepareSettings(**settings), jobs.count)


@click.command()
@click.argument("name")
@options.out
@click.option("--url", help="A mirror of the archive, in place of its official address.")
def download(name: str, out: Any, url: str | None) -> None:
    """Fetch and unpack an open corpus.

    NAME is emodb, ravdess, speechocean762, ami (its annotations), or a part such as librispeech/dev-clean.
    """
    from pyparaling.stages.download import download_corpus

    download_corpus(name, out, url)


@click.command()
@click.argument("data", type=PATH)
@options.out
@options.skip_bad
@options.jobs
@reading_options
def features(data: Path, out: Any, skip_bad: bool, jobs: Any, reading: Any) -> None:
    """Write filter banks and energy with Δ and ΔΔ: 123 values a frame."""
    from pyparaling.corpora.data import load_data
    from pyparaling.stages.features import write_features

    write_features(load_data(data, reading), out, jobs, skip_bad)


@click.command()
@options.out
@click.option("--sentences", type=click.IntRange(4, 1000), default=24, help="For each voice.")
def synthesize(out: Any, sentences: int) -> None:
    """Make the demo's synthetic speech: asr.csv with transcripts, and styles.csv with labels."""
    from pyparaling.stages.synthesize import synthesize_corpus

    synthesize_corpus(out, sentences)


COMMANDS = (prepare, download, synthesize, features)
