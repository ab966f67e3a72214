"""The front end of Kaldi's x-vector recipe: sliding-window mean normalisation, then energy-based VAD."""

from collections.abc import Iterable, Iterator

import numpy as np

from pyparaling.features.spectra import FrontEnd
from pyparaling.runtime.arrays import Bools, Floats

FRONT_ENDS = {
    "mfcc": FrontEnd("mfcc", filters=30, cepstra=30, high_hz=7600.0),
    "fbank": FrontEnd("fbank", filters=40, high_hz=7600.0),
    "spectrogram": FrontEnd("spectrogram"),
}
_MEAN_WINDOW = 300  # frames
_VAD_CONTEXT, _VAD_SHARE = 2, 0.12
_SEGMENT_FRAMES = 10_000  # Kaldi's longest chunk at extraction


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


def speaker_features(front_end: FrontEnd, signal: Iterable[Floats]) -> Iterator[Floats]:
    """Yield the speech frames of each 100 to 200 s of a signal, with shape (frames, features).

    A clip without any speech frame keeps the frames of its last segment, so that it still gets a vector.
    """
    found_speech = False
    for frames in _segments(front_end.stream(signal)):
        normalised, is_speech = subtract_sliding_mean(frames), energy_vad(frames[:, 0])
        if is_speech.any():
            found_speech = True
            yield normalised[is_speech]
    if not found_speech:
        yield normalised


def _segments(stream: Iterable[Floats]) -> Iterator[Floats]:
    pending = None
    for frames in stream:
        pending = frames if pending is None else np.concatenate([pending, frames])
        while len(pending) >= 2 * _SEGMENT_FRAMES:
            yield pending[:_SEGMENT_FRAMES]
            pending = pending[_SEGMENT_FRAMES:]
    if pending is not None:
        yield pending
