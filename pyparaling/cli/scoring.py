"""Commands that score vectors, and that train and test classifiers."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options, scoring_options
from pyparaling.cli.options import EXISTING, PATH, Command
from pyparaling.cli.reading import reading_options

log = logging.getLogger(__name__)


def _shared(command: Command) -> Command:
    for option in (reading_options, options.local_jobs, options.skip_bad, options.out, scoring_options.report):
        command = option(command)
    return command


def _rivals(corpora: int, baseline: Sequence[Path], control: Sequence[Path]) -> list[Any]:
    from pyparaling.stages.stored_vectors import sources_of

    return [
        *sources_of(baseline, corpora, "baseline", "--baseline"),
        *sources_of(control, corpora, "control", "--control"),
    ]


def _given_vectors(vectors: tuple[Path, ...], data: Sequence[Path]) -> Any:
    from pyparaling.stages.stored_vectors import Source

    if vectors and len(vectors) != len(data):
        raise click.UsageError(f"there are {len(data)} DATA and {len(vectors)} --vectors; give one for each, in order")
    return Source(vectors) if vectors else None


def _evaluate(
    data: Sequence[Path],
    sources: list[Any],
    out: Any,
    baseline: Any,
    control: Any,
    jobs: Any,
    reading: Any,
    **rest: Any,
) -> None:
    from pyparaling.corpora.several import load_corpora
    from pyparaling.stages.evaluate import StudySettings, evaluate_vectors

    sources += _rivals(len(data), baseline, control)
    _print(evaluate_vectors(load_corpora(data, reading), sources, out, StudySettings(**rest), jobs.count), out.path)


def _print(results: Any, folder: Path) -> None:
    from pyparaling.report.console import summary

    click.echo(f"{summary(results)}\nThe report: {folder / 'report.html'}")
    for warning in results.warnings:
        log.warning("%s", warning.message)


@click.command()
@click.argument("pairs", metavar="DATA VECTORS [DATA VECTORS]...", type=PATH, nargs=-1, required=True)
@scoring_options.baseline
@scoring_options.control
@scoring_options.scoring
@_shared
def evaluate(pairs: tuple[Path, ...], **rest: Any) -> None:
    """Score stored vectors by a linear SVM on unseen speakers.

    DATA gives the labels and speakers. VECTORS is the output folder of embed, or any scp of vectors. Each further pair
    is another corpus. OUT receives results.json, predictions.csv and report.html.
    """
    if len(pairs) % 2:
        raise click.UsageError("each DATA needs its VECTORS, and OUT comes last")
    from pyparaling.stages.stored_vectors import Source

    _evaluate(pairs[::2], [Source(pairs[1::2], "candidate")], choose_blocks=False, **rest)


@click.command()
@click.argument("data", type=PATH)
@click.argument("vectors", type=PATH, nargs=-1, required=True)
@scoring_options.baseline
@scoring_options.control
@scoring_options.one_corpus
@_shared
def study(data: Path, vectors: tuple[Path, ...], **rest: Any) -> None:
    """Select the best layer, pooling and vectors, and score them.

    Each VECTORS is one system: the output folder of embed, or any scp of vectors. Every choice is made without the
    test speakers. OUT receives the same files as from evaluate.
    """
    from pyparaling.stages.stored_vectors import Source

    _evaluate([data], [Source((path,)) for path in vectors], choose_blocks=True, **rest)


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option(
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    help="A model to compare, as in `embed --model`. Repeat it for each one.  [default: compact-v2 and hybrid-v1]",
)
@scoring_options.scoring
@options.runtime
@_shared
def compare(data: Any, out: Any, models: tuple[str, ...], runtime: Any, jobs: Any, reading: Any, **rest: Any) -> None:
    """Compare models on DATA by score and by speed.

    Each DATA is one corpus. Each model is used with its recommended layers and pooling. OUT receives the same files as
    from evaluate, and the report has a chart of score against speed.
    """
    from pyparaling.corpora.several import load_corpora
    from pyparaling.embed.models import load_extractor
    from pyparaling.stages.compare import compare_models
    from pyparaling.stages.evaluate import StudySettings

    clips = load_corpora(data, reading)
    extractors = [load_extractor(name, runtime) for name in models or ("compact-v2", "hybrid-v1")]
    _print(compare_models(clips, extractors, out, StudySettings(**rest), jobs), out.path)


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@options.model
@options.blocks
@scoring_options.vectors
@click.option(
    "--augment/--no-augment",
    default=True,
    help="Also train on degraded copies of the clips: telephone, rooms, noise, babble and pauses.",
)
@click.option("--noise", type=EXISTING, metavar="DIR", help="A folder of your own noise recordings, for --augment.")
@click.option(
    "--rirs", type=EXISTING, metavar="DIR", help="A folder of your own room impulse responses, for --augment."
)
@click.option(
    "--refit/--no-refit",
    default=True,
    help="After scoring, retrain the classifier on every labelled clip. "
    "--no-refit stores the one that was scored on the test split instead.",
)
@click.option(
    "--controls/--no-controls",
    default=True,
    help="Also score two controls for comparison: the network with random weights, and pooled filter banks.",
)
@scoring_options.baseline
@scoring_options.control
@scoring_options.scoring
@options.runtime
@_shared
def fit(
    data: tuple[Path, ...],
    out: Any,
    model: str | None,
    layers: Any,
    pool: Any,
    runtime: Any,
    vectors: tuple[Path, ...],
    baseline: tuple[Path, ...],
    control: tuple[Path, ...],
    scoring: Any,
    jobs: Any,
    reading: Any,
    **settings: Any,
) -> None:
    """Train a classifier, and score it on unseen speakers.

    Each DATA is one corpus. OUT receives the classifier, which predict applies to new audio, and report.html,
    results.json and predictions.csv. The score for classes is the unweighted average recall (UAR). With several label
    columns, as in --label-column emotion,sex, each gets its own classifier in OUT/COLUMN.
    """
    from pyparaling.stages.targets import all_clips, load_targets

    targets = load_targets(data, reading, scoring)

    from pyparaling.stages.fit import FitSettings, fit_targets
    from pyparaling.stages.fit_inputs import Inputs, ModelChoice

    choice, rivals = ModelChoice(model, layers, pool, runtime), _rivals(len(data), baseline, control)
    inputs = Inputs.open(all_clips(targets), choice, _given_vectors(vectors, data), rivals)
    for target, results in zip(targets, fit_targets(targets, inputs, out, FitSettings(**settings), jobs), strict=True):
        if target.folder:
            click.echo(f"\n=== {target.folder} ===\n")
        _print(results, out.path / target.folder)


@click.command()
@click.argument("folder", metavar="MODEL", type=EXISTING)
@click.argument("data", type=PATH, nargs=-1, required=True)
@scoring_options.testing
@scoring_options.vectors
@click.option("--model", metavar="M", help="The new location of the model that `fit` took as --model, if it has moved.")
@options.runtime
@_shared
def score(
    folder: Path,
    data: Any,
    out: Any,
    vectors: Any,
    model: str | None,
    runtime: Any,
    jobs: Any,
    reading: Any,
    **rest: Any,
) -> None:
    """Test a stored classifier on new labelled data.

    MODEL is the output folder of fit, and each DATA is one corpus. OUT receives results.json, predictions.csv and
    report.html. You get a warning if DATA has clips or speakers that the classifier was trained on.
    """
    from pyparaling.classify.classifier import StoredClassifier
    from pyparaling.corpora.several import load_corpora
    from pyparaling.stages.evaluate import StudySettings
    from pyparaling.stages.predict import extractor_of
    from pyparaling.stages.score import score_classifier

    classifier, clips = StoredClassifier.load(folder), load_corpora(data, reading)
    given = _given_vectors(vectors, data) or extractor_of(classifier, folder, runtime, model)
    _print(score_classifier(folder, clips, given, out, StudySettings(**rest), jobs), out.path)


COMMANDS = (evaluate, study, compare, fit, score)
