"""A stored classifier on new labelled clips."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from pyparaling.classifier.calm_clips import Person
from pyparaling.classifier.enrolment import Enrolment
from pyparaling.classifier.mismatch import differences_from_training
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.diagnostics.measurements import MeasuresByClip
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError, listed
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import CCC, SPEARMAN, UAR, Bounds, main_metric
from pyparaling.scoring.plan import Plan, folds_to_audit
from pyparaling.scoring.results import CANDIDATE, FUSION, Alert
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.selection import Outcome
from pyparaling.scoring.study import Study, positive_class
from pyparaling.scoring.systems import ScoredSystem, System
from pyparaling.settings.scoring import ScoreSettings

_MOST_OUTSIDE, _LEAST_OVERLAP = 0.4, 0.15  # of the labels, outside the classifier's range; of the two ranges


def settings_for(classifier: StoredClassifier, asked: ScoreSettings) -> ScoreSettings:
    """The classifier decides as it does in `predict`."""
    stored, metric, rule = classifier.record.get("positive"), classifier.record.get("metric"), classifier.model.rule
    classifier.check_unit(asked.unit)
    if stored is not None and asked.positive not in (None, stored):
        raise InputError(f"--positive: the classifier was trained to detect {stored!r}; drop the option")
    return replace(
        asked,
        regression=not classifier.classes,
        scale=classifier.scale,
        decision="svm" if rule.by_vote else "posterior",
        positive=asked.positive if stored is None else stored,
        metric=asked.metric or (metric if metric not in (UAR.name, CCC.name) else None),
    )


def joined_members(name: str, members: Sequence[System]) -> System:
    """The vectors of a fusion's members as those of one system."""
    if len(members) == 1:
        return members[0]
    places = {f"{own.name}: {block}": (own, block) for own in members for block in own.widths}

    def read(keys: Sequence[str], blocks: Sequence[str]) -> Floats:
        return np.hstack([own.read(keys, [block]) for own, block in map(places.__getitem__, blocks)])

    model = {"name": listed([own.name for own in members]), "kind": FUSION}
    return System(name, CANDIDATE, model, {key: own.widths[block] for key, (own, block) in places.items()}, read)


def apply_classifier(
    classifier: StoredClassifier,
    dataset: Dataset,
    plan: Plan,
    system: System,
    settings: ScoreSettings,
    enrolling: tuple[Enrolment, Mapping[str, Person]] | None = None,
) -> Study:
    """`enrolling` has the person of each clip, by its key."""
    blocks, model, record = tuple(system.widths), classifier.model, classifier.record
    vectors = classifier.standardise(system.read(dataset.keys, blocks), dataset.clips)
    prediction, enrolled = model.predict(vectors[dataset.testable]), None
    if enrolling:
        enrolment, people = enrolling
        owners = [people[key] for key in compress(dataset.keys, dataset.testable)]
        prediction, enrolled = enrolment.adjusted_prediction(prediction, owners), enrolment.coverage(owners)
    outcome = Outcome(system.name, blocks, record["score"], record.get("C"), prediction, model, model.rule.threshold)
    system = replace(system, model=system.model | {"synthetic": True}) if record["synthetic"] else system
    scored = ScoredSystem(system, None, {None: blocks}, None, {blocks: [outcome]})
    other_scale = _other_scale(classifier, dataset)
    metric = SPEARMAN if other_scale and not settings.metric else main_metric(dataset.classes, settings)
    scorer = Scorer(dataset, plan, positive_class(dataset, settings), metric)
    study = Study(scorer, [scored], settings, folds_to_audit(dataset), stored_model="given")
    return replace(study, classifier_range=other_scale, enrolment=enrolled)


def _other_scale(classifier: StoredClassifier, dataset: Dataset) -> Bounds | None:
    """A regressor's range, if the labels are on another scale. The labels alone decide, and not the score."""
    is_bounded, labels = classifier.model.rule.is_bounded, dataset.targets[dataset.labelled]
    if not is_bounded and "label_range" not in classifier.record:
        return None
    low, high = (0.0, 1.0) if is_bounded else classifier.record["label_range"]
    outside = np.mean((labels < low) | (labels > high))
    shared, joint = min(high, labels.max()) - max(low, labels.min()), max(high, labels.max()) - min(low, labels.min())
    return (low, high) if outside > (0 if is_bounded else _MOST_OUTSIDE) or shared < _LEAST_OVERLAP * joint else None


def mismatch_warnings(classifier: StoredClassifier, measurements: MeasuresByClip, study: Study) -> Iterator[Alert]:
    heard = [(own.conditions, own.seconds) for own in measurements.values() if own.voice is not None]
    if differences := "; ".join(differences_from_training(classifier.record, heard)):
        yield Alert("audio_mismatch", f"this audio differs from all that the classifier was trained on: {differences}")
    if message := classifier.beyond_labels(study.scored[0].best()[0].prediction.values.tolist()):
        yield Alert("out_of_range", message)
    if study.enrolment:
        yield from (Alert("not_enrolled", message) for message in study.enrolment.warnings)
