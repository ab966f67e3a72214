"""Named measures of a voice, such as F0, jitter and shimmer. They follow Praat's definitions where it has one."""

from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.features.pitch import VOICING_THRESHOLD, track_pitch
from pyparaling.features.spectra import FRAMES_PER_SECOND, STEP, WINDOW
from pyparaling.runtime.arrays import Floats, compiled

_FFT_SIZE = 512
_BIN_HERTZ = scipy.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
_LOW_BAND, _HIGH_BAND = (_BIN_HERTZ > 50) & (_BIN_HERTZ <= 1000), (_BIN_HERTZ > 1000) & (_BIN_HERTZ <= 3400)
_HANN = np.hanning(WINDOW).astype(np.float32)
_SILENCE_DB = 25  # below the loud frames
_SYLLABLE_DIP_DB = 2
_PAUSE_FRAMES, _FEWEST_VOICED_FRAMES, _FEWEST_CYCLES = 15, 5, 5
# As in Praat, neighbouring cycles that differ by more than this are taken for errors of the tracking.
_PERIOD_FACTOR, _AMPLITUDE_FACTOR = 1.3, 1.6


class VoiceMeasures(NamedTuple):
    """NaN where a measure is undefined, as F0 is in a whisper."""

    f0: float = np.nan
    f0_range: float = np.nan
    loudness: float = np.nan
    loudness_range: float = np.nan
    speech_rate: float = np.nan
    pauses: float = np.nan
    spectral_tilt: float = np.nan
    jitter: float = np.nan
    shimmer: float = np.nan
    harmonicity: float = np.nan


VOICE_TITLES = {
    "f0": "F0 level (Hz)",
    "f0_range": "F0 range (semitones)",
    "loudness": "loudness (dBFS)",
    "loudness_range": "loudness range (dB)",
    "speech_rate": "speech rate (syllables/s)",
    "pauses": "pauses (% of the time)",
    "spectral_tilt": "spectral tilt (dB)",
    "jitter": "jitter (%)",
    "shimmer": "shimmer (%)",
    "harmonicity": "harmonicity (dB)",
}


