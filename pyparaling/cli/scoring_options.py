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


def _decision(choices: str) -> dict[str, Decorator]:
    help_text = "Choose the class by the vote of the pairwise SVMs, or by the highest posterior."
    return {"decision": choice("--decision", choices, help_text)}


_TESTING: dict[str, Decorator] = {
    "positive": click.option(
        "--positive", metavar="LABEL", help="The class to detect. Adds ROC AUC, sensitivity and specificity."
    ),
    "by": click.option(
        "--by",
        type=CommaList(),
        default="",
        show_default=False,
        help="Give results for the subgroups of these columns, such as sex,age, and audit them as confounds.",
    ),
}
_TRAINING: dict[str, Decorator] = {
    "sensitivity": click.option(
        "--sensitivity",
        type=click.FloatRange(0, 100, min_open=True),
        metavar="SHARE",
        help="With --positive, set the threshold for this sensitivity, such as 0.9 or 90.  [default: balanced]",
    ),
    "regression": click.option("--regression", is_flag=True, help="Treat the labels as numbers on a scale."),
    "balance": choice("--balance", "weights downsample", "Handle class imbalance by class weights or by downsampling."),
    "repeats": click.option(
        "--repeats", type=COUNT, default=3, help="With --balance downsample, the number of samples to average over."
    ),
    "folds": click.option(
        "--folds", type=click.IntRange(min=2), help="Use this many speaker folds, in place of the data's own splits."
    ),
    "seed": click.option("--seed", type=SEED, default=0, help="The random seed for downsampling and augmentation."),
    "scale": choice(
        "--scale",
        "train speaker corpus",
        "Standardise the vectors by the training clips, or for each speaker or corpus separately, test clips included.",
    ),
    "speaker_clusters": click.option(
        "--speaker-clusters",
        type=COUNT,
        help="With --scale speaker, group the clips that have no speaker into this many clusters.",
    ),
}
_CORPORA: dict[str, Decorator] = {
    "cross_corpus": click.option(
        "--cross-corpus", is_flag=True, help="Test each corpus on a model of the others, and on each other one alone."
    )
}
testing = group("scoring", _settings, _TESTING)
one_corpus = group("scoring", _settings, _TESTING | _TRAINING | _decision("svm posterior"))
scoring = group("scoring", _settings, _TESTING | _TRAINING | _decision("svm posterior") | _CORPORA)
fitting = group("scoring", _settings, _TESTING | _TRAINING | _decision("posterior svm") | _CORPORA)

report = group(
    "report",
    _report,
    {
        "keep_columns": keep_columns,
        "audit": click.option(
            "--audit/--no-audit",
            default=True,
            help="Measure the audio, to find confounds and to explain the classifier.",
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
    help="Vectors to test the result against. X-vectors and openSMILE features count as baselines automatically.",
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
