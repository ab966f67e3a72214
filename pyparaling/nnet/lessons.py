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
LESSON_FRAMES = 320
LESSON_SAMPLES = (LESSON_FRAMES - 1) * STEP + WINDOW
LESSONS_AN_HOUR = 3600 * FRAMES_PER_SECOND / LESSON_FRAMES


@dataclass(frozen=True)
class Lessons:
    record: Json
    samples: NDArray[np.int16]  # lessons × samples
    targets: NDArray[np.float16]  # lessons × the teacher's frames × its width


def open_lessons(folder: Path) -> Lessons:
    """The arrays stay on disk."""
    record = read_record(folder / RECORD_FILE, "lessons")
    try:
        arrays: list[Any] = [np.load(folder / name, mmap_mode="r") for name in (SAMPLES_FILE, TARGETS_FILE)]
    except (ValueError, EOFError) as error:
        raise InputError(f"{folder}: damaged; copy it, or run `teach`, again") from error
    return Lessons(record, *arrays)
