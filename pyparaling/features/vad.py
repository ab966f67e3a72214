"""Voice activity detection (VAD) with Silero's model, in memory that does not grow with the recording.

The model often takes music and tones for speech. They hold their pitch, so a stretch counts as speech only if the
model's confidence outweighs the steadiness of its spectrum.
"""

import importlib.metadata
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.jobs import open_session

# The model reads frames of 32 ms, each preceded by the end of the frame before it.
_FRAME, _CONTEXT = 512, 64
_FRAME_SECONDS = _FRAME / SAMPLE_RATE
_STATE_SHAPE = (1, 1, 128)
_MODEL_FILE = "silero_vad/data/silero_vad_16k_sequence.onnx"
_FRAMES_PER_CALL = 512

MIN_PAUSE_SECONDS = 0.3
MIN_SPEECH_SECONDS = 0.2
_PADDING_FRAMES = 2
_MIN_SPEECH_ENERGY = 0.25  # as a share of a clip's energy

# The model misses quiet speech, so each frame is scaled by the peak of the two seconds on either side.
_MARGIN_FRAMES = 64
_MARGIN = _MARGIN_FRAMES * _FRAME
_TARGET_PEAK, _MAX_GAIN = 0.5, 300.0

_HARMONIC_BINS, _LOUDNESS_BINS = slice(6, 218), slice(19, 218)  # from 100 and from 300 Hz, to 3400 Hz
_ENVELOPE_BINS = 13
_STEADY_FRAMES = 6  # about a syllable
_SUREST_FRAMES, _STEADINESS_WEIGHT = 8, 7.0


class _Thresholds(NamedTuple):
    onset: float  # speech starts at this probability
    offset: float  # and lasts until the probability falls below this
    score: float  # of the whole stretch


# A long recording offers many chances of a false segment, whereas a clip that is missed loses its label.
_FOR_SEGMENTS, _FOR_CLIPS = _Thresholds(0.5, 0.35, 0.5), _Thresholds(0.3, 0.2, -0.8)


class _Frame(NamedTuple):
    probability: float
    steadiness: float
    loudness: float


def speech_segments(
    signal: Iterable[Floats], min_pause: float = MIN_PAUSE_SECONDS, max_length: float = math.inf
) -> Iterator[tuple[float, float]]:
    """Yield the start and end of each stretch of speech, in seconds, in order and without overlap.

    `signal` is blocks of 16 kHz mono samples, whose sizes do not matter. Only a pause of at least `min_pause` seconds
    ends a segment. Speech that lasts longer than `max_length` is cut where it is least likely to be speech, and
    speech that is shorter than `MIN_SPEECH_SECONDS` is dropped.
    """
    length = 0

    def counted() -> Iterator[Floats]:
        nonlocal length
        for block in signal:
            length += len(block)
            yield block

    for first, last in _speech_runs(_frames(counted()), _FOR_SEGMENTS, min_pause, max_length, MIN_SPEECH_SECONDS):
        yield first * _FRAME_SECONDS, min(last * _FRAME_SECONDS, length / SAMPLE_RATE)


def has_speech(samples: Floats) -> bool:
    """Whether a clip of 16 kHz samples holds any speech."""
    return any(_runs_in_clip(samples))


def is_mostly_speech(samples: Floats) -> bool:
    """Whether speech covers much of what is loud in a clip. Part of a vowel or a cough often passes for speech."""
    energy = np.pad(samples, (0, -len(samples) % _FRAME)).reshape(-1, _FRAME).var(axis=1)
    in_speech = sum(energy[first:last].sum() for first, last in _runs_in_clip(samples))
    return bool(in_speech > _MIN_SPEECH_ENERGY * energy.sum())


def _runs_in_clip(samples: Floats) -> Iterator[tuple[int, int]]:
    min_speech = min(MIN_SPEECH_SECONDS, len(samples) / SAMPLE_RATE / 2)
    return _speech_runs(_frames([samples]), _FOR_CLIPS, MIN_PAUSE_SECONDS, math.inf, min_speech)


