"""Commands that score vectors and fit classifiers."""

from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options, scoring_options
from pyparaling.cli.options import EXISTING, PATH
from pyparaling.cli.reading import reading_options

_baseline = click.option(
    "--baseline",
    type=EXISTING,
    multiple=True,
    help="VECTORS to test against. X-vectors and openSMILE are so anyway.",
)
_control = click.option("--control", type=EXISTING, multiple=True, help="VECTORS to show beside the result.")


def _score(
    data: Path,
    sources: list[tuple[Path, str | None]],
    out: Any,
    choosing: bool,
    baseline: Any,
    control: Any,
    settings: Any,
    skip_bad: bool,
    jobs: Any,
    reading: Any,
) -> None:
    from pyparaling.corpora.data import load_data
    from pyparaling.stages.score import score_corpus

    sources += [(path, "baseline") for path in baseline] + [(path, "control") for path in control]
    _print(score_corpus(load_data(data, reading), sources, out, choosing, settings, skip_bad, jobs.count), out)


def _print(results: Any, out: Any) -> None:
    from pyparaling.report.console import summary

    click.echo(f"{summary(results)}\nThe report: {out.path / 'report.html'}")


@click.command()
@click.argument("data", type=PATH)
@click.argument("vectors", type=PATH)
@options.out
@_baseline
@_control
@scoring_options.scoring
@options.skip_bad
@options.local_jobs
@reading_options
def evaluate(data: Path, vectors: Path, out: Any, **rest: Any) -> None:
    """Score VECTORS as they are, by a linear SVM on unseen speakers."""
    _score(data, [(vectors, "candidate")], out, False, **rest)


@click.command()
@click.argument("data", type=PATH)
@click.argument("vectors", type=PATH, nargs=-1, required=True)
@options.out
@_baseline
@_control
@scoring_options.scoring
@options.skip_bad
@options.local_jobs
@reading_options
def study(data: Path, vectors: tuple[Path, ...], out: Any, **rest: Any) -> None:
    """Choose layers, aggregations and systems without the test data, then score and compare them."""
    _score(data, [(path, None) for path in vectors], out, True, **rest)


@click.command()
@click.argument("data", type=PATH)
@options.out
@click.option(
    "--model", "models", metavar="M", multiple=True, help="Once for each, as in embed.  [default: the shipped ones]"
)
@scoring_options.scoring
@options.runtime
@options.skip_bad
@options.local_jobs
@reading_options
def compare(data: Path, out: Any, models: tuple[str, ...], runtime: Any, reading: Any, **rest: Any) -> None:
    """Time and score each model's recommended set, and chart the one against the other."""
    from pyparaling.corpora.data import load_data
    from pyparaling.embed.models import load_extractor
    from pyparaling.nnet.folder import shipped_names
    from pyparaling.stages.compare import compare_models

    clips, extractors = load_data(data, reading), [load_extractor(name, runtime) for name in models or shipped_names()]
    _print(compare_models(clips, extractors, out, **rest), out)


@click.command()
@click.argument("data", type=PATH)
@options.out
@options.model
@options.blocks
@click.option("--controls/--no-controls", default=True, help="Score the untrained network and filter banks too.")
@scoring_options.fitting
@options.runtime
@options.skip_bad
@options.local_jobs
@reading_options
def fit(
    data: Path,
    out: Any,
    model: str | None,
    layers: Any,
    pool: Any,
    skip_bad: bool,
    reading: Any,
    **rest: Any,
) -> None:
    """From labelled audio to a speaker-independent score, a report and a classifier."""
    from pyparaling.corpora.data import load_data
    from pyparaling.embed.models import load_extractor
    from pyparaling.stages.embed import EmbedSettings
    from pyparaling.stages.fit import fit_corpus

    clips, extractor = load_data(data, reading), load_extractor(model, rest["runtime"])
    embedding = EmbedSettings(tuple(extractor.choose_blocks(layers, pool)), skip_bad=skip_bad)
    _print(fit_corpus(clips, extractor, out, embedding, **rest), out)


COMMANDS = (evaluate, study, compare, fit)
