"""`score`: a stored classifier on new labelled clips, and what limits that result."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pyparaling.classifier.predictor import differences_from_training
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.diagnostics.measurements import Measurements
from pyparaling.runtime.errors import InputError
from pyparaling.scoring.dataset import Dataset, ScoreSettings
from pyparaling.scoring.results import Alert
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.selection import Outcome
from pyparaling.scoring.splitters import Fold, Plan, Split, make_plan
from pyparaling.scoring.study import Trial, check_settings, positive_class
from pyparaling.scoring.systems import ScoredSystem, System


def settings_for(classifier: StoredClassifier, asked: ScoreSettings) -> ScoreSettings:
    """The classifier decides as it does in `predict`."""
    stored, rule = classifier.record.get("positive"), classifier.model.rule
    if stored is not None and asked.positive not in (None, stored):
        raise InputError(f"--positive: the classifier was trained to detect {stored!r}; drop the option")
    return replace(
        asked,
        regression=not classifier.classes,
        scale=classifier.scale,
        decision="svm" if rule.by_vote else "posterior",
        positive=asked.positive if stored is None else stored,
    )


def plan_test(dataset: Dataset, settings: ScoreSettings) -> Plan:
    check_settings(dataset, settings)
    rows = np.flatnonzero(dataset.testable)
    return Plan("a stored classifier on all clips", [Fold("test", Split(rows[:0], rows), [])])


def apply_classifier(
    classifier: StoredClassifier, dataset: Dataset, plan: Plan, system: System, settings: ScoreSettings
) -> Trial:
    blocks, model, record = tuple(system.widths), classifier.model, classifier.record
    vectors = classifier.standardise(system.read(dataset.keys, blocks), dataset.clips)
    prediction = model.predict(vectors[dataset.testable])
    outcome = Outcome(blocks, record["score"], record["C"], prediction, None, model, model.rule.threshold)
    system = replace(system, model=system.model | {"synthetic": True}) if record["synthetic"] else system
    scored = ScoredSystem(system, None, {None: blocks}, None, {blocks: [outcome]})
    try:  # the audit trains, so it needs folds of its own
        audit_plan = make_plan(dataset, ScoreSettings(folds=5))
    except InputError:
        audit_plan = Plan("too few clips", [])
    return Trial(Scorer(dataset, plan, positive_class(dataset, settings)), [scored], settings, audit_plan)


def mismatch_warnings(classifier: StoredClassifier, measurements: Measurements, trial: Trial) -> Iterator[Alert]:
    heard = [(own.conditions, own.seconds) for own in measurements.values() if own.voice is not None]
    if differences := "; ".join(differences_from_training(classifier.record, heard)):
        yield Alert("audio_mismatch", f"this audio differs from all that the classifier was trained on: {differences}")
    if message := classifier.beyond_labels(trial.scored[0].best()[0].prediction.values.tolist()):
        yield Alert("out_of_range", message)
