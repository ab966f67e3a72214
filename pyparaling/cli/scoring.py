"""Commands that score vectors, and that train and test classifiers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from pyparaling.cli.options import command_with
from pyparaling.runtime.errors import log
from pyparaling.settings.declaration import PATH, built
from pyparaling.settings.scoring import SCORING_OPTIONS, BenchmarkSettings

_DATA, _OUT = click.argument("data", type=PATH, nargs=-1, required=True), click.argument("out", type=PATH)


def _run(command: str, data: Sequence[Path], out: Path, values: Mapping[str, Any], **arguments: Any) -> None:
    from pyparaling.api.fit import experiment_of
    from pyparaling.report.result_tables import summary
    from pyparaling.stages.scoring import run_experiment

    for folder, results in run_experiment(experiment_of(command, data, out, values, **arguments)).items():
        heading = "" if folder == out else f"\n=== {folder.name} ===\n\n"
        click.echo(f"{heading}{summary(results)}\nThe report: {folder / 'report.html'}")
        for warning in results.warnings:
            log.warning("%s", warning.message)


@command_with(SCORING_OPTIONS)
@click.argument("pairs", metavar="DATA VECTORS [DATA VECTORS]...", type=PATH, nargs=-1, required=True)
@_OUT
def evaluate(pairs: tuple[Path, ...], out: Path, **values: Any) -> None:
    """Score stored vectors by a linear SVM on unseen speakers.

    DATA gives the labels and speakers. VECTORS is the output folder of embed, or any scp of vectors. Each further pair
    is another corpus or split. OUT receives results.json, predictions.csv and report.html.
    """
    if len(pairs) % 2:
        raise click.UsageError("each DATA needs its VECTORS, and OUT comes last")
    _run("evaluate", pairs[::2], out, values, vectors=pairs[1::2])


@command_with(SCORING_OPTIONS)
@click.argument("data", type=PATH)
@click.argument("vectors", type=PATH, nargs=-1, required=True)
@_OUT
def study(data: Path, vectors: tuple[Path, ...], out: Path, **values: Any) -> None:
    """Select the best layer, pooling and vectors, and score them.

    Each VECTORS is one system: the output folder of embed, or any scp of vectors. Every choice is made without the
    test speakers. OUT receives the same files as from evaluate.
    """
    _run("study", [data], out, values, vectors=vectors)


@command_with(SCORING_OPTIONS)
@_DATA
@_OUT
def compare(data: tuple[Path, ...], out: Path, **values: Any) -> None:
    """Compare models on DATA by score and by speed.

    Each DATA is one corpus. Each model is used with its recommended layers and pooling. OUT receives the same files as
    from evaluate, and the report has a chart of score against speed.
    """
    _run("compare", data, out, values, models=values["models"] or ("compact-v2", "hybrid-v1"))


@command_with(SCORING_OPTIONS)
@_DATA
@_OUT
def fit(data: tuple[Path, ...], out: Path, **values: Any) -> None:
    """Train a classifier, and score it on unseen speakers.

    Each DATA is one corpus, or one split, as in train.csv devel.csv test.csv. OUT receives the classifier, which
    predict applies to new audio, and report.html, results.json and predictions.csv. The score for classes is the
    unweighted average recall (UAR). With several label columns, as in --label-column emotion,sex, each gets its own
    classifier in OUT/COLUMN.
    """
    _run("fit", data, out, values)


@command_with(SCORING_OPTIONS)
@click.argument("classifier")
@_DATA
@_OUT
def score(classifier: str, data: tuple[Path, ...], out: Path, **values: Any) -> None:
    """Test a stored classifier on new labelled data.

    CLASSIFIER is the output folder of fit, or a ready one such as emotion-v1. Each DATA is one corpus. OUT receives
    results.json, predictions.csv and report.html.
    Clips that the classifier was trained on are left out, and a warning names speakers that it was trained on.
    """
    _run("score", data, out, values, classifier=classifier)


@command_with((BenchmarkSettings, *SCORING_OPTIONS))
@_DATA
@_OUT
def benchmark(data: tuple[Path, ...], out: Path, **values: Any) -> None:
    """Score models on unseen speakers, degraded audio and other corpora.

    Each DATA is one corpus with its own labels. Its NAME is that of its file or folder. Corpora that have angry,
    happy, sad and neutral clips are also tested on each other. OUT receives scores.csv, with 95% intervals, and the
    tables in benchmark.md and benchmark.tex.
    """
    from pyparaling.api.fit import experiment_of
    from pyparaling.report.benchmark import MARKDOWN_FILE
    from pyparaling.stages.benchmark import run_benchmark

    experiment = experiment_of("benchmark", data, out, values, models=values["models"] or ("compact-v2", "compact-v1"))
    run_benchmark(experiment, built(BenchmarkSettings, "benchmark", values))
    click.echo((out / MARKDOWN_FILE).read_text(encoding="utf-8"), nl=False)


COMMANDS = (evaluate, study, compare, fit, score, benchmark)
