"""The choice of a decoder, and the decoding of PCM and FLAC of known length by libsndfile."""

import math
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import soundfile

from pyparaling.audio.checks import warn
from pyparaling.audio.sources import Source, SourceReader
from pyparaling.audio.types import BLOCK_SECONDS, AudioError, Decoder, Layout
from pyparaling.runtime.arrays import Floats

_HEADER_BYTES = 1024
_INTEGER_SUBTYPES = frozenset(["PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", "ULAW", "ALAW"])
_SUBTYPES = _INTEGER_SUBTYPES | {"FLOAT", "DOUBLE"}
_UNKNOWN_SAMPLES = 1 << 62
_MPEG_START = re.compile(rb"ID3|\xff[\xe0-\xff]")
_MPEG_FORMAT_TAGS = (b"\x50\0", b"\x55\0")  # in a WAV's fmt chunk
# By a container's mark: the place of its first chunk, the layout of a chunk's name and size, and their alignment.
_CONTAINERS = {
    b"RIFF": (12, "<4sI", 2),
    b"RF64": (12, "<4sI", 2),
    b"RIFX": (12, ">4sI", 2),
    b"FORM": (12, ">4sI", 2),
    b"caff": (8, ">4sq", 1),
    b"riff": (40, "<4s12xq", 8),  # Wave64
}
_MAX_CHUNKS = 10_000
_CHUNK_NAME = re.compile(rb"\0{0,7}(?=[ -~]{4})")  # perhaps after padding
_TAG = re.compile(rb"\0?(ID3|id3 |TAG|APETAGEX|LIST)")  # appended as it is, or cut short
_SPHERE_SAMPLES = re.compile(rb"NIST_1A\n.*?\nsample_count -i (\d+)", re.DOTALL)
# A program that writes into a pipe cannot know the length, and states 0 or a number from here upward.
_PLACEHOLDER_BYTES = 0x7F000000


@contextmanager
def opened_decoder(
    source: Source, max_seconds: float = math.inf, listed_seconds: float | None = None
) -> Iterator[Decoder]:
    """A decoder that must read all audio to find its length refuses it after `max_seconds`."""
    if not source.size:
        raise AudioError(f"{source.name}: is empty")
    header = source.read(0, _HEADER_BYTES)
    end, truncated = _stated_end(source, header), f"{source.name}: truncated (it is shorter than its header says)"
    # Both libraries would read what there is of a truncated file. Writers may leave out the padding of the last chunk.
    if end and end > source.size + (7 if header.startswith(b"riff") else 1):
        raise AudioError(truncated)
    # The source cannot be read once libsndfile has it, since they may share a position in the file.
    unread = _unread_bytes(source, end, header[:4]) if end else 0
    file = None if _is_mpeg(header) else _sound_file(source)
    with nullcontext() if file is None else file:
        sphere = _SPHERE_SAMPLES.match(header)
        # Some corpora in NIST's format count the samples of all channels together.
        if sphere and file is not None and file.frames < int(sphere[1]) != file.frames * file.channels:
            raise AudioError(truncated)
        if file is not None and file.subtype in _SUBTYPES and 0 < file.frames < _UNKNOWN_SAMPLES:
            decoder: Decoder = PcmDecoder(file, source)
        else:
            from pyparaling.audio.ffmpeg import FFmpegDecoder  # PyAV takes time to import

            decoder = FFmpegDecoder(source, max_seconds, listed_seconds)
        if unread > decoder.layout.rate:  # more than padding: a recorder has crashed, or files were joined
            _warn_of_unread(source.name, decoder.layout)
        yield decoder


