"""The one audio loader: any format that libsndfile reads, as blocks of 16 kHz mono."""

import math
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any, BinaryIO

import numpy as np
import soundfile
import soxr

from pyparaling.base.arrays import Floats
from pyparaling.base.errors import InputError

SAMPLE_RATE = 16000
BLOCK_SECONDS = 20
MAX_OVERSHOOT_SECONDS = 0.5  # how far a segment may run past its audio, as in Kaldi's extract-segments
MIN_RATE, MAX_RATE = 1000, 768_000
_SUFFIXES = (
    ".wav .wave .flac .sph .nist .wv1 .wv2 .aif .aiff .aifc .au .snd .caf .w64 .rf64 .bwf "
    ".mp3 .mp2 .mpga .ogg .oga .opus .spx .m4a .m4b .aac .amr .awb .3ga .wma .weba .mka .ac3 .eac3 .wv .ape .tta .shn "
    ".mp4 .m4v .mov .3gp .3g2 .webm .mkv .avi .wmv .asf .flv .ogv .mpg .mpeg .mts .m2ts"
)
AUDIO_SUFFIXES = frozenset(_SUFFIXES.split())
# Programs that write a WAV into a pipe cannot know its length, and put 0 or a number from here upward.
_PLACEHOLDER_BYTES = 0x7FFF0000
_SHORT_DATA_CHUNK = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_EMPTY_DATA_CHUNK = re.compile(r"^data : 0\b", re.MULTILINE)


class AudioError(InputError):
    """One clip cannot be read; the others may be fine."""


@dataclass(frozen=True, slots=True)
class Audio:
    """A stretch of a file, or of a shell command's output."""

    source: str
    start: float = 0.0
    end: float | None = None
    channel: int | None = None
    is_command: bool = False


@dataclass(frozen=True, slots=True)
class AudioInfo:
    rate: int
    channels: int
    samples: int  # of the whole recording
    seconds: float  # of the stretch
    plain_wav: bool  # mono, 16 bits


def probe(audio: Audio) -> AudioInfo:
    with _opened(audio) as sound:
        first, last = _span(audio, sound)
        plain = (sound.format, sound.subtype, sound.channels) == ("WAV", "PCM_16", 1)
        return AudioInfo(sound.samplerate, sound.channels, sound.frames, (last - first) / sound.samplerate, plain)


def read_blocks(audio: Audio) -> Iterator[Floats]:
    with _opened(audio) as sound:
        yield from resampled(_mono_blocks(audio, sound), sound.samplerate)


def read_blocks_from(stream: BinaryIO, name: str, channel: int | None = None) -> Iterator[Floats]:
    """Decode an open binary file from its current position. Messages call it `name`."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "audio")
        with open(path, "wb") as copy:
            shutil.copyfileobj(stream, copy)
        try:
            yield from read_blocks(Audio(path, channel=channel))
        except AudioError as error:
            raise AudioError(str(error).replace(path, name)) from error


def read_samples(audio: Audio) -> Floats:
    return np.concatenate(list(read_blocks(audio)))


def resampled(blocks: Iterable[Floats], rate: float) -> Iterator[Floats]:
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    stream = soxr.ResampleStream(rate, SAMPLE_RATE, 1, dtype="float32")
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


def _mono_blocks(audio: Audio, sound: Any) -> Iterator[Floats]:
    position, last = _span(audio, sound)
    if position:
        sound.seek(position)
    while position < last:
        block = sound.read(min(BLOCK_SECONDS * sound.samplerate, last - position), "float32", always_2d=True)
        if not len(block):
            if sound.format == "MP3" and position:  # without an index, its length is only an estimate
                return
            raise AudioError(f"{audio.source}: truncated at {position / sound.samplerate:.2f} s")
        if not np.isfinite(block).all():
            raise AudioError(f"{audio.source}: holds NaN or infinite samples")
        position += len(block)
        if sound.channels == 1:
            yield block[:, 0]
        else:
            yield block.mean(axis=1) if audio.channel is None else block[:, audio.channel]


def _span(audio: Audio, sound: Any) -> tuple[int, int]:
    rate, total = sound.samplerate, sound.frames
    if not total:
        raise AudioError(f"{audio.source}: holds no samples")
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"{audio.source}: its rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")
    if audio.channel is not None and sound.channels > 1 and audio.channel >= sound.channels:
        raise AudioError(f"{audio.source}: has no channel {audio.channel} (they are 0 to {sound.channels - 1})")
    first = round(audio.start * rate)
    last = total if audio.end is None else round(audio.end * rate)
    if first >= total or last > total + math.ceil(MAX_OVERSHOOT_SECONDS * rate):
        raise AudioError(
            f"{audio.source}: the segment from {audio.start:g} to {last / rate:g} s "
            f"runs past the audio, which ends at {total / rate:g} s"
        )
    return first, min(max(last, first + 1), total)


@contextmanager
def _opened(audio: Audio) -> Iterator[Any]:
    output = _command_output(audio.source) if audio.is_command else None
    path = output.name if output else audio.source
    try:
        size = os.path.getsize(path)
        if not size:
            raise AudioError(f"{audio.source}: is empty")
        with soundfile.SoundFile(os.fsencode(path)) as sound:
            log = sound.extra_info
            short = _SHORT_DATA_CHUNK.search(log)
            if short and int(short[2]) + 1 < int(short[1]) < _PLACEHOLDER_BYTES:
                raise AudioError(f"{audio.source}: truncated ({short[2]} of {short[1]} bytes of sound)")
            if sound.frames or not _EMPTY_DATA_CHUNK.search(log):
                yield sound
                return
        with _with_open_length(path) as mended, soundfile.SoundFile(mended.name) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        cause = error.error_string.strip().rstrip(".")
        raise AudioError(f"{audio.source}: damaged, or not WAV, FLAC, Ogg, MP3 or SPHERE ({cause})") from error
    except OSError as error:
        raise AudioError(f"{audio.source}: {error.strerror}") from error


def _with_open_length(path: str) -> IO[bytes]:
    """libsndfile reads to the end of a WAV whose stated length is too large, but not of one whose is zero."""
    copy = tempfile.NamedTemporaryFile(suffix=".wav")  # noqa: SIM115
    with open(path, "rb") as original:
        copy.write(original.read(4096).replace(b"data\0\0\0\0", b"data\xff\xff\xff\xff", 1))
        copy.writelines(iter(lambda: original.read(1 << 20), b""))
    copy.flush()
    return copy


@lru_cache(maxsize=16)  # segments of one recording follow each other, and share one run
def _command_output(command: str) -> IO[bytes]:
    output = tempfile.NamedTemporaryFile()  # noqa: SIM115
    shell = ["bash", "-o", "pipefail", "-c", command]
    run = subprocess.run(shell, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, check=False)
    if run.returncode:
        said = " ".join(run.stderr.decode(errors="replace").split())[-300:]
        raise AudioError(f"the command `{command}` failed with status {run.returncode}: {said}")
    return output
