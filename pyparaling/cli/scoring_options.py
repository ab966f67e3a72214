"""Options that say how a corpus is scored, and what its report holds."""

from typing import Any

import click

from pyparaling.cli.options import COUNT, EXISTING, SEED, CommaList, Decorator, choice, group
from pyparaling.cli.reading import keep_columns


def _settings(sensitivity: float | None = None, positive: str | None = None, **given: Any) -> Any:
    from pyparaling.base.text_files import normalised
    from pyparaling.classify.settings import ScoreSettings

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
