"""The options of the commands that score: fit, evaluate, study, compare, score and benchmark."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from pyparaling.settings.common import READING_OPTIONS, NetworkSettings, RunSettings
from pyparaling.settings.declaration import (
    COUNT,
    EXISTING,
    MAIN,
    MODEL,
    NAME,
    NAMES,
    REPORT,
    SEED,
    SHARE,
    TESTING,
    TRAINING,
    CommaList,
    one_of,
    option,
)

_testing = partial(option, commands="fit evaluate study compare score")
_training = partial(option, commands="fit evaluate study compare")
_stored = partial(option, commands="fit evaluate study")
_fitting = partial(option, commands="fit")
_RECOMMENDED = "  [default: those recommended for the model]"


@dataclass(frozen=True)
class ScoreSettings:
    """What decides a score, given the vectors. `results.json` lists these under `settings`."""

    regression: bool = _training(False, MAIN, "Predict a number, such as an age or a rating, instead of a class.")
    positive: str | None = _testing(
        None, MAIN, "The class to detect. Adds ROC AUC, sensitivity and specificity.", click.STRING, metavar="LABEL"
    )
    by: tuple[str, ...] = _testing(
        (), MAIN, "Give results by subgroup of these columns, such as sex,age, and check them as confounds.", NAMES
    )
    same_speakers: bool = _testing(
        False, TESTING, "Score on unseen clips whose speakers may be in training. DATA then needs no speakers."
    )
    folds: int | None = _training(
        None,
        TESTING,
        "Cross-validate in this many folds of speakers.  "
        "[default: the splits or folds of DATA; otherwise leave one speaker out, or 10 folds for over 20 speakers]",
        click.IntRange(min=2),
    )
    seed: int = _training(0, TESTING, "The random seed for the folds, downsampling and augmentation.", SEED)
    cross_corpus: bool = option(
        False,
        TESTING,
        "Test each corpus on a model of all the others, and of each other one alone.",
        commands="fit evaluate compare",
    )
    learning_curve: bool = _fitting(
        False, TESTING, "Also score with fewer training speakers and fewer clips, to show whether more would help."
    )
    sensitivity: float | None = _training(
        None,
        TRAINING,
        "With --positive, set the decision threshold on the training speakers to reach this sensitivity, "
        "such as 0.9 or 90.  [default: where sensitivity equals specificity]",
        SHARE,
        metavar="SHARE",
    )
    balance: str = _training(
        "weights", TRAINING, "Handle class imbalance by class weights or by downsampling.", one_of("weights downsample")
    )
    repeats: int = _training(3, TRAINING, "With --balance downsample, the number of SVMs that are averaged.", COUNT)
    scale: str = _training(
        "train",
        TRAINING,
        "How to standardise (z-score) the vectors. train uses the mean and deviation of the training clips. "
        "speaker and corpus use those of each speaker or corpus, test clips included.",
        one_of("train speaker corpus"),
    )
    speaker_clusters: int | None = _training(
        None, TRAINING, "With --scale speaker, group clips without a speaker into this many clusters.", COUNT
    )
    decision: str = _training(
        "posterior",
        TRAINING,
        "Choose the class by the highest posterior, or by the SVMs' pairwise vote.",
        one_of("posterior svm"),
    )


@dataclass(frozen=True)
class SystemSettings:
    """Where the vectors come from. Among stored ones, each run of as many paths as there are DATA is one system."""

    model: str | Path | None = option(
        None,
        MAIN,
        "The model that turns audio into vectors: a shipped one (compact-v1, -v2, -v3, hybrid-v1 or xvector-v1), a "
        "model folder, hf:NAME or whisper:NAME from Hugging Face, or opensmile:SET, such as opensmile:eGeMAPSv02. "
        "Beside a stored classifier, it is the new place of that one's model.  [default: compact-v2]",
        NAME,
        commands="fit score",
        metavar="MODEL",
    )
    models: tuple[str, ...] = option(
        (),
        MAIN,
        "A model, as in `embed --model`.  [default: compact-v2, and hybrid-v1 in compare or compact-v1 in benchmark]",
        NAME,
        commands="compare benchmark",
        flag="--model",
        metavar="MODEL",
        multiple=True,
    )
    classifier: str | None = None  # the stored one that `score` tests
    init: str | Path | None = _fitting(
        None,
        MAIN,
        "Adapt this classifier, such as emotion-v1, to DATA. It helps most with few labels.",
        NAME,
        metavar="CLASSIFIER",
    )
    layers: tuple[int, ...] | str | None = _fitting(
        None, MODEL, "The hidden layers to pool, such as 2,4, or all." + _RECOMMENDED, CommaList(click.INT, "all")
    )
    pool: tuple[str, ...] | str | None = _fitting(
        None,
        MODEL,
        "The functions that pool a layer's frames into one vector for each clip: "
        "any of mean, std, skewness, kurtosis and zero_ratio (the share of frames above zero), or all." + _RECOMMENDED,
        CommaList(keyword="all"),
    )
    vectors: tuple[Path, ...] = option(
        (),
        MODEL,
        "Stored vectors, from embed or any scp. Give one for each DATA.",
        EXISTING,
        commands="fit score",
        multiple=True,
    )
    baseline: tuple[Path, ...] = _stored(
        (),
        MODEL,
        "Vectors of a baseline system, from embed or any scp, npz or CSV. The result is tested against them. "
        "X-vectors and openSMILE features count as baselines automatically.",
        EXISTING,
        multiple=True,
    )
    control: tuple[Path, ...] = _stored(
        (), MODEL, "Vectors that should lose, such as those of an untrained network.", EXISTING, multiple=True
    )
    controls: bool = _fitting(
        True, MODEL, "Also score two controls: the network with random weights, and pooled filter banks."
    )


@dataclass(frozen=True)
class FitSettings:
    augment: bool | None = _fitting(
        None,
        TRAINING,
        "Also train on degraded copies of the clips: telephone, rooms, noise, babble and pauses.  "
        "[default: unless the network is robust by itself, as compact-v2 and -v3 are]",
    )
    noise: Path | None = option(
        None,
        TRAINING,
        "A folder of recorded noises. fit degrades its copies with them, and benchmark its test clips.",
        EXISTING,
        commands="fit benchmark",
        metavar="DIR",
    )
    rirs: Path | None = option(
        None,
        TRAINING,
        "A folder of room impulse responses, which are used as those noises are.",
        EXISTING,
        commands="fit benchmark",
        metavar="DIR",
    )
    refit: bool | None = _fitting(
        None,
        TRAINING,
        "After scoring, retrain the classifier on every labelled clip; or store the one that was scored.  "
        "[default: retrain, unless DATA has a labelled test split]",
    )


@dataclass(frozen=True)
class ReportSettings:
    keep_columns: tuple[str, ...] = option(
        (),
        REPORT,
        "Columns of DATA to copy into the predictions, such as speaker,start,end.",
        NAMES,
        commands="fit evaluate study compare score predict",
    )
    audit: bool = _testing(
        True, REPORT, "Check for confounds such as noise floor, and relate the scores to voice measures such as F0."
    )
    embed_audio: bool = _testing(False, REPORT, "Put the audio of the listed errors into the report, instead of links.")


@dataclass(frozen=True)
class BenchmarkSettings:
    degrade: tuple[str, ...] = option(
        (), MAIN, "Also test this corpus under five degradations.  [default: the first]", NAME, multiple=True
    )
    regression: tuple[str, ...] = option((), MAIN, "This corpus's labels are numbers.", NAME, multiple=True)
    emobox: Path | None = option(None, MAIN, "A copy of EmoBox's repository. Also score on its folds.", EXISTING)


SCORING_OPTIONS = (
    *(SystemSettings, ScoreSettings, FitSettings, ReportSettings),
    *(*READING_OPTIONS, RunSettings, NetworkSettings),
)
