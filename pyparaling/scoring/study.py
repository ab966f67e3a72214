"""A study: score every system, and choose among them without the test clips. Or test a stored model."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.columns import column_cells
from pyparaling.diagnostics.findings import Findings, Trial, gather_findings
from pyparaling.diagnostics.measurements import Measurements
from pyparaling.features.landmarks import Landmarks
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.scoring.dataset import Dataset, ScoreSettings
from pyparaling.scoring.duplicates import with_duplicates
from pyparaling.scoring.head import Head, LinearSvm
from pyparaling.scoring.metrics import metrics_for
from pyparaling.scoring.results import BASELINE, CANDIDATE
from pyparaling.scoring.scorer import DegradedSample, Scorer
from pyparaling.scoring.selection import Outcome
from pyparaling.scoring.splitters import Fold, Plan, Split, make_plan, nested_fold
from pyparaling.scoring.systems import Outcomes, ScoredSystem, System, fuse, groups_by_role, score_system, winners

log = logging.getLogger(__name__)

_LISTED = 12


@dataclass(frozen=True)
class Study:
    dataset: Dataset
    systems: Sequence[System]
    settings: ScoreSettings
    choose_blocks: bool = False
    refit: bool = False  # also train the first system on every labelled clip
    degraded: DegradedSample | None = None  # in the first system's vectors
    skipped: Sequence[str] = ()  # the keys of clips that were left out
    head: type[Head] = LinearSvm
    measurements: Measurements | None = field(default_factory=dict)  # None for no audit
    landmarks: Mapping[str, Landmarks] = field(default_factory=dict)  # by key


def plan_study(dataset: Dataset, settings: ScoreSettings) -> Plan:
    """It needs no vectors, so a stage calls it first, to refuse unsound settings before any work."""
    _check_settings(dataset, settings)
    require_shared_labels(dataset, settings.cross_corpus)
    return make_plan(dataset, settings)


def run_study(study: Study, threads: int) -> Findings:
    first, settings = study.systems[0], study.settings
    first_block = first.read(study.dataset.keys, list(first.widths)[:1])
    dataset = with_duplicates(study.dataset, first_block, study.landmarks)
    plan, head = plan_study(dataset, settings), study.head(classes=len(dataset.classes))

    def run(system: System, folds: Sequence[Fold]) -> ScoredSystem:
        return score_system(system, dataset, folds, head, settings, study.choose_blocks, threads)

    def run_candidates(folds: Sequence[Fold]) -> Outcomes:
        candidates = [run(scored.system, folds) for scored in next(iter(groups.values()))]
        return [outcome for _, outcome in winners(candidates)]

    scored, refitted = [], None
    for system in study.systems:
        log.info("scoring %s", system.name)
        folds, refitting = plan.folds, study.refit and system is first
        if refitting:  # as one more fold, so that it has the same head as those that are scored
            labelled = np.flatnonzero(dataset.labelled)
            folds = [*folds, nested_fold(dataset, "all", labelled, labelled[:0])]
        scored.append(run(system, folds))
        if refitting:
            (refitted,) = (outcomes.pop() for outcomes in scored[0].grid.values())
    scorer, groups = Scorer(dataset, plan, _positive(dataset, settings)), groups_by_role(scored)
    fused = [[candidate] for candidate in groups.get(CANDIDATE, [])] + [groups[r] for r in groups if r == BASELINE]
    fusion = None
    if study.choose_blocks and len(fused) > 1:
        fusion = scorer.score(fuse(fused, dataset, plan.folds, head, settings, threads))
    findings = gather_findings(Trial(scorer, scored, settings, plan, study.measurements, study.degraded, study.skipped))
    pairs = pair_scores(dataset, run_candidates) if settings.cross_corpus else None
    return replace(findings, results=replace(findings.results, fusion=fusion, corpus_pairs=pairs), refitted=refitted)


def apply_classifier(classifier: StoredClassifier, study: Study) -> Findings:
    """Score every clip by a stored classifier, on the vectors of the study's one system."""
    dataset, (system,), settings, record = study.dataset, study.systems, study.settings, classifier.record
    _check_settings(dataset, settings)
    blocks, rows = tuple(system.widths), np.flatnonzero(dataset.testable)
    vectors = system.read(dataset.keys, blocks)
    dataset = with_duplicates(dataset, vectors, study.landmarks)
    vectors = classifier.standardise(vectors, dataset.clips)
    plan = Plan("a stored classifier on all clips", [Fold("test", Split(rows[:0], rows), [])])
    model = classifier.model
    prediction = model.predict(vectors[rows])
    outcome = Outcome(blocks, record["score"], record["C"], prediction, None, model, model.rule.threshold)
    scored = ScoredSystem(system, None, {None: blocks}, None, {blocks: [outcome]})
    try:  # the audit trains, so it needs folds of its own
        audit_plan = make_plan(dataset, ScoreSettings(folds=5))
    except InputError:
        audit_plan = Plan("too few clips", [])
    scorer = Scorer(dataset, plan, _positive(dataset, settings))
    return gather_findings(Trial(scorer, [scored], settings, audit_plan, study.measurements, None, study.skipped))


def _positive(dataset: Dataset, settings: ScoreSettings) -> int | None:
    return None if settings.positive is None else dataset.classes.index(settings.positive)


def _check_settings(dataset: Dataset, settings: ScoreSettings) -> None:
    if settings.positive is not None and not dataset.classes:
        raise InputError("--positive names a class, and regression has none; drop it, or make classes with --map")
    if settings.positive is not None and settings.positive not in dataset.classes:
        raise InputError(
            f"--positive: there is no class {settings.positive!r}; choose from {some_of(dataset.classes, 20)}"
        )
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
