"""What happens to speech outside the studio: pauses, rooms, noise, microphones and telephone lines.

`draw_degradations` is the one sampler. `fit` applies what it draws here, and distillation on its training device.
Waveforms are mono, at 16 kHz.
"""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.signal
import soundfile
import soxr

from pyparaling.audio.loader import probe, read_samples
from pyparaling.audio.types import SAMPLE_RATE, Audio
from pyparaling.data.validation import ValidatedAudio
from pyparaling.data.walk import audio_files
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError

Random = np.random.Generator
_CURVE_POINTS = np.geomspace(60, SAMPLE_RATE / 2, 8)  # about one for each octave
_NOISE_PERIOD = 1 << 15  # samples; synthetic noise repeats after about two seconds
_TELEPHONE_RATE = 8000
CODEC_BITS = {"GSM610": 5, "ULAW": 8, "ALAW": 8, "PCM_16": 16}  # the bits of µ-law that are about as noisy
_RESPONSE_SIZE = 1024
_HERTZ = np.fft.rfftfreq(_RESPONSE_SIZE, 1 / SAMPLE_RATE)
_WARPED = np.tan(np.pi * _HERTZ.clip(1, SAMPLE_RATE / 2 - 1) / SAMPLE_RATE)  # as a digital filter sees frequencies
TELEPHONE_GAINS = np.cos(np.pi / 2 * ((_HERTZ - 3650) / 350).clip(0, 1), dtype=np.float32) ** 2  # of a resampler
_CHANCES = {"pauses": 0.25, "room": 0.35, "babble": 0.3, "noise": 0.3, "floor": 0.5, "microphone": 0.35, "band": 0.35}
_LONGEST_PAUSE_SECONDS, _LONGEST_RESPONSE_SECONDS = 2.5, 3.0
_KALDI_SNRS = {"noise": (15, 10, 5, 0), "music": (15, 10, 8, 5), "speech": (20, 17, 15, 13)}  # by MUSAN's folder


def rms(samples: Floats) -> float:
    return max(float(np.sqrt(np.square(samples, dtype=np.float64).mean())), 1e-9)


def add_pauses(samples: Floats, before: float, after: float) -> Floats:
    return np.pad(samples, (int(before * SAMPLE_RATE), int(after * SAMPLE_RATE)))


def add_noise(samples: Floats, noise: Floats, speech_rms: float, snr: float) -> Floats:
    """Add `noise` at `snr` decibels below `speech_rms`, which the caller measures before adding pauses."""
    return np.asarray(samples + noise * (speech_rms / rms(noise) * 10 ** (-snr / 20)), np.float32)


def reverberate(samples: Floats, impulse_response: Floats) -> Floats:
    """As in Kaldi, the result keeps its length, timing and level. Some recordings have the direct sound inverted."""
    direct = np.abs(impulse_response).argmax()
    wet = scipy.signal.fftconvolve(samples, impulse_response / (impulse_response[direct] or 1))
    wet = wet[direct : direct + len(samples)]
    return np.asarray(wet * (rms(samples) / rms(wet)), np.float32)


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


