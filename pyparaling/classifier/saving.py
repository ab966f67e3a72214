"""From the findings of `fit` to a classifier's folder, with a profile of its training audio."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyparaling.audio.loader import read_blocks
from pyparaling.audio.types import SAMPLE_RATE, AudioError
from pyparaling.augment.corpus import CorpusDegrader
from pyparaling.augment.degradations import Recording
from pyparaling.classifier.calm import FITTED_SHARE, CalmPoint, neutral_among, point_of, shares_of
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.clips import Clip
from pyparaling.data.selection import in_turns
from pyparaling.data.validation import ValidatedAudio
from pyparaling.diagnostics.findings import Findings
from pyparaling.embed.extractor import Extractor
from pyparaling.embed.models import without_folders
from pyparaling.features.cutting import pieces_of
from pyparaling.features.recording import HEAD_SECONDS, Quality, measure_quality
from pyparaling.features.vad import has_speech, is_mostly_speech
from pyparaling.io.stored import write_json
from pyparaling.nnet.stored import GRAPHS_FILE, NETWORK_FILE, WEIGHTS_FILE, open_network
from pyparaling.runtime.arrays import Ints, Json
from pyparaling.runtime.errors import log
from pyparaling.runtime.jobs import thread_map
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.model import digits_for
from pyparaling.scoring.selection import Outcome
from pyparaling.scoring.splitters import Fold
from pyparaling.scoring.systems import System

_SAMPLED_CLIPS, _MIN_PER_CLASS, _DEGRADED_CLIPS, _COPIES = 240, 5, 40, 3
_SPEECH_SHARE_OVERALL, _SPEECH_SHARE_PER_CLASS = 0.95, 0.8
_SNR_PERCENTILES = (2, 98)  # a few clean clips have no pause, and so look noisy


def save_classifier(
    findings: Findings, outcome: Outcome, rows: Ints, systems: Sequence[System], facts: Json, folder: Path
) -> StoredClassifier:
    """`outcome` was trained on `rows`. `systems` are those among which it was chosen."""
    dataset, results, targets = findings.dataset, findings.results, findings.dataset.targets[rows]
    record = {
        "classes": list(dataset.classes),
        "clip_seconds": None,
        "scale": results.settings["scale"],
        "metric": results.metric,
        "score": results.score,
        "speaker_independent": results.speaker_independent,
        "synthetic": results.synthetic,
        "unit": list(dataset.unit or ["speaker"] * dataset.labels_belong_to_speakers),
    }
    members, names = [], [system.name for system in systems]
    for member in outcome.parts:
        system = systems[place := names.index(member.system)]
        own: Json = {"blocks": list(system.widths), "extractor": _deployed(system.model), "C": member.C}
        own |= {"augmented": bool(member.augmented)} | ({"place": [place, len(names)]} if names[1:] else {})
        members.append(own | {"init": system.start.name} if system.start else own)
    numbered = [{"number": number, **own} for number, own in enumerate(members, 1)]
    record |= {"members": numbered} if outcome.members else members[0]
    if not dataset.classes:
        record["digits"] = digits_for(dataset.targets[dataset.labelled])
        record["label_range"] = [float(targets.min()), float(targets.max())]
    assert outcome.model
    classifier = StoredClassifier(record | facts, outcome.model, folder)
    classifier.save()
    return classifier


def describe_calm_speech(dataset: Dataset, outcome: Outcome, fold: Fold, systems: Sequence[System]) -> Json:
    """The key `enrolment`, from the neutral clips that the inner splits of `fold` held out."""
    neutral = [name == neutral_among(dataset.classes) for name in dataset.classes]
    is_neutral = np.isin(dataset.targets, np.flatnonzero(neutral))
    if not (held_out := is_neutral[fold.inner_test_rows]).any():
        return {}
    assert outcome.model and outcome.held_out
    by_name, keys = (
        {own.name: own for own in systems},
        [dataset.clips[row].key for row in fold.outer.train if is_neutral[row]],
    )
    vectors = np.hstack([by_name[own.system].read(keys, own.blocks) for own in outcome.parts])
    point = point_of(shares_of(outcome.held_out)[held_out], FITTED_SHARE)
    return {"enrolment": asdict(CalmPoint(point, learned=point_of(shares_of(outcome.model.predict(vectors)))))}


def _deployed(model: Json) -> Json:
    """The classifier's files leave this machine, and a path may name a person or a study."""
    if "fingerprint" not in model:
        return model | {"name": Path(model["name"]).name}
    short: Json = without_folders(model)
    return short if short == model else short | {"local": True}


