"""Options that say how a corpus is scored."""

from typing import Any

import click

from pyparaling.cli.options import COUNT, SEED, Decorator, choice, group


def _settings(**given: Any) -> Any:
    from pyparaling.classify.settings import ScoreSettings

    return ScoreSettings(**given)


_FITTING: dict[str, Decorator] = {
    "regression": click.option("--regression", is_flag=True, help="Treat the labels as numbers on a scale."),
    "balance": choice("--balance", "weights downsample", "Handle class imbalance by class weights or by downsampling."),
    "repeats": click.option(
        "--repeats", type=COUNT, default=3, help="With --balance downsample, the number of samples to average over."
    ),
    "folds": click.option(
        "--folds", type=click.IntRange(min=2), help="Use this many speaker folds, in place of the data's own splits."
    ),
    "seed": click.option("--seed", type=SEED, default=0, help="The random seed for downsampling and augmentation."),
}
_SCORING: dict[str, Decorator] = {
    "scale": choice(
        "--scale",
        "train speaker",
        "Standardise the vectors by the training clips, or for each speaker separately, test speakers included.",
    ),
    "speaker_clusters": click.option(
        "--speaker-clusters",
        type=COUNT,
        help="With --scale speaker, group the clips that have no speaker into this many clusters.",
    ),
    "decision": choice(
        "--decision", "svm posterior", "Choose the class by the vote of the pairwise SVMs, or by the highest posterior."
    ),
}
fitting = group("scoring", _settings, _FITTING)
scoring = group("scoring", _settings, _FITTING | _SCORING)
