"""`predict`: a table of labels and posteriors, for whole clips, for their segments, or for windows along them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from pyparaling.classifier.calm_clips import Person, owners_of, read_calm
from pyparaling.classifier.enrolment import Enrolment
from pyparaling.classifier.predictor import Answer, Predictor, predict_stored
from pyparaling.classifier.segments import Labelled, part_id, part_of, predict_segments
from pyparaling.classifier.stored import StoredClassifier
from pyparaling.data.clips import MAX_CLIPS, Clip, listed_order
from pyparaling.data.columns import kept_columns
from pyparaling.data.guesses import PREDICTED, SOURCE_COLUMN
from pyparaling.data.loading import load_several
from pyparaling.data.units import unit_cells
from pyparaling.data.validation import ValidatedAudio, signal_of, validate_audio
from pyparaling.features.cutting import sliding_spans
from pyparaling.io.cells import column_key
from pyparaling.io.grids import Frame
from pyparaling.io.tables import DataSource
from pyparaling.report.speech_summary import column_prefixes, prepare_summary, write_summary
from pyparaling.report.timeline import prepare_page, write_timeline
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.jobs import progress_bar
from pyparaling.settings.common import DataOptions
from pyparaling.settings.predicting import PredictSettings


def _unit(settings: PredictSettings, uses_vad: bool, channel: int | None) -> str:
    """What gets a row: clips, segments or windows."""
    timeline = settings.timeline or settings.window or settings.hop
    implied = settings.rttm or settings.each_channel or settings.min_pause or settings.max_segment
    segments = settings.segments or implied or ((settings.html or settings.summary) and not timeline)
    if segments and timeline:
        raise InputError("the options of --segments and of --timeline do not go together; choose one")
    if settings.unit and (segments or timeline):
        raise InputError("--unit joins whole clips; drop it, and use --summary for each speaker of a long recording")
    if settings.vectors and (segments or timeline):
        raise InputError("segments and timelines need the audio; drop --vectors")
    if segments and not uses_vad and not settings.rttm:
        raise InputError("--segments finds speech with the detector; drop --no-vad, or add --rttm")
    if settings.each_channel and channel is not None:
        raise InputError("--each-channel reads every channel; drop --channel")
    if settings.html and settings.html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html: {settings.html} must end in .html")
    return "segments" if segments else "windows" if timeline else "clips"


def prediction_table(
    predictor: Predictor,
    data: Sequence[DataSource],
    reading: DataOptions,
    settings: PredictSettings,
    keep_columns: Sequence[str],
    skip_bad: bool,
) -> Iterator[Sequence[Any]]:
    """The header and the rows. The files are written last, so that a failure there loses no row."""
    unit, listed = _unit(settings, predictor.allow_vad, reading.channel), load_several(data, reading)
    clips = list({clip.key: clip for clip in listed if clip.audio.source}.values())
    places = {"segments": ["speaker", "start", "end"], "windows": ["start", "end"], "clips": []}[unit]
    classifiers, groups = predictor.targets.classifiers, unit_cells(clips, settings.unit) if settings.unit else {}
    for classifier in classifiers.values():
        classifier.check_unit(settings.unit)
    header = _header([*groups, "clips"] if groups else ["id", "file", *places], classifiers)
    listed = clips if groups else listed
    kept = kept_columns(listed, keep_columns, header, "true_label", classifiers if len(classifiers) > 1 else ())
    if "label" in header and not all(own.classes for own in classifiers.values()):  # last, so that no column moves
        kept[SOURCE_COLUMN] = [PREDICTED] * len(listed)
    has_channels = unit != "clips" and (settings.each_channel or any(c.audio.channel is not None for c in clips))
    last = ["channel"] * (has_channels and "channel" not in map(column_key, [*header, *kept]))
    enrolment = _enrolment(predictor, clips, reading, settings, skip_bad) if settings.enrol else None
    if settings.vectors:
        answers = (predict_stored(classifier, clips, settings.vectors) for classifier in predictor.classifiers)
        results = list(map(Labelled, clips, zip(*answers, strict=True)))
    else:
        predictor.targets.extractors  # noqa: B018  # a missing model is named before any audio is read
        audio = validate_audio(clips, skip_bad, predictor.threads or 1)
        if settings.html:
            prepare_page(settings.html, audio, settings.each_channel)
        if settings.summary:
            prepare_summary(settings.summary)
        if unit == "segments":
            results = predict_segments(predictor, audio, settings, reading.encoding)
        else:
            results = _predict(predictor, _windows(predictor, audio, settings) if unit == "windows" else audio, unit)
        warnings = predictor.warnings([result.answers for result in results], unit)
        for message in warnings.values():
            log.warning("%s", message)
    notes = []
    if enrolment and results:
        owners = owners_of([result.clip for result in results], enrolment.counts)
        adjusted = enrolment.adjusted([result.answers for result in results], owners)
        results = [result._replace(answers=own) for result, own in zip(results, adjusted, strict=True)]
        enrolled = enrolment.coverage(owners)
        notes = [enrolled.summary, *enrolled.warnings]
        for message in enrolled.warnings:
            log.warning("%s", message)
    yield [*header, *kept, *last]
    if groups:
        yield from _group_rows(predictor.classifiers, clips, results, groups, kept)
        return
    origins = {file: path for own in data if isinstance(own, Frame) for file, path in own.origins.items()}
    by_key = defaultdict(list)
    for result in results:
        by_key[result.clip.key].append(result)
    for number, clip in enumerate(listed):
        names = [clip.key or None, origins.get(clip.audio.source, clip.audio.source) or None]
        further = [column[number] for column in kept.values()]
        for part, by_target in by_key[clip.key]:
            place = {"speaker": part.speaker, "start": round(part.audio.start, 3), "end": round(part.audio.end or 0, 3)}
            if part.audio.channel is not None:  # a bare 1 would not be read back, for it may count from 0 or from 1
                place["channel"] = f"channel{part.audio.channel}"
            first = names if unit == "clips" else [part_id(part), names[1]]
            yield [*first, *map(place.get, places), *_cells(by_target), *further, *map(place.get, last)]
        if not by_key[clip.key] and unit == "clips" and clip.row is not None:  # or a frame's later rows would shift
            yield [*names, *[None] * (len(header) - len(names)), *further]
    if settings.summary:
        write_summary(settings.summary, [c for c in audio.clips if c.key not in audio.faults], results, classifiers)
    if settings.html:
        notes += warnings.values()
        write_timeline(settings.html, audio, results, classifiers, "turns" if settings.rttm else unit, notes)


def _enrolment(
    predictor: Predictor, clips: Sequence[Clip], reading: DataOptions, settings: PredictSettings, skip_bad: bool
) -> Enrolment:
    calm = read_calm(settings.enrol, reading)
    enrolment = Enrolment.of_clips(predictor, calm, skip_bad, settings.vectors, reading.channel, settings.each_channel)
    if not settings.rttm and not settings.each_channel:  # the names are known, so a slip is refused before the work
        pairs = zip(clips, owners_of(clips, enrolment.counts), strict=True)
        files = {clip.audio.source for clip, owner in pairs if owner == Person("") and owner in enrolment.counts}
        if len(files) > 1:
            log.warning("--enrol: %d files have no speaker, and are all taken for the one enrolled person", len(files))
    return enrolment


def _cells(answers: Iterable[Answer]) -> list[str | float | None]:
    return [cell for own in answers for cell in (own.label, *(round(p, 6) for p in own.posteriors))]


def _group_rows(
    classifiers: Sequence[StoredClassifier],
    clips: Sequence[Clip],
    results: Sequence[Labelled],
    groups: Mapping[str, Sequence[str]],
    kept: Mapping[str, Sequence[str]],
) -> Iterator[Sequence[Any]]:
    """Only clips with speech count. A kept column is empty where the clips of a group differ in it."""
    answers, members = {result.clip.key: result.answers for result in results}, defaultdict(list)
    for row in sorted(range(len(clips)), key=listed_order(clips).__getitem__):
        members[tuple(column[row] for column in groups.values())].append(row)
    for names, rows in members.items():
        found, decided = [answers[clips[row].key] for row in rows if clips[row].key in answers], []
        for number, classifier in enumerate(classifiers):
            said = [own[number] for own in found if own[number].label is not None]
            heard = np.array([own.posteriors or own.label for own in said]).reshape(-1, len(classifier.classes) or 1)
            unsure = None, [1 / len(classifier.classes) for _ in classifier.classes]
            decided.append(Answer(*(classifier.decide_group(heard) if said else unsure)))
        count = sum(any(answer.label is not None for answer in own) for own in found)
        further = ({column[row] for row in rows} for column in kept.values())
        yield [*names, count, *_cells(decided), *(own.pop() if len(own) == 1 else None for own in further)]


def _header(first: Sequence[str], classifiers: Mapping[str, StoredClassifier]) -> list[str]:
    header = list(first)
    for target, prefix in column_prefixes(classifiers).items():
        name = f"{target}_label" if target in first else target  # a classifier may predict the column speaker
        header += [name if prefix else "label", *(f"{prefix}p_{own}" for own in classifiers[target].classes)]
    return header


def _windows(predictor: Predictor, audio: ValidatedAudio, settings: PredictSettings) -> ValidatedAudio:
    length, hop = predictor.window_and_hop(settings.window, settings.hop)
    if audio.seconds / hop > MAX_CLIPS:
        raise InputError(f"--hop {hop:g} makes more than the limit of {MAX_CLIPS:,} windows; lengthen it")
    windows = ValidatedAudio([], [], audio.faults, audio.skip_bad)
    for clip, info in audio:
        for start, end in sliding_spans(info.seconds, length, hop):
            windows.clips.append(part_of(clip, (start, end)))
            windows.infos.append(replace(info, seconds=end - start))
    return windows


def _predict(predictor: Predictor, audio: ValidatedAudio, unit: str) -> list[Labelled]:
    batches = ([signal_of(clip, audio.faults) for clip in group] for group in audio.groups())
    predictions = predictor.predict_clips(batches, audio.clips) if unit == "clips" else predictor.predict(batches)
    results = []
    with progress_bar("predicting", len(audio.clips)) as bar:
        for clip, prediction in zip(audio.clips, predictions, strict=True):
            results.append(Labelled(clip, prediction))
            bar.update()
    audio.raise_or_skip()
    results = [result for result in results if result.clip.key not in audio.faults]
    if silent := [unquote(c.key) for c, own in results if unit == "clips" and any(a.label is None for a in own)]:
        log.info("%d clip(s) hold no speech and have no label (--no-vad labels them): %s", len(silent), some_of(silent))
    return results
