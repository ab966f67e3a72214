"""`teach`: distillation data, which is augmented speech with a large model's frames as the targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pyparaling.base.errors import InputError
from pyparaling.base.jobs import Jobs
from pyparaling.base.stored import Json, write_record
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.corpora.validation import validate_audio
from pyparaling.embed.blocks import pools_by_layer
from pyparaling.embed.extractor import Extractor
from pyparaling.nnet.devices import torch_threads
from pyparaling.nnet.distillation_data import (
    FORMAT_NAME,
    RECORD_FILE,
    SAMPLES_FILE,
    TARGETS_FILE,
    ExampleSource,
    draw_examples,
)
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.parts import Part, run_parts

MAX_HOURS = 1000
_EXAMPLES_PER_PART = 50


@dataclass(frozen=True)
class TeachSettings:
    hours: float
    layer: int | None = None
    plain: bool = False  # no augmentation
    seed: int = 0
    skip_bad: bool = False


def write_distillation_data(
    clips: Sequence[Clip], teacher: Extractor, out: Destination, settings: TeachSettings, jobs: Jobs
) -> None:
    if settings.hours > MAX_HOURS:
        raise InputError(f"--hours {settings.hours:g} is over the limit of {MAX_HOURS}; write several folders")
    if not teacher.layers:
        raise InputError(f"--teacher: {teacher.description['name']} has no frames; name a model with layers")
    layer = max(pools_by_layer(teacher.choose_blocks(None if settings.layer is None else [settings.layer], None)))

    def write(output: Output) -> None:
        valid = validate_audio(clips, settings.skip_bad, jobs.count, decode=True)
        valid.raise_or_skip(folder=output.files)
        seconds = [info.seconds for info in valid.infos]
        examples = draw_examples([clip.audio for clip in valid.clips], seconds, settings.hours, settings.seed)
        groups = [examples[first : first + _EXAMPLES_PER_PART] for first in range(0, len(examples), _EXAMPLES_PER_PART)]
        task = partial(_write_part, teacher, layer, not settings.plain)
        with torch_threads(jobs.threads_each(len(groups))):
            parts = run_parts(task, groups, output, jobs, "teacher targets")
        for name in (SAMPLES_FILE, TARGETS_FILE):
            _concatenate_npy([part.file(name) for part in parts], len(examples), output.files / name)
        record = {
            "teacher": teacher.description,
            "layer": layer,
            "precision": teacher.precision,
            "varied": not settings.plain,
            "seed": settings.seed,
            "source_hours": sum(seconds) / 3600,
            "synthetic": any(clip.synthetic for clip in clips),
        }
        write_record(output.files / RECORD_FILE, FORMAT_NAME, record)

    inputs = [audio_fingerprint(clips), teacher.description, teacher.precision, settings]
    cached_stage(out, "teach", inputs, write, [RECORD_FILE, SAMPLES_FILE, TARGETS_FILE])


def _write_part(teacher: Extractor, layer: int, augment: bool, part: Part[ExampleSource]) -> Json:
    waveforms = np.stack([example.waveform(augment) for example in part.items])
    targets = np.stack([teacher.layer_frames([waveform], layer) for waveform in waveforms])
    np.save(part.file(SAMPLES_FILE), (waveforms * np.iinfo(np.int16).max).round().astype(np.int16))
    np.save(part.file(TARGETS_FILE), targets.astype(np.float16))
    return {}


def _concatenate_npy(paths: Sequence[Path], total_rows: int, destination: Path) -> None:
    """Join arrays along their first axis, with only one of them in memory at a time."""
    first = np.load(paths[0])
    with destination.open("wb") as file:
        header = np.lib.format.header_data_from_array_1_0(first) | {"shape": (total_rows, *first.shape[1:])}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(np.load(path).tobytes() for path in paths)
