"""The checks and the warnings that all decoders share."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from pyparaling.audio.types import AudioError
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import log

MIN_RATE, MAX_RATE = 1000, 768_000
EXTRACT_TRACK = "to use track N, extract it with `ffmpeg -i FILE -map 0:a:N track.wav`"
_WARNINGS_OF_A_KIND = 5
_MAX_PEAK = 16  # 24 dB above full scale, which leaves room for float recorders and lossy codecs
_CANCELLED_SHARE = 0.25  # the sum of unrelated channels has all their energy, and that of equal ones has more
_SILENT_POWER = 1e-6  # a pause may hold nothing but a hum of opposite signs
_warned: dict[str, set[str]] = defaultdict(set)


def warn(kind: str, name: str, message: str) -> None:
    """Warn once for each file, and for only a few files of each kind."""
    names = _warned[kind]
    if name not in names and len(names) < _WARNINGS_OF_A_KIND:
        names.add(name)
        is_last = len(names) == _WARNINGS_OF_A_KIND
        log.warning("%s: %s%s", name, message, " (further files like this are not named)" if is_last else "")


def reset_warnings() -> None:
    _warned.clear()


def check_rate(rate: int, name: str) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"{name}: its rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")


def check_length(seconds: float, max_seconds: float, name: str) -> None:
    if seconds > max_seconds:
        raise AudioError(f"{name}: is longer than the limit of {max_seconds:g} s (max_duration); give a shorter part")


def checked_floats(blocks: Iterable[Floats], name: str) -> Iterator[Floats]:
    """Pass blocks on, refusing samples that are not finite, or far beyond full scale."""
    for block in blocks:
        peak = np.abs(block).max(initial=0)
        if not np.isfinite(peak):
            raise AudioError(f"{name}: holds NaN or infinite samples")
        if peak > _MAX_PEAK:
            raise AudioError(
                f"{name}: its samples reach {peak:.0f}, but full scale is 1; "
                "divide them by 32768 if they were 16-bit integers"
            )
        yield block


def averaged_channels(blocks: Iterable[Floats], name: str, check_from: float = math.inf) -> Iterator[Floats]:
    """From blocks of shape (samples, channels) to (samples,).

    Channels that cancel each other are refused at the end, and also at any time after `check_from` samples.
    """
    energy = energy_of_sum = 0.0
    count, cancels = 0, False
    for block in blocks:
        mono = block.mean(axis=1)
        energy += float(np.einsum("ij,ij->", block, block))
        energy_of_sum += float(np.einsum("i,i->", mono, mono)) * block.shape[1] ** 2
        count += len(block)
        cancels = energy > _SILENT_POWER * count * block.shape[1] and energy_of_sum < _CANCELLED_SHARE * energy
        if cancels and count >= check_from:
            break
        yield mono
    if cancels:
        raise AudioError(
            f"{name}: its channels cancel when averaged, as if one were inverted; "
            "choose one with --channel 0, or give only one"
        )
