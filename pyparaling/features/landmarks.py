"""A fingerprint that tells a recording from every other, even from a second take of the same sentence.

A landmark is a hash of three nearby peaks of the spectrogram: their frequencies, and the times between them (after
Wang 2003). Many landmarks survive a codec, resampling, a change of gain, trimming and padding.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import scipy.fft
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pyparaling.runtime.arrays import Floats, Ints, compiled

Landmarks = NDArray[np.uint32]  # sorted, without repeats
NO_LANDMARKS: Landmarks = np.zeros(0, np.uint32)
MOST_LANDMARKS = 256  # of one clip
_WINDOW, _HOP = 1024, 192
_HANN = np.hanning(_WINDOW).astype(np.float32)
_LOWEST_BIN, _HIGHEST_BIN = 12, 220  # about the telephone band
_PEAK_BINS, _PEAK_FRAMES = 6, 4  # a peak is the highest point this far to each side
_WEAKEST = 1e-4  # of the highest peak's power
_NEAREST, _FARTHEST = 3, 33  # frames from the first peak to the other two
_PARTNERS = 3
# Different takes share up to a twentieth of their landmarks, and a copy in a lossy format more than a tenth.
_FEWEST_SHARED, _LEAST_SHARE = 6, 0.08
_MOST_OWNERS = 10  # a landmark that more clips have, as from a hum or a beep, tells nothing


def find_landmarks(blocks: Iterable[Floats]) -> Landmarks:
    """Of a 16 kHz waveform in blocks. Long audio keeps its smallest hashes, which its copies keep too."""
    found = NO_LANDMARKS
    for block in blocks:
        if len(block) >= _WINDOW:
            spectrum = scipy.fft.rfft(sliding_window_view(block, _WINDOW)[::_HOP] * _HANN)
            found = np.union1d(found, _hashes(_peaks(spectrum[:, _LOWEST_BIN:_HIGHEST_BIN])))[:MOST_LANDMARKS]
    return found


def pairs_of_same_sound(clips: Sequence[Landmarks]) -> Ints:
    """Pairs × 2 of the positions of clips that hold the same sound, with the lower position first."""
    sizes = np.array([len(landmarks) for landmarks in clips])
    if not sizes.any():
        return np.zeros((0, 2), np.int64)
    _, columns, owners = np.unique(np.concatenate(clips), return_inverse=True, return_counts=True)
    telling = ((owners > 1) & (owners <= _MOST_OWNERS))[columns]
    rows = np.repeat(np.arange(len(clips)), sizes)[telling]
    members = scipy.sparse.csr_array((np.ones_like(rows), (rows, columns[telling])), (len(clips), len(owners)))
    shared = scipy.sparse.triu(members @ members.T, 1, format="coo")
    pairs = np.stack([shared.row, shared.col], axis=1, dtype=np.int64)
    return np.asarray(pairs[shared.data >= np.maximum(_FEWEST_SHARED, _LEAST_SHARE * sizes[pairs].min(axis=1))])


@compiled
def _peaks(spectrum: NDArray[np.complex64]) -> Floats:
    """Rows of a time in frames, a bin and a power."""
    power = spectrum.real**2 + spectrum.imag**2
    peaks, weakest = [], power.max() * _WEAKEST
    for frame in range(1, len(power) - 1):
        for band in range(1, power.shape[1] - 1):
            before, height, after = power[frame - 1, band], power[frame, band], power[frame + 1, band]
            if height <= max(weakest, before, after, power[frame, band - 1], power[frame, band + 1]):
                continue
            frames = slice(max(frame - _PEAK_FRAMES, 0), frame + _PEAK_FRAMES + 1)
            if height == power[frames, max(band - _PEAK_BINS, 0) : band + _PEAK_BINS + 1].max():
                # The top of a parabola, so that the time does not depend on where the frames begin.
                shift = (after - before) / (2 * (2 * height - before - after))
                peaks.append((frame + shift, float(band), float(height)))
    return np.array(peaks) if peaks else np.zeros((0, 3))


@compiled
def _hashes(peaks: Floats) -> Landmarks:
    """Each peak goes with every two of the strongest peaks that follow it closely."""
    hashes = []
    for time, band, _ in peaks:
        delays = peaks[:, 0] - time
        following = np.flatnonzero((delays > _NEAREST) & (delays < _FARTHEST))
        partners = following[np.argsort(-peaks[following, 2])[:_PARTNERS]]
        codes = np.sort(peaks[partners, 1].astype(np.int64) * 64 + delays[partners].astype(np.int64))
        for second in range(len(codes)):
            for first in range(second):
                code = (int(band) << 28) + (codes[first] << 14) + codes[second]
                hashes.append((code * 0x5851F42D4C957F2D >> 32) & 0xFFFFFFFF)  # multiplicative hashing
    return np.array(hashes, np.uint32)
