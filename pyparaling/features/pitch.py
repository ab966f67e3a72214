"""F0 tracking by a Viterbi search over candidate periods, and compact-v1's input features, which include it."""

from typing import NamedTuple

import numpy as np

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.features.spectra import STEP, WINDOW, FrontEnd, frame_count
from pyparaling.runtime.arrays import Floats, compiled

LOWEST_HERTZ = 55
VOICING_THRESHOLD = 0.6
DECIMATION = 4
_RATE, PITCH_STEP, PITCH_WINDOW = SAMPLE_RATE // DECIMATION, STEP // DECIMATION, WINDOW // DECIMATION
STATES_PER_OCTAVE = 24
_PERIODS = _RATE / LOWEST_HERTZ / 2 ** (np.arange(89) / STATES_PER_OCTAVE)  # one for each state, up to 700 Hz
LAGS = 80
_OFFSETS = (np.arange(LAGS)[:, None] - _PERIODS).clip(-5, 5)
# Shape (lags, states): windowed sinc interpolation from whole lags to the candidate periods.
LAG_INTERPOLATION = (np.sinc(_OFFSETS) * np.cos(np.pi * _OFFSETS / 10) ** 2).astype(np.float32)
LOW_PASS = (np.sinc(np.arange(-16, 16) / 8) * np.hanning(33)[:-1] / 8).astype(np.float32)  # cuts off at 1 kHz
# Voiced speech correlates with itself at every multiple of its period. This weight prefers the shortest.
PERIOD_WEIGHTS = (1 - 10 * _PERIODS / _RATE).astype(np.float32)
OCTAVE_JUMP_COST = 0.8
DRIFT_RATE = 0.06  # of a recursive filter that tracks the content under 40 Hz, to remove it
BALLAST = 1e-3  # a share of the mean energy, added to the denominator so that hum in a pause counts as unvoiced

FINE_FBANK = FrontEnd("fbank", filters=80)
VOICE_FEATURES = FINE_FBANK.width + 6
BAND_FLOOR = 1e-5  # 50 dB under a band's mean
_CENTRE_HERTZ = 700 * np.expm1(FINE_FBANK.mel_edges[1:-1] / 1127)
# The channel response is estimated over about 600 Hz, so dividing by it keeps formants and harmonics.
_GAUSSIANS = np.exp(-0.5 * ((_CENTRE_HERTZ[:, None] - _CENTRE_HERTZ) / 600) ** 2)
CHANNEL_SMOOTHING = (_GAUSSIANS / _GAUSSIANS.sum(axis=0)).astype(np.float32)
TYPICAL_LOG_F0 = 5.2  # 180 Hz


class Pitch(NamedTuple):
    hertz: Floats  # (frames,): the F0 contour, which continues through unvoiced frames
    voicing: Floats  # (frames,): the correlation at that period, from 0 to 1


