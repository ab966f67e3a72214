"""Warnings about what limits a study's result."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

import numpy as np

from pyparaling.data.loading import outside_corpus
from pyparaling.diagnostics.measurements import Measurements
from pyparaling.io.cells import to_number
from pyparaling.runtime.errors import some_of
from pyparaling.scoring.dataset import NO_SPEAKER, Dataset, find_lookalikes
from pyparaling.scoring.metrics import METRICS
from pyparaling.scoring.results import TEXT, Alert, FactScore, Results
from pyparaling.scoring.splitters import Plan, shared_speakers

_FEW_SPEAKERS = 5
_MANY_NUMBERS = 10
_LEARNED = "The classifier may have learned that instead of what you mean"


def find_warnings(dataset: Dataset, plan: Plan, results: Results, measurements: Measurements) -> Iterator[Alert]:
    yield from _confounds(results)
    yield from _speakers(dataset, plan, results)
    yield from _shared_sources(dataset, plan)
    yield from _duplicates(dataset)
    yield from _names(dataset)
    yield from _missing_classes(dataset, plan, results)
    yield from _audio_quality(dataset, measurements)
    yield from _controls(results)
    yield from _augmentation(results)


def _confounds(results: Results) -> Iterator[Alert]:
    audit, metric = results.audit, METRICS[results.metric]
    if not audit:
        return
    result = f"against the result's {metric.format(audit.result)}"
    if how := [f"the {fact.name} is typically {_typical(fact)}" for fact in audit.confounds if fact.of_recording]:
        message = f"the groups were recorded differently: {'; '.join(how)}"
        yield Alert("confound", f"{message}. {_LEARNED}; record and edit all groups alike")
    for fact in (fact for fact in audit.confounds if not fact.of_recording):
        score = f"{metric.format(fact.score or 0)}, {result}"
        if fact.name == TEXT:
            message = f"the groups say different words: the column text alone scores {score}"
            yield Alert("confound", f"{message}. {_LEARNED}; let all groups say the same words")
        else:
            message = f"the column {fact.name} differs between the groups (typically {_typical(fact)})"
            remedy = f"use groups that are matched for {fact.name}"
            yield Alert("confound", f"{message}, and by itself scores {score}. {_LEARNED}; {remedy}")
    if audit.finding and not audit.confounds:
        message = f"{audit.variables} together, without the voice, score {metric.format(audit.score)}, {result}"
        yield Alert("confound", f"{message}. {_LEARNED}; use groups that are matched, and recorded alike")


def _typical(fact: FactScore) -> str:
    return some_of(f"{value} for {name}" for name, value in fact.typical.items())


def _audio_quality(dataset: Dataset, measurements: Measurements) -> Iterator[Alert]:
    envelopes = {key: measurements[key].envelope for key in dataset.keys if key in measurements}
    if silent := [key for key, envelope in envelopes.items() if envelope.is_silent]:
        yield Alert("silent_audio", f"{len(silent)} of {len(envelopes)} clips are silent: {some_of(silent, 10)}")
    if clipped := [key for key, envelope in envelopes.items() if envelope.is_clipped]:
        yield Alert("clipped_audio", f"{len(clipped)} of {len(envelopes)} clips are clipped: {some_of(clipped, 10)}")


def _speakers(dataset: Dataset, plan: Plan, results: Results) -> Iterator[Alert]:
    rows = plan.scored_rows(dataset)
    speakers = dataset.speakers[rows]
    is_known = results.speaker_independent or dataset.knows_speakers(np.flatnonzero(dataset.labelled))
    if not is_known and len(plan.folds[0].outer.train):
        message = "the speakers are not all known, or there is only one, so the score may not be speaker-independent"
        yield Alert("unknown_speakers", message)
    count = results.bootstrap.units if results.bootstrap.over == "speakers" else len(np.unique(speakers))
    if NO_SPEAKER not in speakers and count < _FEW_SPEAKERS:
        message = f"only {count} speaker{'s were' if count > 1 else ' was'} tested, which says little about others"
        yield Alert("few_speakers", f"{message}; test on at least {_FEW_SPEAKERS}")
    elif results.bootstrap.over == "speakers":
        counts = {name: len(np.unique(speakers[dataset.targets[rows] == i])) for i, name in enumerate(dataset.classes)}
        if few := [f"{name} ({count})" for name, count in counts.items() if 0 < count < _FEW_SPEAKERS]:
            message = f"fewer than {_FEW_SPEAKERS} test speakers have the class {some_of(few, 10)}"
            yield Alert("few_speakers", f"{message}, so its recall may reflect those people rather than the class")
    fixed_dev = [fold.inner[0] for fold in plan.folds if len(fold.inner) == 1]
    if results.speaker_independent and fixed_dev and (shared := shared_speakers(dataset, fixed_dev[0])):
        message = f"the speaker {some_of(shared)} is in both train and dev, which may mislead the choices"
        yield Alert("shared_speakers", message)


def _shared_sources(dataset: Dataset, plan: Plan) -> Iterator[Alert]:
    corpora = defaultdict(set)
    for clip in dataset.clips:
        corpora[outside_corpus(clip.corpus, clip.speaker or "")].add(clip.corpus)
    if names := sorted(name for name, own in corpora.items() if name and len(own) > 1):
        people, outcome = dataset.people, "each name was kept in one fold, as one person"
        if any(np.isin(people[fold.outer.train], people[fold.scored_rows(dataset)]).any() for fold in plan.folds):
            outcome = "if they are the same people, the score is not speaker-independent"
        yield Alert("shared_speakers", f"the speaker(s) {some_of(names, 10)} recur in several corpora; {outcome}")
    split = set()
    for fold in (fold for fold in plan.folds if len(fold.outer.train)):
        others = np.setdiff1d(np.flatnonzero(dataset.labelled & dataset.testable), fold.outer.test)
        is_shared = np.isin(dataset.recordings[others], dataset.recordings[fold.scored_rows(dataset)])
        split.update(others[is_shared].tolist())
    if files := sorted({PurePath(dataset.clips[row].audio.source).name for row in split}):
        outcome = "a recording's other segments were left out of training while it was scored"
        if len(np.unique(dataset.recordings[dataset.labelled])) < 2:
            outcome = "there is no other recording, so the score may not hold for one"
        yield Alert("shared_recordings", f"the folds or splits divide the recording(s) {some_of(files)}; {outcome}")


def _duplicates(dataset: Dataset) -> Iterator[Alert]:
    keys = dataset.keys
    if pairs := [f"{keys[first]} = {keys[second]}" for first, second in dataset.duplicates]:
        message = f"{len(pairs)} pair(s) of clips hold the same audio: {some_of(pairs, 10)}"
        yield Alert("duplicates", f"{message}. No clip was trained on while its duplicate was scored")


def _names(dataset: Dataset) -> Iterator[Alert]:
    for what, names, outcome in (
        ("speakers", dataset.speaker_names, "if they are one person, spell them alike"),
        ("labels", dataset.classes, "they were scored as different classes"),
    ):
        if pairs := [f"{first!r} and {other!r}" for first, other in find_lookalikes(names, what)]:
            yield Alert("similar_names", f"the {what} {some_of(pairs)} look alike; {outcome}")
    if len(dataset.classes) > _MANY_NUMBERS and all(to_number(label) is not None for label in dataset.classes):
        message = f"{len(dataset.classes)} numbers were taken as classes; pass --regression if they are a scale"
        yield Alert("numeric_classes", message)


def _missing_classes(dataset: Dataset, plan: Plan, results: Results) -> Iterator[Alert]:
    untrained = defaultdict(list)
    for fold in (fold for fold in plan.folds if dataset.classes and len(fold.outer.train)):
        train, test = (dataset.targets[rows[dataset.labelled[rows]]] for rows in fold.outer)
        for target in np.setdiff1d(test, train):
            untrained[dataset.classes[int(target)]].append(fold.name)
    for name, folds in untrained.items():
        message = f"the class {name} is only in test in fold {some_of(folds)}, so it cannot be predicted there"
        yield Alert("missing_class", message)
    if untested := [name for name in dataset.classes if name not in (results.recall or {})]:
        yield Alert("missing_class", f"no test clip has the class {some_of(untested)}, so the UAR leaves it out")


def _controls(results: Results) -> Iterator[Alert]:
    metric = METRICS[results.metric]
    if control := results.winning_control():
        scores = f"{metric.format(control.score)} against {metric.format(results.score)}"
        yield Alert("control_wins", f"the control {control.name} scores higher than the result ({scores})")


def _augmentation(results: Results) -> Iterator[Alert]:
    if folds := [choice.fold for choice in results.choices if choice.augmented is False]:
        yield Alert(
            "augmentation_held_back",
            f"the degraded copies were not used in {len(folds)} of {len(results.choices)} fold(s), because they "
            "lowered the validation score or left it near chance. Expect lower scores in noise and reverberation",
        )
