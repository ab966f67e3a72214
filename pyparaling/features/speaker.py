"""The front end of Kaldi's x-vector recipe: a sliding mean removed, then unvoiced frames dropped."""

from collections.abc import Iterable, Iterator

import numpy as np

from pyparaling.base.arrays import Bools, Floats
from pyparaling.features.spectra import FrontEnd

FRONT_ENDS = {
    "mfcc": FrontEnd("mfcc", filters=30, cepstra=30, high_hz=7600.0),
    "fbank": FrontEnd("fbank", filters=40, high_hz=7600.0),
    "spectrogram": FrontEnd("spectrogram"),
}
_MEAN_WINDOW = 300
_VAD_REACH, _VAD_SHARE = 2, 0.12
_PIECE_FRAMES = 10_000  # Kaldi's longest chunk at extraction


def voiced(log_energy: Floats) -> Bools:
    loud = np.concatenate([[0], np.cumsum(log_energy > 5.5 + 0.5 * log_energy.mean())])
    frames = np.arange(len(log_energy))
    first, last = np.maximum(frames - _VAD_REACH, 0), np.minimum(frames + _VAD_REACH + 1, len(frames))
    return np.asarray(loud[last] - loud[first] >= _VAD_SHARE * (last - first))


def without_sliding_mean(frames: Floats) -> Floats:
    width = min(_MEAN_WINDOW, len(frames))
    first = (np.arange(len(frames)) - _MEAN_WINDOW // 2).clip(0, len(frames) - width)
    sums = np.concatenate([np.zeros((1, frames.shape[1])), np.cumsum(frames, axis=0, dtype=np.float64)])
    return np.asarray(frames - (sums[first + width] - sums[first]) / width, np.float32)


def speaker_features(front_end: FrontEnd, signal: Iterable[Floats]) -> Iterator[Floats]:
    """A piece for each 100 to 200 s. A clip with no voiced frame keeps them all, so that it has a vector."""
    heard = False
    for frames in _pieces(front_end.stream(signal)):
        normalised, keep = without_sliding_mean(frames), voiced(frames[:, 0])
        if keep.any():
            heard = True
            yield normalised[keep]
    if not heard:
        yield normalised


def _pieces(blocks: Iterable[Floats]) -> Iterator[Floats]:
    pending = None
    for block in blocks:
        pending = block if pending is None else np.concatenate([pending, block])
        while len(pending) >= 2 * _PIECE_FRAMES:
            yield pending[:_PIECE_FRAMES]
            pending = pending[_PIECE_FRAMES:]
    if pending is not None:
        yield pending
