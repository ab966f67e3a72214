"""Pitch and voicing for each frame: the best path through normalised correlations."""

from typing import NamedTuple

import numpy as np

from pyparaling.base.arrays import Floats, compiled
from pyparaling.base.audio import SAMPLE_RATE
from pyparaling.features.spectra import STEP, WINDOW, frame_count

LOWEST_HERTZ = 55
VOICED_FROM = 0.6
_DECIMATION = 4
_RATE, _STEP, _WINDOW = SAMPLE_RATE // _DECIMATION, STEP // _DECIMATION, WINDOW // _DECIMATION
_STATES_AN_OCTAVE = 24
_PERIODS = _RATE / LOWEST_HERTZ / 2 ** (np.arange(89) / _STATES_AN_OCTAVE)  # up to 700 Hz
_LAGS = 80
_OFFSETS = (np.arange(_LAGS)[:, None] - _PERIODS).clip(-5, 5)
_BETWEEN_LAGS = (np.sinc(_OFFSETS) * np.cos(np.pi * _OFFSETS / 10) ** 2).astype(np.float32)
_LOW_PASS = (np.sinc(np.arange(-16, 16) / 8) * np.hanning(33)[:-1] / 8).astype(np.float32)  # at 1 kHz
# A voice correlates with itself at every multiple of its period; this prefers the shortest.
_PREFERENCE = (1 - 10 * _PERIODS / _RATE).astype(np.float32)
_OCTAVE_JUMP_COST = 0.8
_BALLAST = 1e-3  # of the mean energy, so that hum in a pause is no voice


class Pitch(NamedTuple):
    hertz: Floats  # goes on through unvoiced frames
    voicing: Floats  # the correlation at that period, from 0 to 1


def track_pitch(samples: Floats) -> Pitch:
    """Of at least one frame's samples, on the filter banks' frames."""
    low = _decimated(np.pad(samples.astype(np.float32), len(_LOW_PASS) // 2), _LOW_PASS)
    correlations = _correlations(np.pad(low, _LAGS), frame_count(len(samples))) @ _BETWEEN_LAGS
    states = _best_path(correlations * _PREFERENCE, _OCTAVE_JUMP_COST / _STATES_AN_OCTAVE).clip(1, len(_PERIODS) - 2)
    below, at, above = np.take_along_axis(correlations, states[:, None] + np.arange(-1, 2), 1).T
    summit = ((above - below) / np.maximum(2 * (2 * at - below - above), 1e-6)).clip(-1, 1)
    return Pitch((LOWEST_HERTZ * 2 ** ((states + summit) / _STATES_AN_OCTAVE)).astype(np.float32), at.clip(0, 1))


@compiled
def _decimated(padded: Floats, taps: Floats) -> Floats:
    low = np.empty((len(padded) - len(taps)) // _DECIMATION, np.float32)
    offset = np.float32(padded.mean())
    for place in range(len(low)):
        total, run = np.float32(0), padded[place * _DECIMATION :]
        for tap in range(len(taps)):
            total += run[tap] * taps[tap]
        offset += np.float32(0.06) * (total - offset)  # follows what lies under 40 Hz
        low[place] = total - offset
    return low


@compiled
def _correlations(padded: Floats, count: int) -> Floats:
    energy = np.cumsum(padded.astype(np.float64) ** 2)
    ballast = _BALLAST * _WINDOW * energy[-1] / len(padded) + 1e-20
    correlations = np.empty((count, _LAGS), np.float32)
    for frame in range(count):
        for lag in range(_LAGS):
            first = _LAGS + frame * _STEP - lag // 2
            earlier, later, product = padded[first:], padded[first + lag :], np.float32(0)
            for i in range(_WINDOW):
                product += earlier[i] * later[i]
            both = energy[first + _WINDOW - 1] - energy[first - 1]
            both += energy[first + lag + _WINDOW - 1] - energy[first + lag - 1]
            correlations[frame, lag] = product / (both / 2 + ballast)
    return correlations


@compiled
def _best_path(gains: Floats, step_cost: float) -> np.ndarray:
    """A jump costs by its size, so one sweep each way finds every state's best origin."""
    count, states = gains.shape
    totals, origins = np.zeros(states), np.empty((count, states), np.int64)
    for frame in range(count):
        origin = origins[frame]
        origin[0] = 0
        for state in range(1, states):
            moved = totals[state - 1] - step_cost
            origin[state] = origin[state - 1] if moved > totals[state] else state
            totals[state] = max(totals[state], moved)
        for state in range(states - 2, -1, -1):
            moved = totals[state + 1] - step_cost
            origin[state] = origin[state + 1] if moved > totals[state] else origin[state]
            totals[state] = max(totals[state], moved)
        totals += gains[frame]
    path = np.full(count, np.argmax(totals))
    for frame in range(count - 1, 0, -1):
        path[frame - 1] = origins[frame, path[frame]]
    return path
