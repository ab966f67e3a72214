"""From the scored systems of a study to its results."""

import platform
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version

import numpy as np
from sklearn.metrics import confusion_matrix

from pyparaling.diagnostics.added_value import added_value
from pyparaling.diagnostics.audit import audit_confounds
from pyparaling.diagnostics.breakdown import SpeakerDecisions, decide_speakers, find_mistakes, speaker_level, subgroups
from pyparaling.diagnostics.measurements import MeasuresByClip, Sample, explain
from pyparaling.diagnostics.warnings import find_warnings
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.files import digest
from pyparaling.scoring.dataset import NO_SPEAKER, Dataset
from pyparaling.scoring.model import Prediction
from pyparaling.scoring.plan import Plan
from pyparaling.scoring.results import (
    BASELINE,
    BaselineScore,
    DataSummary,
    FoldChoice,
    Results,
    SeedSpread,
    SystemScore,
)
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.selection import Outcome, quiet_solvers
from pyparaling.scoring.study import Study
from pyparaling.scoring.systems import Outcomes, ScoredSystem, groups_by_role, seed_families, winners


@dataclass(frozen=True)
class Findings:
    dataset: Dataset
    plan: Plan
    results: Results
    outcomes: Outcomes  # of the system that each fold chose
    predictions: Prediction  # by clip
    speakers: SpeakerDecisions | None
    measurements: MeasuresByClip
    can_doubt: bool  # whether some predictions are reliable enough to dispute a label


def diagnose(
    study: Study, measurements: MeasuresByClip | None, skipped: Sequence[str] = (), target: str = "label"
) -> Findings:
    """Without `measurements`, there is no audit. `skipped` has the keys of the clips that were left out."""
    scorer, dataset = study.scorer, study.scorer.dataset
    outcomes = [outcome for _, outcome in winners(next(iter(groups_by_role(study.scored).values())))]
    predictions = scorer.pooled(outcomes)
    speakers, labels = decide_speakers(scorer, predictions, scorer.rows), dataset.targets[dataset.labelled]
    corpora = list(subgroups(scorer, predictions, "corpus", False)) if len(dataset.corpus_names) > 1 else []
    errors, can_doubt = ([], False) if study.classifier_range else find_mistakes(scorer, predictions)
    results = replace(
        _results(study, skipped, predictions.of(scorer.rows)),
        target=target,
        label_range=None if dataset.classes else (float(labels.min()), float(labels.max())),
        speaker_level=speaker_level(scorer, speakers) if speakers else None,
        subgroups=[group for name in study.settings.by for group in subgroups(scorer, predictions, name, True)] or None,
        added_value=added_value(scorer, study.audit_folds, outcomes, predictions, study.settings.by),
        by_corpus={corpus.group: corpus.score for corpus in corpora} or None,
        corpora=corpora or None,
        classifier_range=study.classifier_range,
        errors=errors,
    )
    if measurements is not None:
        sample = Sample.of(dataset, study.audit_folds, measurements)
        columns = list(dict.fromkeys([*study.settings.by, *["corpus"] * bool(corpora)]))
        with quiet_solvers():
            audit = audit_confounds(sample, scorer, predictions.values, columns)
            results = replace(results, audit=audit, explanation=explain(sample, scorer, predictions))
    measurements = measurements or {}
    warnings = find_warnings(dataset, scorer.plan, results, measurements)
    results = replace(results, warnings=[*study.warnings, *warnings])
    return Findings(dataset, scorer.plan, results, outcomes, predictions, speakers, measurements, can_doubt)


