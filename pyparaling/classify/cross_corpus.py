"""Several corpora: whether their labels meet, and how a model of each one scores on each other one."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from pyparaling.base.errors import InputError, some_of
from pyparaling.classify.dataset import Dataset
from pyparaling.classify.metrics import metrics_for
from pyparaling.classify.splitters import Fold, nested_fold
from pyparaling.classify.systems import Outcomes

_LISTED = 12


def require_shared_labels(dataset: Dataset, cross_corpus: bool) -> None:
    """Each corpus must share a class with another. Across corpora, every class must be in at least two."""
    if len(dataset.corpus_names) < 2:
        return
    labels: dict[str, set[str]] = {name: set() for name in dataset.corpus_names}
    for clip in dataset.clips:
        labels[clip.corpus or ""] |= {clip.label} if clip.label else set()
    if empty := [name for name, own in labels.items() if not own]:
        raise InputError(f"the corpus {empty[0]} has no labelled clip; label it, or leave it out")
    if not dataset.classes:
        return
    counts = Counter(label for own in labels.values() for label in own)
    lone = {name: sorted(label for label in own if counts[label] == 1) for name, own in labels.items()}
    if any(lone[name] if cross_corpus else len(lone[name]) == len(own) for name, own in labels.items()):
        causes = "; ".join(f"only {name} has {some_of(own, _LISTED)}" for name, own in lone.items() if own)
        shared = sorted(label for label, count in counts.items() if count == len(labels))
        keep = f"--classes {','.join(shared)}" if len(shared) > 1 else "--classes"
        raise InputError(
            f"the labels of the corpora do not meet ({causes}); "
            f"give equal classes one name with --map OLD=NEW, and keep the shared ones with {keep}"
        )


def pair_scores(dataset: Dataset, run: Callable[[Sequence[Fold]], Outcomes]) -> dict[str, dict[str, float]]:
    """By training corpus and test corpus, on the classes that both have. `run` trains and predicts in each fold."""
    rows, names, classes = np.flatnonzero(dataset.labelled), dataset.corpus_names, len(dataset.classes)
    sides = [dataset.corpora[rows] == number for number in range(len(names))]
    folds = [nested_fold(dataset, name, rows[own], rows[~own]) for name, own in zip(names, sides, strict=True)]
    metric, scores = metrics_for(classes)[0], {}
    for fold, outcome in zip(folds, run(folds), strict=True):
        targets, corpora = dataset.targets[fold.outer.test], dataset.corpora[fold.outer.test]
        known = np.isin(targets, dataset.targets[fold.outer.train]) | (not classes)
        parts = {name: known & (corpora == number) for number, name in enumerate(names)}
        scores[fold.name] = {
            name: metric(targets[part], outcome.prediction.values[part], classes)
            for name, part in parts.items()
            if part.any()
        }
    return scores
