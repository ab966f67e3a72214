"""What happens to speech outside the studio: pauses, rooms, noise, microphones and telephone lines.

Every function takes and returns a mono waveform at 16 kHz.
"""

import io
from functools import lru_cache

import numpy as np
import scipy.fft
import scipy.signal
import soundfile
import soxr

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.runtime.arrays import Floats

Random = np.random.Generator
TELEPHONE_RATE = 8000
TELEPHONE_CODECS = ("ULAW", "ALAW", "GSM610")
_CURVE_POINTS = np.geomspace(60, SAMPLE_RATE / 2, 8)  # about one for each octave
_NOISE_PERIOD = 1 << 15  # samples; synthetic noise repeats after about two seconds


def rms(samples: Floats) -> float:
    return max(float(np.sqrt(np.square(samples, dtype=np.float64).mean())), 1e-9)


def add_pauses(samples: Floats, before: float, after: float) -> Floats:
    return np.pad(samples, (int(before * SAMPLE_RATE), int(after * SAMPLE_RATE)))


def add_noise(samples: Floats, noise: Floats, speech_rms: float, snr: float) -> Floats:
    """Add `noise` at `snr` decibels below `speech_rms`, which the caller measures before adding pauses."""
    return np.asarray(samples + noise * (speech_rms / rms(noise) * 10 ** (-snr / 20)), np.float32)


def reverberate(samples: Floats, impulse_response: Floats) -> Floats:
    """As in Kaldi, the result keeps its length, timing and level."""
    from lhotse.augmentation import ReverbWithImpulseResponse

    # lhotse takes the highest sample for the direct sound, which some recordings have inverted.
    upright = impulse_response * np.sign(impulse_response[np.abs(impulse_response).argmax()])
    reverb = ReverbWithImpulseResponse(rir_generator=lambda nsource: upright[None])
    return np.asarray(reverb(samples[None], SAMPLE_RATE)[0], np.float32)


def simulate_room(decay_seconds: float, direct_ratio: float, random: Random) -> Floats:
    """An impulse response whose direct sound is `direct_ratio` decibels above its reverberation.

    The reverberation is noise that decays by 60 dB in `decay_seconds`, faster at high frequencies, after a few
    distinct early reflections. lhotse's own simulated rooms need torchaudio.
    """
    times = np.arange(int(decay_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    noise = random.standard_normal(len(times))
    low = scipy.signal.lfilter([0.35], [1, -0.65], noise)
    decay = 10 ** (-3 * times / decay_seconds)
    response = (low + (noise - low) * decay ** random.uniform(0, 1)) * decay
    density = (times / random.uniform(0.005, 0.04)).clip(0.02, 1)
    response *= (random.random(len(times)) < density) / np.sqrt(density) * (times > 0.002)
    response[0] = np.linalg.norm(response) * 10 ** (direct_ratio / 20)
    return np.asarray(response / response[0], np.float32)


def filter_by_curve(samples: Floats, decibels: Floats) -> Floats:
    """Apply a smooth frequency response, given by its gain at each of eight octaves from 60 Hz up."""
    size = scipy.fft.next_fast_len(len(samples), real=True)
    return np.asarray(
        scipy.fft.irfft(scipy.fft.rfft(samples, size) * curve_gains(decibels, size), size)[: len(samples)]
    )


def curve_gains(decibels: Floats, size: int) -> Floats:
    """The curve at each frequency of a real FFT of `size` samples."""
    frequencies = np.maximum(scipy.fft.rfftfreq(size, 1 / SAMPLE_RATE), 1)
    nepers = np.interp(np.log(frequencies), np.log(_CURVE_POINTS), decibels * np.log(10) / 20)
    return np.asarray(np.exp(nepers, dtype=np.float32))


def random_curve(slope: float, deviation: float, random: Random) -> Floats:
    """For `filter_by_curve`: `slope` decibels for each octave, with random ripples."""
    octaves = np.arange(len(_CURVE_POINTS)) - len(_CURVE_POINTS) / 2
    return np.asarray(slope * octaves + random.normal(0, deviation, len(octaves)))


def synthetic_noise(length: int, random: Random) -> Floats:
    """Noise between white and brown with a rippled spectrum. Half of the time, its level rises and falls."""
    gains = curve_gains(random_curve(random.uniform(-7, 1), 4, random), _NOISE_PERIOD)
    spectrum = random.standard_normal(2 * len(gains), np.float32).view(np.complex64) * gains
    noise: Floats = np.resize(scipy.fft.irfft(spectrum), length)
    if random.random() < 0.5:
        count = 2 + int(length / SAMPLE_RATE * np.exp(random.uniform(0, 3.5)))  # 1 to 30 changes a second
        levels = np.exp(random.normal(0, random.uniform(0.2, 0.9), count))
        noise = noise * np.interp(np.linspace(0, count - 1, length), np.arange(count), levels).astype(np.float32)
    return noise


def mix_voices(voices: list[Floats], length: int, random: Random) -> Floats:
    """Babble: the voices at equal levels, each looped from a random start."""
    loops = (np.resize(np.roll(voice, random.integers(len(voice))), length) / rms(voice) for voice in voices)
    return np.asarray(sum(loops), np.float32)


def change_speed(samples: Floats, factor: float) -> Floats:
    """Pitch and formants move with the speed, so the result sounds like another speaker."""
    changed = soxr.resample(samples, SAMPLE_RATE * factor, SAMPLE_RATE, "QQ")
    return np.asarray(changed if len(changed) else samples, np.float32)


def band_limit(samples: Floats, low_hertz: float, high_hertz: float, order: int) -> Floats:
    """The edges are rounded to 50 and 100 Hz, since designing a filter takes longer than applying it."""
    edges = [(50 * round(low_hertz / 50), "highpass"), (100 * round(high_hertz / 100), "lowpass")]
    sections = np.concatenate([_butterworth(order, *edge) for edge in edges])
    return np.asarray(scipy.signal.sosfilt(sections, samples), np.float32)


@lru_cache(maxsize=1000)
def _butterworth(order: int, hertz: int, kind: str) -> Floats:
    return np.asarray(scipy.signal.butter(order, hertz, kind, fs=SAMPLE_RATE, output="sos"))


def through_codec(samples: Floats, rate: int, subtype: str, peak: float = 0.7) -> Floats:
    """Store the waveform at `rate` as a WAV of libsndfile's `subtype`, such as ULAW, and read it back."""
    gain = peak / max(float(np.abs(samples).max()), 1e-9)
    padded = np.pad(samples * gain, (0, SAMPLE_RATE // 100))  # even one sample then survives resampling
    narrow, stored = soxr.resample(padded, SAMPLE_RATE, rate).clip(-1, 1), io.BytesIO()
    soundfile.write(stored, narrow, rate, subtype, format="WAV")
    stored.seek(0)
    restored = soxr.resample(soundfile.read(stored, dtype="float32")[0], rate, SAMPLE_RATE)
    return np.asarray(restored[: len(samples)] / gain, np.float32)
