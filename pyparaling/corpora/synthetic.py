"""The demo's speech, from eSpeak NG. It shows that the plumbing works, never that the method does."""

import ctypes
import os
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE, resampled
from pyparaling.base.errors import import_extra
from pyparaling.base.tables import write_csv

_VOICES = {"asr": "m1 m2 m3 m4 m5 f1 f2 f3 klatt klatt2 adam linda", "styles": "m6 m7 f4 f5 klatt3 steph"}
# Words a minute, loudness, pitch and its range, as eSpeak NG counts them. Each clip strays from its style.
_STYLES = {
    "plain": (170, 70, 50, 50),
    "lively": (195, 85, 62, 85),
    "weary": (145, 55, 40, 25),
    "curt": (205, 75, 45, 25),
}
_STRAYING = (12, 8, 6, 10)
_SLOTS = (
    "the old,a young,my quiet,your cheerful,that famous,each tired",
    "judge,farmer,sailor,teacher,boy,queen,thief,zookeeper",
    "found,measured,pushed,showed,chose,weighed,enjoyed,bought",
    "five yellow,three huge,some good,both orange,nine smooth",
    "books,chairs,ships,apples,shoes,towels,rings,toys",
    "at noon,by the garage,near our house,on thursday,without joy",
)
_SYNCHRONOUS, _BY_CHARACTER, _UTF8 = 2, 1, 1
_Receiver = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p)


class _Speaker:
    def __init__(self) -> None:
        loader = import_extra("espeakng_loader", "g2p")
        self._library = ctypes.CDLL(loader.get_library_path())
        self._rate = self._library.espeak_Initialize(_SYNCHRONOUS, 0, os.fsencode(loader.get_data_path()), 0)
        self._library.espeak_ng_SetRandSeed(ctypes.c_long(1))  # breathy voices would take the clock for it
        self._heard: list[Floats] = []
        self._receiver = _Receiver(self._receive)  # the library holds only a pointer to it
        self._library.espeak_SetSynthCallback(self._receiver)

    def _receive(self, samples: Any, count: int, events: int) -> int:
        if count > 0:
            self._heard.append(np.ctypeslib.as_array(samples, (count,)).astype(np.float32) / 32768)
        return 0

    def say(self, text: str, voice: str, manner: list[int]) -> Floats:
        self._library.espeak_SetVoiceByName(f"en-us+{voice}".encode())
        for parameter, value in enumerate(manner, 1):
            self._library.espeak_SetParameter(parameter, value, 0)
        self._heard.clear()
        size = ctypes.c_size_t(len(text) + 1)
        self._library.espeak_Synth(text.encode(), size, 0, _BY_CHARACTER, 0, _UTF8, None, None)
        return np.concatenate(list(resampled(self._heard, self._rate)))


def write_synthetic(folder: Path, sentences: int) -> None:
    speaker, random = _Speaker(), np.random.default_rng(0)
    for corpus, voices in _VOICES.items():
        (folder / corpus).mkdir()
        rows = []
        for voice in voices.split():
            for number in range(sentences):
                style, file = list(_STYLES)[number % len(_STYLES)], f"{corpus}/{voice}_{number:03d}.wav"
                text = " ".join(random.choice(slot.split(",")) for slot in _SLOTS)
                manner = random.normal(_STYLES[style], _STRAYING).clip(0).astype(int).tolist()
                samples = np.pad(speaker.say(text, voice, manner), SAMPLE_RATE // 5)
                noisy = samples + random.normal(0, 1e-3, len(samples))  # digital silence has no variance
                soundfile.write(folder / file, noisy.clip(-1, 1), SAMPLE_RATE)
                rows.append([file, voice, style, text])
        write_csv(folder / f"{corpus}.csv", ["file", "speaker", "label", "text"], rows)
