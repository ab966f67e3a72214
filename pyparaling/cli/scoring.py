"""Commands that score vectors and fit classifiers."""

import logging
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options, scoring_options
from pyparaling.cli.options import EXISTING, PATH
from pyparaling.cli.reading import keep_columns, reading_options

log = logging.getLogger(__name__)

_baseline = click.option(
    "--baseline",
    type=EXISTING,
    multiple=True,
    help="Vectors to test the result against. X-vectors and openSMILE features count as baselines automatically.",
)
_control = click.option(
    "--control",
    type=EXISTING,
    multiple=True,
    help="Vectors that the result should beat easily, such as those of an untrained network.",
)


def _score(
    data: Path,
    sources: list[tuple[Path, str | None]],
    out: Any,
    baseline: tuple[Path, ...],
    control: tuple[Path, ...],
    jobs: Any,
    reading: Any,
    **settings: Any,
) -> None:
    from pyparaling.corpora.data import load_data
    from pyparaling.stages.score import StudySettings, score_corpus

    sources += [(path, "baseline") for path in baseline] + [(path, "control") for path in control]
    _print(score_corpus(load_data(data, reading), sources, out, StudySettings(**settings), jobs.count), out)


def _print(results: Any, out: Any) -> None:
    from pyparaling.report.console import summary

    click.echo(f"{summary(results)}\nThe report: {out.path / 'report.html'}")
    for warning in results.warnings:
        log.warning("%s", warning.message)


@click.command()
@click.argument("data", type=PATH)
@click.argument("vectors", type=PATH)
@_baseline
@_control
@scoring_options.scoring
@keep_columns
@options.out
@options.skip_bad
@options.local_jobs
@reading_options
def evaluate(data: Path, vectors: Path, **rest: Any) -> None:
    """Score stored vectors by a linear SVM on unseen speakers.

    DATA gives the labels and speakers. VECTORS is the output folder of embed, or any scp of vectors. OUT receives
    results.json, predictions.csv and report.html.
    """
    _score(data, [(vectors, "candidate")], choose_blocks=False, **rest)


@click.command()
@click.argument("data", type=PATH)
@click.argument("vectors", type=PATH, nargs=-1, required=True)
@_baseline
@_control
@scoring_options.scoring
@keep_columns
@options.out
@options.skip_bad
@options.local_jobs
@reading_options
def study(data: Path, vectors: tuple[Path, ...], **rest: Any) -> None:
    """Choose the best layer, pooling and system, and score it.

    Each VECTORS is one system: the output folder of embed, or any scp of vectors. Every choice is made without the
    test speakers. OUT receives the same files as from evaluate.
    """
    _score(data, [(path, None) for path in vectors], choose_blocks=True, **rest)


@click.command()
@click.argument("data", type=PATH)
@click.option(
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    help="A model, named as in embed. Repeat the option for each one.  [default: the shipped models]",
)
@scoring_options.scoring
@keep_columns
@options.out
@options.runtime
@options.skip_bad
@options.local_jobs
@reading_options
def compare(data: Path, out: Any, models: tuple[str, ...], runtime: Any, jobs: Any, reading: Any, **rest: Any) -> None:
    """Compare models on DATA by score and by speed.

    Each model is used with its recommended layers and pooling. OUT receives the same files as from evaluate, and the
    report has a chart of score against speed.
    """
    from pyparaling.corpora.data import load_data
    from pyparaling.embed.models import load_extractor
    from pyparaling.nnet.folder import shipped_names
    from pyparaling.stages.compare import compare_models
    from pyparaling.stages.score import StudySettings

    clips, extractors = load_data(data, reading), [load_extractor(name, runtime) for name in models or shipped_names()]
    _print(compare_models(clips, extractors, out, StudySettings(**rest), jobs), out)


@click.command()
@click.argument("data", type=PATH)
@options.model
@options.blocks
@click.option(
    "--augment/--no-augment",
    default=True,
    help="Also train on degraded copies of the clips: telephone, rooms, noise, babble and pauses.",
)
@click.option("--noise", type=EXISTING, metavar="DIR", help="A folder of your own noise recordings, for the copies.")
@click.option("--rirs", type=EXISTING, metavar="DIR", help="A folder of your own room impulse responses, likewise.")
@click.option(
    "--controls/--no-controls", default=True, help="Also score the untrained network and pooled filter banks."
)
@scoring_options.fitting
@keep_columns
@options.out
@options.runtime
@options.skip_bad
@options.local_jobs
@reading_options
def fit(
    data: Path, out: Any, model: str | None, layers: Any, pool: Any, jobs: Any, reading: Any, **settings: Any
) -> None:
    """Train a classifier, and score it on unseen speakers.

    OUT receives the classifier, which predict applies to new audio, and report.html, results.json and
    predictions.csv. The stored classifier is trained on every labelled clip, those of a test split included.
    """
    from pyparaling.corpora.columns import require_labels
    from pyparaling.corpora.data import load_data

    clips = load_data(data, reading)
    require_labels(clips, data)

    from pyparaling.embed.models import load_extractor
    from pyparaling.stages.fit import FitSettings, fit_corpus

    extractor = load_extractor(model, settings["runtime"])
    blocks = tuple(extractor.choose_blocks(layers, pool))
    _print(fit_corpus(clips, extractor, out, FitSettings(blocks, **settings), jobs), out)


COMMANDS = (evaluate, study, compare, fit)
