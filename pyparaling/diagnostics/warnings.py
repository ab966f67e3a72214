"""Warnings about what limits a study's result."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pyparaling.diagnostics.measurements import MeasuresByClip
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import some_of
from pyparaling.scoring.dataset import NO_SPEAKER, Dataset
from pyparaling.scoring.names import find_lookalikes
from pyparaling.scoring.plan import Plan
from pyparaling.scoring.results import TEXT, Alert, FactScore, Results

_FEW_SPEAKERS = 5
_MOST_FAR = 0.25  # of the clips; more are a group of their own, such as the adults among children
_FAR, _FEWEST_VALUES = 2, 3  # a gap, in spans of the values before it; the values that make a span
_LEARNED = "The classifier may have learned that instead of what you mean"


def find_warnings(dataset: Dataset, plan: Plan, results: Results, measurements: MeasuresByClip) -> Iterator[Alert]:
    yield from _confounds(results)
    yield from plan.shown.warnings
    yield from _few_speakers(dataset, plan, results)
    yield from _labels(dataset)
    yield from _missing_classes(dataset, plan, results)
    yield from _audio_quality(dataset, measurements)
    yield from _controls(results)
    yield from _augmentation(results)


def _confounds(results: Results) -> Iterator[Alert]:
    audit, metric = results.audit, results.diagnostic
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


def _audio_quality(dataset: Dataset, measurements: MeasuresByClip) -> Iterator[Alert]:
    envelopes = {key: measurements[key].envelope for key in dataset.keys if key in measurements}
    if silent := [key for key, envelope in envelopes.items() if envelope.is_silent]:
        yield Alert("silent_audio", f"{len(silent)} of {len(envelopes)} clips are silent: {some_of(silent, 10)}")
    if clipped := [key for key, envelope in envelopes.items() if envelope.is_clipped]:
        yield Alert("clipped_audio", f"{len(clipped)} of {len(envelopes)} clips are clipped: {some_of(clipped, 10)}")


def _few_speakers(dataset: Dataset, plan: Plan, results: Results) -> Iterator[Alert]:
    rows = plan.scored_rows(dataset)
    speakers = dataset.people[rows]
    count = results.bootstrap.units if plan.shown.unit == "speakers" else len(np.unique(speakers))
    if NO_SPEAKER not in dataset.speakers[rows] and count < _FEW_SPEAKERS and not dataset.same_speakers:
        message = f"only {count} speaker{'s were' if count > 1 else ' was'} scored, which says little about others"
        yield Alert("few_speakers", f"{message}; score at least {_FEW_SPEAKERS}")
    elif plan.shown.unit == "speakers":
        counts = {name: len(np.unique(speakers[dataset.targets[rows] == i])) for i, name in enumerate(dataset.classes)}
        if few := [f"{name} ({count})" for name, count in counts.items() if 0 < count < _FEW_SPEAKERS]:
            message = f"fewer than {_FEW_SPEAKERS} scored speakers have the class {some_of(few, 10)}"
            yield Alert("few_speakers", f"{message}, so its recall may reflect those people rather than the class")


def _labels(dataset: Dataset) -> Iterator[Alert]:
    rows = np.flatnonzero(dataset.labelled)
    if pairs := [f"{first!r} and {other!r}" for first, other in find_lookalikes(dataset.classes, "labels")]:
        yield Alert("similar_names", f"the labels {some_of(pairs)} look alike; they were scored as different classes")
    several = (
        dataset.with_several_labels(dataset.speakers, rows).tolist() if dataset.labels_follow_speakers(rows) else []
    )
    if 0 < 2 * len(several) < len(dataset.speaker_names) and not dataset.unit:
        mixed = [dataset.speaker_names[speaker] for speaker in several]
        message = f"the speaker(s) {some_of(mixed, 10)} have several labels, and all others have one"
        remedy = "correct a wrong name or label, or decide each visit, as with --unit speaker,visit"
        yield Alert("mixed_speakers", f"{message}, so there are no results for each speaker's one decision; {remedy}")
    far = rows[:0] if dataset.classes else rows[np.isin(dataset.targets[rows], _far_out(dataset.targets[rows]))]
    if 0 < len(far) <= _MOST_FAR * len(rows):
        clips = {dataset.clips[row].label: dataset.clips[row].key for row in far.tolist()[::-1]}
        labels = some_of(f"{label} (as in {key})" for label, key in clips.items())
        remedy = f"correct them, or leave them unlabelled with --map '{next(iter(clips))}='"
        yield Alert(
            "outlying_labels", f"the label(s) {labels} lie far outside all others, and distort the score; {remedy}"
        )


def _far_out(labels: Floats) -> Floats:
    """Going outwards from the middle, those beyond a gap that is much wider than all before it together.

    >>> _far_out(np.array([-999, -99, 1, 2, 3, 4, 5])).tolist(), _far_out(2.0 ** np.arange(9)).tolist()
    ([-999, -99], [])
    """
    values = np.unique(labels)
    if len(values) <= _FEWEST_VALUES:
        return values[:0]
    size = max(len(values) // 2, _FEWEST_VALUES)
    low = int((values[size - 1 :] - values[: 1 - size]).argmin())  # the densest half
    high = low + size - 1
    while True:
        reach = _FAR * (values[high] - values[low])
        wider = np.searchsorted(values, values[low] - reach), np.searchsorted(values, values[high] + reach, "right") - 1
        if wider == (low, high):
            return np.concatenate([values[:low], values[high + 1 :]])
        low, high = map(int, wider)


def _missing_classes(dataset: Dataset, plan: Plan, results: Results) -> Iterator[Alert]:
    untrained = defaultdict(list)
    for fold in (fold for fold in plan.folds if dataset.classes and len(fold.outer.train)):
        train, test = (dataset.targets[rows[dataset.labelled[rows]]] for rows in fold.outer)
        for target in np.setdiff1d(test, train):
            untrained[dataset.classes[int(target)]].append(fold.name)
    for name, folds in untrained.items():
        message = (
            f"the class {name} is not in the training clips of fold {some_of(folds)}, so it cannot be predicted there"
        )
        yield Alert("missing_class", message)
    if untested := [name for name in dataset.classes if name not in (results.recall or {})]:
        yield Alert("missing_class", f"no scored clip has the class {some_of(untested)}, so the UAR leaves it out")


def _controls(results: Results) -> Iterator[Alert]:
    metric = results.main
    if control := results.winning_control():
        scores = f"{metric.format(control.score)} against {metric.format(results.score)}"
        yield Alert("control_wins", f"the control {control.name} scores better than the result ({scores})")


def _augmentation(results: Results) -> Iterator[Alert]:
    if folds := [choice.fold for choice in results.choices if choice.augmented is False]:
        yield Alert(
            "augmentation_held_back",
            f"the degraded copies were not used in {len(folds)} of {len(results.choices)} fold(s), because they "
            "lowered the validation score or left it near chance. Expect lower scores in noise and reverberation",
        )
