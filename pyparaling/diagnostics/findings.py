"""From the scored systems of a study to its results."""

import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version

import numpy as np
from sklearn.metrics import confusion_matrix

from pyparaling.diagnostics.added_value import added_value
from pyparaling.diagnostics.audit import audit_confounds
from pyparaling.diagnostics.breakdown import SpeakerDecisions, decide_speakers, find_mistakes, speaker_level, subgroups
from pyparaling.diagnostics.choices import choice_of, fusion_score, submission_of
from pyparaling.diagnostics.measurements import MeasuresByClip, Sample, explain
from pyparaling.diagnostics.ranking import rank_features
from pyparaling.diagnostics.raters import rater_scores
from pyparaling.diagnostics.visits import follow_visits
from pyparaling.diagnostics.warnings import find_warnings
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.files import digest
from pyparaling.scoring.dataset import NO_SPEAKER, Dataset
from pyparaling.scoring.model import Prediction
from pyparaling.scoring.plan import Plan, chosen_on
from pyparaling.scoring.results import (
    BASELINE,
    CONTROL,
    FUSION,
    BaselineScore,
    DataSummary,
    Results,
    SeedSpread,
    SystemScore,
)
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.selection import quiet_solvers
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
    by_system: Mapping[str, Prediction]  # by clip, where there are several systems, and of their fusion


def diagnose(
    study: Study, measurements: MeasuresByClip | None, skipped: Sequence[str] = (), target: str = "label"
) -> Findings:
    """Without `measurements`, there is no audit. `skipped` has the keys of the clips that were left out."""
    scorer, dataset, outcomes = study.scorer, study.scorer.dataset, study.outcomes
    predictions = scorer.pooled(outcomes)
    speakers, labels = decide_speakers(scorer, predictions, scorer.rows), dataset.targets[dataset.labelled]
    corpora = list(subgroups(scorer, predictions, "corpus", False)) if len(dataset.corpus_names) > 1 else []
    errors, can_doubt = ([], False) if study.classifier_range else find_mistakes(scorer, predictions)
    results = replace(
        _results(study, skipped, predictions.of(scorer.rows)),
        target=target,
        label_range=None if dataset.classes else (float(labels.min()), float(labels.max())),
        speaker_level=speaker_level(scorer, speakers) if speakers else None,
        visits=follow_visits(scorer, speakers) if speakers else None,
        subgroups=[group for name in study.settings.by for group in subgroups(scorer, predictions, name, True)] or None,
        added_value=added_value(scorer.for_diagnostics, study.audit_folds, outcomes, predictions, study.settings.by),
        raters=rater_scores(scorer, predictions),
        by_corpus={corpus.group: corpus.score for corpus in corpora} or None,
        corpora=corpora or None,
        classifier_range=study.classifier_range,
        features=rank_features(scorer, study.scored),
        errors=errors,
    )
    if measurements is not None:
        sample = Sample.of(dataset, study.audit_folds, measurements)
        columns = list(dict.fromkeys([*study.settings.by, *["corpus"] * bool(corpora)]))
        with quiet_solvers():
            audit = audit_confounds(sample, scorer.for_diagnostics, predictions.values, columns)
            results = replace(results, audit=audit, explanation=explain(sample, scorer.for_diagnostics, predictions))
    measurements = measurements or {}
    warnings = find_warnings(dataset, scorer.plan, results, measurements)
    results = replace(results, warnings=[*study.warnings, *warnings])
    return Findings(
        dataset, scorer.plan, results, outcomes, predictions, speakers, measurements, can_doubt, _by_system(study)
    )


def _by_system(study: Study) -> dict[str, Prediction]:
    """Without the controls of `fit`, which nobody asked for."""
    found = {own.name: own.best() for own in study.scored if own.system.role != CONTROL or not study.stored_model}
    found |= {FUSION: study.fusion} if study.fusion else {}
    return {name: study.scorer.pooled(outcomes) for name, outcomes in found.items() if len(found) > 1}


def _results(study: Study, skipped: Sequence[str], tested: Prediction) -> Results:
    scorer, scored, settings, dataset = study.scorer, study.scored, study.settings, study.scorer.dataset
    outcomes, plan, diagnostic, submission = study.outcomes, scorer.plan, scorer.for_diagnostics, submission_of(study)
    folds_won = Counter(outcome.system for outcome in scorer.of_scored_folds(outcomes))
    figures = scorer.figures(scorer.rows, tested)
    systems = [scorer.system_score(system) for system in scored]
    conditions, condition_sample = (
        diagnostic.conditions(outcomes, scored, study.degraded) if study.degraded else (None, None)
    )
    scaling_speakers = "clustered" if NO_SPEAKER in dataset.speakers else "given"
    baseline, fair_baseline = _baselines(study)
    results = Results(
        **vars(scorer.score(outcomes)),
        metric=scorer.metric.name,
        system=folds_won.most_common(1)[0][0],
        mixture=dict(folds_won.most_common()) if len(folds_won) > 1 else None,
        warnings=[],
        metrics=figures.metrics,
        intervals=figures.intervals,
        chance=scorer.statistics.chance(scorer.metric),
        positive=settings.positive,
        by_speaker=diagnostic.by_speaker(tested.values),
        conditions=conditions,
        condition_sample=condition_sample,
        choices=[choice_of(fold.name, outcome, dataset) for fold, outcome in zip(plan.folds, outcomes, strict=True)],
        stored=choice_of("stored", study.stored, dataset) if study.stored else None,
        submission=submission,
        systems=systems,
        seeds=[_seed_spread(family, systems) for family in seed_families(scored)],
        baseline=baseline,
        fair_baseline=fair_baseline,
        fusion=fusion_score(study, submission),
        scored_on=plan.scored_on(dataset),
        chosen_on=chosen_on(dataset, scorer.of_scored_folds(plan.folds)[0]),
        adaptation=diagnostic.adaptation(scored[0]),
        enrolment=study.enrolment,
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
    )


def _baselines(study: Study) -> tuple[BaselineScore | None, BaselineScore | None]:
    """X-vectors as the paper compares them, and then with their frame layers, if those were pooled."""
    if len(groups := list(groups_by_role(study.scored).items())) < 2:
        return None, None
    (role, rivals), scorer = groups[1], study.scorer

    def baseline(rivals: Sequence[ScoredSystem]) -> BaselineScore:
        theirs, names = winners(rivals), [system.name for system in rivals]
        paired = scorer.paired_test(study.outcomes, theirs)
        return BaselineScore(**vars(scorer.score(theirs)), role=role, systems=names, paired=paired)

    best = baseline(rivals)
    plain = [own for own in map(ScoredSystem.without_layers, rivals) if own.grid]
    if role != BASELINE or not plain or sum(len(own.grid) for own in plain) == sum(len(own.grid) for own in rivals):
        return best, None
    return replace(baseline(plain), frame_layers=False), replace(best, frame_layers=True)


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
