"""Lessons on disk: stretches of speech of one length, each with a teacher's frames."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyparaling.base.errors import InputError
from pyparaling.base.stored import Json, read_record
from pyparaling.features.spectra import FRAMES_PER_SECOND, STEP, WINDOW

RECORD_FILE, SAMPLES_FILE, TARGETS_FILE = "lessons.json", "samples.npy", "targets.npy"
EXAMPLE_FRAMES = 320
EXAMPLE_SAMPLES = (EXAMPLE_FRAMES - 1) * STEP + WINDOW
EXAMPLES_PER_HOUR = 3600 * FRAMES_PER_SECOND / EXAMPLE_FRAMES


@dataclass(frozen=True)
class DistillationData:
    record: Json
    samples: NDArray[np.int16]  # lessons × samples
    targets: NDArray[np.float16]  # lessons × the teacher's frames × its width


def open_distillation_data(folder: Path) -> DistillationData:
    """The arrays stay on disk."""
    record = read_record(folder / RECORD_FILE, "lessons")
    try:
        arrays: list[Any] = [np.load(folder / name, mmap_mode="r") for name in (SAMPLES_FILE, TARGETS_FILE)]
    except (ValueError, EOFError) as error:
        raise InputError(f"{folder}: damaged; copy it, or run `teach`, again") from error
    return DistillationData(record, *arrays)
