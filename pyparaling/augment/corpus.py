"""Degrades the clips of one corpus, with babble from its own voices. The same key always gets the same degradation."""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cached_property

import numpy as np

from pyparaling.augment.multi_condition import BABBLE_VOICES, CONDITIONS, Condition, Degrader, Recording
from pyparaling.runtime.arrays import Floats

LONGEST_SECONDS = 30.0  # of a longer clip, only an excerpt is degraded
_VOICE_SECONDS = 4.0
_TRAINING_VOICES, _TEST_VOICES = 2, 30


class CorpusDegrader:
    def __init__(
        self,
        recordings: Mapping[str, Recording],
        speakers: Mapping[str, Hashable],
        degrader: Degrader,
        seed: int,
        conditions: Mapping[str, Condition] = CONDITIONS,
    ) -> None:
        """Both mappings are by the clip's key. Clips of one `speaker` are always on the same side of a split."""
        self._recordings, self._speakers, self._degrader, self._seed = recordings, speakers, degrader, seed
        self.conditions = conditions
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
        return list(self._degrader.copies(samples, [samples, *others], count, random))

    def test_copies(self, key: str) -> list[Floats]:
        """One for each of the conditions."""
        random, samples = self._random(key, 1), self.clean(key)
        voices = [voice for speaker, voice in self._test_voices if speaker != self._speakers[key]] or [samples]
        picks = random.choice(len(voices), BABBLE_VOICES, replace=len(voices) < BABBLE_VOICES)
        babble = [voices[pick] for pick in picks]
        return [condition.apply(samples, babble, random) for condition in self.conditions.values()]

    @cached_property
    def _test_voices(self) -> list[tuple[Hashable, Floats]]:
        random, keys = self._random("", 2), list(self._speakers)
        picks = random.permutation(len(keys))[:_TEST_VOICES]
        return [(self._speakers[keys[pick]], self._voice(keys[pick], random)) for pick in picks]

    def _voice(self, key: str, random: np.random.Generator) -> Floats:
        return self._recordings[key].excerpt(_VOICE_SECONDS, random.random())

    def _random(self, key: str, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, purpose, zlib.crc32(key.encode(errors="surrogateescape"))])
