"""`features.spectra` and `features.context` in a graph."""

import numpy as np

from pyparaling.features.spectra import (
    DELTA_CONTEXT,
    DELTA_FILTERS,
    FFT_SIZE,
    INT16_SCALE,
    POVEY_WINDOW,
    POWER_FLOOR,
    PREEMPHASIS,
    STEP,
    WINDOW,
    FrontEnd,
)
from pyparaling.graphs.builder import Value, join


def frame_count(samples: Value) -> Value:
    return (samples.length() - WINDOW) / STEP + 1


def frames_of(samples: Value, count: Value, step: int, length: int) -> Value:
    """Overlapping frames, with shape (count, length)."""
    return samples[count.range().reshape(-1, 1) * step + np.arange(length)]


def filter_bank_powers(samples: Value, front_end: FrontEnd) -> Value:
    """The filter banks before their logarithm. `samples` fills at least one frame."""
    frames = frames_of(samples, frame_count(samples), STEP, WINDOW)
    centred = (frames - frames.mean(1)) * INT16_SCALE
    emphasised = (centred.columns(1) - PREEMPHASIS * centred.columns(0, -1)) * POVEY_WINDOW[1:]
    angles = 2 * np.pi / FFT_SIZE * np.outer(np.arange(1, WINDOW), np.arange(FFT_SIZE // 2 + 1))
    power = (emphasised @ np.cos(angles)).square() + (emphasised @ np.sin(angles)).square()
    return join([centred.square().sum(1), power @ front_end.mel_filters]).op("Max", float(POWER_FLOOR))


def around(frames: Value, context: int) -> Value:
    """From (frames, columns) to (frames, 2 * context + 1, columns). Edge frames are repeated."""
    count = frames.length()
    return frames[(count.range().reshape(-1, 1) + np.arange(-context, context + 1)).op("Clip", 0, count - 1)]


def with_deltas(static: Value) -> Value:
    return static.graph.op("MatMul", DELTA_FILTERS, around(static, DELTA_CONTEXT)).op("Flatten")
