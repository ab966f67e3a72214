"""Degraded copies of a corpus's clips: random ones to train on, and five fixed conditions to test under.

Babble comes from the corpus's own voices. The same key always gets the same degradation.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import scipy.signal

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.augment import degradations
from pyparaling.augment.degradations import Degrader, Random, Recording, add_noise, reverberate, rms
from pyparaling.runtime.arrays import Floats

LONGEST_SECONDS = 30.0  # of a longer clip, only an excerpt is degraded
_VOICE_SECONDS = 4.0
_TRAINING_VOICES, _TEST_VOICES, _BABBLE_VOICES = 2, 30, 6
_TELEPHONE_BAND = np.concatenate(
    [scipy.signal.butter(4, *edge, fs=SAMPLE_RATE, output="sos") for edge in ((300, "highpass"), (3400, "lowpass"))]
)


@dataclass(frozen=True)
class Condition:
    """A fixed degradation to test under. `apply` takes the waveform, other speakers' waveforms, and a generator."""

    description: str
    apply: Callable[[Floats, list[Floats], Random], Floats]


def _telephone(samples: Floats, voices: list[Floats], random: Random) -> Floats:
    return degradations.through_codec(scipy.signal.sosfilt(_TELEPHONE_BAND, samples).astype(np.float32), "ULAW")


def _babble(samples: Floats, voices: list[Floats], random: Random) -> Floats:
    return add_noise(samples, degradations.mix_voices(voices, len(samples), random), rms(samples), 10)


def _noise(samples: Floats, voices: list[Floats], random: Random, noises: Sequence[Recording] = ()) -> Floats:
    draw = partial(degradations.recorded_noise, noises) if noises else degradations.synthetic_noise
    return add_noise(samples, draw(len(samples), random), rms(samples), 10)


def _room(samples: Floats, voices: list[Floats], random: Random, rooms: Sequence[Recording] = ()) -> Floats:
    response = degradations.recorded_room(rooms, random) if rooms else degradations.simulate_room(0.5, 0, random)
    return reverberate(samples, response)


def _pauses(samples: Floats, voices: list[Floats], random: Random) -> Floats:
    padded = degradations.add_pauses(samples, 2, 2)
    return add_noise(padded, random.standard_normal(len(padded), np.float32), rms(samples), 45)


CONDITIONS = {
    "telephone": Condition("300 to 3400 Hz, sampled at 8 kHz, µ-law", _telephone),
    "babble": Condition("six other voices, 10 dB below the speech", _babble),
    "noise": Condition("synthetic noise, 10 dB below the speech", _noise),
    "room": Condition("0.5 s of simulated reverberation, as loud as the direct sound", _room),
    "pauses": Condition("2 s of quiet before and after, with noise 45 dB below the speech", _pauses),
}


def with_recordings(degrader: Degrader) -> dict[str, Condition]:
    """Recorded noises take the place of the synthetic noise. Recorded rooms are one more condition."""
    conditions = dict(CONDITIONS)
    if degrader.noises:
        conditions["noise"] = Condition(
            "recorded noise, 10 dB below the speech", partial(_noise, noises=degrader.noises)
        )
    if degrader.rooms:
        conditions["recorded room"] = Condition("a recorded impulse response", partial(_room, rooms=degrader.rooms))
    return conditions


class CorpusDegrader:
    def __init__(
        self, recordings: Mapping[str, Recording], speakers: Mapping[str, Hashable], degrader: Degrader, seed: int
    ) -> None:
        """Both mappings are by the clip's key. Clips of one `speaker` are always on the same side of a split."""
        self._recordings, self._speakers, self._degrader, self._seed = recordings, speakers, degrader, seed
        self._keys_by_speaker: dict[Hashable, list[str]] = defaultdict(list)
        for key, speaker in speakers.items():
            self._keys_by_speaker[speaker].append(key)

    def is_excerpted(self, key: str) -> bool:
        return self._recordings[key].seconds > LONGEST_SECONDS

    def clean(self, key: str) -> Floats:
        return self._recordings[key].excerpt(LONGEST_SECONDS, 0.5)

    def training_copies(self, key: str, count: int) -> list[Floats]:
        """Their babble is the clip's own speaker at other speeds, so no test speaker's voice is in it, in any fold."""
        random, samples = self._random(key, 0), self.clean(key)
        keys = self._keys_by_speaker[self._speakers[key]]
        others = [self._voice(keys[pick], random) for pick in random.integers(len(keys), size=_TRAINING_VOICES)]
        drawn = degradations.draw_degradations(count, random)
        return [self._degrader.apply(degradation, samples, [samples, *others], random) for degradation in drawn]

    def test_copies(self, key: str, conditions: Mapping[str, Condition] = CONDITIONS) -> list[Floats]:
        """One for each of the conditions."""
        random, samples = self._random(key, 1), self.clean(key)
        voices = [voice for speaker, voice in self._test_voices if speaker != self._speakers[key]] or [samples]
        picks = random.choice(len(voices), _BABBLE_VOICES, replace=len(voices) < _BABBLE_VOICES)
        babble = [voices[pick] for pick in picks]
        return [condition.apply(samples, babble, random) for condition in conditions.values()]

    @cached_property
    def _test_voices(self) -> list[tuple[Hashable, Floats]]:
        random, keys = self._random("", 2), list(self._speakers)
        picks = random.permutation(len(keys))[:_TEST_VOICES]
        return [(self._speakers[keys[pick]], self._voice(keys[pick], random)) for pick in picks]

    def _voice(self, key: str, random: Random) -> Floats:
        return self._recordings[key].excerpt(_VOICE_SECONDS, random.random())

    def _random(self, key: str, purpose: int) -> Random:
        return np.random.default_rng([self._seed, purpose, zlib.crc32(key.encode(errors="surrogateescape"))])
