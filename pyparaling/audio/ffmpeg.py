"""Compressed audio and video, decoded by FFmpeg through PyAV.

Stated lengths and seeking are unreliable in these formats. So a file is always decoded from its start: once to count
its samples, and, if segments of it are wanted, once more into a temporary file from which they are all read.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from typing import Any, NoReturn

import av
import numpy as np

from pyparaling.audio.checks import check_length, check_rate, warn
from pyparaling.audio.sources import SharedCache, Source, SourceReader, temporary_cache, temporary_source
from pyparaling.audio.types import BLOCK_SECONDS, AudioError, Layout
from pyparaling.runtime.arrays import Floats

# Only formats that hold their own media. Playlists and scripts (hls, dash, concat, sdp and others) are absent.
_DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,dts,dv,eac3,flac,flv,gsm,loas,matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,"
    "nistsphere,nut,ogg,qcp,rm,shn,tak,truehd,tta,voc,w64,wav,wv"
)
_OPTIONS = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none"}
_STATE_EXACT_LENGTH = ("nistsphere", "flac", "ape", "tta", "wv")
_DIRECT_SECONDS = 30  # a segment that ends this early is cheaper to decode than to keep
_SAMPLE_BYTES = 4
_AMR_PAUSE_BYTES = 7
_MAX_PACKET_SECONDS = 1.0
_MAX_DAMAGED_SHARE = 0.5
_RF64_OF_UNKNOWN_LENGTH = re.compile(rb"RF64.{4}WAVEds64.{12}\0{8}", re.DOTALL)

_scans = SharedCache[tuple[Layout, str | None]](100_000)
_unpacked = temporary_cache()


class FFmpegDecoder:
    def __init__(self, source: Source, max_seconds: float) -> None:
        self._source = source
        self.layout, warning = _scans.get((source.version, max_seconds), lambda: _scan(source, max_seconds))
        if warning:
            warn("damaged", source.name, warning)

    def blocks(self, first: int, last: int) -> Iterator[Floats]:
        if first == 0 or last <= _DIRECT_SECONDS * self.layout.rate:
            return self._decoded_blocks(first, last)
        return self._unpacked_blocks(first, last)

    def _decoded_blocks(self, first: int, last: int) -> Iterator[Floats]:
        position = 0
        with _opened(self._source) as stream:
            for block in _blocks(_frames(stream, [])):
                if position + len(block) > first:
                    yield block[max(first - position, 0) : last - position]
                position += len(block)
                if position >= last:
                    return
        raise AudioError(f"{self._source.name}: changed while it was read")

    def _unpacked_blocks(self, first: int, last: int) -> Iterator[Floats]:
        unpacked = _unpacked.get(self._source.version, self._unpack)
        channels, step = self.layout.channels, BLOCK_SECONDS * self.layout.rate
        width = channels * _SAMPLE_BYTES
        for position in range(first, last, step):
            data = unpacked.read(position * width, min(step, last - position) * width)
            yield np.frombuffer(data, np.float32).reshape(-1, channels).copy()

    def _unpack(self) -> Source:
        blocks = (block.tobytes() for block in self._decoded_blocks(0, self.layout.samples))
        return temporary_source(self._source.name, lambda file: file.writelines(blocks))


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    """Yield the main audio stream."""

    def refuse_other_files(*_: object) -> NoReturn:
        raise AudioError(f"{source.name}: refers to other files, which are never opened; give the audio itself")

    try:
        reader, options = SourceReader(source), dict(_OPTIONS)
        if _RF64_OF_UNKNOWN_LENGTH.match(source.read(0, 64)):
            options["ignore_length"] = "1"
        with av.open(reader, container_options=options, io_open=refuse_other_files, metadata_errors="ignore") as media:
            stream = media.streams.best("audio") or next(iter(media.streams.audio), None)
            if stream is None:
                raise AudioError(f"{source.name}: has no audio track")
            if stream.codec_context is None:
                remedy = "sph2pipe" if media.format.name == "nistsphere" else "the program that made it"
                raise AudioError(f"{source.name}: FFmpeg has no decoder for its audio; convert it with {remedy}")
            yield stream
    except av.FFmpegError as error:
        raise AudioError(f"{source.name}: damaged, or not an audio or video file ({error.strerror})") from error


def _frames(stream: Any, damaged: list[tuple[float, float]]) -> Iterator[Any]:
    """Decode all packets. One that fails becomes silence, and its start and duration are added to `damaged`."""
    seconds, codec = 0.0, stream.codec_context
    for packet in stream.container.demux(stream):
        try:
            frames = packet.decode()
        except (av.InvalidDataError, av.PatchWelcomeError):
            # AMR sends pauses as comfort noise packets, which FFmpeg's decoder does not implement.
            is_pause = codec.name.startswith("amr") and packet.size <= _AMR_PAUSE_BYTES
            duration = min(float((packet.duration or 0) * stream.time_base), _MAX_PACKET_SECONDS)
            if not is_pause:
                damaged.append((seconds, duration))
            frames = _silence(codec, duration)
        for frame in frames:
            seconds += frame.samples / frame.sample_rate
            yield frame


def _silence(codec: Any, seconds: float) -> list[Any]:
    samples = round(seconds * codec.sample_rate)
    if samples <= 0 or not codec.format or not codec.layout.nb_channels:
        return []
    frame = av.AudioFrame(codec.format.name, codec.layout, samples)
    frame.sample_rate = codec.sample_rate
    for plane in frame.planes:
        plane.update((b"\x80" if codec.format.name.startswith("u8") else b"\0") * plane.buffer_size)
    return [frame]


def _blocks(frames: Iterable[Any]) -> Iterator[Floats]:
    """Convert frames to blocks of shape (samples, channels), all with the rate and channels of the first frame."""
    target = None
    for _, similar in groupby(frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
        head = next(similar)
        target = target or head
        converter = av.AudioResampler("flt", target.layout, target.sample_rate)
        for joined in chain(_joined(chain([head], similar)), [None]):
            for frame in converter.resample(joined):
                yield np.asarray(frame.to_ndarray(), np.float32).reshape(-1, target.layout.nb_channels)


def _joined(frames: Iterable[Any]) -> Iterator[Any]:
    """Join frames, because converting each one alone takes longer than decoding it."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        queue.write(frame)
        if queue.samples >= 5 * frame.sample_rate:
            yield queue.read()
    if queue.samples:
        yield queue.read()


