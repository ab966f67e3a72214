"""Voice activity detection (VAD) with Silero's model, in memory that does not grow with the recording."""

import importlib.metadata
import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE

# The model reads frames of 32 ms, each preceded by the end of the frame before it.
FRAME, _CONTEXT = 512, 64
FRAME_SECONDS = FRAME / SAMPLE_RATE
_STATE_SHAPE = (1, 1, 128)
_MODEL_FILE = "silero_vad/data/silero_vad_16k_sequence.onnx"
_FRAMES_PER_CALL = 512

# Silero's thresholds: speech starts at the first probability, and lasts until it falls below the second.
_ONSET, _OFFSET = 0.5, 0.35
MIN_PAUSE_SECONDS = 0.3
MIN_SPEECH_SECONDS = 0.2
_PADDING_SECONDS = 0.06
_MIN_SPEECH_ENERGY = 0.25  # as a share of a clip's energy

# The model misses quiet speech, so each frame is scaled by the peak of the two seconds on either side.
_GAIN_FRAMES = 64
_TARGET_PEAK, _MAX_GAIN = 0.5, 300.0


def speech_segments(
    signal: Iterable[Floats],
    min_pause: float = MIN_PAUSE_SECONDS,
    max_length: float = math.inf,
    min_speech: float = MIN_SPEECH_SECONDS,
) -> Iterator[tuple[float, float]]:
    """Yield the start and end of each stretch of speech, in seconds, in order and without overlap.

    `signal` is blocks of 16 kHz mono samples, of any size. Only a pause of at least `min_pause` seconds ends a
    segment. Speech that lasts longer than `max_length` is cut where it is least likely to be speech, and speech
    that is shorter than `min_speech` is dropped.
    """
    length = 0

    def counted() -> Iterator[Floats]:
        nonlocal length
        for block in signal:
            length += len(block)
            yield block

    longest = max(2.0, max_length / FRAME_SECONDS)
    pause = max(1, round(min_pause / FRAME_SECONDS))
    for first, last in _speech_runs(speech_probabilities(counted()), pause, longest, min_speech / FRAME_SECONDS):
        yield first * FRAME_SECONDS, min(last * FRAME_SECONDS, length / SAMPLE_RATE)


def has_speech(samples: Floats) -> bool:
    """Whether 16 kHz samples hold any speech."""
    min_speech = min(MIN_SPEECH_SECONDS, len(samples) / SAMPLE_RATE / 2)
    return next(speech_segments([samples], min_speech=min_speech), None) is not None


def is_mostly_speech(samples: Floats) -> bool:
    """Whether speech covers much of what is loud in a clip. Part of a vowel or a cough often passes for speech."""
    frames = np.pad(samples, (0, -len(samples) % FRAME)).reshape(-1, FRAME)
    speech = np.zeros(len(frames), bool)
    for start, end in speech_segments([samples]):
        speech[round(start / FRAME_SECONDS) : round(end / FRAME_SECONDS)] = True
    energy = frames.var(axis=1)
    return bool(energy[speech].sum() > _MIN_SPEECH_ENERGY * energy.sum())


def speech_probabilities(signal: Iterable[Floats]) -> Iterator[float]:
    """Yield the probability of speech for each frame of 32 ms. The size of the blocks does not matter."""
    hidden = cell = np.zeros(_STATE_SHAPE, np.float32)
    for frames in _normalised_frames(signal):
        inputs = {"input": frames, "h": hidden, "c": cell}
        probabilities, hidden, cell = _session().run(["speech_probs", "hn", "cn"], inputs)
        yield from probabilities.ravel().tolist()


def _speech_runs(
    probabilities: Iterable[float], pause: int, longest: float, shortest: float
) -> Iterator[tuple[int, int]]:
    """Yield the first frame of each run of speech and the frame after its last. All lengths are in frames."""
    padding = min(round(_PADDING_SECONDS / FRAME_SECONDS), pause // 2)
    start: int | None = None
    onset = end = 0  # of the speech itself, without the padding
    best_cut = (math.inf, 0)
    for frame, probability in enumerate(probabilities):
        if start is None:
            if probability < _ONSET:
                continue
            start, onset, best_cut = max(0, frame - padding), frame, (math.inf, 0)
        if probability >= _OFFSET:
            end = frame + 1
        if frame + 1 - end >= pause:
            if end > start and end - onset >= shortest:
                yield start, min(end + padding, frame + 1)
            start = None
            continue
        if frame - start >= longest / 2:
            best_cut = min(best_cut, (probability, frame))
        if frame + 1 - start > longest:
            cut = best_cut[1]
            if end > start:
                yield start, min(cut, end + padding)
            start, best_cut = cut, (math.inf, 0)
    if start is not None and end > start and end - onset >= shortest:
        yield start, min(end + padding, frame + 1)


def _normalised_frames(signal: Iterable[Floats]) -> Iterator[Floats]:
    """Yield the model's input, frames × 576, with each frame scaled by the peak level around it."""
    step, margin = _FRAMES_PER_CALL * FRAME, _GAIN_FRAMES * FRAME
    pending = np.zeros(margin, np.float32)
    for block in signal:
        pending = np.concatenate([pending, block], dtype=np.float32)
        while len(pending) >= step + 2 * margin:
            yield _scaled_frames(pending[: step + 2 * margin])
            pending = pending[step:]
    if len(pending) > margin:
        yield _scaled_frames(np.pad(pending, (0, margin + -len(pending) % FRAME)))


def _scaled_frames(samples: Floats) -> Floats:
    """The frames of `samples`, except for the margins at both ends, which only inform the gain."""
    margin = _GAIN_FRAMES * FRAME
    peaks = np.ptp(samples.reshape(-1, FRAME), axis=1) / 2  # half the range ignores a DC offset
    nearby_peaks = sliding_window_view(peaks, 2 * _GAIN_FRAMES + 1).max(axis=1)
    gains = _TARGET_PEAK / np.maximum(nearby_peaks, _TARGET_PEAK / _MAX_GAIN)
    frames = sliding_window_view(samples[margin - _CONTEXT : -margin], _CONTEXT + FRAME)[::FRAME]
    return np.asarray((frames - frames.mean(axis=1, keepdims=True)) * gains[:, None], np.float32)


@cache
def _session() -> Any:
    """One session serves all threads. Importing silero_vad itself would change torch's thread count."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    path = importlib.metadata.distribution("silero-vad").locate_file(_MODEL_FILE)
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
