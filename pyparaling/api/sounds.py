"""From the paths, arrays, bytes and open files that the Python interface takes to 16 kHz signals."""

import io
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyparaling.audio.checks import MAX_RATE, MIN_RATE, averaged_channels, check_length, checked_floats
from pyparaling.audio.loader import read_blocks, read_blocks_from, resampled
from pyparaling.audio.types import BLOCK_SECONDS, Audio
from pyparaling.embed.extractor import Signal
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError

Sound = str | os.PathLike[str] | bytes | IO[bytes] | ArrayLike | Mapping[str, Any]
_BYTES = (bytes, bytearray, memoryview)
_AUDIO_KEYS = {"array", "bytes", "path"}
_MAX_CHANNELS = 64
_LIVE_CHECK_SECONDS = 1  # a live source may never end, so its channels are compared from then on


def signals_of_sounds(sounds: Iterable[Sound], rate: int | None, max_seconds: float = math.inf) -> Iterator[Signal]:
    """A signal for each item of a list. Files are read only when their signals are."""
    is_one_waveform = isinstance(sounds, np.ndarray) and sounds.ndim == 1 and sounds.dtype.kind in "fiu"
    if isinstance(sounds, str | os.PathLike):
        raise InputError(f"{sounds}: is one path, where a list is needed; put it in brackets")
    if is_one_waveform or isinstance(sounds, _BYTES) or hasattr(sounds, "read") or is_audio_value(sounds):
        raise InputError("this is one recording, where a list is needed; put it in brackets")
    count = 0
    for count, sound in enumerate(sounds, 1):
        yield signal_of_sound(sound, rate, f"item {count - 1} of the list", max_seconds)
    if not count:
        raise InputError("the list of recordings is empty")


def signal_of_sound(sound: Any, rate: int | None, name: str = "the audio", max_seconds: float = math.inf) -> Signal:
    """Messages call bytes and nameless open files `name`."""
    sound, rate = unpacked(sound, rate)
    if isinstance(sound, str | os.PathLike):
        return read_blocks(Audio(os.fspath(sound)), max_seconds)
    if isinstance(sound, _BYTES):
        return read_blocks_from(io.BytesIO(sound), name, max_seconds)
    if hasattr(sound, "read"):
        return read_blocks_from(sound, _name_of_file(sound, name), max_seconds)
    rate, samples = checked_rate(rate), np.asarray(sound)
    if not samples.size or samples.ndim not in (1, 2) or (samples.ndim == 2 and min(samples.shape) > _MAX_CHANNELS):
        raise InputError(f"an array of shape {samples.shape} is not a waveform; give samples, or samples × channels")
    samples, step = _frames(samples, int(np.argmin(samples.shape))), int(BLOCK_SECONDS * rate)
    check_length(len(samples) / rate, max_seconds, name)
    blocks = (samples[first : first + step].astype(np.float32) for first in range(0, len(samples), step))
    return resampled(averaged_channels(checked_floats(blocks, name), name), rate)


def is_audio_value(sound: Any) -> bool:
    """Whether it is a cell of a Hugging Face audio column: a dictionary, or from `datasets` 4 on a decoder."""
    return hasattr(sound, "get_all_samples") or (isinstance(sound, Mapping) and not _AUDIO_KEYS.isdisjoint(sound))


def unpacked(sound: Any, rate: int | None) -> tuple[Any, int | None]:
    """An audio value as its array and its own sample rate, or as its bytes or its path. Other sounds stay."""
    if not is_audio_value(sound):
        return sound, rate
    if not isinstance(sound, Mapping):
        decoded = sound.get_all_samples()
        return decoded.data, decoded.sample_rate
    if sound.get("array") is not None:
        return sound["array"], sound.get("sampling_rate", rate)
    return sound.get("bytes") or sound.get("path"), rate


@contextmanager
def rereadable(sound: Any, rate: int | None, max_seconds: float) -> Iterator[Callable[[], Signal]]:
    """Yield a function that gives the signal anew at each call. An open file is copied, for it may be a pipe."""
    if not hasattr(sound, "read"):
        yield lambda: signal_of_sound(sound, rate, max_seconds=max_seconds)
        return
    name = _name_of_file(sound, "the audio")
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(sound, copy)

        def from_start() -> Signal:
            copy.seek(0)
            return read_blocks_from(copy, name, max_seconds)

        yield from_start


def mono_chunks(chunks: Iterable[ArrayLike], rate: int) -> Iterator[Floats]:
    """Copies of the chunks of a live source, which may reuse its buffer."""
    name = "the stream"
    return averaged_channels(checked_floats(_chunk_frames(chunks), name), name, _LIVE_CHECK_SECONDS * rate)


def _chunk_frames(chunks: Iterable[ArrayLike]) -> Iterator[Floats]:
    layout: tuple[int, int] | None = None  # the axis and the count of the channels
    for chunk in chunks:
        if isinstance(chunk, _BYTES):
            raise InputError("a chunk must be an array; for 16-bit PCM bytes, give numpy.frombuffer(chunk, 'int16')")
        samples = np.asarray(chunk)
        if samples.ndim not in (1, 2):
            raise InputError(f"a chunk has shape {samples.shape}; give a sequence of arrays of samples × channels")
        if not samples.size:
            continue
        if samples.ndim == 2:
            # A short chunk may have fewer samples than channels, so the first one fixes the axis for all.
            axis = 0 if samples.shape[1] > _MAX_CHANNELS else 1
            layout = layout or (axis, samples.shape[axis])
            if samples.shape[layout[0]] != layout[1] or layout[1] > _MAX_CHANNELS:
                raise InputError(f"a chunk has shape {samples.shape}; give samples × channels, with the same channels")
        yield _frames(samples, layout[0] if layout else 0).astype(np.float32)


def checked_rate(rate: Any) -> int:
    if not isinstance(rate, Real) or not MIN_RATE <= float(rate) <= MAX_RATE:
        raise InputError(f"an array needs its sample_rate, from {MIN_RATE} to {MAX_RATE} Hz, not {rate!r}")
    return rate  # type: ignore[return-value]


def _name_of_file(stream: Any, default: str) -> str:
    name = getattr(stream, "name", None)
    name = name if isinstance(name, str) else default
    if isinstance(stream, io.TextIOBase) or getattr(stream, "closed", False):
        raise InputError(f"{name}: is closed, or open as text; open it with the mode 'rb'")
    return name


def _frames(samples: NDArray[Any], channel_axis: int) -> NDArray[Any]:
    """Floats of shape (samples, channels)."""
    if samples.dtype in (np.int16, np.int32):
        samples = samples / np.float32(-np.iinfo(samples.dtype).min)
    if samples.dtype.kind != "f" or not np.isfinite(samples).all():
        raise InputError(f"samples must be finite floats, int16 or int32; these {samples.dtype} values are not")
    return np.moveaxis(samples, channel_axis, 1) if samples.ndim == 2 else samples[:, None]
