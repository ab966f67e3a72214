"""Commands that score vectors, and that train and test classifiers."""

from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import COUNT, EXISTING, PATH, choice, comma_list, flag, option, repeatable, stacked, switch
from pyparaling.runtime.errors import log

_TESTING = stacked(
    option("--positive", str, "The class to detect. Adds ROC AUC, sensitivity and specificity.", metavar="LABEL"),
    comma_list("--by", "Give results by subgroup of these columns, such as sex,age, and check them as confounds."),
    flag("--same-speakers", "Score on unseen clips whose speakers may be in training. DATA then needs no speakers."),
)
_TRAINING = stacked(
    option(
        "--sensitivity",
        click.FloatRange(0, 100, min_open=True),
        "With --positive, set the decision threshold on the training speakers to reach this sensitivity, "
        "such as 0.9 or 90.  [default: where sensitivity equals specificity]",
        metavar="SHARE",
    ),
    flag("--regression", "Predict a number, such as an age or a rating, instead of a class."),
    choice("--balance", "weights downsample", "Handle class imbalance by class weights or by downsampling."),
    option("--repeats", COUNT, "With --balance downsample, the number of subsets whose SVMs are averaged.", default=3),
    option(
        "--folds",
        click.IntRange(min=2),
        "Cross-validate in this many speaker-independent folds.  "
        "[default: the splits or folds of DATA; otherwise leave one speaker out, or 10 folds for over 20 speakers]",
    ),
    option("--seed", options.SEED, "The random seed for the folds, downsampling and augmentation.", default=0),
    choice(
        "--scale",
        "train speaker corpus",
        "How to standardise (z-score) the vectors. train uses the mean and deviation of the training clips. "
        "speaker and corpus use those of each speaker or corpus, test clips included.",
    ),
    option("--speaker-clusters", COUNT, "With --scale speaker, group clips without a speaker into this many clusters."),
    choice("--decision", "posterior svm", "Choose the class by the highest posterior, or by the SVMs' pairwise vote."),
)
_CROSS_CORPUS = flag("--cross-corpus", "Test each corpus on a model of all the others, and of each other one alone.")

_REPORT = stacked(
    options.keep_columns,
    switch("--audit", "Check for confounds such as noise floor, and relate the scores to voice measures such as F0."),
    flag("--embed-audio", "Put the audio of the listed errors into the report, instead of links."),
)
_GENERAL = stacked(options.out.flat, options.skip_bad, options.local_jobs.flat, options.reading_options.flat)
_BASELINE = option(
    "--baseline",
    EXISTING,
    "Vectors of a baseline system, from embed or any scp, npz or CSV. The result is tested against them. "
    "X-vectors and openSMILE features count as baselines automatically.",
    multiple=True,
)
_CONTROL = repeatable("--control", EXISTING, "Vectors that should lose, such as those of an untrained network.")
_VECTORS = repeatable("--vectors", EXISTING, "Stored vectors, from embed or any scp. Give one for each DATA.")


def _run(**given: Any) -> None:
    from pyparaling.api.fit import experiment_of
    from pyparaling.report.result_tables import summary
    from pyparaling.stages.scoring import run_experiment

    for folder, results in run_experiment(experiment_of(**given)).items():
        heading = "" if folder == given["out"] else f"\n=== {folder.name} ===\n\n"
        click.echo(f"{heading}{summary(results)}\nThe report: {folder / 'report.html'}")
        for warning in results.warnings:
            log.warning("%s", warning.message)


@click.command()
@click.argument("pairs", metavar="DATA VECTORS [DATA VECTORS]...", type=PATH, nargs=-1, required=True)
@stacked(_BASELINE, _CONTROL, _TESTING, _TRAINING, _CROSS_CORPUS, _REPORT, _GENERAL)
def evaluate(pairs: tuple[Path, ...], **given: Any) -> None:
    """Score stored vectors by a linear SVM on unseen speakers.

    DATA gives the labels and speakers. VECTORS is the output folder of embed, or any scp of vectors. Each further pair
    is another corpus or split. OUT receives results.json, predictions.csv and report.html.
    """
    if len(pairs) % 2:
        raise click.UsageError("each DATA needs its VECTORS, and OUT comes last")
    _run(data=pairs[::2], vectors=pairs[1::2], **given)


