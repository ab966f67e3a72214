"""Distillation data: speech segments of one length (the examples), each with a teacher's frames as its targets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyparaling.augment.voices import augment_waveform, crop_or_pad
from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.audio import Audio, read_samples
from pyparaling.base.errors import InputError
from pyparaling.base.stored import Json, read_record
from pyparaling.features.spectra import FRAMES_PER_SECOND, STEP, WINDOW

FORMAT_NAME = "lessons"  # as it is stored on disk
RECORD_FILE, SAMPLES_FILE, TARGETS_FILE = "lessons.json", "samples.npy", "targets.npy"
EXAMPLE_FRAMES = 320
EXAMPLE_SAMPLES = (EXAMPLE_FRAMES - 1) * STEP + WINDOW
EXAMPLES_PER_HOUR = 3600 * FRAMES_PER_SECOND / EXAMPLE_FRAMES
_SOURCE_SECONDS = 4.5  # longer than an example, because augmentation may speed the speech up


@dataclass(frozen=True)
class ExampleSource:
    """The clip from which one example is cut."""

    audio: Audio
    seconds: float
    seed: tuple[int, int]

    def waveform(self, augment: bool) -> Floats:
        """A random segment of the clip, with shape (EXAMPLE_SAMPLES,) and a peak of 1."""
        random = np.random.default_rng(self.seed)
        start = self.audio.start + random.uniform(0, max(0.0, self.seconds - _SOURCE_SECONDS))
        samples = read_samples(replace(self.audio, start=start, end=start + min(self.seconds, _SOURCE_SECONDS)))
        if augment:
            samples = augment_waveform(samples, EXAMPLE_SAMPLES, random)
        else:
            samples = crop_or_pad(samples, EXAMPLE_SAMPLES, random)
        return np.asarray(samples / max(np.abs(samples).max(), 1e-9), np.float32)


def draw_examples(clips: Sequence[Audio], seconds: Sequence[float], hours: float, seed: int) -> list[ExampleSource]:
    """Draw from every clip equally often. With the same seed, fewer hours give a prefix of the same examples."""
    random, count = np.random.default_rng(seed), math.ceil(hours * EXAMPLES_PER_HOUR)
    order = np.concatenate([random.permutation(len(clips)) for _ in range(0, count, len(clips))])
    return [ExampleSource(clips[clip], seconds[clip], (seed, index)) for index, clip in enumerate(order[:count])]


@dataclass(frozen=True)
class DistillationData:
    record: Json
    samples: NDArray[np.int16]  # (examples, samples)
    targets: NDArray[np.float16]  # (examples, teacher frames, teacher width)


def open_distillation_data(folder: Path) -> DistillationData:
    """Open an output folder of `teach`. The arrays are memory-mapped."""
    record = read_record(folder / RECORD_FILE, FORMAT_NAME)
    try:
        arrays: list[Any] = [np.load(folder / name, mmap_mode="r") for name in (SAMPLES_FILE, TARGETS_FILE)]
    except (ValueError, EOFError) as error:
        raise InputError(f"{folder}: the arrays are damaged; copy the folder again, or run `teach` again") from error
    return DistillationData(record, *arrays)


def select_examples(sources: Sequence[DistillationData], hours: float | None) -> Ints:
    """The examples to train on, with shape (examples, 2): the index of the source, and the index within it.

    The sources are interleaved, so that they keep their proportions when `hours` limits the data.
    """
    if len({(source.record["teacher"]["fingerprint"], source.record["layer"]) for source in sources}) > 1:
        raise InputError("the distillation data comes from different teachers or layers; give folders of only one")
    counts = np.array([len(source.samples) for source in sources])
    examples = np.array([(source, index) for source, count in enumerate(counts) for index in range(count)])
    relative_positions = examples[:, 1] / counts[examples[:, 0]]
    examples = examples[np.argsort(relative_positions, kind="stable")]
    if hours is None:
        return examples
    if hours > (available := len(examples) / EXAMPLES_PER_HOUR):
        raise InputError(f"--hours {hours:g}: the data holds only {available:.3g} h; generate more with `teach`")
    return examples[: math.ceil(hours * EXAMPLES_PER_HOUR)]