def track_pitch(samples: Floats) -> Pitch:
    """Track F0 on the same frames as the filter banks. `samples` has shape (samples,), and fills at least one frame."""
    decimated = _decimate(np.pad(samples.astype(np.float32), len(LOW_PASS) // 2), LOW_PASS)
    correlations = _correlations(np.pad(decimated, LAGS), frame_count(len(samples))) @ LAG_INTERPOLATION
    states = _best_path(correlations * PERIOD_WEIGHTS, OCTAVE_JUMP_COST / STATES_PER_OCTAVE)
    states = states.clip(1, len(_PERIODS) - 2)
    # A parabola through three neighbouring states locates the peak between them.
    below, centre, above = np.take_along_axis(correlations, states[:, None] + np.arange(-1, 2), 1).T
    peak_offset = ((above - below) / np.maximum(2 * (2 * centre - below - above), 1e-6)).clip(-1, 1)
    hertz = LOWEST_HERTZ * 2 ** ((states + peak_offset) / STATES_PER_OCTAVE)
    return Pitch(hertz.astype(np.float32), centre.clip(0, 1))


@compiled
def _decimate(padded: Floats, taps: Floats) -> Floats:
    output = np.empty((len(padded) - len(taps)) // DECIMATION, np.float32)
    offset = np.float32(padded.mean())
    for index in range(len(output)):
        total, segment = np.float32(0), padded[index * DECIMATION :]
        for tap in range(len(taps)):
            total += segment[tap] * taps[tap]
        offset += np.float32(DRIFT_RATE) * (total - offset)
        output[index] = total - offset
    return output


@compiled
def _correlations(padded: Floats, count: int) -> Floats:
    """The normalised cross-correlation of each frame at each lag, with shape (count, lags)."""
    energy = np.cumsum(padded.astype(np.float64) ** 2)
    ballast = BALLAST * PITCH_WINDOW * energy[-1] / len(padded) + 1e-20
    correlations = np.empty((count, LAGS), np.float32)
    for frame in range(count):
        for lag in range(LAGS):
            first = LAGS + frame * PITCH_STEP - lag // 2
            earlier, later, product = padded[first:], padded[first + lag :], np.float32(0)
            for i in range(PITCH_WINDOW):
                product += earlier[i] * later[i]
            energies = energy[first + PITCH_WINDOW - 1] - energy[first - 1]
            energies += energy[first + lag + PITCH_WINDOW - 1] - energy[first + lag - 1]
            correlations[frame, lag] = product / (energies / 2 + ballast)
    return correlations


@compiled
def _best_path(gains: Floats, step_cost: float) -> np.ndarray:
    """The best state for each frame, given `gains` of shape (frames, states).

    The cost of a jump is linear in its size, so one sweep in each direction finds the best predecessor of every state.
    """
    count, states = gains.shape
    totals, backpointers = np.zeros(states), np.empty((count, states), np.int64)
    for frame in range(count):
        backpointer = backpointers[frame]
        backpointer[0] = 0
        for state in range(1, states):
            jumped = totals[state - 1] - step_cost
            backpointer[state] = backpointer[state - 1] if jumped > totals[state] else state
            totals[state] = max(totals[state], jumped)
        for state in range(states - 2, -1, -1):
            jumped = totals[state + 1] - step_cost
            backpointer[state] = backpointer[state + 1] if jumped > totals[state] else backpointer[state]
            totals[state] = max(totals[state], jumped)
        totals += gains[frame]
    path = np.full(count, np.argmax(totals))
    for frame in range(count - 1, 0, -1):
        path[frame - 1] = backpointers[frame, path[frame]]
    return path


def voice_frames(samples: Floats) -> Floats:
    """From a waveform of shape (samples,), at least one frame long, to features of shape (frames, VOICE_FEATURES).

    The constants bring each column near mean 0 and standard deviation 1.
    """
    samples = samples / max(np.abs(samples).max(), np.float32(1e-9))
    power = np.exp(FINE_FBANK.compute([samples]))
    mean_power = power.mean(axis=0)
    floor = BAND_FLOOR * mean_power[1:].mean()
    mean_power[1:] = mean_power[1:] @ CHANNEL_SMOOTHING
    power /= mean_power + floor
    hertz, voicing = track_pitch(samples)
    log_f0, weight = np.log(hertz), voicing * voicing
    mean_log_f0 = (log_f0 @ weight + 1e-3 * TYPICAL_LOG_F0) / (weight.sum() + 1e-3)
    frames = np.empty((len(power), VOICE_FEATURES), np.float32)
    frames[:, : FINE_FBANK.width] = (np.log(power + BAND_FLOOR) + 4) / 3
    frames[:, FINE_FBANK.width :].T[:] = (
        1.5 * np.sqrt(power[:, 0]) - 1,  # amplitude
        3 * voicing - 1.5,
        4 * weight * (log_f0 - TYPICAL_LOG_F0),  # absolute F0
        8 * weight * (log_f0 - mean_log_f0),  # relative F0
        60 * weight * np.diff(log_f0, prepend=log_f0[0]).clip(-0.1, 0.1),  # F0 slope
        np.full(len(power), 3 * (mean_log_f0 - TYPICAL_LOG_F0)),  # mean F0
    )
    return frames
