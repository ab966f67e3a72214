"""The choice of a decoder, and the decoding of PCM and FLAC of known length by libsndfile."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import soundfile

from pyparaling.audio.sources import Source, SourceReader
from pyparaling.audio.types import BLOCK_SECONDS, AudioError, Decoder, Layout, warn
from pyparaling.runtime.arrays import Floats

_HEADER_BYTES = 1024
_MAX_CAF_CHUNKS = 100
_INTEGER_SUBTYPES = frozenset(["PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", "ULAW", "ALAW"])
_SUBTYPES = _INTEGER_SUBTYPES | {"FLOAT", "DOUBLE"}
_UNKNOWN_SAMPLES = 1 << 62
_MPEG_START = re.compile(rb"ID3|\xff[\xe0-\xff]")
_MPEG_FORMAT_TAGS = (b"\x50\0", b"\x55\0")  # in a WAV's fmt chunk
# libsndfile reads what there is of a truncated file, and says so only in its log.
_SHORT_DATA = re.compile(r"^\s*(?:data|SSND|Data Size|riff)\s*: (?P<stated>\d+) \(should be (?P<found>\d+)\)", re.M)
_SHORT_RF64 = re.compile(r"frame count (?P<found>\d+) does not match value from 'ds64' chunk of (?P<stated>\d+)")
_SPHERE_SAMPLES = re.compile(rb"NIST_1A\n.*?\nsample_count -i (\d+)", re.DOTALL)
_NO_CHUNK_AFTER_DATA = re.compile(r"\ndata : \d+\n\*\*\* Unknown chunk marker \(\w+\) at position (\d+)")
# A program that writes into a pipe cannot know the length, and states 0 or a number from here upward.
_PLACEHOLDER_BYTES = 0x7F000000


@contextmanager
def opened_decoder(source: Source, max_seconds: float = math.inf) -> Iterator[Decoder]:
    """A decoder that must read all audio to find its length refuses it after `max_seconds`."""
    if not source.size:
        raise AudioError(f"{source.name}: is empty")
    if pcm := open_pcm(source):
        with closing(pcm):
            yield pcm
    else:
        from pyparaling.audio.ffmpeg import FFmpegDecoder  # PyAV takes time to import

        yield FFmpegDecoder(source, max_seconds)


class PcmDecoder:
    def __init__(self, file: Any, subtype: str, name: str) -> None:
        self._file, self._name = file, name
        channels = file.channels
        plain_wav = (file.format, subtype, channels) == ("WAV", "PCM_16", 1)
        is_integer, codec = subtype in _INTEGER_SUBTYPES, "FLAC" if file.format == "FLAC" else subtype
        self.layout = Layout(file.samplerate, channels, file.frames, plain_wav, is_integer=is_integer, codec=codec)

    def blocks(self, first: int, last: int) -> Iterator[Floats]:
        position, rate = first, self.layout.rate
        try:
            if position:
                self._file.seek(position)
            while position < last:
                block = self._file.read(min(BLOCK_SECONDS * rate, last - position), "float32", always_2d=True)
                if not len(block):
                    raise AudioError(f"{self._name}: truncated at {position / rate:.2f} s")
                position += len(block)
                yield block
        except soundfile.LibsndfileError as error:
            cause = error.error_string.strip().rstrip(".")
            raise AudioError(f"{self._name}: truncated or damaged ({cause})") from error

    def close(self) -> None:
        self._file.close()


def open_pcm(source: Source) -> PcmDecoder | None:
    """Apply the routing rule: return a decoder if the header announces PCM or FLAC of known length, else None."""
    header = source.read(0, _HEADER_BYTES)
    truncated = f"{source.name}: truncated (it is shorter than its header says)"
    if header.startswith(b"caff") and _is_truncated_caf(source):
        raise AudioError(truncated)
    if _is_mpeg(header):
        if header.startswith(b"RIFF") and source.size < int.from_bytes(header[4:8], "little") < _PLACEHOLDER_BYTES:
            raise AudioError(truncated)
        return None
    try:
        if source.is_whole_file:
            source.file.seek(0)
            file = soundfile.SoundFile(os.dup(source.file.fileno()))  # libsndfile closes it, even when it fails
        else:
            file = soundfile.SoundFile(SourceReader(source))
    except soundfile.LibsndfileError:
        return None
    log = file.extra_info
    if _is_truncated(file, header, log):
        file.close()
        raise AudioError(truncated)
    subtype = file.subtype
    if subtype not in _SUBTYPES or not 0 < file.frames < _UNKNOWN_SAMPLES:
        file.close()
        return None
    rest = _NO_CHUNK_AFTER_DATA.search(log)
    unread_bytes = source.size - int(rest[1]) if rest and header.startswith(b"RIFF") else 0
    if unread_bytes > file.samplerate:  # more than padding, as after a recorder has crashed
        warn(
            "unread",
            source.name,
            f"goes on after the {file.frames / file.samplerate:.2f} s that its header states, which are all that "
            "is read; if the rest is audio, repair the file with `sox --ignore-length`",
        )
    return PcmDecoder(file, subtype, source.name)


def _is_mpeg(header: bytes) -> bool:
    """libsndfile's MPEG decoder prints to standard error as soon as it opens a file, so it must never see one."""
    if header.startswith(b"RIFF"):
        return header.partition(b"fmt ")[2][4:6] in _MPEG_FORMAT_TAGS
    return bool(_MPEG_START.match(header))


def _is_truncated(file: Any, header: bytes, log: str) -> bool:
    if sphere := _SPHERE_SAMPLES.match(header):
        # Some corpora count the samples of all channels together.
        return bool(int(sphere[1]) > file.frames and int(sphere[1]) != file.frames * file.channels)
    if short := _SHORT_RF64.search(log):
        return int(short["found"]) < int(short["stated"]) < _UNKNOWN_SAMPLES
    short = _SHORT_DATA.search(log) if "should be" in log else None
    if short is None:
        return False
    slack = 7 if file.format == "W64" else 1  # writers may leave out the padding of the last chunk
    return int(short["found"]) + slack < int(short["stated"]) < _PLACEHOLDER_BYTES


def _is_truncated_caf(source: Source) -> bool:
    """libsndfile refuses such a file without a cause, and FFmpeg would take it for whole."""
    position = 8
    for _ in range(_MAX_CAF_CHUNKS):
        chunk = source.read(position, 12)  # its name and its size, which is -1 if unknown
        size = int.from_bytes(chunk[4:], "big", signed=True)
        position += 12 + size
        if chunk.startswith(b"data") or size < 0 or position >= source.size:
            break
    return position > source.size
