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
    PATH,
    REPORT,
    SEED,
    SHARE,
    TESTING,
    TRAINING,
    CommaList,
    Option,
    one_of,
)

_testing = partial(Option, commands="fit evaluate study compare score")
_training = partial(Option, commands="fit evaluate study compare")
_stored = partial(Option, commands="fit evaluate study")
_fitting = partial(Option, commands="fit")
MODEL_HELP = (
    "The model that turns audio into vectors: a shipped one (compact-v1, -v2, -v3, hybrid-v1 or xvector-v1), a model "
    "folder, hf:NAME or whisper:NAME from Hugging Face, praat, or opensmile:SET, such as opensmile:eGeMAPSv02."
)
_RECOMMENDED = "  [default: those recommended for the model]"


@dataclass(frozen=True)
class ScoreSettings:
    """What decides a score, given the vectors. `results.json` lists these under `settings`."""

    regression: bool = _training(False, MAIN).meaning(
        "Predict a number, such as an age or a rating, instead of a class."
    )
    positive: str | None = _testing(None, MAIN, click.STRING, metavar="LABEL").meaning(
        "The class to detect. Adds ROC AUC, sensitivity and specificity."
    )
    by: tuple[str, ...] = _testing((), MAIN, NAMES).meaning(
        "Give results by subgroup of these columns, such as sex,age, and check them as confounds."
    )
    unit: tuple[str, ...] = _testing((), MAIN, NAMES).meaning(
        "Make one decision for each group of clips that share these columns, such as speaker or speaker,visit.  "
        "[default: speaker, if each has one label]"
    )
    metric: str | None = _testing(None, MAIN, one_of("uar accuracy f1 auc ccc spearman pearson mae")).meaning(
        "What the choices are made by, and the verdict leads with. f1 is the macro F1.  [default: uar, or ccc]"
    )
    same_speakers: bool = _testing(False, TESTING).meaning(
        "Score on unseen clips whose speakers may be in training. DATA then needs no speakers."
    )
    folds: int | None = _training(None, TESTING, click.IntRange(min=2)).meaning(
        "Cross-validate in this many folds of speakers.  "
        "[default: the splits or folds of DATA; otherwise leave one speaker out, or 10 folds for over 20 speakers]"
    )
    seed: int = _training(0, TESTING, SEED).meaning("The random seed for the folds, downsampling and augmentation.")
    cross_corpus: bool = Option(False, TESTING, commands="fit evaluate compare").meaning(
        "Test each corpus on a model of all the others, and of each other one alone."
    )
    learning_curve: bool = _fitting(False, TESTING).meaning(
        "Also score with fewer training speakers and fewer clips, to show whether more would help."
    )
    sensitivity: float | None = _training(None, TRAINING, SHARE, metavar="SHARE").meaning(
        "With --positive, set the decision threshold on the training speakers to reach this sensitivity, "
        "such as 0.9 or 90.  [default: where sensitivity equals specificity]"
    )
    balance: str = _training("weights", TRAINING, one_of("weights downsample")).meaning(
        "Handle class imbalance by class weights or by downsampling."
    )
    repeats: int = _training(3, TRAINING, COUNT).meaning(
        "With --balance downsample, the number of SVMs that are averaged."
    )
    scale: str = _training("train", TRAINING, one_of("train speaker corpus")).meaning(
        "How to standardise (z-score) the vectors. train uses the mean and deviation of the training clips. "
        "speaker and corpus use those of each speaker or corpus, test clips included."
    )
    speaker_clusters: int | None = _training(None, TRAINING, COUNT).meaning(
        "With --scale speaker, group clips without a speaker into this many clusters."
    )
    decision: str = _training("posterior", TRAINING, one_of("posterior svm")).meaning(
        "Choose the class by the highest posterior, or by the SVMs' pairwise vote."
    )


