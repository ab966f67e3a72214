"""The degradations that a student network hears while its teacher heard the clean speech.

Rooms, noises and babble are prepared once and held in memory, so that a fresh copy costs little time.
"""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from pyparaling.augment.degradations import (
    Random,
    add_noise,
    change_speed,
    filter_by_curve,
    mix_voices,
    random_curve,
    rms,
    simulate_room,
    synthetic_noise,
)
from pyparaling.augment.multi_condition import Recording, random_channel
from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE

_CHANCES = {"room": 0.35, "babble": 0.3, "noise": 0.3, "floor": 0.5, "microphone": 0.35, "band": 0.35}
_BANK_SIZE, _NOISE_SECONDS, _ROOM_SECONDS = 400, 5, 1.0


class StudentDegrader:
    def __init__(
        self, voices: Sequence[Floats], noises: Sequence[Recording], rooms: Sequence[Recording], random: Random
    ) -> None:
        """Babble is made from `voices`. Recorded noises and rooms, if any, fill a third of their banks."""
        length, count = _NOISE_SECONDS * SAMPLE_RATE, min(_BANK_SIZE, len(voices))
        self._babble = [_babble(voices, length, random) for _ in range(count)]
        self._synthetic = [synthetic_noise(length, random) for _ in range(count)]
        recorded = [noise.excerpt(_NOISE_SECONDS, random.random()) for noise in _some(noises, count // 2, random)]
        self._noises = self._synthetic + recorded
        self._rooms = [simulate_room(random.uniform(0.15, 1.0), random.uniform(-8, 8), random) for _ in range(count)]
        self._rooms += [_from_direct_sound(room.excerpt(_ROOM_SECONDS, 0)) for room in _some(rooms, count // 2, random)]

    def degrade(self, samples: Floats, level: float, random: Random) -> Floats:
        """A copy of the same length and timing. `level` is the RMS of the speech, without any pauses."""
        chosen = {name for name, chance in _CHANCES.items() if random.random() < chance}
        if "room" in chosen:
            samples = _reverberate(samples, self._rooms[random.integers(len(self._rooms))])
        if "babble" in chosen:
            samples = add_noise(samples, _draw(self._babble, len(samples), random), level, random.uniform(5, 22))
        if "noise" in chosen:
            samples = add_noise(samples, _draw(self._noises, len(samples), random), level, random.uniform(4, 25))
        elif "floor" in chosen:
            samples = add_noise(samples, _draw(self._synthetic, len(samples), random), level, random.uniform(25, 60))
        if "microphone" in chosen:
            samples = filter_by_curve(samples, random_curve(random.normal(0, 1), 3, random))
        return random_channel(samples, random) if "band" in chosen else samples

    def background(self, length: int, random: Random) -> Floats:
        """Synthetic noise without any speech."""
        return _draw(self._synthetic, length, random)


def _some(recordings: Sequence[Recording], count: int, random: Random) -> list[Recording]:
    picks = np.resize(random.permutation(len(recordings)), count)
    return [recordings[index] for index in picks.tolist()] if recordings else []


def _babble(voices: Sequence[Floats], length: int, random: Random) -> Floats:
    picks = random.integers(len(voices), size=random.integers(3, 9))
    return mix_voices([change_speed(voices[pick], np.exp(random.normal(0, 0.1))) for pick in picks], length, random)


def _draw(bank: Sequence[Floats], length: int, random: Random) -> Floats:
    noise = bank[int(random.integers(len(bank)))]
    return np.resize(np.roll(noise, random.integers(len(noise))), length)


def _from_direct_sound(response: Floats) -> Floats:
    return response[np.abs(response).argmax() :]


def _reverberate(samples: Floats, response: Floats) -> Floats:
    size = scipy.fft.next_fast_len(len(samples) + len(response), real=True)
    wet = scipy.fft.irfft(scipy.fft.rfft(samples, size) * scipy.fft.rfft(response, size), size)[: len(samples)]
    return np.asarray(wet * np.float32(rms(samples) / rms(wet)))