def _results(study: Study, skipped: Sequence[str], tested: Prediction) -> Results:
    scorer, scored, settings, dataset = study.scorer, study.scored, study.settings, study.scorer.dataset
    (_, ours), *rivals = groups_by_role(scored).items()
    chosen = winners(ours)
    outcomes = [outcome for _, outcome in chosen]
    folds_won = Counter(system.name for system, _ in scorer.of_scored_folds(chosen))
    figures = scorer.figures(scorer.rows, tested)
    systems = [scorer.system_score(system) for system in scored]
    conditions, condition_sample = scorer.conditions(scored[0], study.degraded) if study.degraded else (None, None)
    scaling_speakers = "clustered" if NO_SPEAKER in dataset.speakers else "given"
    baseline, fair_baseline = _baselines(scorer, outcomes, *rivals[0]) if rivals else (None, None)
    results = Results(
        **vars(scorer.score(outcomes)),
        metric=scorer.metric.name,
        system=folds_won.most_common(1)[0][0],
        mixture=dict(folds_won.most_common()) if len(folds_won) > 1 else None,
        warnings=[],
        metrics=figures.metrics,
        intervals=figures.intervals,
        chance=0.0,
        positive=settings.positive,
        by_speaker=scorer.by_speaker(tested.values),
        conditions=conditions,
        condition_sample=condition_sample,
        choices=[
            _choice(fold.name, system.name, outcome, dataset)
            for fold, (system, outcome) in zip(scorer.plan.folds, chosen, strict=True)
        ],
        systems=systems,
        seeds=[_seed_spread(family, systems) for family in seed_families(scored)],
        baseline=baseline,
        fair_baseline=fair_baseline,
        fusion=study.fusion,
        adaptation=scorer.adaptation(scored[0]),
        learning_curve=study.learning_curve,
        corpus_pairs=study.corpus_pairs,
        stored_model=study.stored_model,
        protocol=scorer.plan.protocol,
        unseen=scorer.plan.shown.unseen,
        speaker_independent=scorer.plan.shown.speaker_independent,
        scaling_speakers=scaling_speakers if settings.scale == "speaker" else None,
        synthetic=any(clip.synthetic for clip in dataset.clips) or any(s.model.get("synthetic") for s in systems),
        bootstrap=scorer.resampling,
        skipped=list(skipped),
        data=_data_summary(dataset, scorer.plan),
        settings=asdict(settings) | {"decision": "threshold" if outcomes[0].threshold else settings.decision},
        versions={"python": platform.python_version()}
        | {name: version(name) for name in ("numpy", "scikit-learn", "scipy", "torch")},
    )
    return _with_confusion(results, scorer, tested.values) if dataset.classes else results


def _choice(fold: str, system: str, outcome: Outcome, dataset: Dataset) -> FoldChoice:
    choice = FoldChoice(fold, system, list(outcome.blocks), outcome.C, outcome.inner_score, outcome.augmented)
    choice = replace(choice, trust=outcome.trust)
    if not outcome.threshold:
        return choice
    for_speakers = outcome.threshold.for_speakers if dataset.labels_belong_to_speakers else None
    return replace(choice, threshold=outcome.threshold.for_clips, speaker_threshold=for_speakers)


def _with_confusion(results: Results, scorer: Scorer, predicted: Floats) -> Results:
    classes = scorer.dataset.classes
    confusion = confusion_matrix(scorer.statistics.targets, predicted, labels=range(len(classes)))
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


def _baselines(
    scorer: Scorer, ours: Outcomes, role: str, rivals: Sequence[ScoredSystem]
) -> tuple[BaselineScore, BaselineScore | None]:
    """X-vectors as the paper compares them, and then with their frame layers, if those were pooled."""
    best = _baseline(scorer, ours, role, rivals)
    plain = [own for own in map(ScoredSystem.without_layers, rivals) if own.grid]
    if role != BASELINE or not plain or sum(len(own.grid) for own in plain) == sum(len(own.grid) for own in rivals):
        return best, None
    return replace(_baseline(scorer, ours, role, plain), frame_layers=False), replace(best, frame_layers=True)


def _baseline(scorer: Scorer, ours: Outcomes, role: str, rivals: Sequence[ScoredSystem]) -> BaselineScore:
    theirs = [outcome for _, outcome in winners(rivals)]
    names = [system.name for system in rivals]
    paired = scorer.paired_test(ours, theirs)
    return BaselineScore(**vars(scorer.score(theirs)), role=role, systems=names, paired=paired)


def _seed_spread(family: Sequence[ScoredSystem], systems: Sequence[SystemScore]) -> SeedSpread:
    names = [system.name for system in family]
    scores = [system.score for system in systems if system.name in names]
    return SeedSpread(names, scores, float(np.mean(scores)), float(np.std(scores, ddof=1)))


def _data_summary(dataset: Dataset, plan: Plan) -> DataSummary:
    facts = [(clip.key, clip.speaker, clip.label, clip.split, clip.fold) for clip in dataset.clips]
    unlabelled = int((~dataset.labelled).sum())
    corpora = dataset.corpus_names if len(dataset.corpus_names) > 1 else None
    counts = len(dataset.clips), len(plan.scored_rows(dataset)), unlabelled, plan.shown.speakers
    return DataSummary(*counts, digest(facts)[:16], corpora, int((~dataset.testable).sum()), plan.left_out)
