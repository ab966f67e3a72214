"""A regressor on people who came more than once: whether it follows their changes, and stays put without one."""

from collections import defaultdict
from itertools import permutations

import numpy as np

from pyparaling.diagnostics.breakdown import SpeakerDecisions
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.dataset import speaker_means
from pyparaling.scoring.metrics import CCC, MAE, PEARSON, Metric
from pyparaling.scoring.results import VisitFigure, Visits
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.statistics import Statistics

_FEWEST_PEOPLE, _MOST_VISITS = 5, 20  # the pairs of a person's further visits would outweigh all other people


def follow_visits(scorer: Scorer, decisions: SpeakerDecisions) -> Visits | None:
    dataset, statistics = scorer.dataset, scorer.statistics_of(decisions.rows)
    if dataset.classes:
        return None
    # Folds differ in their mean training label, which would make one person's visits look alike.
    predicted = decisions.predictions.values - (0 if statistics.training_means is None else statistics.training_means)
    labels, people = statistics.targets, np.unique(dataset.people[decisions.rows], return_inverse=True)[1]

    def figure(metric: Metric, first: Floats, second: Floats, owners: Ints) -> VisitFigure | None:
        own = Statistics(first, owners, 0, statistics.cross_validated)
        return VisitFigure(own.unit_count, *own.estimate(metric, second)) if own.unit_count >= _FEWEST_PEOPLE else None

    both = np.column_stack([labels, predicted])
    changes = np.isin(dataset.people[decisions.rows], dataset.with_several_labels(dataset.people, decisions.rows))
    within = (both - speaker_means(both, people)[1][people])[changes]
    alike = defaultdict(list)
    for visit, key in enumerate(zip(people.tolist(), labels.tolist(), strict=True)):
        alike[key].append(visit)
    # With each pair in both orders, the concordance is Fisher's intraclass correlation.
    pairs = [pair for visits in alike.values() for pair in permutations(visits[:_MOST_VISITS], 2)]
    one, other = np.array(pairs, np.int64).reshape(-1, 2).T
    change = figure(PEARSON, within[:, 0], within[:, 1], people[changes])
    agreement, difference = (figure(metric, predicted[one], predicted[other], people[one]) for metric in (CCC, MAE))
    return Visits(change, agreement, difference) if change or agreement else None
