"""How a corpus is scored."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScoreSettings:
    regression: bool = False
    balance: str = "weights"  # or downsample
    repeats: int = 3  # of downsampling; their heads are averaged
    scale: str = "train"  # or speaker
    speaker_clusters: int | None = None
    decision: str = "svm"  # the vote of the pairs of classes, or posterior
    folds: int | None = None
    seed: int = 0