def measure_voice(samples: Floats) -> VoiceMeasures:
    """Of a 16 kHz waveform with shape (samples,). Silence before and after the speech is ignored."""
    if len(samples) < 2 * WINDOW or not np.ptp(samples):
        return VoiceMeasures()
    samples = np.asarray(samples - samples.mean(), np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(samples, WINDOW)[::STEP] * _HANN
    power = np.einsum("ij,ij->i", frames, frames) / (_HANN @ _HANN) + 1e-20
    levels = 10 * np.log10(scipy.ndimage.convolve1d(power, [0.25, 0.5, 0.25]))
    sounding = levels > min(levels.max(), np.percentile(levels, 99) + 3) - _SILENCE_DB
    hertz, voicing = track_pitch(samples)
    voiced = sounding & (voicing > VOICING_THRESHOLD)
    active = np.flatnonzero(sounding)
    span, gaps = active[-1] + 1 - active[0], np.diff(active) - 1
    # A syllable is a voiced peak of the level (de Jong and Wempe 2009).
    peaks, _ = scipy.signal.find_peaks(levels, prominence=_SYLLABLE_DIP_DB, distance=8)
    timing = VoiceMeasures(
        loudness=float(10 * np.log10(power[sounding].mean())),
        loudness_range=float(np.ptp(np.percentile(levels[sounding], [10, 90]))),
        speech_rate=float(voiced[peaks].sum() * FRAMES_PER_SECOND / span),
        pauses=float(100 * gaps[gaps >= _PAUSE_FRAMES].sum() / span),
    )
    if voiced.sum() < _FEWEST_VOICED_FRAMES:
        return timing
    low, median, high = np.percentile(hertz[voiced], [10, 50, 90]).tolist()
    spectrum = np.square(np.abs(scipy.fft.rfft(frames[voiced], _FFT_SIZE))).mean(axis=0) + 1e-20
    return timing._replace(
        f0=median,
        f0_range=float(12 * np.log2(high / low)),
        spectral_tilt=float(10 * np.log10(spectrum[_HIGH_BAND].mean() / spectrum[_LOW_BAND].mean())),
        **_perturbation(_cycles(samples, np.where(voiced, SAMPLE_RATE / hertz, 0).astype(np.float32))),
    )


def _perturbation(cycles: Floats) -> dict[str, float]:
    """Local jitter and shimmer: the mean change from one glottal cycle to the next, as a share of the mean."""
    periods, amplitudes, correlations = cycles.T
    with np.errstate(invalid="ignore", divide="ignore"):
        regular = np.abs(np.diff(np.log(periods))) < np.log(_PERIOD_FACTOR)
        steady = regular & (np.abs(np.diff(np.log(amplitudes))) < np.log(_AMPLITUDE_FACTOR))
    if steady.sum() < _FEWEST_CYCLES:
        return {}
    periodic = correlations[~np.isnan(correlations)].clip(1e-5, 1 - 1e-5)
    lengths = periods[~np.isnan(correlations)]
    return {
        "jitter": float(100 * np.abs(np.diff(periods))[regular].mean() / np.nanmean(periods)),
        "shimmer": float(100 * np.abs(np.diff(amplitudes))[steady].mean() / np.nanmean(amplitudes)),
        "harmonicity": float(np.average(10 * np.log10(periodic / (1 - periodic)), weights=lengths)),
    }


@compiled
def _cycles(samples: Floats, periods: Floats) -> Floats:
    """Cycles × (period, amplitude, correlation with the next), with a row of NaN after each voiced stretch.

    `periods` has the expected period of each frame in samples, or zero where it is unvoiced.
    """
    cycles, count, frame = np.full((len(samples) // 16 + len(periods), 3), np.nan), 0, 0
    while frame < len(periods):
        start = frame * STEP + WINDOW // 2
        if not periods[frame] or start + periods[frame] >= len(samples):
            frame += 1
            continue
        pulse = float(start + np.argmax(np.abs(samples[start : start + int(periods[frame])])))
        while frame < len(periods) and periods[frame] and count < len(cycles) - 2:
            period, correlation = _next_cycle(samples, round(pulse), periods[frame])
            if correlation < 0.3:
                break
            cycles[count] = period, _amplitude(samples, pulse, period), correlation
            count, pulse = count + 1, pulse + period
            frame = max(frame, round((pulse - WINDOW // 2) / STEP))
        count, frame = min(count + 1, len(cycles) - 1), frame + 1
    return cycles[:count]


@compiled
def _next_cycle(samples: Floats, pulse: int, expected: float) -> tuple[float, float]:
    """The lag at which the cycle around `pulse` best repeats, and the correlation there."""
    size, shortest, longest = int(expected), int(0.8 * expected), int(1.25 * expected) + 1
    first = pulse - size // 2
    if first < 0 or first + longest + size >= len(samples):
        return 0.0, 0.0
    cycle, correlations = samples[first : first + size], np.empty(longest - shortest + 1)
    energy = (cycle * cycle).sum()
    for lag in range(shortest, longest + 1):
        later, product, later_energy = samples[first + lag :], np.float32(0), np.float32(0)
        for i in range(size):
            product += cycle[i] * later[i]
            later_energy += later[i] * later[i]
        correlations[lag - shortest] = product / (np.sqrt(float(energy) * later_energy) + 1e-30)
    best = 1 + int(np.argmax(correlations[1:-1]))
    below, centre, above = correlations[best - 1], correlations[best], correlations[best + 1]
    offset = _vertex(below, centre, above)
    return shortest + best + offset, centre + offset * (above - below) / 4


@compiled
def _amplitude(samples: Floats, pulse: float, period: float) -> float:
    """The root mean square under a Hann window that reaches a fifth of a period to each side of the cycle's peak."""
    first = max(int(pulse - period / 2), 1)
    peak = first + int(np.argmax(np.abs(samples[first : first + int(period)])))
    centre = peak + _vertex(abs(samples[peak - 1]), abs(samples[peak]), abs(samples[peak + 1]))
    reach, total, weights = 0.2 * period, 0.0, 1e-30
    for i in range(max(int(centre - reach) + 1, 0), int(centre + reach) + 1):
        weight = 0.5 + 0.5 * np.cos(np.pi * (i - centre) / reach)
        total, weights = total + (weight * samples[i]) ** 2, weights + weight * weight
    return float(np.sqrt(total / weights))


@compiled
def _vertex(below: float, centre: float, above: float) -> float:
    """How far the top of a parabola through three neighbouring values lies from the middle one."""
    return min(max((above - below) / max(2 * (2 * centre - below - above), 1e-9), -0.5), 0.5)
