"""`label`: choose clips, and write the page on which a person labels them."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from pyparaling.audio.types import Audio
from pyparaling.classifier.predictor import Predictor
from pyparaling.classifier.segments import part_id, segments_of
from pyparaling.classifier.spread import spread_by_classifier
from pyparaling.data.loading import load_data, load_several
from pyparaling.data.selection import in_turns
from pyparaling.data.validation import ValidatedAudio, validate_audio
from pyparaling.embed.extractor import Runtime
from pyparaling.report.labelling import write_label_page
from pyparaling.runtime.arrays import Ints
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.files import new_file
from pyparaling.runtime.jobs import core_count
from pyparaling.settings.common import DataOptions, RunSettings
from pyparaling.settings.labelling import LabelSettings
from pyparaling.settings.predicting import PredictSettings

_MAX_COUNT, _MAX_HOURS = 2000, 4  # the page holds the audio, at 24 MB an hour
_LONG_SECONDS = 30  # a longer recording is cut into segments
_SHORT_SECONDS = 0.5  # a shorter segment cannot be judged
_CANDIDATES = 25  # for each clip that is wanted, the classifier hears this many


def make_label_page(
    data: Sequence[Path],
    page: Path,
    reading: DataOptions,
    settings: LabelSettings,
    cutting: PredictSettings,
    run: RunSettings,
    runtime: Runtime,
) -> None:
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page}: the last argument is the page to write, and must end in .html")
    if settings.count > _MAX_COUNT:
        raise InputError(f"--count: a page holds at most {_MAX_COUNT:,} clips; make several, with --exclude")
    if cutting.each_channel and reading.channel is not None:
        raise InputError("--each-channel reads every channel; drop --channel")
    if settings.whole and cutting != PredictSettings():
        raise InputError("--whole and the options of --segments do not go together; choose one")
    threads = run.nj or core_count()
    predictor = replace(Predictor.load(settings.classifier, runtime), threads=threads) if settings.classifier else None
    settings = _with_question(settings, predictor)
    with new_file(page, settings.force) as draft:
        is_done = _overlapping(clip.audio for table in settings.exclude for clip in load_data(table))
        listed = load_several(data, reading)
        if unnamed := some_of(clip.key for clip in listed if clip.audio.is_command or clip.audio.cut):
            raise InputError(f"{unnamed}: a table cannot point to the audio of a command or a cut; save it as files")
        audio = validate_audio(listed, run.skip_bad, threads)
        offered, speakers = _candidates(audio, predictor, settings.whole, cutting, reading.encoding, threads)
        rows = np.flatnonzero([not (settings.exclude and is_done(clip.audio)) for clip in offered.clips])
        drawn = np.sort(rows[in_turns(speakers[rows])][: settings.count * (_CANDIDATES if predictor else 1)])
        chosen = offered.of([offered.clips[row] for row in drawn])
        if predictor:
            chosen = chosen.of(spread_by_classifier(predictor, chosen, speakers[drawn], settings.count))
        if not chosen.clips:
            audio.raise_or_skip()
            raise InputError("no speech is left to label; for other sounds, pass --whole without --with")
        if chosen.seconds > _MAX_HOURS * 3600:
            raise InputError(f"a page holds at most {_MAX_HOURS} hours of audio; lower --count, or pass --segments")
        write_label_page(draft, page, chosen, settings, threads)
    log.info("%s holds the audio of %d of the %d clip(s); open it in a browser", page, len(chosen.clips), len(rows))


def _with_question(settings: LabelSettings, predictor: Predictor | None) -> LabelSettings:
    """With either classes or the ends of a scale."""
    bounds = settings.bounds
    if predictor and len(predictor.classifiers) > 1:
        raise InputError("--with: a page asks one question; name one classifier")
    if settings.classes and bounds:
        raise InputError("--classes and --range do not go together; choose one")
    if bounds and not (len(bounds) == 2 and -math.inf < bounds[0] < bounds[1] < math.inf):
        raise InputError("--range: write the lowest and the highest number, as in 0,100")
    if predictor and not (settings.classes or bounds):
        own = predictor.classifiers[0]
        bounds = (0, 1) if own.record.get("bounded") else own.record.get("label_range", ())
        settings = replace(settings, classes=tuple(own.classes), bounds=tuple(bounds))
    if not (settings.classes or settings.bounds):
        raise InputError("name the labels with --classes, as in calm,angry, or a scale with --range, as in 0,100")
    return settings


def _candidates(
    audio: ValidatedAudio,
    predictor: Predictor | None,
    whole: bool,
    cutting: PredictSettings,
    encoding: str,
    threads: int,
) -> tuple[ValidatedAudio, Ints]:
    """The clips and segments, and a number for the speaker of each."""
    cut = audio.clips
    if cutting == PredictSettings():  # a row that has its own end stays as it is
        cut = [clip for clip, info in audio if info.seconds > _LONG_SECONDS and clip.audio.end is None and not whole]
        if cut:
            log.info("cutting %d recording(s) of over %d s into segments; --whole keeps them", len(cut), _LONG_SECONDS)
    keys, infos = {clip.key for clip in cut}, {clip.audio.source: info for clip, info in audio}
    found = [(clip, info) for clip, info in audio if clip.key not in keys]
    for track in segments_of(predictor, audio.of(cut), cutting, encoding, threads) if cut else ():
        for part in track:
            if (seconds := (part.audio.end or 0) - part.audio.start) >= _SHORT_SECONDS:
                found.append((replace(part, key=part_id(part)), replace(infos[part.audio.source], seconds=seconds)))
    if without := sorted(infos.keys() - {clip.audio.source for clip, _ in found}):
        log.warning("%d recording(s) have no segments: %s", len(without), some_of(without))
    # Unless DATA names the speaker, each recording has its own: channel0 or SPEAKER_00 is not the same in two calls.
    named = {clip.speaker for clip in audio.clips if clip.speaker}
    speakers = [f"{c.speaker}" if c.speaker in named else f"{c.audio.source} {c.speaker}" for c, _ in found]
    offered = replace(audio, clips=[clip for clip, _ in found], infos=[info for _, info in found])
    return offered, np.unique(speakers, return_inverse=True)[1]


def _overlapping(done: Iterable[Audio]) -> Callable[[Audio], bool]:
    """A test of whether the middle of a clip lies within any of these."""
    by_file, real = defaultdict(list), cache(os.path.realpath)
    for own in done:
        by_file[real(own.source)].append(own)

    def test(audio: Audio) -> bool:
        middle = (audio.start + (audio.end or audio.start)) / 2
        near = (own for own in by_file[real(audio.source)] if own.start <= middle < (own.end or math.inf))
        return any(own.channel == audio.channel or None in (own.channel, audio.channel) for own in near)

    return test
