"""A study: score every system, and choose among them without the test clips. Or test a stored model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pyparaling.base.errors import InputError, some_of
from pyparaling.classify.classifier import StoredClassifier
from pyparaling.classify.cross_corpus import pair_scores, require_shared_labels
from pyparaling.classify.dataset import Dataset
from pyparaling.classify.duplicates import with_duplicates
from pyparaling.classify.findings import Findings, Trial, gather_findings
from pyparaling.classify.fusion import fuse
from pyparaling.classify.heads import Head
from pyparaling.classify.measurements import Measurements
from pyparaling.classify.results import BASELINE, CANDIDATE
from pyparaling.classify.scorer import DegradedSample, Scorer
from pyparaling.classify.selection import Outcome
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.splitters import Fold, Plan, Split, make_plan, nested_fold
from pyparaling.classify.svm import LinearSvm
from pyparaling.classify.systems import Outcomes, ScoredSystem, System, groups_by_role, score_system, winners
from pyparaling.corpora.columns import column_cells
from pyparaling.features.landmarks import Landmarks

log = logging.getLogger(__name__)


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
