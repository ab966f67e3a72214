"""A study: score every system in every fold, and choose among them without the test clips."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from pyparaling.data.columns import column_cells
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.scoring.dataset import NO_SPEAKER, Dataset
from pyparaling.scoring.enrolled import Enrolled
from pyparaling.scoring.fusion import as_rival, fuse
from pyparaling.scoring.learning_curve import learning_curve
from pyparaling.scoring.metrics import Bounds, is_for_numbers, main_metric
from pyparaling.scoring.overlaps import Learned
from pyparaling.scoring.plan import Plan, make_plan
from pyparaling.scoring.results import BASELINE, CANDIDATE, Alert, CurvePoint
from pyparaling.scoring.scorer import DegradedSample, Scorer
from pyparaling.scoring.selection import Outcome
from pyparaling.scoring.splitters import Fold, nested_fold
from pyparaling.scoring.systems import (
    Outcomes,
    ScoredSystem,
    System,
    groups_by_role,
    leading_role,
    score_system,
    winners,
)
from pyparaling.settings.scoring import ScoreSettings

_LISTED = 12


@dataclass(frozen=True)
class Study:
    """What a study has computed."""

    scorer: Scorer
    scored: Sequence[ScoredSystem]
    settings: ScoreSettings
    audit_folds: Sequence[Fold]  # the scorer's own, unless those train nothing
    fusion: Outcomes | None = None  # in a fold where no fusion beats the best single system, that system's
    corpus_pairs: dict[str, dict[str, float]] | None = None
    refitted: Outcome | None = None  # chosen among the systems that may be stored, and trained on every labelled clip
    stored_model: str | None = None  # given, if a stored classifier was tested; refitted or scored, if one is stored
    degraded: Mapping[str, DegradedSample] | None = None  # to test on, by system
    warnings: Sequence[Alert] = ()
    learning_curve: list[CurvePoint] | None = None
    classifier_range: Bounds | None = None  # of a stored regressor whose scale is not that of the labels
    refitted_fold: Fold | None = None
    enrolment: Enrolled | None = None

    @property
    def single(self) -> Outcomes:
        """In each fold, the best system without fusion."""
        return winners(next(iter(groups_by_role(self.scored).values())))

    @property
    def fusion_competes(self) -> bool:
        """Not if it had to take baselines, since the result is tested against those."""
        return len(next(iter(groups_by_role(self.scored).values()))) > 1

    @property
    def outcomes(self) -> Outcomes:
        """Those that give the result."""
        return self.fusion if self.fusion and self.fusion_competes else self.single

    @property
    def stored(self) -> Outcome | None:
        """That of the classifier which `fit` stores."""
        return self.scorer.of_scored_folds(self.outcomes)[0] if self.stored_model == "scored" else self.refitted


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
    fuses: bool = False,
) -> Study:
    """With `fuses`, the candidates are also fused. Where blocks are chosen, a lone one is fused with the baselines."""
    labelled, final = np.flatnonzero(dataset.labelled), plan.final_fold(dataset)
    # The refit is one more fold, so that it has the same head as those that are scored.
    refits = [nested_fold(dataset, "all", labelled, labelled[:0], settings.seed)] if refit and final is None else []
    has_rivals = fuses and len({own.family for own in systems if own.role == leading_role(systems)}) > 1

    def score(system: System, folds: Sequence[Fold]) -> ScoredSystem:
        scored = score_system(system, dataset, folds, settings, choose_blocks, threads)
        return as_rival(scored, dataset, folds, settings) if has_rivals else scored

    def fused(members: Sequence[ScoredSystem], first: Outcomes, folds: Sequence[Fold]) -> Outcomes:
        by_fold = zip(folds, first, *(own.best() for own in members), strict=True)
        return [fuse(best, own, dataset, fold, settings) for fold, best, *own in by_fold]

    def contest(rivals: Sequence[ScoredSystem], folds: Sequence[Fold]) -> Outcomes:
        return fused(rivals, winners(rivals), folds) if fuses and len(rivals) > 1 else winners(rivals)

    def again(folds: Sequence[Fold]) -> Outcomes:
        return contest([score(own.system, folds) for own in rivals], folds)

    scored = []
    for system in systems:
        log.info("scoring %s", system.name)
        scored.append(score(system, plan.folds + refits * (system.role == systems[0].role)))
    groups = groups_by_role(scored)
    rivals = next(iter(groups.values()))
    outcomes = contest(rivals, plan.folds + refits)
    refitted = outcomes.pop() if refits else outcomes[final] if refit and final is not None else None
    for own in (own for system in scored for own in (*system.grid.values(), system.entries)):
        del own[len(plan.folds) :]
    scorer = Scorer(dataset, plan, positive_class(dataset, settings), main_metric(dataset.classes, settings))
    pairs = _pair_scores(scorer, again, settings.seed) if settings.cross_corpus else None
    curve = learning_curve(scorer, outcomes, again, settings.seed) if settings.learning_curve else None
    fusion = outcomes if fuses and len(rivals) > 1 else None
    if fuses and choose_blocks and not fusion and CANDIDATE in groups and BASELINE in groups:
        members = [as_rival(own, dataset, plan.folds, settings) for own in (*rivals, *groups[BASELINE])]
        fusion = fused(members, members[0].best(), plan.folds)
    study = Study(scorer, scored, settings, plan.folds, fusion, pairs, refitted, learning_curve=curve)
    return replace(study, refitted_fold=(plan.folds + refits)[-1] if refit else None)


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
    if settings.metric and is_for_numbers(settings.metric) == bool(classes):
        kind, remedy = ("numbers", "add --regression") if classes else ("classes", "drop --regression")
        raise InputError(f"--metric {settings.metric} is for {kind}; choose another, or {remedy}")
    if settings.metric == "auc" and len(classes) > 2 and settings.positive is None:
        raise InputError("--metric auc ranks one class against the others; name it with --positive")
    if settings.unit and len(
        mixed := dataset.with_several_labels(dataset.label_owners, np.flatnonzero(dataset.labelled))
    ):
        clips = list(compress(dataset.clips, dataset.labelled & (dataset.label_owners == mixed[0])))
        raise InputError(
            f"--unit {','.join(settings.unit)}: {len(mixed)} group(s) have several labels, such as "
            f"{some_of(sorted({str(clip.label) for clip in clips}), 3)} in that of {clips[0].key}; correct them, "
            "or add the column that tells them apart, as in --unit speaker,visit"
        )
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


def _pair_scores(scorer: Scorer, again: Callable[[Sequence[Fold]], Outcomes], seed: int) -> dict[str, dict[str, float]]:
    """By training corpus and test corpus, on the classes that both have."""
    dataset, metric = scorer.dataset, scorer.metric
    rows, names, classes = np.flatnonzero(dataset.labelled), dataset.corpus_names, len(dataset.classes)
    sides = [dataset.corpora[rows] == number for number in range(len(names))]
    folds = [nested_fold(dataset, name, rows[own], rows[~own], seed) for name, own in zip(names, sides, strict=True)]
    scores = {}
    for fold, outcome in zip(folds, again(folds), strict=True):
        targets, corpora = dataset.targets[fold.outer.test], dataset.corpora[fold.outer.test]
        known = np.isin(targets, dataset.targets[fold.outer.train]) | (not classes)
        parts = {name: known & (corpora == number) for number, name in enumerate(names)}
        predicted = metric.answers(outcome.prediction)
        scores[fold.name] = {n: metric(targets[own], predicted[own], classes) for n, own in parts.items() if own.any()}
    return scores
