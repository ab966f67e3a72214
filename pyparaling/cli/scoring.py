"""Commands that score vectors, and that train and test classifiers."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli import scoring as scoring_options
from pyparaling.cli.options import (
    COUNT,
    EXISTING,
    PATH,
    SEED,
    CommaList,
    Command,
    Decorator,
    choice,
    group,
    keep_columns,
    reading_options,
)

log = logging.getLogger(__name__)


def _settings(sensitivity: float | None = None, positive: str | None = None, **given: Any) -> Any:
    from pyparaling.io.text import normalised
    from pyparaling.scoring.dataset import ScoreSettings

    if sensitivity is not None and sensitivity > 1:
        sensitivity /= 100
    return ScoreSettings(sensitivity=sensitivity, positive=positive and normalised(positive.strip()), **given)


def _report(**given: Any) -> Any:
    from pyparaling.report.files import ReportSettings

    return ReportSettings(**given)


_TESTING: dict[str, Decorator] = {
    "positive": click.option(
        "--positive", metavar="LABEL", help="The class to detect. Adds ROC AUC, sensitivity and specificity."
    ),
    "by": click.option(
        "--by",
        type=CommaList(),
        default="",
        show_default=False,
        help="Also give results by subgroup of these columns, such as sex,age, and check whether they are confounds.",
    ),
}
_TRAINING: dict[str, Decorator] = {
    "sensitivity": click.option(
        "--sensitivity",
        type=click.FloatRange(0, 100, min_open=True),
        metavar="SHARE",
        help="With --positive, set the decision threshold on the training speakers to reach this sensitivity, "
        "such as 0.9 or 90.  [default: where sensitivity equals specificity]",
    ),
    "regression": click.option(
        "--regression", is_flag=True, help="Predict a number, such as an age or a rating, instead of a class."
    ),
    "balance": choice("--balance", "weights downsample", "Handle class imbalance by class weights or by downsampling."),
    "repeats": click.option(
        "--repeats",
        type=COUNT,
        default=3,
        help="With --balance downsample, the number of random subsets whose SVMs are averaged.",
    ),
    "folds": click.option(
        "--folds",
        type=click.IntRange(min=2),
        help="Cross-validate in this many speaker-independent folds.  "
        "[default: the splits or folds of DATA; otherwise leave one speaker out, or 10 folds for over 20 speakers]",
    ),
    "seed": click.option("--seed", type=SEED, default=0, help="The random seed for downsampling and augmentation."),
    "scale": choice(
        "--scale",
        "train speaker corpus",
        "How to standardise (z-score) the vectors. train uses the mean and deviation of the training clips. "
        "speaker and corpus use those of each speaker or corpus, test clips included.",
    ),
    "speaker_clusters": click.option(
        "--speaker-clusters",
        type=COUNT,
        help="With --scale speaker, group the clips that have no speaker into this many clusters.",
    ),
    "decision": choice(
        "--decision",
        "posterior svm",
        "Choose the class by the highest posterior probability, or by the vote of the one-vs-one SVMs (svm).",
    ),
}
_CORPORA: dict[str, Decorator] = {
    "cross_corpus": click.option(
        "--cross-corpus",
        is_flag=True,
        help="With several corpora, test on each after training on all the others. "
        "Also score each pair of a training corpus and a test corpus.",
    )
}
testing = group("scoring", _settings, _TESTING)
one_corpus = group("scoring", _settings, _TESTING | _TRAINING)
scoring = group("scoring", _settings, _TESTING | _TRAINING | _CORPORA)

report = group(
    "report",
    _report,
    {
        "keep_columns": keep_columns,
        "audit": click.option(
            "--audit/--no-audit",
            default=True,
            help="Check for confounds such as noise floor and duration, "
            "and relate the classifier's scores to voice measures such as F0 and jitter.",
        ),
        "embed_audio": click.option(
            "--embed-audio", is_flag=True, help="Put the audio of the listed errors into the report, instead of links."
        ),
    },
)
baseline = click.option(
    "--baseline",
    type=EXISTING,
    multiple=True,
    help="Vectors of a baseline system, from embed or any scp. The result is compared with them in a paired test. "
    "X-vectors and openSMILE features count as baselines automatically.",
)
control = click.option(
    "--control",
    type=EXISTING,
    multiple=True,
    help="Vectors that the result should beat easily, such as those of an untrained network.",
)
vectors = click.option(
    "--vectors",
    type=EXISTING,
    multiple=True,
    help="Use these vectors of DATA, from embed or any scp, instead of extracting them. Give one for each DATA.",
)


def _shared(command: Command) -> Command:
    for option in (reading_options, options.local_jobs, options.skip_bad, options.out, scoring_options.report):
        command = option(command)
    return command


def _rivals(corpora: int, baseline: Sequence[Path], control: Sequence[Path]) -> list[Any]:
    from pyparaling.stages.stored_vectors import vector_sources

    return [
        *vector_sources(baseline, corpora, "baseline", "--baseline"),
        *vector_sources(control, corpora, "control", "--control"),
    ]


def _given_vectors(vectors: tuple[Path, ...], data: Sequence[Path]) -> Any:
    from pyparaling.stages.stored_vectors import VectorSource

    if vectors and len(vectors) != len(data):
        raise click.UsageError(f"there are {len(data)} DATA and {len(vectors)} --vectors; give one for each, in order")
    return VectorSource(vectors) if vectors else None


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
    from pyparaling.data.loading import load_corpora
    from pyparaling.stages.evaluate import StudySettings, evaluate_vectors

    sources += _rivals(len(data), baseline, control)
    _print(evaluate_vectors(load_corpora(data, reading), sources, out, StudySettings(**rest), jobs.count), out.path)


def _print(results: Any, folder: Path) -> None:
    from pyparaling.report.result_tables import summary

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
    from pyparaling.stages.stored_vectors import VectorSource

    _evaluate(pairs[::2], [VectorSource(pairs[1::2], "candidate")], choose_blocks=False, **rest)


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
    from pyparaling.stages.stored_vectors import VectorSource

    _evaluate([data], [VectorSource((path,)) for path in vectors], choose_blocks=True, **rest)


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
    from pyparaling.data.loading import load_corpora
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
    from pyparaling.classifier.predict import extractor_of
    from pyparaling.classifier.stored import StoredClassifier
    from pyparaling.data.loading import load_corpora
    from pyparaling.stages.evaluate import StudySettings
    from pyparaling.stages.score import score_classifier

    classifier, clips = StoredClassifier.load(folder), load_corpora(data, reading)
    given = _given_vectors(vectors, data) or extractor_of(classifier, folder, runtime, model)
    _print(score_classifier(folder, clips, given, out, StudySettings(**rest), jobs), out.path)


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
    from pyparaling.data.loading import corpus_names, load_data
    from pyparaling.embed.models import load_extractor
    from pyparaling.report.benchmark import MARKDOWN_FILE
    from pyparaling.stages.benchmark import BenchmarkSettings, run_benchmark

    corpora = {name: load_data(path, reading) for name, path in zip(corpus_names(data), data, strict=True)}
    extractors = [load_extractor(name, runtime) for name in models or ("compact-v2", "compact-v1")]
    run_benchmark(corpora, extractors, out, BenchmarkSettings(**settings), jobs)
    click.echo((out.path / MARKDOWN_FILE).read_text(encoding="utf-8"), nl=False)


COMMANDS = (evaluate, study, compare, fit, score, benchmark)