def filter_by_gains(samples: Floats, gains: Floats) -> Floats:
    """Apply a frequency response, given by its gain at evenly spaced frequencies."""
    size = scipy.fft.next_fast_len(len(samples), real=True)
    at_bins = np.interp(np.linspace(0, 1, size // 2 + 1), np.linspace(0, 1, len(gains)), gains).astype(np.float32)
    return np.asarray(scipy.fft.irfft(scipy.fft.rfft(samples, size) * at_bins, size)[: len(samples)])


def random_gains(slope: float, deviation: float, size: int, random: Random) -> Floats:
    """A smooth response at the frequencies of an FFT of `size` samples: `slope` decibels an octave, with ripples."""
    octaves = np.arange(len(_CURVE_POINTS)) - len(_CURVE_POINTS) / 2
    nepers = (slope * octaves + random.normal(0, deviation, len(octaves))) * np.log(10) / 20
    frequencies = np.maximum(scipy.fft.rfftfreq(size, 1 / SAMPLE_RATE), 1)
    return np.asarray(np.exp(np.interp(np.log(frequencies), np.log(_CURVE_POINTS), nepers), dtype=np.float32))


def synthetic_noise(length: int, random: Random) -> Floats:
    """Noise between white and brown with a rippled spectrum. Half of the time, its level rises and falls."""
    gains = random_gains(random.uniform(-7, 1), 4, _NOISE_PERIOD, random)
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


def babble_of(voices: Sequence[Floats], length: int, random: Random) -> Floats:
    """At other speeds, even one speaker's clips sound like several people."""
    picks = random.integers(len(voices), size=random.integers(2, 9))
    others = [change_speed(voices[pick], np.exp(random.uniform(-0.35, 0.35))) for pick in picks]
    return mix_voices(others, length, random)


def change_speed(samples: Floats, factor: float) -> Floats:
    """Pitch and formants move with the speed, so the result sounds like another speaker."""
    changed = soxr.resample(samples, SAMPLE_RATE * factor, SAMPLE_RATE, "QQ")
    return np.asarray(changed if len(changed) else samples, np.float32)


def through_codec(samples: Floats, subtype: str, peak: float = 0.7) -> Floats:
    """Store the waveform at 8 kHz as a WAV of libsndfile's `subtype`, such as ULAW, and read it back."""
    gain = peak / max(float(np.abs(samples).max()), 1e-9)
    padded = np.pad(samples * gain, (0, SAMPLE_RATE // 100))  # even one sample then survives resampling
    narrow, stored = soxr.resample(padded, SAMPLE_RATE, _TELEPHONE_RATE).clip(-1, 1), io.BytesIO()
    soundfile.write(stored, narrow, _TELEPHONE_RATE, subtype, format="WAV")
    stored.seek(0)
    restored = soxr.resample(soundfile.read(stored, dtype="float32")[0], _TELEPHONE_RATE, SAMPLE_RATE)
    return np.asarray(restored[: len(samples)] / gain, np.float32)


class Degradation(NamedTuple):
    """What happens to one clip, in this order. The defaults leave it clean."""

    room: bool = False
    pauses: tuple[float, float] = (0.0, 0.0)  # before and after, as shares of the longest pause
    babble: float = math.inf  # decibels below the speech
    noise: float = math.inf
    is_floor: bool = True  # the noise is only a quiet, synthetic floor
    gains: Floats = np.ones(len(_HERTZ), np.float32)  # of the channel, at evenly spaced frequencies
    codec: str = ""  # at a telephone's sample rate


def draw_degradations(count: int, random: Random) -> Iterator[Degradation]:
    """By systematic sampling, so that the copies of every clip meet each degradation about equally often."""
    draws = {name: (random.permutation(count) + random.random()) / count for name in _CHANCES}
    for copy in range(count):
        chosen = {name for name, chance in _CHANCES.items() if draws[name][copy] < chance}
        gains, codec = _channel(random) if "band" in chosen else (Degradation().gains, "")
        if "microphone" in chosen:
            gains = gains * random_gains(random.normal(0, 1), 3, _RESPONSE_SIZE, random)
        pauses = (random.random(), random.random()) if "pauses" in chosen else (0.0, 0.0)
        babble = random.uniform(5, 22) if "babble" in chosen else math.inf
        floor = random.uniform(25, 60) if "floor" in chosen else math.inf
        noise = random.uniform(4, 25) if "noise" in chosen else floor
        yield Degradation("room" in chosen, pauses, babble, noise, "noise" not in chosen, gains, codec)


def _channel(random: Random) -> tuple[Floats, str]:
    """A band limit, and mostly a telephone's rate and codec."""
    order = int(random.integers(2, 9))
    if random.random() < 0.2:
        return _butterworth(random.uniform(50, 300), random.uniform(4000, 7500), order), ""
    gains = TELEPHONE_GAINS
    if random.random() < 0.85:  # else it is merely stored at the telephone's rate
        gains = gains * _butterworth(random.uniform(150, 400), random.uniform(3100, 3900), order)
    return gains, str(random.choice(list(CODEC_BITS)))


def _butterworth(low_hertz: float, high_hertz: float, order: int) -> Floats:
    low, high = np.tan(np.pi * np.array([low_hertz, high_hertz]) / SAMPLE_RATE)
    losses = (1 + (low / _WARPED) ** (2 * order)) * (1 + (_WARPED / high) ** (2 * order))
    return np.asarray(1 / np.sqrt(losses), np.float32)


@dataclass(frozen=True)
class Recording:
    """A stretch of audio whose length is known."""

    audio: Audio
    seconds: float

    def excerpt(self, seconds: float, place: float) -> Floats:
        """At most `seconds` of it. `place` runs from 0, the beginning, to 1, the end."""
        if self.seconds <= seconds:
            return read_samples(self.audio)
        start = self.audio.start + place * (self.seconds - seconds)
        return read_samples(replace(self.audio, start=start, end=start + seconds))


def recordings_in(folder: Path | None, option: str) -> list[Recording]:
    """The user's noises or room impulse responses."""
    if folder is None:
        return []
    if not (files := audio_files(folder)):
        raise InputError(f"{option}: {folder} holds no audio files")
    return [Recording(audio, probe(audio).seconds) for audio in (Audio(str(file)) for file in files)]


def recordings_of(audio: ValidatedAudio) -> dict[str, Recording]:
    return {clip.key: Recording(clip.audio, info.seconds) for clip, info in audio}


def recorded_room(rooms: Sequence[Recording], random: Random) -> Floats:
    return rooms[int(random.integers(len(rooms)))].excerpt(_LONGEST_RESPONSE_SECONDS, 0)


def recorded_noise(noises: Sequence[Recording], length: int, random: Random) -> Floats:
    recording = noises[int(random.integers(len(noises)))]
    return np.resize(recording.excerpt(length / SAMPLE_RATE, random.random()), length)


@dataclass(frozen=True)
class Degrader:
    """The user's noises and rooms, if any, take the place of half of the simulated ones."""

    noises: Sequence[Recording] = ()
    rooms: Sequence[Recording] = ()

    @property
    def files(self) -> list[Path]:
        """What a cached stage depends on."""
        return [Path(recording.audio.source) for recording in (*self.noises, *self.rooms)]

    def apply(self, degradation: Degradation, samples: Floats, voices: Sequence[Floats], random: Random) -> Floats:
        level = rms(samples)
        if degradation.room:
            samples = reverberate(add_pauses(samples, 0, random.uniform(0, 0.3)), self.room(random))
        samples = add_pauses(samples, *(_LONGEST_PAUSE_SECONDS * share for share in degradation.pauses))
        if degradation.babble < math.inf:
            samples = add_noise(samples, babble_of(voices, len(samples), random), level, degradation.babble)
        if degradation.noise < math.inf:
            noise = (synthetic_noise if degradation.is_floor else self.noise)(len(samples), random)
            samples = add_noise(samples, noise, level, degradation.noise)
        if (degradation.gains != 1).any():
            samples = filter_by_gains(samples, degradation.gains)
        return through_codec(samples, degradation.codec, random.uniform(0.1, 0.9)) if degradation.codec else samples

    def room(self, random: Random, recorded_share: float = 0.5) -> Floats:
        if self.rooms and random.random() < recorded_share:
            return recorded_room(self.rooms, random)
        return simulate_room(random.uniform(0.15, 1.0), random.uniform(-8, 8), random)

    def noise(self, length: int, random: Random) -> Floats:
        is_recorded = self.noises and random.random() < 0.5
        return recorded_noise(self.noises, length, random) if is_recorded else synthetic_noise(length, random)

    def as_kaldi(self, samples: Floats, sounds: Mapping[str, Sequence[Recording]], random: Random) -> Floats:
        """The x-vector recipe's rule: either a room, or one kind of `sounds`, which are by MUSAN's folder."""
        kind, level = random.choice(["room", *sounds]), rms(samples)
        if kind == "room":
            return reverberate(samples, self.room(random, 1))
        for _ in range(random.integers(3, 8) if kind == "speech" else 1):
            added = recorded_noise(sounds[kind], len(samples), random)
            samples = add_noise(samples, added, level, random.choice(_KALDI_SNRS[kind]))
        return samples
