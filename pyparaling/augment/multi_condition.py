"""Degraded copies of a clip: random ones to train on, and five fixed conditions to test under."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyparaling.audio.loader import read_samples
from pyparaling.audio.types import SAMPLE_RATE, Audio
from pyparaling.augment.degradations import (
    TELEPHONE_CODECS,
    TELEPHONE_RATE,
    Random,
    add_noise,
    add_pauses,
    band_limit,
    change_speed,
    filter_by_curve,
    mix_voices,
    random_curve,
    reverberate,
    rms,
    simulate_room,
    synthetic_noise,
    through_codec,
)
from pyparaling.runtime.arrays import Floats

_CHANCES = {"pauses": 0.35, "room": 0.4, "babble": 0.4, "noise": 0.45, "microphone": 0.3, "band": 0.45}
_LONGEST_RESPONSE_SECONDS = 3.0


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


@dataclass(frozen=True)
class Degrader:
    """Makes training copies. The user's noises and rooms, if any, take the place of half of the simulated ones."""

    noises: Sequence[Recording] = ()
    rooms: Sequence[Recording] = ()

    def copies(self, samples: Floats, voices: Sequence[Floats], count: int, random: Random) -> Iterator[Floats]:
        """`count` copies of `samples`, with babble made from `voices` at other speeds."""
        # Systematic sampling: every clip meets each degradation about equally often.
        draws = {name: (random.permutation(count) + random.random()) / count for name in _CHANCES}
        for copy in range(count):
            chosen = {name for name, chance in _CHANCES.items() if draws[name][copy] < chance}
            yield self._degrade(samples, voices, chosen, random)

    def _degrade(self, samples: Floats, voices: Sequence[Floats], chosen: set[str], random: Random) -> Floats:
        level = rms(samples)
        if "room" in chosen:
            samples = reverberate(add_pauses(samples, 0, random.uniform(0, 0.3)), self._room(random))
        if "pauses" in chosen:
            samples = add_pauses(samples, *random.uniform(0, 2.5, 2))
        if "babble" in chosen:
            picks = random.integers(len(voices), size=random.integers(2, 8))
            others = [change_speed(voices[pick], np.exp(random.uniform(-0.35, 0.35))) for pick in picks]
            samples = add_noise(samples, mix_voices(others, len(samples), random), level, random.uniform(5, 20))
        if "noise" in chosen:
            samples = add_noise(samples, self._noise(len(samples), random), level, random.uniform(3, 25))
        elif random.random() < 0.7:
            samples = add_noise(samples, synthetic_noise(len(samples), random), level, random.uniform(30, 60))
        if "microphone" in chosen:
            samples = filter_by_curve(samples, random_curve(random.normal(0, 1), 3, random))
        if "band" in chosen:
            samples = _random_channel(samples, random)
        return samples

    def _room(self, random: Random) -> Floats:
        if self.rooms and random.random() < 0.5:
            return _recorded_room(self.rooms, random)
        return simulate_room(random.uniform(0.15, 1.0), random.uniform(-8, 8), random)

    def _noise(self, length: int, random: Random) -> Floats:
        if self.noises and random.random() < 0.5:
            return _recorded_noise(self.noises, length, random)
        return synthetic_noise(length, random)


def _recorded_room(rooms: Sequence[Recording], random: Random) -> Floats:
    return rooms[int(random.integers(len(rooms)))].excerpt(_LONGEST_RESPONSE_SECONDS, 0)


def _recorded_noise(noises: Sequence[Recording], length: int, random: Random) -> Floats:
    recording = noises[int(random.integers(len(noises)))]
    return np.resize(recording.excerpt(length / SAMPLE_RATE, random.random()), length)


def _random_channel(samples: Floats, random: Random) -> Floats:
    """A band limit, and mostly a telephone's rate and codec."""
    order = int(random.integers(2, 9))
    if random.random() < 0.2:
        return band_limit(samples, random.uniform(50, 300), random.uniform(4000, 7500), order)
    if random.random() < 0.85:  # else it is merely stored at the telephone's rate
        samples = band_limit(samples, random.uniform(150, 400), random.uniform(3100, 3900), order)
    return through_codec(
        samples, TELEPHONE_RATE, random.choice([*TELEPHONE_CODECS, "PCM_16"]), random.uniform(0.1, 0.9)
    )


@dataclass(frozen=True)
class Condition:
    """A fixed degradation to test under. `apply` takes the waveform, other speakers' waveforms, and a generator."""

    description: str
    apply: Callable[[Floats, list[Floats], Random], Floats]


def _telephone(samples: Floats, voices: list[Floats], random: Random) -> Floats:
    return through_codec(band_limit(samples, 300, 3400, 4), TELEPHONE_RATE, "ULAW")


def _babble(samples: Floats, voices: list[Floats], random: Random) -> Floats:
    return add_noise(samples, mix_voices(voices, len(samples), random), rms(samples), 10)


def _noise(samples: Floats, voices: list[Floats], random: Random) -> Floats:
    return add_noise(samples, synthetic_noise(len(samples), random), rms(samples), 10)


def _room(samples: Floats, voices: list[Floats], random: Random) -> Floats:
    return reverberate(samples, simulate_room(0.5, 0, random))


def _pauses(samples: Floats, voices: list[Floats], random: Random) -> Floats:
    padded = add_pauses(samples, 2, 2)
    return add_noise(padded, random.standard_normal(len(padded), np.float32), rms(samples), 45)


BABBLE_VOICES = 6
CONDITIONS = {
    "telephone": Condition("300 to 3400 Hz, sampled at 8 kHz, µ-law", _telephone),
    "babble": Condition("six other voices, 10 dB below the speech", _babble),
    "noise": Condition("synthetic noise, 10 dB below the speech", _noise),
    "room": Condition("0.5 s of simulated reverberation, as loud as the direct sound", _room),
    "pauses": Condition("2 s of quiet before and after, with noise 45 dB below the speech", _pauses),
}


def with_recordings(noises: Sequence[Recording], rooms: Sequence[Recording]) -> dict[str, Condition]:
    """Recorded noises take the place of the synthetic noise. Recorded rooms are one more condition."""

    def noise(samples: Floats, voices: list[Floats], random: Random) -> Floats:
        return add_noise(samples, _recorded_noise(noises, len(samples), random), rms(samples), 10)

    def room(samples: Floats, voices: list[Floats], random: Random) -> Floats:
        return reverberate(samples, _recorded_room(rooms, random))

    conditions = dict(CONDITIONS)
    if noises:
        conditions["noise"] = Condition("recorded noise, 10 dB below the speech", noise)
    if rooms:
        conditions["recorded room"] = Condition("a recorded impulse response", room)
    return conditions
