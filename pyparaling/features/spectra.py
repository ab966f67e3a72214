"""Kaldi's filter banks, MFCCs and spectrograms, without dither, over a stream of samples."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # it imports scipy.fft on first use

from pyparaling.base.arrays import Floats, compiled
from pyparaling.base.audio import SAMPLE_RATE

FRAMES_PER_SECOND = 100
STEP = SAMPLE_RATE // FRAMES_PER_SECOND
WINDOW = SAMPLE_RATE * 25 // 1000
FFT_SIZE = 512
INT16_SCALE = 32768.0
PREEMPHASIS = 0.97
_LIFTER = 22
POWER_FLOOR = np.finfo(np.float32).eps
POVEY_WINDOW = (np.hanning(WINDOW) ** 0.85).astype(np.float32)
_FRAMES_IN_CACHE = 256  # frames are processed in groups that fit the CPU cache


@dataclass(frozen=True)
class FrontEnd:
    """The settings of one kind of spectral features. In every kind, column 0 is the frame's log energy."""

    kind: str  # fbank, mfcc or spectrogram
    filters: int = 0
    cepstra: int = 0
    low_hz: float = 20.0
    high_hz: float = SAMPLE_RATE / 2

    @property
    def width(self) -> int:
        return {"fbank": self.filters + 1, "mfcc": self.cepstra, "spectrogram": FFT_SIZE // 2 + 1}[self.kind]

    def stream(self, signal: Iterable[Floats]) -> Iterator[Floats]:
        """Yield arrays of shape (frames, width). A signal shorter than a window is padded to give one frame."""
        pending: Floats = np.zeros(0, np.float32)
        started = False
        for samples in signal:
            pending = np.concatenate([pending, samples], dtype=np.float32)
            count = frame_count(len(pending))
            if count:
                yield self._frames(pending, count)
                pending, started = pending[count * STEP :], True
        if not started:
            yield self._frames(np.pad(pending, (0, WINDOW - len(pending))), 1)

    def compute(self, signal: Iterable[Floats]) -> Floats:
        """The features of a whole signal, with shape (frames, width)."""
        return np.concatenate(list(self.stream(signal)))

    def _frames(self, samples: Floats, count: int) -> Floats:
        frames = np.empty((count, self.width), np.float32)
        for first in range(0, count, _FRAMES_IN_CACHE):
            rows = frames[first : first + _FRAMES_IN_CACHE]
            windows, energy = _windows(samples[first * STEP :], len(rows), POVEY_WINDOW)
            power = _power(scipy.fft.rfft(windows, overwrite_x=True))
            log_power = np.log(
                np.maximum(power if self.kind == "spectrogram" else power @ self.mel_filters, POWER_FLOOR)
            )
            if self.kind == "mfcc":
                rows[:] = log_power @ self._liftered_dct
            else:
                rows[:, -log_power.shape[1] :] = log_power
            rows[:, 0] = np.log(np.maximum(energy, POWER_FLOOR))
        return frames

    @property
    def mel_edges(self) -> Floats:
        """The corners of the triangular filters on the mel scale, with shape (filters + 2,)."""
        low, high = mel(np.array([self.low_hz, self.high_hz])).tolist()
        return np.linspace(float(low), float(high), self.filters + 2)

    @cached_property
    def mel_filters(self) -> Floats:
        bins = mel(np.arange(FFT_SIZE // 2 + 1) * SAMPLE_RATE / FFT_SIZE)[:, None]
        edges = self.mel_edges
        triangles: Floats = 1 - np.abs(bins - edges[1:-1]) / (edges[1] - edges[0])
        return triangles.clip(min=0).astype(np.float32)

    @cached_property
    def _liftered_dct(self) -> Floats:
        lifter = 1 + _LIFTER / 2 * np.sin(np.pi * np.arange(self.cepstra) / _LIFTER)
        return np.asarray(scipy.fft.dct(np.eye(self.filters), norm="ortho")[:, : self.cepstra] * lifter, np.float32)


FBANK = FrontEnd("fbank", filters=40)
MFCC = FrontEnd("mfcc", filters=23, cepstra=13)


def frame_count(samples: int) -> int:
    return max(0, 1 + (samples - WINDOW) // STEP)


def mel(hertz: Floats) -> Floats:
    return 1127 * np.log1p(hertz / 700)


@compiled
def _windows(samples: Floats, count: int, taper: Floats) -> tuple[Floats, Floats]:
    """Cut `count` frames as Kaldi does. Return them, with shape (count, FFT_SIZE), and their raw energies."""
    windows = np.zeros((count, FFT_SIZE), np.float32)
    energies = np.empty(count, np.float32)
    centred = np.empty(WINDOW, np.float32)
    scale, emphasis = np.float32(INT16_SCALE), np.float32(PREEMPHASIS)
    for frame in range(count):
        raw, window = samples[frame * STEP : frame * STEP + WINDOW], windows[frame]
        total = 0.0
        for i in range(WINDOW):
            total += raw[i]
        mean = np.float32(total / WINDOW)
        energy = np.float32(0)
        for i in range(WINDOW):
            centred[i] = (raw[i] - mean) * scale
            energy += centred[i] * centred[i]
        energies[frame] = energy
        for i in range(WINDOW - 1):  # the window is zero at its first sample
            window[i + 1] = (centred[i + 1] - emphasis * centred[i]) * taper[i + 1]
    return windows, energies


@compiled
def _power(spectra: Floats) -> Floats:
    power: Floats = spectra.real * spectra.real + spectra.imag * spectra.imag
    return power