class PcmDecoder:
    def __init__(self, file: Any, source: Source) -> None:
        self._file, self._source, self._name = file, source, source.name
        channels, subtype = file.channels, file.subtype
        plain_wav = (file.format, subtype, channels) == ("WAV", "PCM_16", 1)
        is_integer, codec = subtype in _INTEGER_SUBTYPES, "FLAC" if file.format == "FLAC" else subtype
        self.layout = Layout(file.samplerate, channels, file.frames, plain_wav, is_integer=is_integer, codec=codec)

    def blocks(self, first: int, last: int) -> Iterator[Floats]:
        position, rate = first, self.layout.rate
        dtype = "int16" if self._file.subtype == "PCM_16" else "float32"  # libsndfile converts in small, slow steps
        try:
            if position:
                self._file.seek(position)
            while position < last:
                block = self._file.read(min(BLOCK_SECONDS * rate, last - position), dtype, always_2d=True)
                if not len(block):
                    raise AudioError(f"{self._name}: truncated at {position / rate:.2f} s")
                position += len(block)
                yield block if dtype == "float32" else block * np.float32(1 / 32768)
        except soundfile.LibsndfileError as error:
            cause = error.error_string.strip().rstrip(".")
            raise AudioError(f"{self._name}: truncated or damaged ({cause})") from error
        # FLAC states no size in bytes, but the position that libsndfile shares with the source shows what is left.
        is_whole_flac = last == self.layout.samples and self.layout.codec == "FLAC" and self._source.is_whole_file
        if is_whole_flac and self._source.size - os.lseek(self._source.file.fileno(), 0, os.SEEK_CUR) > _HEADER_BYTES:
            _warn_of_unread(self._name, self.layout)


def _warn_of_unread(name: str, layout: Layout) -> None:
    message = (
        f"goes on after the {layout.samples / layout.rate:.2f} s that its header states, which are all that is read; "
        "if the rest is audio, repair the file with `sox --ignore-length`, or join files with sox"
    )
    warn("unread", name, message)


def _sound_file(source: Source) -> Any:
    """None if libsndfile cannot open it."""
    try:
        if not source.is_whole_file:
            return soundfile.SoundFile(SourceReader(source))
        source.file.seek(0)
        return soundfile.SoundFile(os.dup(source.file.fileno()))  # libsndfile closes it, even when it fails
    except soundfile.LibsndfileError:
        return None


def _unread_bytes(source: Source, end: int, mark: bytes) -> int:
    """How much of a file lies after the `end` of its samples, and after any whole chunks, tag or padding."""
    layout = _CONTAINERS[mark][1] if mark in _CONTAINERS else "<4sI"
    for _ in range(_MAX_CHUNKS):
        padding = _CHUNK_NAME.match(source.read(end, 11))
        head = source.read(end + padding.end(), struct.calcsize(layout)) if padding else b""
        if not padding or len(head) < struct.calcsize(layout):
            break
        name, size = struct.unpack(layout, head)
        size += padding.end() + len(head) * (mark != b"riff")
        if name == mark or not 0 < size <= source.size - end:
            break
        end += size
    start, tail = (source.read(place, _HEADER_BYTES) for place in (end, max(end, source.size - _HEADER_BYTES)))
    return 0 if _TAG.match(start) or not any(start + tail) else source.size - end


def _stated_end(source: Source, header: bytes) -> int | None:
    """The byte at which the samples end, if the header states it."""
    mark = header[:4]
    if mark in (b".snd", b"dns.") and len(header) >= 12:
        start, size = struct.unpack_from(">2I" if mark == b".snd" else "<2I", header, 4)
        return int(start + size) if size < _PLACEHOLDER_BYTES else None
    position, layout, alignment = _CONTAINERS.get(mark, (source.size, "4sI", 1))
    unknown = _UNKNOWN_SAMPLES if mark in (b"RF64", b"caff") else _PLACEHOLDER_BYTES
    for _ in range(_MAX_CHUNKS):
        if len(head := source.read(position, struct.calcsize(layout))) < struct.calcsize(layout):
            break
        name, size = struct.unpack(layout, head)
        position += len(head) * (mark != b"riff")  # Wave64 counts it in the size
        if name == b"data" and mark == b"RF64":
            size = int.from_bytes(header[28:36], "little")
        if name in (b"data", b"SSND"):
            # Writers count the header in, or double the size. The size of the container shows that nothing is missing.
            whole = (source.size, source.size - 8)
            is_whole = mark in (b"RIFF", b"RIFX", b"FORM") and struct.unpack_from(layout, header)[1] in whole
            is_wrong = (is_whole and position + size > source.size) or (mark == b"RIFF" and size in whole)
            return int(position + size) if 0 < size < unknown and not is_wrong else None
        position += max(size + -size % alignment, 0)
    return None


def _is_mpeg(header: bytes) -> bool:
    """libsndfile's MPEG decoder prints to standard error as soon as it opens a file, so it must never see one."""
    if header.startswith(b"RIFF"):
        return header.partition(b"fmt ")[2][4:6] in _MPEG_FORMAT_TAGS
    return bool(_MPEG_START.match(header))