def copy_network(extractor: Extractor, copy: Path) -> None:
    """A classifier on the user's own network then works without that folder, and can be copied alone."""
    if Path(name := extractor.description["name"]).is_absolute():
        stored = open_network(name)
        copy.mkdir(parents=True)
        for path in filter(Path.is_file, (stored.folder / WEIGHTS_FILE, stored.folder / GRAPHS_FILE)):
            shutil.copyfile(path, copy / path.name)
        write_json(copy / NETWORK_FILE, without_folders(stored.record))


def all_hold_speech(submitted: Sequence[Clip], threads: int) -> bool:
    """A submission labels every clip, so `predict` gives the same only if its detector would leave none out."""

    def is_heard(clip: Clip) -> bool:
        return has_speech(next(pieces_of(read_blocks(clip.audio), size, 2 * size - 1), np.zeros(size, np.float32)))

    size = HEAD_SECONDS * SAMPLE_RATE
    if not (found := all(thread_map(is_heard, submitted, threads))):
        log.info("no speech was found in some test clips, so this classifier labels any audio, as the submission does")
    return found


class _TrainingSound(NamedTuple):
    is_speech: bool
    conditions: list[Quality]
    seconds: list[float]  # of the degraded copies


def describe_training_audio(audio: ValidatedAudio, classes: int, degrader: CorpusDegrader | None, threads: int) -> Json:
    """The keys `clip_seconds`, `vad` and `audio_profile` of classifier.json, from a seeded sample of each class.

    `vad` is true only if the clips of every class are speech to the detector. `audio_profile` has the ranges
    of bandwidth, SNR and length. They include the copies of `degrader`, if those were trained on.
    """
    strata = [clip.label if classes else "" for clip in audio.clips]
    sample = [audio.clips[row] for row in in_turns(strata)[: max(_SAMPLED_CLIPS, _MIN_PER_CLASS * classes)].tolist()]
    with_copies = {clip.key for clip in sample[:_DEGRADED_CLIPS]}
    lengths = {clip.key: info.seconds for clip, info in audio}

    def measure(clip: Clip) -> _TrainingSound | None:
        try:
            samples = Recording(clip.audio, lengths[clip.key]).excerpt(HEAD_SECONDS, 0)
            copies = degrader.training_copies(clip.key, _COPIES) if degrader and clip.key in with_copies else []
        except AudioError:  # the extraction of vectors reports it
            return None
        conditions = [measure_quality(wave[: HEAD_SECONDS * SAMPLE_RATE]) for wave in [samples, *copies]]
        seconds = [len(wave) / SAMPLE_RATE for wave in copies]
        return _TrainingSound(is_mostly_speech(samples), [found for found in conditions if found], seconds)

    measured, speech = [], defaultdict(list)
    for clip, result in zip(sample, thread_map(measure, sample, threads), strict=True):
        if result:
            measured.append(result)
            speech[clip.label if classes else ""].append(result.is_speech)
    every_class = all(sum(flags) >= _SPEECH_SHARE_PER_CLASS * len(flags) for flags in speech.values())
    overall = sum(result.is_speech for result in measured) >= _SPEECH_SHARE_OVERALL * max(len(measured), 1)
    conditions = [found for result in measured for found in result.conditions]
    snrs = [found.snr_db for found in conditions]
    values = {
        "bandwidth_hz": [found.bandwidth_hz for found in conditions],
        "snr_db": np.percentile(snrs, _SNR_PERCENTILES).tolist() if snrs else [],
        "seconds": [*lengths.values(), *(seconds for result in measured for seconds in result.seconds)],
    }
    profile = {name: [round(min(seen), 3), round(max(seen), 3)] for name, seen in values.items() if seen}
    median = float(np.median(list(lengths.values())))
    return {"clip_seconds": median, "vad": every_class and overall, "audio_profile": profile}
