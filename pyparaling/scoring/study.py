"""A study: score every system in every fold, and choose among them without the test clips."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyparaling.data.columns import column_cells
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.scoring.dataset import NO_SPEAKER, Dataset
from pyparaling.scoring.learning_curve import learning_curve
from pyparaling.scoring.metrics import Bounds, metrics_for
from pyparaling.scoring.overlaps import Learned
from pyparaling.scoring.plan import Plan, make_plan
from pyparaling.scoring.results import BASELINE, CANDIDATE, Alert, CurvePoint, Score
from pyparaling.scoring.scorer import DegradedSample, Scorer
from pyparaling.scoring.selection import Outcome
from pyparaling.scoring.splitters import Fold, nested_fold
from pyparaling.scoring.systems import ScoredSystem, System, fuse, groups_by_role, score_system, winners
from pyparaling.settings.scoring import ScoreSettings

_LISTED = 12


@dataclass(frozen=True)
class Study:
    """What a study has computed."""

    scorer: Scorer
    scored: Sequence[ScoredSystem]
    settings: ScoreSettings
    audit_folds: Sequence[Fold]  # the scorer's own, unless those train nothing
    fusion: Score | None = None
    corpus_pairs: dict[str, dict[str, float]] | None = None
    refitted: Outcome | None = None  # the first system, trained on every labelled clip
    stored_model: str | None = None  # given, if a stored classifier was tested; refitted or scored, if one is stored
    degraded: DegradedSample | None = None  # to test on, in the first system's vectors
    warnings: Sequence[Alert] = ()
    learning_curve: list[CurvePoint] | None = None
    classifier_range: Bounds | None = None  # of a stored regressor whose scale is not that of the labels


def plan_study(dataset: Dataset, settings: ScoreSettings, learned: Learned | None = None) -> Plan:
    """It needs no vectors, so a stage calls it first, to refuse unsound settings before any work."""
    check_settings(dataset, settings)
    require_shared_labels(dataset, settings.cross_corpus)
    plan = make_plan(dataset, settings, learned)
    rows = np.flatnonzero(dataset.labelled & (dataset.speakers != NO_SPEAKER))
    if settings.scale == "speaker" and len(rows) and dataset.labels_follow(dataset.speakers, rows):
        raise InputError(
            "--scale speaker removes what a speaker's clips share, and here that is the label, "
            "since most speakers have only one; drop the option"
        )
    return plan


def cross_validate(
    dataset: Dataset,
    plan: Plan,
    systems: Sequence[System],
    settings: ScoreSettings,
    threads: int,
    choose_blocks: bool = False,
    refit: bool = False,
) -> Study:
    labelled, scored = np.flatnonzero(dataset.labelled), []
    # The refit is one more fold, so that it has the same head as those that are scored.
    refits = [nested_fold(dataset, "all", labelled, labelled[:0], settings.seed)] if refit else []
    for system in systems:
        log.info("scoring %s", system.name)
        folds = plan.folds + refits * (system is systems[0])
        scored.append(score_system(system, dataset, folds, settings, choose_blocks, threads))
    refitted = next(iter(scored[0].grid.values())).pop() if refit else None
    scorer, groups = Scorer(dataset, plan, positive_class(dataset, settings)), groups_by_role(scored)
    fused = [[candidate] for candidate in groups.get(CANDIDATE, [])] + [groups[r] for r in groups if r == BASELINE]
    fusion = None
    if choose_blocks and len(fused) > 1:
        fusion = scorer.score(fuse(fused, dataset, plan.folds, settings, threads))
    ours = [candidate.system for candidate in next(iter(groups.values()))]
    pairs = _pair_scores(dataset, ours, settings, choose_blocks, threads) if settings.cross_corpus else None
    curve = learning_curve(scorer, scored[0], settings, threads) if settings.learning_curve else None
    return Study(scorer, scored, settings, plan.folds, fusion, pairs, refitted, learning_curve=curve)


def positive_class(dataset: Dataset, settings: ScoreSettings) -> int | None:
    return None if settings.positive is None else dataset.classes.index(settings.positive)


def check_settings(dataset: Dataset, settings: ScoreSettings) -> None:
    classes = dataset.classes
    if settings.positive is not None and not classes:
        raise InputError("--positive names a class, and regression has none; drop it, or make classes with --map")
    if settings.positive is not None and settings.positive not in classes:
        raise InputError(f"--positive: there is no class {settings.positive!r}; choose from {some_of(classes, 20)}")
    if settings.sensitivity is not None and settings.positive is None:
        raise InputError("--sensitivity needs the class to detect; name it with --positive")
    for column in settings.by:
        column_cells(dataset.clips, column, "--by")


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


def _pair_scores(
    dataset: Dataset, systems: Sequence[System], settings: ScoreSettings, choose_blocks: bool, threads: int
) -> dict[str, dict[str, float]]:
    """By training corpus and test corpus, on the classes that both have."""
    rows, names, classes = np.flatnonzero(dataset.labelled), dataset.corpus_names, len(dataset.classes)
    sides = [dataset.corpora[rows] == number for number in range(len(names))]
    folds = [
        nested_fold(dataset, name, rows[own], rows[~own], settings.seed) for name, own in zip(names, sides, strict=True)
    ]
    scored = [score_system(system, dataset, folds, settings, choose_blocks, threads) for system in systems]
    metric, scores = metrics_for(classes)[0], {}
    for fold, (_, outcome) in zip(folds, winners(scored), strict=True):
        targets, corpora = dataset.targets[fold.outer.test], dataset.corpora[fold.outer.test]
        known = np.isin(targets, dataset.targets[fold.outer.train]) | (not classes)
        parts = {name: known & (corpora == number) for number, name in enumerate(names)}
        predicted = outcome.prediction.values
        scores[fold.name] = {n: metric(targets[own], predicted[own], classes) for n, own in parts.items() if own.any()}
    return scores
