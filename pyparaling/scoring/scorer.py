"""From the outcomes of the folds to scores with intervals. The folds' predictions are made comparable, and pooled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from pyparaling.embed.blocks import AGGREGATIONS, layer_and_pool
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.jobs import Item
from pyparaling.scoring import results
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.head import Blocks
from pyparaling.scoring.metrics import CONFIDENCE, MAE, Bounds, Metric, auc_of, diagnostic_metric, metrics_for
from pyparaling.scoring.model import SUREST, Prediction, location_and_scale
from pyparaling.scoring.plan import Plan
from pyparaling.scoring.results import ConditionSample, Figures, PairedTest, Score, SystemScore
from pyparaling.scoring.selection import Outcome
from pyparaling.scoring.splitters import Fold
from pyparaling.scoring.statistics import Statistics
from pyparaling.scoring.systems import Outcomes, ScoredSystem, commonest_blocks, forward_selection

POSTERIOR_DIGITS = 6


class DegradedSample(NamedTuple):
    """Some of the scored clips under each test condition."""

    rows: Ints
    vectors: Mapping[str, Floats]  # by condition: rows × columns
    descriptions: Mapping[str, str]


@dataclass(frozen=True)
class Scorer:
    dataset: Dataset
    plan: Plan
    positive: int | None = None  # the index of the class to detect
    main_metric: Metric | None = None  # in place of the usual one

    @cached_property
    def rows(self) -> Ints:
        return self.plan.scored_rows(self.dataset)

    @property
    def metric(self) -> Metric:
        return self.main_metric or metrics_for(len(self.dataset.classes))[0]

    @property
    def ranked(self) -> int | None:
        """The class that the AUC is of."""
        return self.metric.ranks if self.positive is None else self.positive

    @cached_property
    def for_diagnostics(self) -> "Scorer":
        return replace(self, main_metric=diagnostic_metric(self.metric))

    @cached_property
    def statistics(self) -> Statistics:
        return self.statistics_of(self.rows)

    @property
    def resampling(self) -> results.Resampling:
        return results.Resampling(self.plan.shown.unit, self.statistics.unit_count, CONFIDENCE)

    def by_clip(self, by_fold: Sequence[Floats]) -> Floats:
        """With NaN for clips that only train."""
        pooled = np.full((len(self.dataset.clips), *by_fold[0].shape[1:]), np.nan)
        for fold, values in zip(self.plan.folds, by_fold, strict=True):
            pooled[fold.outer.test] = values
        return pooled

    def pooled(self, outcomes: Outcomes) -> Prediction:
        ranked = (
            own.prediction._replace(ranking=self._ranking(f, own))
            for f, own in zip(self.plan.folds, outcomes, strict=True)
        )
        parts = zip(*ranked, strict=True)
        return Prediction._make(None if by_fold[0] is None else self.by_clip(by_fold) for by_fold in parts)

    @property
    def is_cross_validated(self) -> bool:
        return len(self.plan.scored_folds(self.dataset)) > 1

    def _ranking(self, fold: Fold, outcome: Outcome) -> Floats | None:
        """A fold is surest when it has left out a speaker who contradicts the others, and is then sure and wrong.

        So each fold's log-odds are divided by their deviation in its inner folds, where both sides weigh the same.
        """
        posteriors, held_out = outcome.prediction.posteriors, outcome.held_out and outcome.held_out.posteriors
        if self.ranked is None or posteriors is None:
            return None
        if not self.is_cross_validated or held_out is None:
            return np.asarray(posteriors[:, self.ranked].round(POSTERIOR_DIGITS))
        tested, inner = (logit(own[:, self.ranked].clip(SUREST, 1 - SUREST)) for own in (posteriors, held_out))
        is_positive = self.dataset.targets[fold.inner_test_rows] == self.ranked
        weights = 1 / np.where(is_positive, is_positive.sum(), (~is_positive).sum())
        mean = np.average(inner, weights=weights)
        deviation = np.sqrt(np.average(np.square(inner - mean), weights=weights))
        return np.asarray((tested / (deviation if deviation > SUREST else 1)).round(POSTERIOR_DIGITS))

    def figures(self, rows: Ints, predictions: Prediction) -> Figures:
        """Every metric that is defined for `rows`, from their own `predictions`."""
        statistics, predicted = self.statistics_of(rows), predictions.values
        metrics = [*metrics_for(statistics.classes), *[self.metric] * (self.metric.ranks is None)]
        if self.ranked is not None and np.ptp(1 * (statistics.targets == self.ranked)):
            metrics.append(auc_of(self.ranked))
        found: dict[str, tuple[float, Bounds]]
        found = {own.name: statistics.estimate(own, own.answers(predictions)) for own in dict.fromkeys(metrics)}
        score, interval = found.get(self.metric.name) or found[metrics[0].name]
        if self.positive is not None:
            is_positive, is_flagged = statistics.targets == self.positive, predicted == self.positive
            for name, among in (("sensitivity", is_positive), ("specificity", ~is_positive)):
                if among.any():
                    found[name] = statistics.share(is_flagged == is_positive, among)
        return Figures(
            score=score,
            interval=interval,
            metrics={name: value for name, (value, _) in found.items()},
            intervals={name: interval for name, (_, interval) in found.items()},
        )

    def predicted(self, outcomes: Outcomes) -> Floats:
        """What the metric reads, for the scored rows."""
        if self.metric.ranks is not None:
            return self.metric.answers(self.pooled(outcomes))[self.rows]
        return self.by_clip([outcome.prediction.values for outcome in outcomes])[self.rows]

    def of_scored_folds(self, by_fold: Sequence[Item]) -> list[Item]:
        return [by_fold[number] for number in self.plan.scored_folds(self.dataset)]

    def score(self, outcomes: Outcomes) -> Score:
        counted, predicted = self.of_scored_folds(outcomes), self.predicted(outcomes)
        return Score(
            blocks=list(commonest_blocks(counted)),
            dev=float(np.mean([outcome.inner_score for outcome in counted])),
            score=self.statistics.score(self.metric, predicted),
            interval=self.statistics.interval(self.metric, predicted),
            is_selection=len({outcome.blocks for outcome in counted}) > 1 or None,
        )

    def paired_test(self, ours: Outcomes, theirs: Outcomes) -> PairedTest:
        return self.statistics.compare(self.metric, self.predicted(ours), self.predicted(theirs))

    def adaptation(self, scored: ScoredSystem) -> results.Adaptation | None:
        if not (start := scored.system.start):
            return None
        vectors = np.concatenate(list(scored.matrices(self.dataset, list(scored.system.widths)).values()), axis=1)
        adapted = scored.best()
        alone = [replace(outcome, prediction=outcome.alone or outcome.prediction) for outcome in adapted]
        given = self.by_clip([start.answers_in(self.dataset, vectors, fold) for fold in self.plan.folds])[self.rows]
        answers = given, self.predicted(alone), self.predicted(adapted)
        scores, intervals = zip(*(self.statistics.estimate(self.metric, own) for own in answers), strict=True)
        named = dict(zip(("start", "alone", "adapted"), intervals, strict=True))
        gains = self.paired_test(adapted, alone), self.statistics.compare(self.metric, answers[2], given)
        return results.Adaptation(start.name, scores[0], scores[1], scores[2], named, *gains)

    def by_speaker(self, predicted: Floats) -> list[results.SpeakerScore]:
        classes, speakers, scores = len(self.dataset.classes), self.dataset.speakers[self.rows], []
        metric = self.metric if classes else MAE  # a speaker's targets may all be equal
        for speaker in np.unique(speakers[speakers >= 0]):
            rows = np.flatnonzero(speakers == speaker)
            value = metric(self.statistics.targets[rows], predicted[rows], classes)
            scores.append(results.SpeakerScore(self.dataset.speaker_names[speaker], len(rows), **{metric.name: value}))
        return scores

    def conditions(
        self, outcomes: Outcomes, systems: Sequence[ScoredSystem], samples: Mapping[str, DegradedSample]
    ) -> tuple[dict[str, float], ConditionSample]:
        """Each degraded clip is predicted by the model of the fold that tests the clean one."""
        rows, conditions, descriptions = next(iter(samples.values()))
        scalers = {own.name: own.group_scalers(self.dataset, rows) for own in systems if own.name in samples}
        scored = np.isin(rows, self.rows)
        statistics, scores, intervals = self.statistics_of(rows[scored]), {}, {}
        for name in conditions:
            found = {system: own.vectors[name] for system, own in samples.items()}
            found |= {system: scaler.apply(found[system]) for system, scaler in scalers.items() if scaler}
            predicted = np.zeros(len(rows))
            for fold, outcome in zip(self.plan.folds, outcomes, strict=True):
                tested = np.isin(rows, fold.outer.test)
                if outcome.model and tested.any():
                    vectors = np.hstack([found[own.system][tested] for own in outcome.parts])
                    predicted[tested] = outcome.model.predict(vectors).values
            scores[name], intervals[name] = statistics.estimate(self.metric, predicted[scored])
        return scores, ConditionSample(int(scored.sum()), intervals, dict(descriptions))

    def system_score(self, scored: ScoredSystem) -> SystemScore:
        system, has_choices = scored.system, len(scored.grid) > 1
        head = {"name": "LinearSvm", "loss": scored.head.loss} if scored.head else {"name": "stored"}
        return SystemScore(
            **vars(self.score(scored.best())),
            name=system.name,
            role=system.role,
            source=system.source,
            model=system.model,
            precision=system.precision,
            head=head,
            speed=system.speed,
            by_aggregation=self._by_aggregation(scored) if has_choices else None,
            forward_selection=self._forward_selection(scored) if has_choices else None,
            cells=self._combinations(scored) if has_choices else None,
        )

    def statistics_of(self, rows: Ints, folds: Sequence[Fold] | None = None) -> Statistics:
        """For predictions that were made in the plan's folds, or in other `folds`."""
        dataset = self.dataset
        folds = [fold for fold in folds or self.plan.folds if len(fold.scored_rows(dataset))]
        means = training_means(dataset, folds)[rows] if len(folds) > 1 and not dataset.classes else None
        return Statistics(
            dataset.targets[rows], self.plan.shown.units[rows], len(dataset.classes), len(folds) > 1, means
        )

    def _by_aggregation(self, scored: ScoredSystem) -> list[results.AggregationScore]:
        """Each aggregation alone, and all together, at the layer that each fold chooses."""
        choices: dict[str, list[Blocks]] = {}
        for group in scored.groups.values():
            for block in group:
                choices.setdefault(_aggregation(block), []).append((block,))
            if len(group) > 1:
                choices.setdefault("all", []).append(group)
        order = sorted(dict.fromkeys([*AGGREGATIONS, *choices]), key=lambda name: name == "all")
        scores = {name: self.score(scored.best(choices[name])) for name in order if name in choices}
        return [results.AggregationScore(aggregation=name, **vars(score)) for name, score in scores.items()]

    def _forward_selection(self, scored: ScoredSystem) -> list[results.StepScore]:
        """Each step is named after the commonest choice among the folds that took the step before it."""
        steps = []
        for layer, group in scored.groups.items():
            blocks: Blocks = ()
            for step, outcomes in enumerate(forward_selection(scored, group), 1):
                blocks = commonest_blocks([o for o in self.of_scored_folds(outcomes) if set(blocks) < set(o.blocks)])
                score = replace(self.score(outcomes), blocks=list(blocks))
                steps.append(results.StepScore(layer=layer, step=step, **vars(score)))
        return steps

    def _combinations(self, scored: ScoredSystem) -> list[results.CombinationScore]:
        return [
            results.CombinationScore(layer=layer, pools=list(map(_aggregation, blocks)), **vars(self.score(outcomes)))
            for layer, group in scored.groups.items()
            for blocks, outcomes in scored.grid.items()
            if set(blocks) <= set(group)
        ]


def training_means(dataset: Dataset, folds: Sequence[Fold]) -> Floats:
    """For each row, the mean label that the fold which tests it has trained on."""
    means = np.full(len(dataset.clips), np.nan)
    for fold in folds:
        means[fold.outer.test] = location_and_scale(dataset.targets[fold.outer.train])[0]
    return means


def _aggregation(block: str) -> str:
    return part[1] if (part := layer_and_pool(block)) else block