def _speech_runs(
    frames: Iterable[_Frame], thresholds: _Thresholds, min_pause: float, max_length: float, min_speech: float
) -> Iterator[tuple[int, int]]:
    """Yield the first frame of each run of speech, and the frame after its last. The limits are in seconds."""
    pause = max(1, round(min_pause / _FRAME_SECONDS))
    padding = min(_PADDING_FRAMES, pause // 2)
    longest = max(2.0, max_length / _FRAME_SECONDS - 2 * padding)
    reached = 0
    for first, run, after in _candidate_runs(frames, thresholds, pause, longest):
        is_rest_of_speech = first == reached > 0 and len(run) < longest / 2  # too short to be judged alone
        if is_rest_of_speech or (len(run) * _FRAME_SECONDS >= min_speech and _score(run) >= thresholds.score):
            end = first + len(run) + min(padding, after)
            yield max(reached, first - padding), end
            reached = end


def _candidate_runs(
    frames: Iterable[_Frame], thresholds: _Thresholds, pause: int, longest: float
) -> Iterator[tuple[int, list[_Frame], int]]:
    """Yield each run's first frame number, its frames, and the count of frames known to be free after it."""
    first, quiet = 0, 0
    run: list[_Frame] = []  # it ends with `quiet` frames of a pause that may yet prove too short
    for number, frame in enumerate(frames):
        if not run:
            if frame.probability < thresholds.onset:
                continue
            first = number
        run.append(frame)
        quiet = quiet + 1 if frame.probability < thresholds.offset else 0
        if quiet >= pause:
            yield first, run[:-quiet], quiet
            run = []
        elif len(run) > longest and not quiet:
            cut = min(range(len(run) // 2, len(run)), key=lambda index: run[index].probability)
            cut = min(cut, int(longest))
            yield first, run[:cut], 0
            first, run = first + cut, run[cut:]
    if run:
        yield first, run[: len(run) - quiet], quiet


def _score(run: Sequence[_Frame]) -> float:
    """The mean log-odds of the model's surest frames, less a penalty for steadiness."""
    probability, steadiness, loudness = np.array(run).T
    surest = np.sort(probability)[-_SUREST_FRAMES:].clip(1e-4, 1 - 1e-4)
    penalty = _STEADINESS_WEIGHT * np.average(steadiness, weights=loudness + 1e-9)
    return float(np.log(surest / (1 - surest)).mean() - penalty)


def _frames(signal: Iterable[Floats]) -> Iterator[_Frame]:
    hidden = cell = np.zeros(_STATE_SHAPE, np.float32)
    for piece in _pieces(signal):
        inputs = {"input": _scaled_frames(piece), "h": hidden, "c": cell}
        probabilities, hidden, cell = _session().run(["speech_probs", "hn", "cn"], inputs)
        steadiness, loudness = _steadiness_and_loudness(piece)
        yield from map(_Frame, probabilities.ravel().tolist(), steadiness.tolist(), loudness.tolist())


def _pieces(signal: Iterable[Floats]) -> Iterator[Floats]:
    """Yield whole frames of the signal, with a margin on both sides that belongs to the neighbouring pieces."""
    step = _FRAMES_PER_CALL * _FRAME
    pending = np.zeros(_MARGIN, np.float32)
    for block in signal:
        pending = np.concatenate([pending, block], dtype=np.float32)
        while len(pending) >= step + 2 * _MARGIN:
            yield pending[: step + 2 * _MARGIN]
            pending = pending[step:]
    if len(pending) > _MARGIN:
        yield np.pad(pending, (0, _MARGIN + -len(pending) % _FRAME))


def _scaled_frames(piece: Floats) -> Floats:
    """The model's input, frames × 576."""
    peaks = np.ptp(piece.reshape(-1, _FRAME), axis=1) / 2  # half the range ignores a DC offset
    nearby_peaks = sliding_window_view(peaks, 2 * _MARGIN_FRAMES + 1).max(axis=1)
    gains = _TARGET_PEAK / np.maximum(nearby_peaks, _TARGET_PEAK / _MAX_GAIN)
    frames = sliding_window_view(piece[_MARGIN - _CONTEXT : -_MARGIN], _CONTEXT + _FRAME)[::_FRAME]
    return np.asarray((frames - frames.mean(axis=1, keepdims=True)) * gains[:, None], np.float32)


def _steadiness_and_loudness(piece: Floats) -> tuple[Floats, Floats]:
    """Steadiness is the cosine similarity of a frame's harmonics to those a syllable before or after it."""
    lag = _STEADY_FRAMES
    edge = _MARGIN - lag * _FRAME - _FRAME // 2
    windows = sliding_window_view(piece[edge:-edge], 2 * _FRAME)[::_FRAME]
    magnitudes = np.abs(np.fft.rfft(windows * np.hanning(2 * _FRAME).astype(np.float32)))
    compressed = np.sqrt(magnitudes[:, _HARMONIC_BINS])
    harmonics = compressed - compressed @ _envelope_filter(compressed.shape[1])
    harmonics /= np.linalg.norm(harmonics, axis=1, keepdims=True) + 1e-9
    similarity = (harmonics[:-lag] * harmonics[lag:]).sum(axis=1)
    loudness = np.linalg.norm(magnitudes[lag:-lag, _LOUDNESS_BINS], axis=1)
    return np.maximum(similarity[:-lag], similarity[lag:]), loudness


@cache
def _envelope_filter(bins: int) -> Floats:
    """A moving average as a matrix, with the spectrum mirrored at its ends."""
    mirrored = np.pad(np.eye(bins, dtype=np.float32), ((0, 0), (_ENVELOPE_BINS // 2,) * 2), mode="symmetric")
    return np.asarray(sliding_window_view(mirrored, _ENVELOPE_BINS, axis=1).mean(axis=2))


@cache
def _session() -> Any:
    """One session serves all threads. Importing silero_vad itself would change torch's thread count."""
    return open_session(str(importlib.metadata.distribution("silero-vad").locate_file(_MODEL_FILE)))
