"""`teach`: distillation data, which is augmented speech with a large model's frames as the targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pyparaling.augment.degradations import recordings_of
from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.validation import validate_audio
from pyparaling.embed.blocks import pools_by_layer
from pyparaling.embed.extractor import Extractor
from pyparaling.embed.networks import CompactExtractor
from pyparaling.io.stored import write_record
from pyparaling.nnet.distillation_data import ARRAY_FILES, LESSONS_FILE, ExampleSource, draw_examples, save_examples
from pyparaling.runtime.arrays import Json
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import Jobs, network_threads
from pyparaling.runtime.parts import Part, run_parts

MAX_HOURS = 1000
_EXAMPLES_PER_PART = 50


@dataclass(frozen=True)
class TeachSettings:
    hours: float
    layers: Sequence[int] | None = None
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
    if (rate := teacher.frames_per_second) % (own := CompactExtractor.frames_per_second):
        raise InputError(f"--teacher: its {rate:g} frames a second are no multiple of the student's {own:g}")
    layers = sorted(pools_by_layer(teacher.choose_blocks(settings.layers or [max(teacher.default_layers())], None)))

    def write(output: Output) -> None:
        valid = validate_audio(clips, settings.skip_bad, jobs.count, decode=True)
        valid.raise_or_skip(folder=output.files)
        examples = draw_examples(list(recordings_of(valid).values()), settings.hours, settings.seed)
        groups = [examples[first : first + _EXAMPLES_PER_PART] for first in range(0, len(examples), _EXAMPLES_PER_PART)]
        task = partial(_write_part, teacher, layers, not settings.plain)
        with network_threads(jobs.threads_each(len(groups))):
            parts = list(run_parts(task, groups, output, jobs, "teacher targets"))
        for name in ARRAY_FILES:
            _concatenate_npy([part.file(name) for part in parts], len(examples), output.files / name)
        record = {
            "teacher": teacher.description,
            "layer": layers if len(layers) > 1 else layers[0],
            "precision": teacher.precision,
            "varied": not settings.plain,
            "seed": settings.seed,
            "source_hours": valid.seconds / 3600,
            "synthetic": any(clip.synthetic for clip in clips),
            "clean": True,
        }
        write_record(output.files / LESSONS_FILE, "lessons", record)

    inputs = [audio_fingerprint(clips), teacher.description, teacher.precision, settings]
    cached_stage(out, "teach", inputs, write, [LESSONS_FILE, *ARRAY_FILES])


def _write_part(teacher: Extractor, layers: Sequence[int], augment: bool, part: Part[ExampleSource]) -> Json:
    waveforms = [example.waveform(augment) for example in part.items]
    targets = [np.concatenate(teacher.frames([waveform], layers), axis=1) for waveform in waveforms]
    save_examples(waveforms, targets, teacher.frames_per_second, part.prefix)
    return {}


def _concatenate_npy(paths: Sequence[Path], total_rows: int, destination: Path) -> None:
    """Join arrays along their first axis, with only one of them in memory at a time."""
    first = np.load(paths[0])
    with destination.open("wb") as file:
        header = np.lib.format.header_data_from_array_1_0(first) | {"shape": (total_rows, *first.shape[1:])}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(np.load(path).tobytes() for path in paths)
