"""The demo's synthetic speech, from eSpeak NG. Its scores say nothing about real speech."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from pyparaling.audio.loader import resampled
from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.io.cells import write_csv
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import import_extra


@dataclass(frozen=True)
class _Style:
    """Voices differ in pitch and timbre more than styles do, so a style also changes how phones are pronounced."""

    prosody: tuple[int, int, int, int]  # words a minute, volume, pitch and pitch range, in eSpeak NG's units
    substitutions: Mapping[str, str]  # a replacement, and the phones that it replaces, in eSpeak NG's notation


_STYLES = {
    "plain": _Style((170, 70, 50, 50), {}),
    # Vowels become long and tense.
    "lively": _Style((195, 85, 62, 85), {"i:": "I I2 E eI U U@ u: oU", "A:": "@ @2 a a# V 3 O: O2"}),
    # Vowels move to the centre, and fricatives are voiced.
    "weary": _Style(
        (145, 55, 40, 25), {"V": "a A: A@ aI aU E eI i: O: O2 OI oU u: I I2 U U@ 3", "z": "s S tS", "v": "f T"}
    ),
    # Fricatives become stops, and stops lose their voicing.
    "curt": _Style((205, 75, 45, 25), {"t": "d D T s z S Z dZ tS", "p": "b f v", "k": "g"}),
}
_PROSODY_DEVIATIONS = (12, 8, 6, 10)  # of a clip from its style
_VOICES = {
    "asr": "m1 m2 m3 m4 m5 f1 f2 f3 klatt klatt2 adam linda",  # to train acoustic models
    "styles": "m6 m7 f4 f5 klatt3 steph",  # to train and score classifiers
    "new": "m8 belinda",  # for a classifier to label: one clip in each style
}
_SLOTS = (
    "the old,a young,my quiet,your cheerful,that famous,each tired",
    "judge,farmer,sailor,teacher,boy,queen,thief,zookeeper",
    "found,measured,pushed,showed,chose,weighed,enjoyed,bought",
    "five yellow,three huge,some good,both orange,nine smooth",
    "books,chairs,ships,apples,shoes,towels,rings,toys",
    "at noon,by the garage,near our house,on thursday,without joy",
)
# Constants of eSpeak NG's speak_lib.h.
_SYNCHRONOUS, _BY_CHARACTER, _UTF8, _ALLOW_PHONES = 2, 1, 1, 0x100
_PHONES_WITH_BARS = ord("|") << 8
_Receiver = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p)


class _Synthesiser:
    def __init__(self) -> None:
        loader = import_extra("espeakng_loader", "g2p")
        self._library = ctypes.CDLL(loader.get_library_path())
        self._rate = self._library.espeak_Initialize(_SYNCHRONOUS, 0, os.fsencode(loader.get_data_path()), 0)
        self._library.espeak_ng_SetRandSeed(ctypes.c_long(1))  # breathy voices would otherwise seed from the clock
        self._library.espeak_TextToPhonemes.restype = ctypes.c_char_p
        self._chunks: list[Floats] = []
        self._receiver = _Receiver(self._receive)  # the library holds only a pointer to it
        self._library.espeak_SetSynthCallback(self._receiver)

    def _receive(self, samples: Any, count: int, events: int) -> int:
        if count > 0:
            self._chunks.append(np.ctypeslib.as_array(samples, (count,)).astype(np.float32) / 32768)
        return 0

    def set_voice(self, voice: str, prosody: Sequence[int]) -> None:
        self._library.espeak_SetVoiceByName(f"en-us+{voice}".encode())
        for parameter, value in enumerate(prosody, 1):
            self._library.espeak_SetParameter(parameter, value, 0)

    def phones(self, text: str) -> list[list[str]]:
        """Return the phones of each word. A stressed vowel starts with its stress mark."""
        position = ctypes.c_char_p(text.encode())
        phones = self._library.espeak_TextToPhonemes(ctypes.byref(position), _UTF8, _PHONES_WITH_BARS)
        return [word.split("|") for word in phones.decode().split()]

    def say(self, text: str) -> Floats:
        """Synthesise text. Phones may be given between double square brackets."""
        self._chunks.clear()
        size = ctypes.c_size_t(len(text) + 1)
        self._library.espeak_Synth(text.encode(), size, 0, _BY_CHARACTER, 0, _UTF8 | _ALLOW_PHONES, None, None)
        return np.concatenate(list(resampled(self._chunks, self._rate)))


def _pronounced(words: Sequence[Sequence[str]], style: _Style) -> str:
    replacements = {phone: new for new, phones in style.substitutions.items() for phone in phones.split()}

    def substituted(marked: str) -> str:
        phone = marked.lstrip("',")
        return marked.removesuffix(phone) + replacements.get(phone, phone)

    return "[[" + " ".join("|".join(map(substituted, word)) for word in words) + "]]"


def write_synthetic(folder: Path, sentences: int) -> None:
    """Write a table and a folder of audio for each corpus. No voice is in two of them."""
    synthesiser, random = _Synthesiser(), np.random.default_rng(0)
    for corpus, voices in _VOICES.items():
        (folder / corpus).mkdir()
        rows = []
        for voice in voices.split():
            for number in range(len(_STYLES) if corpus == "new" else sentences):
                label, file = list(_STYLES)[number % len(_STYLES)], f"{corpus}/{voice}_{number:03d}.wav"
                text = " ".join(random.choice(slot.split(",")) for slot in _SLOTS)
                prosody = random.normal(_STYLES[label].prosody, _PROSODY_DEVIATIONS).clip(0).astype(int)
                synthesiser.set_voice(voice, prosody.tolist())
                # The speech that trains acoustic models must agree with the lexicon.
                spoken = text if corpus == "asr" else _pronounced(synthesiser.phones(text), _STYLES[label])
                samples = np.pad(synthesiser.say(spoken), SAMPLE_RATE // 5)
                noisy = samples + random.normal(0, 1e-3, len(samples))  # digital silence has no variance
                soundfile.write(folder / file, noisy.clip(-1, 1), SAMPLE_RATE)
                rows.append([file, voice, label, text])
        write_csv(folder / f"{corpus}.csv", ["file", "speaker", "label", "text"], rows)
