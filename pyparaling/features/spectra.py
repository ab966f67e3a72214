"""Kaldi's features over a stream of samples: filter banks, MFCCs, spectrograms, deltas, and the x-vectors' input."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # it imports scipy.fft on first use

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.features.cutting import pieces_of
from pyparaling.runtime.arrays import Bools, Floats, compiled

FRAMES_PER_SECOND = 100
STEP = SAMPLE_RATE // FRAMES_PER_SECOND
WINDOW = SAMPLE_RATE * 25 // 1000
FFT_SIZE = 512
INT16_SCALE = 32768.0
PREEMPHASIS = 0.97
POWER_FLOOR = np.finfo(np.float32).eps
POVEY_WINDOW = (np.hanning(WINDOW) ** 0.85).astype(np.float32)
_LIFTER = 22
_FRAMES_IN_CACHE = 256  # frames are processed in groups that fit the CPU cache

DELTA_CONTEXT = 4  # frames of context on each side
_SLOPE = np.arange(-2, 3) / 10
# Shape (3, 9): the static frame, Δ and ΔΔ, each as one filter over nine static frames.
DELTA_FILTERS = np.array([np.eye(9)[DELTA_CONTEXT], np.pad(_SLOPE, 2), np.convolve(_SLOPE, _SLOPE)], np.float32)

_MEAN_WINDOW = 300  # frames
_VAD_CONTEXT, _VAD_SHARE = 2, 0.12
_SEGMENT_FRAMES = 10_000  # Kaldi's longest chunk at extraction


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
            bands = power if self.kind == "spectrogram" else power @ self.mel_filters
            log_power = np.log(np.maximum(bands, POWER_FLOOR))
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
FRONT_ENDS = {  # of x-vectors
    "mfcc": FrontEnd("mfcc", filters=30, cepstra=30, high_hz=7600.0),
    "fbank": FrontEnd("fbank", filters=40, high_hz=7600.0),
    "spectrogram": FrontEnd("spectrogram"),
}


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


@dataclass(frozen=True, slots=True)
class Chunk:
    """Consecutive frames of a clip, with `context` more frames on each side."""

    padded: Floats  # (context + frames + context, features)
    context: int
    is_first: bool  # of its clip
    is_last: bool

    def __len__(self) -> int:
        return len(self.padded) - 2 * self.context


def chunked(stream: Iterable[Floats], context: int, size: int = 1024) -> Iterator[Chunk]:
    """Regroup a stream of (frames, features) arrays into chunks of `size` frames. The last chunk may be shorter."""
    pending: Floats | None = None
    is_first = True
    for frames in stream:
        if pending is None:
            pending = frames[:1].repeat(context, axis=0)
        pending = np.concatenate([pending, frames])
        while len(pending) > size + 2 * context:
            yield Chunk(pending[: size + 2 * context], context, is_first, is_last=False)
            pending, is_first = pending[size:], False
    if pending is not None:
        yield Chunk(np.concatenate([pending, pending[-1:].repeat(context, axis=0)]), context, is_first, is_last=True)


def hybrid_features(signal: Iterable[Floats]) -> Iterator[Floats]:
    """Stream arrays of shape (frames, 123): filter banks and energy, with Δ and ΔΔ."""
    return (deltas_of_padded(chunk.padded) for chunk in chunked(FBANK.stream(signal), DELTA_CONTEXT))


def add_deltas(static: Floats) -> Floats:
    """From shape (frames, features) to (frames, 3 * features)."""
    return deltas_of_padded(np.pad(static, ((DELTA_CONTEXT, DELTA_CONTEXT), (0, 0)), mode="edge"))


def deltas_of_padded(padded: Floats) -> Floats:
    """From shape (frames + 8, features) to (frames, 3 * features): the outer frames are only context."""
    return _apply_filters(padded, DELTA_FILTERS)


@compiled
def _apply_filters(padded: Floats, filters: Floats) -> Floats:
    count, width = len(padded) - filters.shape[1] + 1, padded.shape[1]
    flat = padded.ravel()
    outputs = np.zeros((len(filters), count * width), np.float32)
    for order in range(len(filters)):
        output = outputs[order]
        for tap in range(filters.shape[1]):
            weight, shifted = filters[order, tap], flat[tap * width :]
            if weight != 0:
                for i in range(count * width):
                    output[i] += weight * shifted[i]
    by_frame = outputs.reshape(len(filters), count, width).transpose(1, 0, 2)
    return np.ascontiguousarray(by_frame).reshape(count, len(filters) * width)


def speaker_features(front_end: FrontEnd, signal: Iterable[Floats]) -> Iterator[Floats]:
    """Yield the speech frames of each 100 to 200 s of a signal, with shape (frames, features).

    A clip without any speech frame keeps the frames of its last segment, so that it still gets a vector.
    """
    found_speech = False
    for frames in pieces_of(front_end.stream(signal), _SEGMENT_FRAMES, 2 * _SEGMENT_FRAMES - 1):
        normalised, is_speech = subtract_sliding_mean(frames), energy_vad(frames[:, 0])
        if is_speech.any():
            found_speech = True
            yield normalised[is_speech]
    if not found_speech:
        yield normalised


def energy_vad(log_energy: Floats) -> Bools:
    """Kaldi's compute-vad. Both the input and the result have shape (frames,)."""
    loud_so_far = np.concatenate([[0], np.cumsum(log_energy > 5.5 + 0.5 * log_energy.mean())])
    frames = np.arange(len(log_energy))
    first, last = np.maximum(frames - _VAD_CONTEXT, 0), np.minimum(frames + _VAD_CONTEXT + 1, len(frames))
    return np.asarray(loud_so_far[last] - loud_so_far[first] >= _VAD_SHARE * (last - first))


def subtract_sliding_mean(frames: Floats) -> Floats:
    """Kaldi's apply-cmvn-sliding with a centred window. `frames` has shape (frames, features)."""
    width = min(_MEAN_WINDOW, len(frames))
    first = (np.arange(len(frames)) - _MEAN_WINDOW // 2).clip(0, len(frames) - width)
    sums = np.concatenate([np.zeros((1, frames.shape[1])), np.cumsum(frames, axis=0, dtype=np.float64)])
    return np.asarray(frames - (sums[first + width] - sums[first]) / width, np.float32)
