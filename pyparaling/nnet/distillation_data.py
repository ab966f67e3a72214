"""Distillation data: speech segments (the examples), each with a teacher's frames as its targets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.augment.degradations import Recording
from pyparaling.augment.voices import change_voice, crop_or_pad, trim_background
from pyparaling.features.spectra import FRAMES_PER_SECOND, STEP, WINDOW
from pyparaling.io.stored import read_record
from pyparaling.runtime.arrays import Floats, Ints, Json
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.files import save_array

LESSONS_FILE = "lessons.json"
ARRAY_FILES = ("samples.npy", "targets.npy", "lengths.npy")  # without the last, all examples have the full length
EXAMPLE_FRAMES = 320
EXAMPLE_SAMPLES = (EXAMPLE_FRAMES - 1) * STEP + WINDOW
EXAMPLES_PER_HOUR = 3600 * FRAMES_PER_SECOND / EXAMPLE_FRAMES
_SOURCE_SECONDS = 4.5  # longer than an example, because augmentation may speed the speech up
_MARGIN_STEPS = 15  # of background that an example keeps on each side
_SHORTEST_SAMPLES = 20 * STEP


@dataclass(frozen=True)
class ExampleSource:
    """The clip from which one example is cut."""

    recording: Recording
    seed: tuple[int, int]

    def waveform(self, augment: bool) -> Floats:
        """A random segment of at most EXAMPLE_SAMPLES, with a peak of 1. `augment` changes only its voice."""
        random = np.random.default_rng(self.seed)
        samples = self.recording.excerpt(_SOURCE_SECONDS, random.random())
        samples = trim_background(change_voice(samples, random) if augment else samples, _MARGIN_STEPS)
        samples = crop_or_pad(samples, int(np.clip(len(samples), _SHORTEST_SAMPLES, EXAMPLE_SAMPLES)), random)
        return np.asarray(samples / max(np.abs(samples).max(), 1e-9), np.float32)


def draw_examples(clips: Sequence[Recording], hours: float, seed: int) -> list[ExampleSource]:
    """Draw from every clip equally often. With the same seed, fewer hours give a prefix of the same examples."""
    random, count = np.random.default_rng(seed), math.ceil(hours * EXAMPLES_PER_HOUR)
    order = np.concatenate([random.permutation(len(clips)) for _ in range(0, count, len(clips))])
    return [ExampleSource(clips[clip], (seed, index)) for index, clip in enumerate(order[:count])]


@dataclass(frozen=True)
class DistillationData:
    record: Json
    samples: NDArray[np.int16]  # (examples, samples)
    targets: NDArray[np.float16]  # (examples, teacher frames, teacher width)
    lengths: Ints | None = None  # (examples, 2): the samples and teacher frames before the padding

    def integers(self, index: int) -> NDArray[np.int16]:
        return self.samples[index, : None if self.lengths is None else self.lengths[index, 0]]

    def waveform(self, index: int) -> Floats:
        return np.asarray(self.integers(index) / np.float32(np.iinfo(np.int16).max))

    def seconds(self, index: int) -> float:
        return EXAMPLE_FRAMES / FRAMES_PER_SECOND if self.lengths is None else int(self.lengths[index, 0]) / SAMPLE_RATE

    def frames(self, index: int) -> NDArray[np.float16]:
        return self.targets[index, : None if self.lengths is None else self.lengths[index, 1]]


def open_distillation_data(folder: Path) -> DistillationData:
    """Open an output folder of `teach`. The arrays are memory-mapped."""
    record = read_record(folder / LESSONS_FILE, "lessons")
    names = ARRAY_FILES if record.get("clean") else ARRAY_FILES[:2]
    try:
        arrays: list[Any] = [np.asarray(np.load(folder / name, mmap_mode="r")) for name in names]
    except (ValueError, EOFError) as error:
        raise InputError(f"{folder}: the arrays are damaged; copy the folder again, or run `teach` again") from error
    return DistillationData(record, *arrays)


def select_examples(sources: Sequence[DistillationData], hours: float | None) -> Ints:
    """The examples to train on, with shape (examples, 2): the index of the source, and the index within it.

    The sources are interleaved, so that they keep their proportions when `hours` limits the data.
    """
    if len({(source.record["teacher"]["fingerprint"], str(source.record["layer"])) for source in sources}) > 1:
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


def save_examples(waveforms: Sequence[Floats], targets: Sequence[Floats], rate: float, prefix: Path) -> None:
    """Each of the `ARRAY_FILES`, after `prefix` and a dot. `rate` is that of the teacher's frames."""
    samples = (_padded(waveforms, EXAMPLE_SAMPLES) * np.iinfo(np.int16).max).round().astype(np.int16)
    frames = _padded(targets, math.ceil(EXAMPLE_SAMPLES * rate / SAMPLE_RATE)).astype(np.float16)
    lengths = [(len(waveform), len(own)) for waveform, own in zip(waveforms, targets, strict=True)]
    for name, array in zip(ARRAY_FILES, (samples, frames, lengths), strict=True):
        save_array(Path(f"{prefix}.{name}"), array)


def _padded(arrays: Sequence[Floats], length: int) -> Floats:
    stacked = np.zeros((len(arrays), length, *arrays[0].shape[1:]), np.float32)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked
