"""How a corpus is scored."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScoreSettings:
    regression: bool = False
    balance: str = "weights"  # or downsample
    repeats: int = 3  # of downsampling; their heads are averaged
    scale: str = "train"  # or speaker, or corpus
    speaker_clusters: int | None = None
    decision: str = "posterior"  # or svm, the vote of the pairs of classes
    folds: int | None = None
    seed: int = 0
    cross_corpus: bool = False
    positive: str | None = None  # the class to detect, by a threshold on its posterior
    sensitivity: float | None = None  # as a share, that the threshold must reach; else it is balanced
    by: tuple[str, ...] = ()  # the columns of subgroups

    @property
    def rule(self) -> str:
        """What decides the class in a model that is trained with these settings: svm, posterior or threshold."""
        return "threshold" if self.positive is not None else self.decision
