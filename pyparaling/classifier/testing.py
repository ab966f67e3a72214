"""A stored classifier on new labelled clips, and the hashes by which it knows those that it learned from."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from pyparaling.classifier.mismatch import differences_from_training
from pyparaling.classifier.stored import TRAINING_FILE, StoredClassifier
from pyparaling.data.clips import Clip
from pyparaling.data.loading import outside_corpus
from pyparaling.diagnostics.measurements import Measurements
from pyparaling.embed.sources import file_checksum
from pyparaling.features.landmarks import NO_LANDMARKS, Landmarks, pairs_of_same_sound
from pyparaling.io.stored import read_arrays, write_arrays
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.runtime.files import digest
from pyparaling.scoring.dataset import Dataset, ScoreSettings
from pyparaling.scoring.results import Alert
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.selection import Outcome
from pyparaling.scoring.splitters import Fold, Plan, Split, make_plan
from pyparaling.scoring.study import Trial, check_settings, positive_class
from pyparaling.scoring.systems import ScoredSystem, System

_TRAINING_FILES = "trained_on*.npz"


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
    scorer = Scorer(dataset, plan, positive_class(dataset, settings))
    return Trial(scorer, [scored], settings, audit_plan, stored_model="given")


def mismatch_warnings(classifier: StoredClassifier, measurements: Measurements, trial: Trial) -> Iterator[Alert]:
    heard = [(own.conditions, own.seconds) for own in measurements.values() if own.voice is not None]
    if differences := "; ".join(differences_from_training(classifier.record, heard)):
        yield Alert("audio_mismatch", f"this audio differs from all that the classifier was trained on: {differences}")
    if message := classifier.beyond_labels(trial.scored[0].best()[0].prediction.values.tolist()):
        yield Alert("out_of_range", message)


def check_start(start: StoredClassifier, settings: ScoreSettings) -> None:
    if settings.regression == bool(start.classes):
        kind, remedy = ("classes", "drop") if start.classes else ("a number", "add")
        raise InputError(f"--init: {start.name} predicts {kind}; {remedy} --regression, or name another classifier")
    if settings.scale != start.scale:
        raise InputError(f"--init: {start.name} was trained with --scale {start.scale}; give the same here")


def start_warnings(start: StoredClassifier, dataset: Dataset, landmarks: Mapping[str, Landmarks]) -> Iterator[Alert]:
    for alert in overlap_warnings(start.folder, dataset.clips, landmarks):
        yield Alert(alert.kind, f"--init {start.name}: {alert.message}")
    new = [name for name in dataset.classes if name not in start.classes]
    if new and (unused := [name for name in start.classes if name not in dataset.classes]):
        message = f"{start.name} knows no class {some_of(new)}, and the data has no {some_of(unused)}"
        yield Alert("unmatched_classes", f"{message}; if some are the same, rename them with --map OLD=NEW")


def write_training_clips(
    folder: Path, clips: Sequence[Clip], landmarks: Mapping[str, Landmarks], start: Path | None = None
) -> None:
    """An adapted classifier has also learned from the clips of its `start`, and keeps that one's files."""
    for number, path in enumerate(sorted(start.glob(_TRAINING_FILES)) if start else (), 1):
        shutil.copyfile(path, folder / _TRAINING_FILES.replace("*", str(number)))
    identities, sounds = _identities(clips), [landmarks.get(clip.key, NO_LANDMARKS) for clip in clips]
    salt = digest(identities)  # of this classifier alone, and yet the same in every run
    arrays = {
        "salt": salt,
        "audio": sorted(_hashed(identities, salt)),
        "speakers": sorted(_hashed(set(_speakers(clips)) - {""}, salt)),
        "landmarks": np.concatenate(sounds),
        "landmark_counts": list(map(len, sounds)),
    }
    write_arrays(folder / TRAINING_FILE, arrays)


def overlap_warnings(folder: Path, clips: Sequence[Clip], landmarks: Mapping[str, Landmarks]) -> Iterator[Alert]:
    if not (folder / TRAINING_FILE).exists():
        message = f"the classifier has no {TRAINING_FILE}, so check yourself that it was not trained on these speakers"
        yield Alert("unknown_training", message)
        return
    identities, speakers = _identities(clips), sorted(set(_speakers(clips)))
    is_seen, is_heard = np.zeros(len(clips), bool), np.zeros(len(speakers), bool)
    for known in (read_arrays(path, ["audio", "speakers"]) for path in folder.glob(_TRAINING_FILES)):
        is_seen |= _recur(identities, known, "audio")
        is_heard |= _recur(speakers, known, "speakers")
        if "landmarks" in known:
            trained = np.split(known["landmarks"], np.cumsum(known["landmark_counts"])[:-1])
            ours, theirs = pairs_of_same_sound([*(landmarks.get(c.key, NO_LANDMARKS) for c in clips), *trained]).T
            is_seen[ours[(ours < len(clips)) & (theirs >= len(clips))]] = True
    if seen := [clip.key for clip in compress(clips, is_seen)]:
        message = f"the classifier was trained on {len(seen)} of these {len(clips)} clips ({some_of(seen)})"
        yield Alert("seen_clips", f"{message}, so the score is too high; leave them out")
    if heard := list(compress(speakers, is_heard)):
        message = f"the classifier was trained on {len(heard)} speaker(s) of the same name ({some_of(heard)})"
        yield Alert("seen_speakers", f"{message}; if they are the same people, the score is not speaker-independent")


def _recur(names: Sequence[str], known: Mapping[str, Any], part: str) -> list[bool]:
    stored = set(known[part].tolist())  # version 2 of the format has plain names, and no landmarks
    return [name in stored for name in (_hashed(names, str(known["salt"])) if "salt" in known else names)]


def _hashed(names: Iterable[str], salt: str) -> list[str]:
    return [digest(salt, name)[:16] for name in names]


def _speakers(clips: Sequence[Clip]) -> list[str]:
    return [outside_corpus(clip.corpus, clip.speaker or "") for clip in clips]


def _identities(clips: Sequence[Clip]) -> list[str]:
    """By the file's content, so that a moved or renamed file is known too."""
    checksum = cache(file_checksum)
    return [f"{checksum(clip.audio.source) or clip.audio.source} {clip.audio.start:.1f}" for clip in clips]
