"""Named features, such as Praat's and openSMILE's, ranked by how well each one alone follows the labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.stats

from pyparaling.diagnostics.measurements import linear_scores
from pyparaling.runtime.arrays import Floats
from pyparaling.scoring.metrics import SPEARMAN, auc_of
from pyparaling.scoring.results import FeatureRanking, RankedFeature
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.systems import ScoredSystem

_LISTED = 20


def rank_features(scorer: Scorer, scored: Sequence[ScoredSystem]) -> FeatureRanking | None:
    """Of the first system whose columns have names, on the scored clips. The ranking chooses nothing."""
    named = next((own for own in scored if own.system.columns), None)
    if named is None or not np.ptp(targets := scorer.statistics.targets):
        return None
    dataset, system = scorer.dataset, named.system
    values = system.read([dataset.keys[row] for row in scorer.rows.tolist()], list(system.widths))
    # Each class stands against the rest. Of two classes, one says it all.
    classes = np.unique(targets).astype(np.int64).tolist() if dataset.classes else [0]
    if len(classes) == 2:
        classes = [scorer.positive if scorer.positive in classes else classes[1]]
    truths = (targets[:, None] == classes if dataset.classes else targets[:, None]).astype(np.float64)
    outputs = linear_scores(scorer.pooled(named.best()).of(scorer.rows), dataset)[:, classes]
    with_labels, with_scores = _spearman(values, truths), _spearman(values, outputs)
    # For one class, the AUC lies this far from a half.
    strengths = np.abs(with_labels) / (truths.std(axis=0) if dataset.classes else 1)
    # The strongest of many features look good by luck, so the intervals hold for all at once (Bonferroni).
    statistics = replace(scorer.statistics, cross_validated=False, training_means=None)
    statistics = replace(statistics, significance=statistics.significance / strengths.size)
    features = []
    for column in np.argsort(-strengths.max(axis=1), kind="stable")[:_LISTED].tolist():
        best, own = int(strengths[column].argmax()), values[:, column].astype(np.float64)
        label = dataset.classes[classes[best]] if dataset.classes else None
        score, interval = statistics.estimate(auc_of(classes[best]) if dataset.classes else SPEARMAN, own)
        features.append(RankedFeature(system.columns[column], score, interval, float(with_scores[column, best]), label))
    return FeatureRanking(system.name, len(system.columns), features)


def _spearman(first: Floats, second: Floats) -> Floats:
    """Between each column of `first` and each of `second`, and zero for one that is constant."""
    ranks = (scipy.stats.rankdata(own, axis=0) - (len(own) + 1) / 2 for own in (first, second))
    first, second = (own / np.maximum(np.linalg.norm(own, axis=0), 1e-9) for own in ranks)
    return np.asarray(first.T @ second)
