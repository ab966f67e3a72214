"""A study: score every system, choose among them without the test clips, and compare them."""

import logging
import platform
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.files import digest
from pyparaling.classify.checks import find_warnings
from pyparaling.classify.dataset import NO_SPEAKER, Dataset
from pyparaling.classify.duplicates import identify_contents
from pyparaling.classify.fusion import fuse
from pyparaling.classify.heads import Head
from pyparaling.classify.metrics import metrics_for
from pyparaling.classify.results import (
    BASELINE,
    CANDIDATE,
    CONTROL,
    BaselineScore,
    DataSummary,
    FoldChoice,
    Results,
    Score,
    SeedSpread,
    SystemScore,
)
from pyparaling.classify.scaling import Scaler
from pyparaling.classify.scorer import DegradedSample, Scorer
from pyparaling.classify.selection import Outcome
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.splitters import Plan, make_plan, nested_fold
from pyparaling.classify.svm import LinearSvm
from pyparaling.classify.systems import Outcomes, ScoredSystem, System, commonest_blocks, score_system, winners

log = logging.getLogger(__name__)

_PROJECTED_CLIPS = 1500


class Projection(NamedTuple):
    """The first two principal components of some clips' vectors."""

    rows: Ints
    points: Floats  # rows × 2


@dataclass(frozen=True)
class Findings:
    dataset: Dataset
    plan: Plan
    results: Results
    predicted: Floats  # by clip; NaN for those that only train
    posteriors: Floats | None  # clips × classes
    projection: Projection
    refitted: Outcome | None  # the first system, trained on every labelled clip


@dataclass(frozen=True)
class Study:
    dataset: Dataset
    systems: Sequence[System]
    settings: ScoreSettings
    choose_blocks: bool = False
    refit: bool = False
    degraded: DegradedSample | None = None  # in the first system's vectors
    skipped: Sequence[str] = ()  # the keys of clips that were left out
    head: type[Head] = LinearSvm


def run_study(study: Study, threads: int) -> Findings:
    first = study.systems[0]
    first_block = first.read(study.dataset.keys, list(first.widths)[:1])
    dataset = study.dataset.with_contents(identify_contents(study.dataset.clips, first_block))
    plan, head = make_plan(dataset, study.settings), study.head(classes=len(dataset.classes))
    scored, refitted = [], None
    for system in study.systems:
        log.info("scoring %s", system.name)
        folds, refitting = plan.folds, study.refit and system is first
        if refitting:  # as one more fold, so that it has the same head as those that are scored
            labelled = np.flatnonzero(dataset.labelled)
            folds = [*folds, nested_fold(dataset, "all", labelled, labelled[:0])]
        scored.append(score_system(system, dataset, folds, head, study.settings, study.choose_blocks, threads))
        if refitting:
            (refitted,) = (outcomes.pop() for outcomes in scored[0].grid.values())
    scorer, groups = Scorer(dataset, plan), _groups_by_role(scored)
    fused = [[candidate] for candidate in groups.get(CANDIDATE, [])] + [groups[r] for r in groups if r == BASELINE]
    fusion = None
    if study.choose_blocks and len(fused) > 1:
        fusion = scorer.score(fuse(fused, dataset, plan.folds, head, study.settings, threads))
    results = _results(study, scorer, scored, fusion)
    results = replace(results, warnings=find_warnings(dataset, plan, results))
    predictions = [outcome.prediction for _, outcome in winners(next(iter(groups.values())))]
    posteriors = [prediction.posteriors for prediction in predictions if prediction.posteriors is not None]
    return Findings(
        dataset,
        plan,
        results,
        scorer.by_clip([prediction.values for prediction in predictions]),
        scorer.by_clip(posteriors) if posteriors else None,
        _project(dataset, next(system for system in scored if system.name == results.system)),
        refitted,
    )


def _groups_by_role(scored: Sequence[ScoredSystem]) -> dict[str, list[ScoredSystem]]:
    """The first group gives the result, and the second its baseline. A model's further seeds do not compete."""
    later_seeds = {system.name for family in _seed_families(scored) for system in family[1:]}
    groups = {
        role: [system for system in scored if system.system.role == role and system.name not in later_seeds]
        for role in (CANDIDATE, BASELINE, CONTROL)
    }
    return {role: group for role, group in groups.items() if group}


def _seed_families(scored: Sequence[ScoredSystem]) -> list[list[ScoredSystem]]:
    families: dict[str, dict[int, ScoredSystem]] = defaultdict(dict)
    for system in scored:
        families[system.system.family].setdefault(system.system.model.get("seed", 0), system)
    return [list(family.values()) for family in families.values() if len(family) > 1]


