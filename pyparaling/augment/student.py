"""The degradations that a student network hears while its teacher heard the clean speech.

They are only drawn here. `nnet.degradation` applies them on the training device, so that a GPU does not wait for them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.augment.degradations import (
    Random,
    change_speed,
    curve_gains,
    mix_voices,
    random_curve,
    rms,
    simulate_room,
    synthetic_noise,
)
from pyparaling.augment.multi_condition import Recording
from pyparaling.runtime.arrays import Floats

_CHANCES = {"room": 0.35, "babble": 0.3, "noise": 0.3, "floor": 0.5, "microphone": 0.35, "band": 0.35}
_BANK_SIZE, _NOISE_SECONDS, _ROOM_SECONDS = 400, 5, 1
_CODEC_BITS = (5, 8, 8, 16)  # five bits of µ-law are about as noisy as a mobile phone's codec
_RESPONSE_SIZE = 1024
_HERTZ = np.fft.rfftfreq(_RESPONSE_SIZE, 1 / SAMPLE_RATE)
_WARPED = np.tan(np.pi * _HERTZ.clip(1, SAMPLE_RATE / 2 - 1) / SAMPLE_RATE)  # as a digital filter sees frequencies
TELEPHONE_GAINS = np.cos(np.pi / 2 * ((_HERTZ - 3650) / 350).clip(0, 1), dtype=np.float32) ** 2  # of a resampler


class Degradation(NamedTuple):
    """What happens to one example, in this order. The defaults leave it clean."""

    room: int = -1  # a row of `StudentDegrader.rooms`
    starts: tuple[int, int] = (0, 0)  # of babble and of noise, in `StudentDegrader.sounds`
    levels: tuple[float, float] = (0.0, 0.0)  # their RMS
    gains: Floats = np.ones(len(_HERTZ), np.float32)  # of the channel, at evenly spaced frequencies
    bits: int = 0  # of µ-law at a telephone's sample rate, or 0 for no telephone


class StudentDegrader:
    def __init__(
        self, voices: Sequence[Floats], noises: Sequence[Recording], rooms: Sequence[Recording], random: Random
    ) -> None:
        """Babble is made from `voices`. Recorded noises and rooms, if any, fill a third of their banks."""
        length, count = _NOISE_SECONDS * SAMPLE_RATE, min(_BANK_SIZE, len(voices))
        sounds = [_babble(voices, length, random) for _ in range(count)]
        sounds += [synthetic_noise(length, random) for _ in range(count)]
        sounds += [noise.excerpt(_NOISE_SECONDS, random.random()) for noise in _some(noises, count // 2, random)]
        self.sounds = np.concatenate([sound / rms(sound) for sound in sounds], dtype=np.float32)
        self._babble_end, self._synthetic_end = count * length, 2 * count * length
        responses = [simulate_room(random.uniform(0.15, 1.0), random.uniform(-8, 8), random) for _ in range(count)]
        responses += [_from_direct_sound(room.excerpt(_ROOM_SECONDS, 0)) for room in _some(rooms, count // 2, random)]
        self.rooms = np.zeros((len(responses), _ROOM_SECONDS * SAMPLE_RATE), np.float32)
        for row, response in zip(self.rooms, responses, strict=True):
            row[: len(response)] = response[: len(row)]

    def draw(self, level: float, random: Random) -> Degradation:
        """`level` is the RMS of the speech, without any pauses."""

        def below(least_decibels: float, most_decibels: float) -> float:
            return float(level * 10 ** (-random.uniform(least_decibels, most_decibels) / 20))

        chosen = {name for name, chance in _CHANCES.items() if random.random() < chance}
        room = int(random.integers(len(self.rooms))) if "room" in chosen else -1
        noise_end = len(self.sounds) if "noise" in chosen else self._synthetic_end
        starts = int(random.integers(self._babble_end)), int(random.integers(self._babble_end, noise_end))
        noise = below(4, 25) if "noise" in chosen else below(25, 60) * ("floor" in chosen)
        gains, bits = _channel(random) if "band" in chosen else (Degradation().gains, 0)
        if "microphone" in chosen:
            gains = gains * curve_gains(random_curve(random.normal(0, 1), 3, random), _RESPONSE_SIZE)
        return Degradation(room, starts, (below(5, 22) * ("babble" in chosen), noise), gains, bits)

    def background(self, random: Random) -> Degradation:
        """Synthetic noise, for an example without any speech."""
        return Degradation(starts=(0, int(random.integers(self._babble_end, self._synthetic_end))), levels=(0.0, 0.1))


def _channel(random: Random) -> tuple[Floats, int]:
    """A band limit, and mostly a telephone's rate and codec."""
    order = int(random.integers(2, 9))
    if random.random() < 0.2:
        return _butterworth(random.uniform(50, 300), random.uniform(4000, 7500), order), 0
    gains = TELEPHONE_GAINS
    if random.random() < 0.85:  # else it is merely stored at the telephone's rate
        gains = gains * _butterworth(random.uniform(150, 400), random.uniform(3100, 3900), order)
    return gains, _CODEC_BITS[random.integers(len(_CODEC_BITS))]


def _butterworth(low_hertz: float, high_hertz: float, order: int) -> Floats:
    low, high = np.tan(np.pi * np.array([low_hertz, high_hertz]) / SAMPLE_RATE)
    losses = (1 + (low / _WARPED) ** (2 * order)) * (1 + (_WARPED / high) ** (2 * order))
    return np.asarray(1 / np.sqrt(losses), np.float32)


def _some(recordings: Sequence[Recording], count: int, random: Random) -> list[Recording]:
    picks = np.resize(random.permutation(len(recordings)), count)
    return [recordings[index] for index in picks.tolist()] if recordings else []


def _babble(voices: Sequence[Floats], length: int, random: Random) -> Floats:
    picks = random.integers(len(voices), size=random.integers(3, 9))
    return mix_voices([change_speed(voices[pick], np.exp(random.normal(0, 0.1))) for pick in picks], length, random)


def _from_direct_sound(response: Floats) -> Floats:
    return response[np.abs(response).argmax() :]
