"""Named measures of a voice, by which a report explains a classifier. They are quick to compute."""

from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.features.pitch import VOICING_THRESHOLD, track_pitch
from pyparaling.features.praat import perturbation_of_excerpt
from pyparaling.features.spectra import FRAMES_PER_SECOND, STEP, WINDOW
from pyparaling.runtime.arrays import Floats

_FFT_SIZE = 512
_BIN_HERTZ = scipy.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
_LOW_BAND, _HIGH_BAND = (_BIN_HERTZ > 50) & (_BIN_HERTZ <= 1000), (_BIN_HERTZ > 1000) & (_BIN_HERTZ <= 3400)
_HANN = np.hanning(WINDOW).astype(np.float32)
_SILENCE_DB = 25  # below the loud frames
_SYLLABLE_DIP_DB = 2
_PAUSE_FRAMES, _FEWEST_VOICED_FRAMES = 15, 5


class VoiceMeasures(NamedTuple):
    """NaN where a measure is undefined, as F0 is in a whisper."""

    f0: float = np.nan
    f0_range: float = np.nan
    loudness: float = np.nan
    loudness_range: float = np.nan
    speech_rate: float = np.nan
    pauses: float = np.nan
    spectral_tilt: float = np.nan
    jitter: float = np.nan  # this and the rest are Praat's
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


def measure_voice(samples: Floats, with_praat: bool = False) -> VoiceMeasures:
    """Of a 16 kHz waveform with shape (samples,). Silence before and after the speech is ignored."""
    if len(samples) < 2 * WINDOW or not np.ptp(samples):
        return VoiceMeasures()
    centred = np.asarray(samples - samples.mean(), np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(centred, WINDOW)[::STEP] * _HANN
    power = np.einsum("ij,ij->i", frames, frames) / (_HANN @ _HANN) + 1e-20
    levels = 10 * np.log10(scipy.ndimage.convolve1d(power, [0.25, 0.5, 0.25]))
    sounding = levels > min(levels.max(), np.percentile(levels, 99) + 3) - _SILENCE_DB
    hertz, voicing = track_pitch(centred)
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
    jitter, shimmer, harmonicity = perturbation_of_excerpt(samples) if with_praat else (np.nan,) * 3
    return timing._replace(
        f0=median,
        f0_range=float(12 * np.log2(high / low)),
        spectral_tilt=float(10 * np.log10(spectrum[_HIGH_BAND].mean() / spectrum[_LOW_BAND].mean())),
        jitter=jitter,
        shimmer=shimmer,
        harmonicity=harmonicity,
    )