def _scan(source: Source, max_seconds: float) -> tuple[Layout, str | None]:
    """Decode the whole file, to find its true length. Any damage is described in a warning."""
    damaged: list[tuple[float, float]] = []
    with _opened(source) as stream:
        if _index_leads_past_end(stream, source.size):
            raise AudioError(f"{source.name}: truncated (it is shorter than its index says)")
        frames = _frames(stream, damaged)
        head = next(frames, None)
        if head is None:
            raise AudioError(f"{source.name}: {'damaged' if damaged else 'holds no samples'}")
        rate, channels, codec = head.sample_rate, head.layout.nb_channels, stream.codec_context.codec.canonical_name
        check_rate(rate, source.name)
        samples = 0
        for block in _blocks(chain([head], frames)):
            samples += len(block)
            check_length(samples / rate, max_seconds, source.name)
        seconds, stated = samples / rate, _stated_seconds(stream)
        is_short = stated > 1.05 * seconds + 0.1
        if is_short and stream.container.format.name in _STATE_EXACT_LENGTH:
            raise AudioError(f"{source.name}: truncated at {seconds:.2f} of {stated:.2f} s")
    if sum(duration for _, duration in damaged) > _MAX_DAMAGED_SHARE * seconds:
        raise AudioError(f"{source.name}: damaged (most of it cannot be decoded)")
    warning = None
    if gaps := [start for start, duration in damaged if start + duration < seconds - 0.1]:  # tags at the end also fail
        warning = f"{len(gaps)} packet(s) from {gaps[0]:.2f} s on cannot be decoded, and are replaced by silence"
    elif is_short:
        warning = f"holds {seconds:.2f} s of audio, but states {stated:.2f} s; check whether it is truncated"
    return Layout(rate, channels, samples, needs_ffmpeg=True, codec=codec), warning


def _index_leads_past_end(stream: Any, size: int) -> bool:
    """An MP4's index lists every packet, unless the file was written in fragments."""
    if "mp4" not in stream.container.format.name or not stream.frames or not len(stream.index_entries):
        return False
    entry = stream.index_entries[len(stream.index_entries) - 1]
    return bool(entry.pos + entry.size > size)


def _stated_seconds(stream: Any) -> float:
    """The length that the header states, or 0 where FFmpeg could only estimate one."""
    media = stream.container
    has_lame_header = media.format.name == "mp3" and bool(stream.start_time)
    if stream.duration and (has_lame_header or media.format.name in _STATE_EXACT_LENGTH):
        return float(stream.duration * stream.time_base)
    if media.duration and "matroska" in media.format.name and len(media.streams) == 1 and not stream.duration:
        return float((media.duration - (media.start_time or 0)) / av.time_base)
    return 0.0
