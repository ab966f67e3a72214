"""Voices and recordings that audiobooks lack, made from their waveforms: melody, tempo, effort, breath, room, noise."""

import numpy as np
import scipy.fft
import soxr
from scipy.ndimage import gaussian_filter1d
from scipy.signal import fftconvolve

from pyparaling.augment.xvector import simulated_room
from pyparaling.base.arrays import Floats, compiled
from pyparaling.base.audio import SAMPLE_RATE
from pyparaling.features.pitch import VOICED_FROM, track_pitch
from pyparaling.features.spectra import FRAMES_PER_SECOND, STEP, WINDOW

Random = np.random.Generator
_HOP = 64  # of the short spectra: under one period, so that noise follows the voice's pulses
_ROOT_HANN = np.sin(np.pi * (np.arange(2 * _HOP) + 0.5) / (2 * _HOP)).astype(np.float32)
_UNVOICED_PERIOD = 100


def varied(samples: Floats, length: int, random: Random) -> Floats:
    """`length` samples of another voice in another place. Each change has its own chance."""
    samples = np.pad(samples, (0, max(0, 4 * WINDOW - len(samples))))
    if random.random() < 0.7:
        samples = _with_new_melody(samples, random)
    if random.random() < 0.6:
        samples = soxr.resample(samples, SAMPLE_RATE * np.exp(random.normal(0, 0.07)), SAMPLE_RATE, "MQ")
    if random.random() < 0.75:
        samples = _with_new_effort(samples, random)
    pause = random.uniform(0.15, 0.6) if random.random() < 0.3 else 0
    samples = fitted(_faded(fitted(samples, min(len(samples), int(length * (1 - pause))), random)), length, random)
    if random.random() < 0.2:
        samples = fftconvolve(samples, simulated_room(random))[:length]
    if random.random() < 0.06:
        band = random.uniform(7000, 12000)
        samples = fitted(soxr.resample(soxr.resample(samples, SAMPLE_RATE, band), band, SAMPLE_RATE), length, random)
    samples = samples / max(samples.std(), 1e-9)
    if random.random() < 0.85:
        samples = samples + _noise(length, random) * 10 ** (-random.triangular(8, 45, 65) / 20)
    if random.random() < 0.08:
        samples = np.tanh(samples / random.uniform(1.5, 5))
    return np.asarray(samples, np.float32)


def fitted(samples: Floats, length: int, random: Random) -> Floats:
    """Cut, or padded with silence, at a random place."""
    spare = abs(len(samples) - length)
    first = int(random.integers(spare + 1))
    return samples[first : first + length] if len(samples) > length else np.pad(samples, (first, spare - first))


def repitched(samples: Floats, hertz: Floats, voiced: np.ndarray, wanted_hertz: Floats, tempo: Floats) -> Floats:
    """Pitch-synchronous overlap and add, which keeps the formants. The last four have a value for each frame."""
    periods = np.where(voiced, SAMPLE_RATE / hertz, _UNVOICED_PERIOD)
    pulses = _pulses(gaussian_filter1d(samples * np.sign(np.sum(samples**3)), 3), periods)
    return _overlapped(samples, pulses, np.where(voiced, wanted_hertz / hertz, 1), tempo)


def _with_new_melody(samples: Floats, random: Random) -> Floats:
    hertz, voicing = track_pitch(samples)
    voiced, count = gaussian_filter1d(voicing, 1) > VOICED_FROM - 0.1, len(hertz)
    if not voiced.any():
        return samples
    melody = np.log(hertz)
    centre = np.median(melody[voiced])
    melody = centre + random.normal(0.15, 0.28) + np.exp(random.normal(0, 0.5)) * (melody - centre).clip(-0.7, 0.7)
    melody += _drift(count, 20, random) * random.exponential(0.07)
    if random.random() < 0.2:
        tremor = np.sin(2 * np.pi * random.uniform(4, 9) * np.arange(count) / FRAMES_PER_SECOND)
        melody += random.uniform(0, 0.05) * tremor + random.normal(0, random.uniform(0, 0.05), count)
    tempo = np.exp(random.normal(0, 0.18) + 0.15 * _drift(count, 15, random)).clip(0.5, 2)
    return repitched(samples, hertz, voiced, np.exp(melody).clip(60, 650), tempo)


