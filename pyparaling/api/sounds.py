"""The one door for audio from Python: paths, bytes, open files, arrays and audio values."""

import inspect
import io
import math
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from numbers import Real
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyparaling.audio.checks import MAX_RATE, MIN_RATE, averaged_channels, check_length, checked_floats
from pyparaling.audio.loader import read_blocks, read_blocks_from, resampled
from pyparaling.audio.types import BLOCK_SECONDS, Audio
from pyparaling.embed.extractor import Signal
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError

Sound = str | os.PathLike[str] | bytes | IO[bytes] | ArrayLike | tuple[Any, Any] | Mapping[str, Any]
RATE_KEYS = ("sampling_rate", "sample_rate")
AUDIO_KEYS = {"array", "bytes", "path"}
MAX_CHANNELS = 64
_BYTES = (bytes, bytearray, memoryview)
_SOUNDS = "pass a path, a file's bytes, an open binary file, or an array of samples or of samples × channels"
_LIVE_CHECK_SECONDS = 1  # a live source may never end, so its channels are compared from then on


class Waveform(NamedTuple):
    frames: NDArray[Any]  # samples × channels: floats, int16 or int32
    rate: int


def signals_of_sounds(sounds: Iterable[Sound], rate: int | None, max_seconds: float = math.inf) -> Iterator[Signal]:
    """A signal for each item of a list. Files are read only when their signals are."""
    if isinstance(sounds, str | os.PathLike):
        raise InputError(f"{sounds}: is one path, where a list is needed; put it in brackets")
    if is_one_sound(sounds):
        raise InputError("this is one recording, where a list is needed; put it in brackets")
    if hasattr(sounds, "columns") or hasattr(sounds, "column_names") or isinstance(sounds, Mapping):
        raise InputError("this is a table, where a list is needed; pass its column of audio, or call predict_table")
    if not isinstance(sounds, Iterable) and not hasattr(sounds, "__getitem__"):
        raise InputError(f"{type(sounds).__name__} is not a list of recordings; for each item of a list, {_SOUNDS}")
    count, lock = 0, threading.Lock()  # one open file may stand in the list twice
    for count, sound in enumerate(sounds.to_pylist() if hasattr(sounds, "to_pylist") else sounds, 1):
        yield signal_of_sound(sound, rate, f"item {count - 1} of the list", max_seconds, lock)
    if not count:
        raise InputError("the list of recordings is empty")


def signal_of_sound(
    sound: Any, rate: int | None, name: str = "the audio", max_seconds: float = math.inf, lock: Any = None
) -> Signal:
    """Messages call arrays, bytes and nameless open files `name`."""
    found = unpacked(sound, rate, name)
    if isinstance(found, str):
        return read_blocks(Audio(found), max_seconds)
    if not isinstance(found, Waveform):
        return read_blocks_from(found, _name_of_file(found, name), max_seconds, lock)
    frames, step = found.frames, int(BLOCK_SECONDS * found.rate)
    if not frames.size:
        raise InputError(f"{name}: holds no samples")
    check_length(len(frames) / found.rate, max_seconds, name)
    blocks = (_floats(frames[first : first + step]) for first in range(0, len(frames), step))
    return resampled(averaged_channels(checked_floats(blocks, name), name), found.rate)


def unpacked(sound: Any, rate: int | None, name: str) -> str | IO[bytes] | Waveform:
    """Any sound as a path, an open file or a waveform. A sample rate that comes with the sound overrules `rate`."""
    if hasattr(sound, "get_all_samples"):
        decoded = sound.get_all_samples()
        sound, rate = decoded.data, decoded.sample_rate
    elif _is_audio_value(sound):
        rate = next((sound[key] for key in RATE_KEYS if sound.get(key)), rate)
        sound = (sound.get("bytes") or sound.get("path")) if sound.get("array") is None else sound["array"]
    elif _is_pair(sound):
        rate, sound = sound if isinstance(sound[0], Real) else sound[::-1]
    if isinstance(sound, str | os.PathLike):
        return os.fsdecode(sound)
    if isinstance(sound, _BYTES):
        return io.BytesIO(sound)
    if hasattr(sound, "read"):
        if inspect.iscoroutinefunction(sound.read):
            raise InputError(f"{name}: is read asynchronously; pass its bytes, from `await upload.read()`")
        if isinstance(sound, io.TextIOBase) or getattr(sound, "closed", False):
            raise InputError(f"{_name_of_file(sound, name)}: is closed, or open as text; open it with the mode 'rb'")
        if not isinstance(sound.read(0), bytes):
            raise InputError(f"{name}: a {type(sound).__name__} gives no bytes; {_SOUNDS}")
        return sound  # type: ignore[no-any-return]
    samples = _array(sound, name)
    if samples.ndim == 2 and min(samples.shape) > MAX_CHANNELS:
        raise InputError(f"{name}: an array of shape {samples.shape} is not a waveform; {_SOUNDS}")
    frames = samples[:, None] if samples.ndim == 1 else samples if len(samples) > samples.shape[1] else samples.T
    return Waveform(frames if frames.size else np.zeros((0, 1)), checked_rate(rate))


def is_packed_sound(sound: Any) -> bool:
    """Whether it holds audio and can be nothing else, unlike a bare array."""
    is_file = isinstance(sound, _BYTES) or hasattr(sound, "read")
    return is_file or hasattr(sound, "get_all_samples") or _is_audio_value(sound) or _is_pair(sound)


