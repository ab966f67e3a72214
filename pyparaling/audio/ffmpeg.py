"""Compressed audio and video, decoded by FFmpeg through PyAV.

Stated lengths and seeking are unreliable in these formats. So a file is always decoded from its start: once to count
its samples, and, if segments of it are wanted, once more into a temporary file from which they are all read.

Times are those that a player shows: where the timestamps leave a gap, or a packet is damaged, silence is put in.
"""

import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby
from typing import IO, Any, NoReturn

import av
import numpy as np

from pyparaling.audio.checks import EXTRACT_TRACK, check_length, check_rate, warn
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
_JITTER_SECONDS = 0.04  # of timestamps, which is no gap
_RESTART_SECONDS = 1.0  # timestamps that go back further have begun anew, as in files that were joined
_LISTED_WITHIN_SECONDS = 0.2  # decoders differ in how much of the encoder's padding they keep
_MAX_GAP_HOURS = 6  # in all
# By the number of channels: FFmpeg's for each of an Ogg file's own, which libsndfile and lhotse keep in their order.
_OGG_ORDERS = {3: "021", 5: "02134", 6: "021453", 7: "0215643", 8: "02167453"}
_RF64_OF_UNKNOWN_LENGTH = re.compile(rb"RF64.{4}WAVEds64.{12}\0{8}", re.DOTALL)

_Span = tuple[float, float]
_scans = SharedCache[tuple[Layout, dict[str, str]]](100_000)
_unpacked = temporary_cache()


class FFmpegDecoder:
    def __init__(self, source: Source, max_seconds: float, listed_seconds: float | None = None) -> None:
        def scan() -> tuple[Layout, dict[str, str]]:
            key = source.version, max_seconds, self._fills_gaps
            return _scans.get(key, lambda: _scan(source, max_seconds, self._fills_gaps))

        self._source, self._fills_gaps = source, True
        self.layout, warnings = scan()
        # lhotse mostly closes the gaps, and its manifest then lists the shorter length.
        if (
            self.layout.has_gaps
            and listed_seconds
            and abs(self.layout.samples / self.layout.rate - listed_seconds) > 1e-3
        ):
            self._fills_gaps = False
            self.layout, warnings = scan()
            if abs(self.layout.samples / self.layout.rate - listed_seconds) > _LISTED_WITHIN_SECONDS:
                raise AudioError(
                    f"{source.name}: its sound starts late or has gaps, and the manifest's {listed_seconds:g} s "
                    "do not show whether its times count them; extract the sound as WAV, and list that"
                )
        for kind, message in warnings.items():
            warn(kind, source.name, message)

    def blocks(self, first: int, last: int) -> Iterator[Floats]:
        if first == 0 or last <= _DIRECT_SECONDS * self.layout.rate:
            return self._decoded_blocks(first, last)
        return self._unpacked_blocks(first, last)

    def _decoded_blocks(self, first: int, last: int) -> Iterator[Floats]:
        position = 0
        with _opened(self._source) as stream:
            for block in _Track(stream, self._fills_gaps).blocks():
                if position + len(block) > first:
                    yield block[max(first - position, 0) : last - position]
                position += len(block)
                if position >= last:
                    return
        raise AudioError(f"{self._source.name}: changed while it was read")

    def _unpacked_blocks(self, first: int, last: int) -> Iterator[Floats]:
        unpacked = _unpacked.get((self._source.version, self._fills_gaps), self._unpack)
        channels, step = self.layout.channels, BLOCK_SECONDS * self.layout.rate
        width = channels * _SAMPLE_BYTES
        for position in range(first, last, step):
            data = unpacked.read(position * width, min(step, last - position) * width)
            yield np.frombuffer(data, np.float32).reshape(-1, channels).copy()

    def _unpack(self) -> Source:
        def write(file: IO[bytes]) -> None:
            for block in self._decoded_blocks(0, self.layout.samples):
                if block.any():
                    file.write(block.tobytes())
                else:
                    file.seek(block.nbytes, os.SEEK_CUR)  # a gap takes no space
            file.truncate()

        return temporary_source(self._source.name, write)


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


