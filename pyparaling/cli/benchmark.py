"""The command that scores extractors on several corpora."""

from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import EXISTING, PATH
from pyparaling.cli.reading import reading_options


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@options.out
@click.option(
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    help="A model to score, as in `embed --model`. Repeat it for each one.  [default: compact-v2 and compact-v1]",
)
@click.option(
    "--degrade",
    metavar="NAME",
    multiple=True,
    help="Also test this corpus under five degradations. The option can be repeated.  [default: the first corpus]",
)
@click.option(
    "--regression", metavar="NAME", multiple=True, help="This corpus's labels are numbers. The option can be repeated."
)
@click.option("--noise", type=EXISTING, help="A folder of recorded noises, to test with in place of synthetic noise.")
@click.option("--rirs", type=EXISTING, help="A folder of room impulse responses, to test with as a sixth degradation.")
@click.option("--emobox", type=EXISTING, help="A copy of EmoBox's repository. Also score on its folds.")
@options.runtime
@options.skip_bad
@options.local_jobs
@reading_options
def benchmark(
    data: tuple[Path, ...], out: Any, models: tuple[str, ...], runtime: Any, jobs: Any, reading: Any, **settings: Any
) -> None:
    """Score models on unseen speakers, degraded audio and other corpora.

    Each DATA is one corpus with its own labels. Its NAME is that of its file or folder. Corpora that have angry,
    happy, sad and neutral clips are also tested on each other. OUT receives scores.csv, with 95% intervals, and the
    tables in benchmark.md and benchmark.tex.
    """
    from pyparaling.corpora.data import load_data
    from pyparaling.corpora.several import corpus_names
    from pyparaling.embed.models import load_extractor
    from pyparaling.report.benchmark import MARKDOWN_FILE
    from pyparaling.stages.benchmark import BenchmarkSettings, run_benchmark

    corpora = {name: load_data(path, reading) for name, path in zip(corpus_names(data), data, strict=True)}
    extractors = [load_extractor(name, runtime) for name in models or ("compact-v2", "compact-v1")]
    run_benchmark(corpora, extractors, out, BenchmarkSettings(**settings), jobs)
    click.echo((out.path / MARKDOWN_FILE).read_text(encoding="utf-8"), nl=False)


COMMANDS = (benchmark,)