@click.command()
@click.argument("data", type=PATH)
@click.argument("vectors", type=PATH, nargs=-1, required=True)
@stacked(_BASELINE, _CONTROL, _TESTING, _TRAINING, _REPORT, _GENERAL)
def study(data: Path, **given: Any) -> None:
    """Select the best layer, pooling and vectors, and score them.

    Each VECTORS is one system: the output folder of embed, or any scp of vectors. Every choice is made without the
    test speakers. OUT receives the same files as from evaluate.
    """
    _run(data=[data], choose_blocks=True, **given)


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@repeatable("--model models", str, "A model, as in `embed --model`. Without any, compact-v2 and hybrid-v1.", "MODEL")
@stacked(_TESTING, _TRAINING, _CROSS_CORPUS, options.runtime.flat, _REPORT, _GENERAL)
def compare(models: tuple[str, ...], **given: Any) -> None:
    """Compare models on DATA by score and by speed.

    Each DATA is one corpus. Each model is used with its recommended layers and pooling. OUT receives the same files as
    from evaluate, and the report has a chart of score against speed.
    """
    _run(models=models or ("compact-v2", "hybrid-v1"), **given)


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@stacked(options.model, options.blocks, _VECTORS)
@option(
    "--init",
    str,
    "Adapt this classifier, such as emotion-v1, to DATA. It helps most with few labels.",
    metavar="CLASSIFIER",
)
@flag("--learning-curve", "Also score with fewer training speakers and fewer clips, to show whether more would help.")
@switch("--augment", "Also train on degraded copies of the clips: telephone, rooms, noise, babble and pauses.")
@option("--noise", EXISTING, "A folder of your own noise recordings, for --augment.", metavar="DIR")
@option("--rirs", EXISTING, "A folder of your own room impulse responses, for --augment.", metavar="DIR")
@click.option(
    "--refit/--no-refit",
    default=None,
    help="After scoring, retrain the classifier on every labelled clip; or store the one that was scored.  "
    "[default: retrain, unless DATA has a labelled test split]",
)
@switch("--controls", "Also score two controls: the network with random weights, and pooled filter banks.")
@stacked(_BASELINE, _CONTROL, _TESTING, _TRAINING, _CROSS_CORPUS, options.runtime.flat, _REPORT, _GENERAL)
def fit(**given: Any) -> None:
    """Train a classifier, and score it on unseen speakers.

    Each DATA is one corpus, or one split, as in train.csv devel.csv test.csv. OUT receives the classifier, which
    predict applies to new audio, and report.html, results.json and predictions.csv. The score for classes is the
    unweighted average recall (UAR). With several label columns, as in --label-column emotion,sex, each gets its own
    classifier in OUT/COLUMN.
    """
    _run(store=True, **given)


@click.command()
@click.argument("classifier")
@click.argument("data", type=PATH, nargs=-1, required=True)
@stacked(_TESTING, _VECTORS, options.moved_model, options.runtime.flat, _REPORT, _GENERAL)
def score(**given: Any) -> None:
    """Test a stored classifier on new labelled data.

    CLASSIFIER is the output folder of fit, or a ready one such as emotion-v1. Each DATA is one corpus. OUT receives
    results.json, predictions.csv and report.html.
    Clips that the classifier was trained on are left out, and a warning names speakers that it was trained on.
    """
    _run(**given)


@click.command()
@click.argument("data", type=PATH, nargs=-1, required=True)
@repeatable("--model models", str, "A model, as in `embed --model`. Without any, compact-v2 and compact-v1.", "MODEL")
@repeatable("--degrade", str, "Also test this corpus under five degradations, in place of the first one.", "NAME")
@repeatable("--regression", str, "This corpus's labels are numbers.", "NAME")
@option("--noise", EXISTING, "A folder of recorded noises, to test with in place of synthetic noise.")
@option("--rirs", EXISTING, "A folder of room impulse responses, to test with as a sixth degradation.")
@option("--emobox", EXISTING, "A copy of EmoBox's repository. Also score on its folds.")
@stacked(options.runtime.flat, _GENERAL)
def benchmark(models: tuple[str, ...], degrade: Any, regression: Any, emobox: Path | None, **given: Any) -> None:
    """Score models on unseen speakers, degraded audio and other corpora.

    Each DATA is one corpus with its own labels. Its NAME is that of its file or folder. Corpora that have angry,
    happy, sad and neutral clips are also tested on each other. OUT receives scores.csv, with 95% intervals, and the
    tables in benchmark.md and benchmark.tex.
    """
    from pyparaling.api.fit import experiment_of
    from pyparaling.report.benchmark import MARKDOWN_FILE
    from pyparaling.stages.benchmark import run_benchmark

    run_benchmark(experiment_of(models=models or ("compact-v2", "compact-v1"), **given), degrade, regression, emobox)
    click.echo((given["out"] / MARKDOWN_FILE).read_text(encoding="utf-8"), nl=False)


COMMANDS = (evaluate, study, compare, fit, score, benchmark)
