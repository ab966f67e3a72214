"""From the outcomes of the folds to scores with intervals. Predictions are pooled across folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyparaling.embed.blocks import AGGREGATIONS, layer_and_pool
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.jobs import Item
from pyparaling.scoring import results
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import CONFIDENCE, MAE, Bounds, Metric, Statistics, metrics_for
from pyparaling.scoring.model import Prediction
from pyparaling.scoring.results import ConditionSample, Figures, PairedTest, Score, SystemScore
from pyparaling.scoring.splitters import Plan
from pyparaling.scoring.systems import Outcomes, ScoredSystem, commonest_blocks, forward_selection
from pyparaling.scoring.training import Blocks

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

    @cached_property
    def rows(self) -> Ints:
        return self.plan.scored_rows(self.dataset)

    @property
    def metric(self) -> Metric:
        return metrics_for(len(self.dataset.classes))[0]

    @cached_property
    def statistics(self) -> Statistics:
        return self.statistics_of(self.rows)

    @property
    def resampling(self) -> results.Resampling:
        over = "speakers" if self.dataset.knows_speakers(self.rows) else self.dataset.unit_without_speakers(self.rows)
        return results.Resampling(over, self.statistics.unit_count, CONFIDENCE)

    def by_clip(self, by_fold: Sequence[Floats]) -> Floats:
        """With NaN for clips that only train."""
        pooled = np.full((len(self.dataset.clips), *by_fold[0].shape[1:]), np.nan)
        for fold, values in zip(self.plan.folds, by_fold, strict=True):
            pooled[fold.outer.test] = values
        return pooled

    def pooled(self, outcomes: Outcomes) -> Prediction:
        parts = zip(*(outcome.prediction for outcome in outcomes), strict=True)
        return Prediction._make(None if by_fold[0] is None else self.by_clip(by_fold) for by_fold in parts)

    def figures(self, rows: Ints, predictions: Prediction) -> Figures:
        """Every metric that is defined for `rows`, from their own `predictions`."""
        statistics, predicted = self.statistics_of(rows), predictions.values
        found: dict[str, tuple[float, Bounds]]
        found = {metric.name: statistics.estimate(metric, predicted) for metric in metrics_for(statistics.classes)}
        if self.positive is not None:
            is_positive, is_flagged = statistics.targets == self.positive, predicted == self.positive
            if predictions.posteriors is not None and is_positive.any() and not is_positive.all():
                written = predictions.posteriors[:, self.positive].round(POSTERIOR_DIGITS)
                found["auc"] = statistics.auc(written, is_positive)
            for name, among in (("sensitivity", is_positive), ("specificity", ~is_positive)):
                if among.any():
                    found[name] = statistics.share(is_flagged == is_positive, among)
        return Figures(
            score=found[self.metric.name][0],
            interval=found[self.metric.name][1],
            metrics={name: value for name, (value, _) in found.items()},
            intervals={name: interval for name, (_, interval) in found.items()},
        )

    def predicted(self, outcomes: Outcomes) -> Floats:
        """Of the scored rows."""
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
        first, second = self.predicted(ours), self.predicted(theirs)
        return PairedTest(
            self.statistics.score(self.metric, first) - self.statistics.score(self.metric, second),
            self.statistics.difference_interval(self.metric, first, second),
            self.statistics.p_value(self.metric, first, second),
            self.statistics.smallest_p_value,
        )

    def adaptation(self, scored: ScoredSystem) -> results.Adaptation | None:
        if not (start := scored.system.start):
            return None
        vectors = np.concatenate(list(scored.matrices(self.dataset, list(scored.system.widths)).values()), axis=1)
        adapted = scored.best()
        alone = [replace(outcome, prediction=outcome.alone or outcome.prediction) for outcome in adapted]
        answers = start.answers(self.dataset, vectors[self.rows]), self.predicted(alone), self.predicted(adapted)
        scores, intervals = zip(*(self.statistics.estimate(self.metric, own) for own in answers), strict=True)
        named = dict(zip(("start", "alone", "adapted"), intervals, strict=True))
        return results.Adaptation(start.name, scores[0], scores[1], scores[2], named, self.paired_test(adapted, alone))

    def by_speaker(self, predicted: Floats) -> list[results.SpeakerScore]:
        classes, speakers, scores = len(self.dataset.classes), self.dataset.speakers[self.rows], []
        metric = self.metric if classes else MAE  # a speaker's targets may all be equal
        for speaker in np.unique(speakers[speakers >= 0]):
            rows = np.flatnonzero(speakers == speaker)
            value = metric(self.statistics.targets[rows], predicted[rows], classes)
            scores.append(results.SpeakerScore(self.dataset.speaker_names[speaker], len(rows), **{metric.name: value}))
        return scores

    def conditions(self, system: ScoredSystem, sample: DegradedSample) -> tuple[dict[str, float], ConditionSample]:
        """Each degraded clip is predicted by the model of the fold that tests the clean one."""
        scored, scalers = np.isin(sample.rows, self.rows), system.group_scalers(self.dataset, sample.rows)
        statistics, scores, intervals = self.statistics_of(sample.rows[scored]), {}, {}
        for name, vectors in sample.vectors.items():
            vectors, predicted = scalers.apply(vectors) if scalers else vectors, np.zeros(len(sample.rows))
            for fold, outcome in zip(self.plan.folds, system.best(), strict=True):
                tested = np.isin(sample.rows, fold.outer.test)
                if outcome.model and tested.any():
                    predicted[tested] = outcome.model.predict(vectors[tested]).values
            scores[name], intervals[name] = statistics.estimate(self.metric, predicted[scored])
        return scores, ConditionSample(int(scored.sum()), intervals, dict(sample.descriptions))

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

    def statistics_of(self, rows: Ints) -> Statistics:
        groups = self.dataset.groups[rows]
        has_units = self.dataset.knows_speakers(rows) or len(np.unique(groups)) > 1
        units, cross_validated = groups if has_units else rows, len(self.of_scored_folds(self.plan.folds)) > 1
        return Statistics(self.dataset.targets[rows], units, len(self.dataset.classes), cross_validated)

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


def _aggregation(block: str) -> str:
    return part[1] if (part := layer_and_pool(block)) else block
