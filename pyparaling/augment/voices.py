"""Changes of the voice, for training acoustic models: F0, tempo, vocal effort, breathiness and vocal tract length.

Audiobooks hold little expressive speech, so these transforms make it. Waveforms have shape (samples,).
"""

import numpy as np
import scipy.fft
import soxr
from scipy.ndimage import gaussian_filter1d

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.augment.degradations import Random
from pyparaling.features.pitch import VOICING_THRESHOLD, track_pitch
from pyparaling.features.recording import foreground
from pyparaling.features.spectra import FBANK, FRAMES_PER_SECOND, STEP, WINDOW, mel
from pyparaling.runtime.arrays import Floats, compiled

_HOP = 64  # of the STFT. It is under one pitch period, so that breath noise follows the glottal pulses
_ROOT_HANN = np.sin(np.pi * (np.arange(2 * _HOP) + 0.5) / (2 * _HOP)).astype(np.float32)
_UNVOICED_PERIOD = 100  # samples between the pitch marks of unvoiced speech

_WARP_STD = 0.04  # of the logarithm of the frequency warping factor
_GAIN_STD, _RIPPLE_STD = 0.6, 0.4  # in log energy
# Shape (4, filters): a random channel response is a weighted sum of these cosines.
_RIPPLES = np.cos(np.outer(np.arange(1, 5), np.linspace(0, np.pi, FBANK.filters)))
_CENTRE_MELS = FBANK.mel_edges[1:-1]
_UNCHANGED_SHARE = 0.25  # some clips stay as they are, because interpolation between bands blurs the spectrum


def change_voice(samples: Floats, random: Random) -> Floats:
    """Apply a random subset of the transforms that change how the speaker sounds."""
    samples = np.pad(samples, (0, max(0, 4 * WINDOW - len(samples))))
    if random.random() < 0.7:
        samples = _change_f0_and_tempo(samples, random)
    if random.random() < 0.6:  # speed perturbation
        samples = soxr.resample(samples, SAMPLE_RATE * np.exp(random.normal(0, 0.07)), SAMPLE_RATE, "MQ")
    if random.random() < 0.75:
        samples = _change_vocal_effort(samples, random)
    return samples


def _change_f0_and_tempo(samples: Floats, random: Random) -> Floats:
    """Shift the F0 contour, scale its range, add drift and sometimes tremor, and vary the tempo."""
    hertz, voicing = track_pitch(samples)
    voiced, count = gaussian_filter1d(voicing, 1) > VOICING_THRESHOLD - 0.1, len(hertz)
    if not voiced.any():
        return samples
    log_f0 = np.log(hertz)
    median = np.median(log_f0[voiced])
    log_f0 = median + random.normal(0.15, 0.28) + np.exp(random.normal(0, 0.5)) * (log_f0 - median).clip(-0.7, 0.7)
    log_f0 += _drift(count, 20, random) * random.exponential(0.07)
    if random.random() < 0.2:
        tremor = np.sin(2 * np.pi * random.uniform(4, 9) * np.arange(count) / FRAMES_PER_SECOND)
        log_f0 += random.uniform(0, 0.05) * tremor + random.normal(0, random.uniform(0, 0.05), count)
    tempo = np.exp(random.normal(0, 0.18) + 0.15 * _drift(count, 15, random)).clip(0.5, 2)
    return psola(samples, hertz, voiced, np.exp(log_f0).clip(60, 650), tempo)


def _change_vocal_effort(samples: Floats, random: Random) -> Floats:
    """Vary loudness and spectral tilt over time, apply a fixed channel response, and sometimes add breathiness."""
    padded = np.pad(samples, (_HOP, 2 * _HOP - len(samples) % _HOP))
    spectra = scipy.fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, 2 * _HOP)[::_HOP] * _ROOT_HANN)
    count, bins = spectra.shape
    log_frequency = np.log1p(np.arange(bins) / 3) / np.log1p(bins / 3)  # from 0 to 1
    vocal_effort = _drift(count, 40, random)[:, None] * random.exponential(0.3)
    level = np.log(gaussian_filter1d(np.abs(spectra).sum(axis=1), 8) + 1e-6)[:, None]
    vocal_effort += random.normal(0, 0.15) * (level - level.max()).clip(min=-4)
    tilt, channel_response = random.normal(0.2, 0.8), 0.25 * _drift(bins, 4, random)
    spectra = spectra * np.exp(vocal_effort * (0.6 + log_frequency) + tilt * log_frequency + channel_response)
    if random.random() < 0.3:
        breathiness = (random.uniform(0, 1) ** 2 + random.uniform(0, 1.2) * log_frequency**2).clip(max=1)
        spectra *= np.sqrt(1 - breathiness**2) + breathiness * np.exp(2j * np.pi * random.random(spectra.shape))
    halves = (scipy.fft.irfft(spectra) * _ROOT_HANN).reshape(count, 2, _HOP)
    return np.asarray((halves[1:, 0] + halves[:-1, 1]).ravel()[: len(samples)], np.float32)