def is_one_sound(sound: Any) -> bool:
    """Whether it holds one recording, and is no list of them. A matrix of over two long rows is such a list."""
    if is_packed_sound(sound):
        return True
    if isinstance(sound, list | tuple):
        return len(sound) > MAX_CHANNELS and all(isinstance(sample, Real) for sample in sound[:MAX_CHANNELS])
    shape, kind = list(getattr(sound, "shape", ())), str(getattr(sound, "dtype", "")).lower()
    has_numbers = "float" in kind or "int" in kind  # as NumPy, PyTorch and Polars call them
    return has_numbers and (len(shape) == 1 or (len(shape) == 2 and (shape[1] <= MAX_CHANNELS or shape[0] == 2)))


def _is_audio_value(sound: Any) -> bool:
    """Whether it is a cell of a Hugging Face audio column. From `datasets` 4 on, that may also be a decoder."""
    return isinstance(sound, Mapping) and not AUDIO_KEYS.isdisjoint(sound)


def _is_pair(sound: Any) -> bool:
    """Whether it is (rate, samples), as from a web form or scipy, or (samples, rate), as from soundfile."""
    if type(sound) not in (tuple, list, Waveform) or len(sound) != 2:
        return False
    rate, samples = sound if isinstance(sound[0], Real) else sound[::-1]
    return isinstance(rate, Real) and (isinstance(samples, list) or getattr(samples, "ndim", 0) > 0)


def _array(sound: Any, name: str) -> NDArray[Any]:
    try:
        samples = np.asarray(sound)
    except (TypeError, ValueError, RuntimeError) as error:  # ragged lists, and tensors on a GPU or with gradients
        raise InputError(f"{name}: is no array ({str(error).splitlines()[0][:120]}); {_SOUNDS}") from error
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
        shape = f" of shape {samples.shape}" * bool(samples.ndim)
        raise InputError(f"{name}: {type(sound).__name__}{shape} is not a waveform; {_SOUNDS}")
    if samples.dtype.kind != "f" and samples.dtype not in (np.int16, np.int32):
        raise InputError(f"{name}: samples must be floats, int16 or int32; these {samples.dtype} values are not")
    return samples


def copy_file(stream: IO[bytes], copy: IO[bytes]) -> None:
    """From its start, unless it is a pipe."""
    with suppress(AttributeError, OSError):
        stream.seek(0)
    shutil.copyfileobj(stream, copy)


@contextmanager
def rereadable(sound: Any, rate: int | None, max_seconds: float) -> Iterator[Callable[[], Signal]]:
    """Yield a function that gives the signal anew at each call. An open file is copied, for it may be a pipe."""
    found = unpacked(sound, rate, "the audio")
    if isinstance(found, str | Waveform):
        yield lambda: signal_of_sound(found, rate, max_seconds=max_seconds)
        return
    with tempfile.TemporaryFile() as copy:
        copy_file(found, copy)
        yield lambda: read_blocks_from(copy, _name_of_file(found, "the audio"), max_seconds)


def mono_chunks(chunks: Iterable[ArrayLike], rate: int) -> Iterator[Floats]:
    """Copies of the chunks of a live source, which may reuse its buffer."""
    name = "the stream"
    return averaged_channels(checked_floats(_chunk_frames(chunks), name), name, _LIVE_CHECK_SECONDS * rate)


def _chunk_frames(chunks: Iterable[ArrayLike]) -> Iterator[Floats]:
    layout: tuple[int, int] | None = None  # the axis and the count of the channels
    if not isinstance(chunks, Iterable) or is_packed_sound(chunks):
        raise InputError("a stream is a sequence of arrays; for a whole recording, call segments or predict_table")
    for chunk in chunks:
        if isinstance(chunk, _BYTES):
            raise InputError("a chunk must be an array; for 16-bit PCM bytes, give numpy.frombuffer(chunk, 'int16')")
        if np.isscalar(chunk):
            raise InputError("a chunk has shape (); give a sequence of arrays of samples × channels")
        samples = _array(chunk, "a chunk")
        if not samples.size:
            continue
        if samples.ndim == 1:
            yield _floats(samples[:, None])
            continue
        # A short chunk may have fewer samples than channels, so the first one fixes the axis for all.
        axis = 0 if samples.shape[1] > MAX_CHANNELS else 1
        layout = layout or (axis, samples.shape[axis])
        if samples.shape[layout[0]] != layout[1] or layout[1] > MAX_CHANNELS:
            raise InputError(f"a chunk has shape {samples.shape}; give samples × channels, with the same channels")
        yield _floats(np.moveaxis(samples, layout[0], 1))


def checked_rate(rate: Any) -> int:
    if not isinstance(rate, Real) or not MIN_RATE <= float(rate) <= MAX_RATE:
        raise InputError(f"an array needs its sample_rate, from {MIN_RATE} to {MAX_RATE} Hz, not {rate!r:.40}")
    return rate  # type: ignore[return-value]


def _name_of_file(stream: Any, default: str) -> str:
    name = getattr(stream, "name", None)
    return name if isinstance(name, str) else default


def _floats(frames: NDArray[Any]) -> Floats:
    full_scale = 1 if frames.dtype.kind == "f" else -np.iinfo(frames.dtype).min
    return np.asarray(frames / full_scale, np.float32, "C")
