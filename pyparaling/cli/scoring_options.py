"""Options that say how a corpus is scored."""

from typing import Any

import click

from pyparaling.cli.options import COUNT, SEED, Decorator, choice, group


def _scoring(**given: Any) -> Any:
    from pyparaling.classify.settings import ScoreSettings

    return ScoreSettings(**given)


_SCORING: dict[str, Decorator] = {
    "regression": click.option("--regression", is_flag=True, help="The labels are numbers on a scale."),
    "balance": choice("--balance", "weights downsample", "How small classes get their due."),
    "repeats": click.option("--repeats", type=COUNT, default=3, help="Of downsampling."),
    "folds": click.option("--folds", type=click.IntRange(min=2), help="Speaker folds, in place of the data's own."),
    "seed": click.option("--seed", type=SEED, default=0, help="Of downsampling."),
}
fitting = group("settings", _scoring, _SCORING)
scoring = group(
    "settings",
    _scoring,
    _SCORING
    | {
        "scale": choice("--scale", "train speaker", "Standardise on the training clips, or each speaker apart."),
        "speaker_clusters": click.option(
            "--speaker-clusters", type=COUNT, help="For --scale speaker: cluster clips of unknown speakers."
        ),
        "decision": choice("--decision", "svm posterior", "The SVMs' vote, or the highest posterior."),
    },
)