def _drift(count: int, smoothness: float, random: Random) -> Floats:
    """Smooth noise with a standard deviation near 1."""
    noise = gaussian_filter1d(random.standard_normal(count), smoothness, mode="wrap")
    return np.asarray(noise * np.sqrt(2 * np.sqrt(np.pi) * smoothness))


def psola(samples: Floats, hertz: Floats, voiced: np.ndarray, target_hertz: Floats, tempo: Floats) -> Floats:
    """Change F0 and tempo by pitch-synchronous overlap-add (PSOLA), which keeps the formants.

    `hertz`, `voiced`, `target_hertz` and `tempo` have shape (frames,).
    """
    periods = np.where(voiced, SAMPLE_RATE / hertz, _UNVOICED_PERIOD)
    marks = _pitch_marks(gaussian_filter1d(samples * np.sign(np.sum(samples**3)), 3), periods)
    return _overlap_add(samples, marks, np.where(voiced, target_hertz / hertz, 1), tempo)


@compiled
def _frame_at(sample: float, count: int) -> int:
    return min(max(int((sample - WINDOW / 2) / STEP + 0.5), 0), count - 1)


@compiled
def _pitch_marks(smoothed: Floats, periods: Floats) -> np.ndarray:
    """Place each pitch mark on the highest sample about one period after the previous mark."""
    marks = [0]
    while True:
        period = periods[_frame_at(marks[-1], len(periods))]
        first, last = marks[-1] + int(0.8 * period), marks[-1] + int(1.2 * period) + 1
        if last >= len(smoothed):
            return np.array(marks)
        marks.append(first + int(np.argmax(smoothed[first:last])))


@compiled
def _overlap_add(samples: Floats, marks: np.ndarray, ratios: Floats, tempo: Floats) -> Floats:
    """Copy a windowed period for each output pulse. `ratios` (of F0) and `tempo` have shape (frames,)."""
    result = np.zeros(int(len(samples) / tempo.min()) + 4 * WINDOW, np.float32)
    position = source = float(marks[1])
    mark = 1
    while source < marks[-2]:
        while marks[mark] + marks[mark + 1] < 2 * source:
            mark += 1
        centre, frame = marks[mark], _frame_at(source, len(ratios))
        before, after = centre - marks[mark - 1], marks[mark + 1] - centre
        gain = 1 / np.sqrt(ratios[frame])
        for offset in range(max(1 - before, -int(position)), after):
            window = np.cos(np.pi / 2 * offset / (before if offset < 0 else after)) ** 2
            result[int(position) + offset] += gain * window * samples[centre + offset]
        step = min(after / ratios[frame], WINDOW)
        position, source = position + step, source + step * tempo[frame]
    return result[: int(position) + WINDOW]


def trim_background(samples: Floats, margin_steps: int) -> Floats:
    """Cut off what lies more than `margin_steps` before or after the foreground."""
    steps = np.flatnonzero(foreground(samples, margin_steps))
    return samples[steps[0] * STEP : (steps[-1] + 1) * STEP]


def crop_or_pad(samples: Floats, length: int, random: Random) -> Floats:
    """Crop to `length` samples, or pad with silence, at a random offset."""
    difference = abs(len(samples) - length)
    first = int(random.integers(difference + 1))
    return samples[first : first + length] if len(samples) > length else np.pad(samples, (first, difference - first))


def perturb_features(features: Floats, random: Random) -> Floats:
    """Perturb the hybrid's features, which have shape (frames, 123)."""
    if random.random() < _UNCHANGED_SHARE:
        return features
    warped_mels = mel(700 * np.expm1(_CENTRE_MELS / 1127) * np.exp(random.normal(0, _WARP_STD)))
    source_bands = np.interp(warped_mels, _CENTRE_MELS, np.arange(FBANK.filters))
    warp = np.eye(FBANK.width, dtype=np.float32)
    warp[1:, 1:] = (1 - np.abs(np.arange(FBANK.filters)[:, None] - source_bands)).clip(min=0)
    perturbed = (features.reshape(-1, FBANK.width) @ warp).reshape(features.shape)
    # A channel adds a constant to each log band, so the deltas do not change. The energy follows the low bands.
    channel_response = random.normal(0, _RIPPLE_STD, len(_RIPPLES)) @ _RIPPLES
    energy_offset = channel_response[: FBANK.filters // 3].mean()
    perturbed[:, : FBANK.width] += random.normal(0, _GAIN_STD) + np.r_[energy_offset, channel_response]
    return np.asarray(perturbed)
