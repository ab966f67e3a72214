"""Kaldi's four corruptions of speech (rooms, noise, music, babble), applied with lhotse."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE, Audio, probe, read_samples
from pyparaling.base.errors import InputError
from pyparaling.corpora.clips import Clip
from pyparaling.corpora.folder import audio_files

_DECIBELS = {"noise": (15, 10, 5, 0), "music": (15, 10, 8, 5), "babble": (20, 17, 15, 13)}
_VOICES = (3, 7)


@dataclass(frozen=True)
class XvectorAugmenter:
    sounds: dict[str, list[Audio]]  # by kind of addition
    rooms: list[Audio]  # none: they are simulated

    @classmethod
    def of(cls, clips: Sequence[Clip], musan: Path | None, rooms: Path | None) -> Self:
        sounds = {"babble": [clip.audio for clip in clips]}
        if musan:
            folders = {"noise": "noise", "music": "music", "babble": "speech"}
            sounds = {kind: _sounds(musan / name, "--musan") for kind, name in folders.items()}
        return cls(sounds, _sounds(rooms, "--rirs") if rooms else [])

    def __call__(self, samples: Floats, name: str) -> Floats:
        """The same `name` always meets the same corruption."""
        from lhotse.audio.mixer import AudioMixer
        from lhotse.augmentation import ReverbWithImpulseResponse

        random = np.random.default_rng(zlib.crc32(name.encode()))
        kind = random.choice(["room", *self.sounds])
        if kind == "room":
            room = read_samples(self.rooms[random.integers(len(self.rooms))]) if self.rooms else simulated_room(random)
            reverb = ReverbWithImpulseResponse(rir_generator=lambda nsource: room[None])
            return np.asarray(reverb(samples[None], SAMPLE_RATE)[0])
        mixer, sounds = AudioMixer(samples[None], SAMPLE_RATE), self.sounds[kind]
        for _ in range(random.integers(*_VOICES, endpoint=True) if kind == "babble" else 1):
            added = _stretch(sounds[random.integers(len(sounds))], len(samples), random)
            mixer.add_to_mix(added[None], snr=float(random.choice(_DECIBELS[kind])))
        return np.asarray(mixer.mixed_audio[0], np.float32)


def simulated_room(random: np.random.Generator) -> Floats:
    """A direct sound, then noise that decays by 60 dB (Polack's model). lhotse's own rooms need torchaudio."""
    decay_seconds, direct_decibels = random.uniform(0.15, 0.8), random.uniform(-3, 10)
    times = np.arange(int(decay_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    room = random.standard_normal(len(times)) * 10 ** (-3 * times / decay_seconds) * (times > 0.003)
    room[0] = np.linalg.norm(room) * 10 ** (direct_decibels / 20)
    return np.asarray(room / room[0], np.float32)


def _sounds(folder: Path, option: str) -> list[Audio]:
    if not (files := audio_files(folder)):
        raise InputError(f"{option}: {folder} holds no audio")
    return [Audio(str(path)) for path in files]


def _stretch(audio: Audio, samples: int, random: np.random.Generator) -> Floats:
    seconds, available = samples / SAMPLE_RATE, probe(audio).seconds
    start = audio.start + random.uniform(0, max(0.0, available - seconds))
    return np.resize(read_samples(replace(audio, start=start, end=start + min(seconds, available))), samples)
