"""The augmentation of Kaldi's x-vector recipe (reverberation, noise, music, babble), applied with lhotse."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from pyparaling.audio.loader import probe, read_samples
from pyparaling.audio.types import SAMPLE_RATE, Audio
from pyparaling.data.clips import Clip
from pyparaling.data.walk import audio_files
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError

_SNRS_DB = {"noise": (15, 10, 5, 0), "music": (15, 10, 8, 5), "babble": (20, 17, 15, 13)}
_BABBLE_SPEAKERS = (3, 7)


@dataclass(frozen=True)
class XvectorAugmenter:
    noises: dict[str, list[Audio]]  # the recordings to mix in, by kind: noise, music or babble
    rirs: list[Audio]  # room impulse responses; if there are none, they are simulated

    @classmethod
    def from_sources(cls, clips: Sequence[Clip], musan: Path | None, rirs: Path | None) -> Self:
        """Without a MUSAN folder there is no noise or music, and babble comes from `clips`."""
        noises = {"babble": [clip.audio for clip in clips]}
        if musan:
            folders = {"noise": "noise", "music": "music", "babble": "speech"}
            noises = {kind: _recordings(musan / name, "--musan") for kind, name in folders.items()}
        return cls(noises, _recordings(rirs, "--rirs") if rirs else [])

    def __call__(self, samples: Floats, key: str) -> Floats:
        """Augment a waveform of shape (samples,). The clip's `key` seeds the random choices."""
        from lhotse.audio.mixer import AudioMixer
        from lhotse.augmentation import ReverbWithImpulseResponse

        random = np.random.default_rng(zlib.crc32(key.encode()))
        kind = random.choice(["reverberation", *self.noises])
        if kind == "reverberation":
            rir = read_samples(self.rirs[random.integers(len(self.rirs))]) if self.rirs else simulated_room(random)
            reverb = ReverbWithImpulseResponse(rir_generator=lambda nsource: rir[None])
            return np.asarray(reverb(samples[None], SAMPLE_RATE)[0])
        mixer, noises = AudioMixer(samples[None], SAMPLE_RATE), self.noises[kind]
        for _ in range(random.integers(*_BABBLE_SPEAKERS, endpoint=True) if kind == "babble" else 1):
            added = _random_segment(noises[random.integers(len(noises))], len(samples), random)
            mixer.add_to_mix(added[None], snr=float(random.choice(_SNRS_DB[kind])))
        return np.asarray(mixer.mixed_audio[0], np.float32)


def simulated_room(random: np.random.Generator) -> Floats:
    """Simulate a room impulse response: the direct path, then noise that decays by 60 dB (Polack's model).

    lhotse's own simulator is not used because it needs torchaudio.
    """
    rt60, direct_to_reverberant_db = random.uniform(0.15, 0.8), random.uniform(-3, 10)
    times = np.arange(int(rt60 * SAMPLE_RATE)) / SAMPLE_RATE
    rir = random.standard_normal(len(times)) * 10 ** (-3 * times / rt60) * (times > 0.003)
    rir[0] = np.linalg.norm(rir) * 10 ** (direct_to_reverberant_db / 20)
    return np.asarray(rir / rir[0], np.float32)


def _recordings(folder: Path, option: str) -> list[Audio]:
    if not (files := audio_files(folder)):
        raise InputError(f"{option}: {folder} holds no audio")
    return [Audio(str(path)) for path in files]


def _random_segment(audio: Audio, samples: int, random: np.random.Generator) -> Floats:
    """Read `samples` samples from a random offset. A recording that is too short is repeated."""
    seconds, available = samples / SAMPLE_RATE, probe(audio).seconds
    start = audio.start + random.uniform(0, max(0.0, available - seconds))
    return np.resize(read_samples(replace(audio, start=start, end=start + min(seconds, available))), samples)