@dataclass(frozen=True)
class SystemSettings:
    """Where the vectors come from. Among stored ones, each run of as many paths as there are DATA is one system."""

    model: tuple[str | Path, ...] = Option(
        (), MAIN, NAME, commands="fit score", metavar="MODEL", multiple=True
    ).meaning(
        f"{MODEL_HELP} Several compete, alone and fused. "
        "Beside a stored classifier, it is the new place of that one's model.  [default: compact-v2]"
    )
    models: tuple[str, ...] = Option(
        (), MAIN, NAME, commands="compare benchmark", flag="--model", metavar="MODEL", multiple=True
    ).meaning(
        "A model, as in `embed --model`.  [default: compact-v2, and hybrid-v1 in compare or compact-v1 in benchmark]"
    )
    classifier: str | None = None  # the stored one that `score` tests
    enrol: tuple[Path, ...] = Option((), MAIN, PATH, commands="score", metavar="DATA", multiple=True).meaning(
        "Calm speech of some speakers, which is not scored. Their other clips are judged relative to it."
    )
    init: str | Path | None = _fitting(None, MAIN, NAME, metavar="CLASSIFIER").meaning(
        "Adapt this classifier, such as emotion-v1, to DATA. It helps most with few labels."
    )
    layers: tuple[int, ...] | str | None = _fitting(None, MODEL, CommaList(click.INT, "all")).meaning(
        "The hidden layers to pool, such as 2,4, or all." + _RECOMMENDED
    )
    pool: tuple[str, ...] | str | None = _fitting(None, MODEL, CommaList(keyword="all")).meaning(
        "The functions that pool a layer's frames into one vector for each clip: "
        "any of mean, std, skewness, kurtosis and zero_ratio (the share of frames above zero), or all." + _RECOMMENDED
    )
    vectors: tuple[Path, ...] = Option((), MODEL, EXISTING, commands="fit score", multiple=True).meaning(
        "Stored vectors, from embed or any scp. Give one for each DATA, and more to fuse them."
    )
    baseline: tuple[Path, ...] = _stored((), MODEL, EXISTING, multiple=True).meaning(
        "Vectors of a baseline system, from embed or any scp, npz or CSV. The result is tested against them. "
        "X-vectors and openSMILE features count as baselines automatically."
    )
    control: tuple[Path, ...] = _stored((), MODEL, EXISTING, multiple=True).meaning(
        "Vectors that should lose, such as those of an untrained network."
    )
    controls: bool = _fitting(True, MODEL).meaning(
        "Also score two controls: the network with random weights, and pooled filter banks."
    )


@dataclass(frozen=True)
class FitSettings:
    augment: bool | None = _fitting(None, TRAINING).meaning(
        "Also train on degraded copies of the clips: telephone, rooms, noise, babble and pauses.  "
        "[default: unless the network is robust by itself, as compact-v2 and -v3 are, or the model is praat]"
    )
    noise: Path | None = Option(None, TRAINING, EXISTING, commands="fit benchmark", metavar="DIR").meaning(
        "A folder of recorded noises. fit degrades its copies with them, and benchmark its test clips."
    )
    rirs: Path | None = Option(None, TRAINING, EXISTING, commands="fit benchmark", metavar="DIR").meaning(
        "A folder of room impulse responses, which are used as those noises are."
    )
    refit: bool | None = _fitting(None, TRAINING).meaning(
        "After scoring, retrain the classifier on every labelled clip; or store the one that was scored.  "
        "[default: retrain, unless DATA has a labelled test split]"
    )


@dataclass(frozen=True)
class ReportSettings:
    keep_columns: tuple[str, ...] = Option(
        (), REPORT, NAMES, commands="fit evaluate study compare score predict"
    ).meaning("Columns of DATA to copy into the predictions, such as speaker,start,end.")
    audit: bool = _testing(True, REPORT).meaning(
        "Check for confounds such as noise floor, and relate the scores to voice measures such as F0."
    )
    embed_audio: bool = _testing(False, REPORT).meaning(
        "Put the audio of the listed errors into the report, instead of links."
    )


@dataclass(frozen=True)
class BenchmarkSettings:
    degrade: tuple[str, ...] = Option((), MAIN, NAME, multiple=True).meaning(
        "Also test this corpus under five degradations.  [default: the first]"
    )
    regression: tuple[str, ...] = Option((), MAIN, NAME, multiple=True).meaning("This corpus's labels are numbers.")
    fuse: bool = Option(False, MAIN).meaning("Also score the fusion of the models, beside the best single one.")
    emobox: Path | None = Option(None, MAIN, EXISTING).meaning(
        "A copy of EmoBox's repository. Also score on its folds."
    )


SCORING_OPTIONS = (
    *(SystemSettings, ScoreSettings, FitSettings, ReportSettings),
    *(*READING_OPTIONS, RunSettings, NetworkSettings),
)