def _results(study: Study, scorer: Scorer, scored: Sequence[ScoredSystem], fusion: Score | None) -> Results:
    dataset, settings = scorer.dataset, study.settings
    (_, ours), *rivals = _groups_by_role(scored).items()
    chosen = winners(ours)
    outcomes = [outcome for _, outcome in chosen]
    folds_won = Counter(system.name for system, _ in scorer.of_scored_folds(chosen))
    predicted, metrics = scorer.predicted(outcomes), metrics_for(len(dataset.classes))
    systems = [scorer.system_score(system) for system in scored]
    conditions, condition_sample = scorer.conditions(outcomes, study.degraded) if study.degraded else (None, None)
    scaling_speakers = "clustered" if NO_SPEAKER in dataset.speakers else "given"
    results = Results(
        **vars(scorer.score(outcomes)),
        metric=scorer.metric.name,
        system=folds_won.most_common(1)[0][0],
        mixture=dict(folds_won.most_common()) if len(folds_won) > 1 else None,
        warnings=[],
        metrics={metric.name: scorer.value(metric, predicted) for metric in metrics},
        intervals={metric.name: scorer.statistics.interval(metric, predicted) for metric in metrics},
        chance=0.0,
        by_speaker=scorer.by_speaker(predicted),
        conditions=conditions,
        condition_sample=condition_sample,
        choices=[
            FoldChoice(fold.name, system.name, list(outcome.blocks), outcome.C, outcome.inner_score, outcome.augmented)
            for fold, (system, outcome) in zip(scorer.plan.folds, chosen, strict=True)
        ],
        systems=systems,
        seeds=[_seed_spread(family, systems) for family in _seed_families(scored)],
        baseline=_baseline(scorer, outcomes, *rivals[0]) if rivals else None,
        fusion=fusion,
        protocol=scorer.plan.protocol,
        speaker_independent=dataset.knows_speakers(np.flatnonzero(dataset.labelled)),
        scaling_speakers=scaling_speakers if settings.scale == "speaker" else None,
        synthetic=any(clip.synthetic for clip in dataset.clips) or any(s.model.get("synthetic") for s in systems),
        bootstrap=scorer.resampling,
        skipped=list(study.skipped),
        data=_data_summary(dataset, len(scorer.rows)),
        settings=asdict(settings),
        versions={"python": platform.python_version()}
        | {name: version(name) for name in ("numpy", "scikit-learn", "scipy", "torch")},
    )
    return _with_confusion(results, dataset.classes, scorer.confusion(predicted)) if dataset.classes else results


def _with_confusion(results: Results, classes: Sequence[str], confusion: Ints) -> Results:
    totals = confusion.sum(axis=1)
    recall = {name: float(100 * confusion[i, i] / totals[i]) for i, name in enumerate(classes) if totals[i]}
    return replace(
        results,
        classes=list(classes),
        recall=recall,
        confusion=confusion.tolist(),
        accuracy=float(100 * np.trace(confusion) / totals.sum()),
        chance=100 / len(recall),
    )


def _baseline(scorer: Scorer, ours: Outcomes, role: str, rivals: Sequence[ScoredSystem]) -> BaselineScore:
    theirs = [outcome for _, outcome in winners(rivals)]
    names = [system.name for system in rivals]
    return BaselineScore(
        **vars(scorer.score(theirs)), role=role, systems=names, paired=scorer.paired_test(ours, theirs)
    )


def _seed_spread(family: Sequence[ScoredSystem], systems: Sequence[SystemScore]) -> SeedSpread:
    names = [system.name for system in family]
    scores = [system.score for system in systems if system.name in names]
    return SeedSpread(names, scores, float(np.mean(scores)), float(np.std(scores, ddof=1)))


def _data_summary(dataset: Dataset, scored: int) -> DataSummary:
    facts = [(clip.key, clip.speaker, clip.label, clip.split, clip.fold) for clip in dataset.clips]
    unlabelled = int((~dataset.labelled).sum())
    return DataSummary(len(dataset.clips), scored, unlabelled, len(dataset.speaker_names), digest(facts)[:16])


def _project(dataset: Dataset, scored: ScoredSystem) -> Projection:
    """Principal components never see a label, so they cannot flatter the classes."""
    from sklearn.utils.extmath import randomized_svd

    rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(dataset.labelled))[:_PROJECTED_CLIPS])
    matrices = scored.matrices(dataset, commonest_blocks(scored.best()))
    vectors = np.concatenate([matrix[rows] for matrix in matrices.values()], axis=1)
    left, values, _ = randomized_svd(Scaler.of(vectors).apply(vectors), 2, random_state=0)
    return Projection(rows, np.pad(left * values, ((0, 0), (0, 2 - len(values)))))
