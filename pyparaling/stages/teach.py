"""The stage that has a large model listen to varied speech, and keeps its frames for a small one to learn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pyparaling.augment.voices import fitted, varied
from pyparaling.base.arrays import Floats
from pyparaling.base.audio import AudioInfo, read_samples
from pyparaling.base.errors import InputError
from pyparaling.base.jobs import Jobs
from pyparaling.base.stored import Json, write_record
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.corpora.validation import validate_audio
from pyparaling.embed.blocks import pools_by_layer
from pyparaling.embed.extractor import Extractor
from pyparaling.nnet.devices import torch_threads
from pyparaling.nnet.distillation_data import (
    EXAMPLE_SAMPLES,
    EXAMPLES_PER_HOUR,
    RECORD_FILE,
    SAMPLES_FILE,
    TARGETS_FILE,
)
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.parts import Part, run_parts

MAX_HOURS = 1000
_LESSONS_A_PART = 50
_SOURCE_SECONDS = 4.5  # more than a lesson, since it may be sped up

_Draw = tuple[int, Clip, float]  # a lesson's number, its clip, and that clip's seconds


@dataclass(frozen=True)
class TeachSettings:
    hours: float
    layer: int | None = None
    plain: bool = False
    seed: int = 0
    skip_bad: bool = False


def write_distillation_data(
    clips: Sequence[Clip], teacher: Extractor, out: Destination, settings: TeachSettings, jobs: Jobs
) -> None:
    def write(output: Output) -> None:
        found = validate_audio(clips, settings.skip_bad, jobs.count, decode=True)
        found.raise_or_skip(folder=output.files)
        draws = _draws(found.clips, found.infos, settings)
        groups = [draws[first : first + _LESSONS_A_PART] for first in range(0, len(draws), _LESSONS_A_PART)]
        with torch_threads(jobs.threads_each(len(groups))):
            parts = run_parts(_TeachPart(teacher, layer, settings), groups, output, jobs, "teaching")
        for name in (SAMPLES_FILE, TARGETS_FILE):
            _join([part.file(name) for part in parts], len(draws), output.files / name)
        record: Json = {"teacher": teacher.description, "layer": layer, "precision": teacher.precision}
        record |= {"varied": not settings.plain, "seed": settings.seed}
        record |= {"source_hours": sum(info.seconds for info in found.infos) / 3600}
        write_record(output.files / RECORD_FILE, "lessons", record | {"synthetic": any(c.synthetic for c in clips)})

    if settings.hours > MAX_HOURS:
        raise InputError(f"--hours {settings.hours:g} is past the limit of {MAX_HOURS}; write several folders")
    if not teacher.layers:
        raise InputError(f"--teacher: {teacher.description['name']} has no frames; name a model with layers")
    layer = max(pools_by_layer(teacher.choose_blocks(None if settings.layer is None else [settings.layer], None)))
    cached_stage(
        out,
        "teach",
        [audio_fingerprint(clips), teacher.description, teacher.precision, settings],
        write,
        [RECORD_FILE, SAMPLES_FILE, TARGETS_FILE],
    )


def _draws(clips: Sequence[Clip], infos: Sequence[AudioInfo], settings: TeachSettings) -> list[_Draw]:
    """Every clip equally often, in an order that fewer hours share."""
    random, count = np.random.default_rng(settings.seed), math.ceil(settings.hours * EXAMPLES_PER_HOUR)
    picks = np.concatenate([random.permutation(len(clips)) for _ in range(0, count, len(clips))])
    return [(number, clips[pick], infos[pick].seconds) for number, pick in enumerate(picks[:count])]


@dataclass(frozen=True)
class _TeachPart:
    teacher: Extractor
    layer: int
    settings: TeachSettings

    def __call__(self, part: Part[_Draw]) -> Json:
        sounds = np.stack([self._sound(*draw) for draw in part.items])
        np.save(part.file(SAMPLES_FILE), (sounds * np.iinfo(np.int16).max).round().astype(np.int16))
        np.save(part.file(TARGETS_FILE), np.stack([self._frames(sound) for sound in sounds]).astype(np.float16))
        return {}

    def _sound(self, number: int, clip: Clip, seconds: float) -> Floats:
        random = np.random.default_rng([self.settings.seed, number])
        start = clip.audio.start + random.uniform(0, max(0.0, seconds - _SOURCE_SECONDS))
        samples = read_samples(replace(clip.audio, start=start, end=start + min(seconds, _SOURCE_SECONDS)))
        sound = (fitted if self.settings.plain else varied)(samples, EXAMPLE_SAMPLES, random)
        return np.asarray(sound / max(np.abs(sound).max(), 1e-9), np.float32)

    def _frames(self, sound: Floats) -> Floats:
        activations = self.teacher.activations([[sound]], [self.layer])
        return np.concatenate([frames for run in activations for _, frames in run.by_clip()])


def _join(paths: Sequence[Path], count: int, joined: Path) -> None:
    first = np.load(paths[0])
    with joined.open("wb") as file:
        header = np.lib.format.header_data_from_array_1_0(first) | {"shape": (count, *first.shape[1:])}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(np.load(path).tobytes() for path in paths)