def _with_new_effort(samples: Floats, random: Random) -> Floats:
    """Loudness and spectral tilt that wander, a fixed colour, and breath that grows with frequency."""
    padded = np.pad(samples, (_HOP, 2 * _HOP - len(samples) % _HOP))
    spectra = scipy.fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, 2 * _HOP)[::_HOP] * _ROOT_HANN)
    count, bins = spectra.shape
    height = np.log1p(np.arange(bins) / 3) / np.log1p(bins / 3)
    effort = _drift(count, 40, random)[:, None] * random.exponential(0.3)
    level = np.log(gaussian_filter1d(np.abs(spectra).sum(axis=1), 8) + 1e-6)[:, None]
    effort += random.normal(0, 0.15) * (level - level.max()).clip(min=-4)
    gains = effort * (0.6 + height) + random.normal(0.2, 0.8) * height + 0.25 * _drift(bins, 4, random)
    spectra = spectra * np.exp(gains)
    if random.random() < 0.3:
        breath = (random.uniform(0, 1) ** 2 + random.uniform(0, 1.2) * height**2).clip(max=1)
        spectra *= np.sqrt(1 - breath**2) + breath * np.exp(2j * np.pi * random.random(spectra.shape))
    halves = (scipy.fft.irfft(spectra) * _ROOT_HANN).reshape(count, 2, _HOP)
    return np.asarray((halves[1:, 0] + halves[:-1, 1]).ravel()[: len(samples)], np.float32)


def _drift(count: int, smoothness: float, random: Random) -> Floats:
    """Smooth noise with a standard deviation near 1."""
    noise = gaussian_filter1d(random.standard_normal(count), smoothness, mode="wrap")
    return np.asarray(noise * np.sqrt(2 * np.sqrt(np.pi) * smoothness))


def _faded(samples: Floats) -> Floats:
    places = np.arange(len(samples))
    return np.asarray(samples * (np.minimum(places, places[::-1]) / STEP).clip(max=1), np.float32)


def _noise(length: int, random: Random) -> Floats:
    """From white to brown."""
    size = scipy.fft.next_fast_len(length, real=True)
    slope = (np.linspace(0, SAMPLE_RATE / 2, size // 2 + 1) + 50) ** -random.uniform(0, 1.1)
    noise = scipy.fft.irfft(scipy.fft.rfft(random.standard_normal(size)) * slope)[:length]
    return np.asarray(noise / noise.std())


@compiled
def _frame_at(sample: float, count: int) -> int:
    return min(max(int((sample - WINDOW / 2) / STEP + 0.5), 0), count - 1)


@compiled
def _pulses(smooth: Floats, periods: Floats) -> np.ndarray:
    """The highest sample about one period after the last."""
    pulses = [0]
    while True:
        period = periods[_frame_at(pulses[-1], len(periods))]
        first, last = pulses[-1] + int(0.8 * period), pulses[-1] + int(1.2 * period) + 1
        if last >= len(smooth):
            return np.array(pulses)
        pulses.append(first + int(np.argmax(smooth[first:last])))


@compiled
def _overlapped(samples: Floats, pulses: np.ndarray, ratios: Floats, tempo: Floats) -> Floats:
    result = np.zeros(int(len(samples) / tempo.min()) + 4 * WINDOW, np.float32)
    place = source = float(pulses[1])
    pulse = 1
    while source < pulses[-2]:
        while pulses[pulse] + pulses[pulse + 1] < 2 * source:
            pulse += 1
        centre, frame = pulses[pulse], _frame_at(source, len(ratios))
        before, after = centre - pulses[pulse - 1], pulses[pulse + 1] - centre
        gain = 1 / np.sqrt(ratios[frame])
        for offset in range(max(1 - before, -int(place)), after):
            window = np.cos(np.pi / 2 * offset / (before if offset < 0 else after)) ** 2
            result[int(place) + offset] += gain * window * samples[centre + offset]
        step = min(after / ratios[frame], WINDOW)
        place, source = place + step, source + step * tempo[frame]
    return result[: int(place) + WINDOW]