class _Track:
    """One pass over an audio stream."""

    def __init__(self, stream: Any, fills_gaps: bool) -> None:
        self._stream, self._fills_gaps = stream, fills_gaps
        self.head: Any = None  # the first frame, whose rate and channels all blocks have
        self.seconds = 0.0  # so far
        self.damaged: list[_Span] = []  # packets
        self.gaps: list[_Span] = []  # in the timestamps
        self.gap_seconds = 0.0

    def blocks(self) -> Iterator[Floats]:
        """Of shape (samples, channels)."""
        silence = 0.0
        for is_gap, run in groupby(self._frames(), lambda item: isinstance(item, float)):
            if is_gap:
                silence = sum(run) * self._fills_gaps
                continue
            for _, similar in groupby(run, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
                first = next(similar)
                self.head = self.head or first
                yield from self._silence(silence)
                yield from self._converted(chain([first], similar))  # noqa: B031
                silence = 0.0
        yield from self._silence(silence) if self.head else ()

    def _frames(self) -> Iterator[Any]:
        """The frames, and between them the seconds of silence that keep each at its timestamp."""
        media, origin = self._stream.container, None
        longest = media.duration / av.time_base + _RESTART_SECONDS if media.duration else math.inf
        for packet in media.demux(self._stream):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                duration = min(float((packet.duration or 0) * self._stream.time_base), _MAX_PACKET_SECONDS)
                # AMR sends pauses as comfort noise packets, which FFmpeg's decoder does not implement.
                if not (self._stream.codec_context.name.startswith("amr") and packet.size <= _AMR_PAUSE_BYTES):
                    self.damaged.append((self.seconds, self.seconds + duration))
                self.seconds += duration
                yield duration
                continue
            for frame in frames:
                if frame.pts is not None:
                    time = frame.pts * self._stream.time_base.numerator / self._stream.time_base.denominator
                    if origin is None:  # sound may begin after the picture
                        has_others = len(media.streams) > 1 and media.start_time is not None
                        origin = min(time - self.seconds, media.start_time / av.time_base if has_others else math.inf)
                    lead = time - origin - self.seconds
                    if lead < -_RESTART_SECONDS or lead > longest:
                        origin += lead
                    elif lead > _JITTER_SECONDS:
                        self.gaps.append((self.seconds, self.seconds + lead))
                        self.gap_seconds += lead
                        self.seconds += lead
                        yield lead
                self.seconds += frame.samples / frame.sample_rate
                yield frame

    def _silence(self, seconds: float) -> Iterator[Floats]:
        samples, step = round(seconds * self.head.sample_rate), BLOCK_SECONDS * self.head.sample_rate
        for first in range(0, samples, step):
            yield np.zeros((min(step, samples - first), self.head.layout.nb_channels), np.float32)

    def _converted(self, frames: Iterable[Any]) -> Iterator[Floats]:
        channels = self.head.layout.nb_channels
        order = _OGG_ORDERS.get(channels) if self._stream.container.format.name == "ogg" else None
        is_reordered = order and self._stream.codec_context.codec.canonical_name in ("vorbis", "opus")
        converter = av.AudioResampler("flt", self.head.layout, self.head.sample_rate)
        for joined in chain(_joined(frames), [None]):
            for frame in converter.resample(joined):
                block = np.asarray(frame.to_ndarray(), np.float32).reshape(-1, channels)
                yield block[:, list(map(int, order))] if order and is_reordered else block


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


def _scan(source: Source, max_seconds: float, fills_gaps: bool) -> tuple[Layout, dict[str, str]]:
    """Decode the whole file, to find its true length. The warnings, by kind, describe what is lost or put in."""
    with _opened(source) as stream:
        if _index_leads_past_end(stream, source.size):
            raise AudioError(f"{source.name}: truncated (it is shorter than its index says)")
        track, samples, tracks = _Track(stream, fills_gaps), 0, list(stream.container.streams.audio)
        for block in track.blocks():
            check_rate(track.head.sample_rate, source.name)
            check_length(track.seconds, max_seconds, source.name)
            samples += len(block)
            if track.gap_seconds > _MAX_GAP_HOURS * 3600:
                raise AudioError(
                    f"{source.name}: its timestamps leave gaps of more than the limit of {_MAX_GAP_HOURS} hours; "
                    "close them with `ffmpeg -i FILE whole.wav`"
                )
        if track.head is None:
            raise AudioError(f"{source.name}: {'damaged' if track.damaged else 'holds no samples'}")
        rate, channels = track.head.sample_rate, track.head.layout.nb_channels
        codec, number = stream.codec_context.codec.canonical_name, [own.index for own in tracks].index(stream.index)
        seconds, stated = samples / rate, _stated_seconds(stream)
        estimated = float(stream.duration * stream.time_base) if stream.duration else seconds
        is_short = fills_gaps and stated > 1.05 * seconds + 0.1
        if is_short and stream.container.format.name in _STATE_EXACT_LENGTH:
            raise AudioError(f"{source.name}: truncated at {seconds:.2f} of {stated:.2f} s")
    if sum(end - start for start, end in track.damaged) > _MAX_DAMAGED_SHARE * seconds:
        raise AudioError(f"{source.name}: damaged (most of it cannot be decoded)")
    warnings = {}
    if lost := [start for start, end in track.damaged if end < seconds - 0.1]:  # tags at the end also fail
        warnings["damaged"] = (
            f"{len(lost)} packet(s) from {lost[0]:.2f} s on cannot be decoded, and are replaced by silence"
        )
    elif is_short:
        warnings["damaged"] = (
            f"holds {seconds:.2f} s of audio, but states {stated:.2f} s; check whether it is truncated"
        )
    if gaps := [span for span in track.gaps if span[0] and fills_gaps]:
        missing = f"{sum(end - start for start, end in gaps):.2f} s of sound in {len(gaps)} gap(s)"
        warnings["gaps"] = f"lacks {missing} from {gaps[0][0]:.2f} s on; silence keeps the times that a player shows"
    if len(tracks) > 1:
        warnings["tracks"] = (
            f"has the audio tracks 0 to {len(tracks) - 1}, and only track {number} is read; {EXTRACT_TRACK}"
        )
    facts = {"codec": codec, "tracks": len(tracks), "has_gaps": fills_gaps and bool(track.gaps or lost)}
    facts["misstates_length"] = abs(estimated - seconds) > _LISTED_WITHIN_SECONDS
    return Layout(rate, channels, samples, needs_ffmpeg=True, **facts), warnings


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
