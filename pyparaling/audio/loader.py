"""Segments, channels and resampling, alike for every decoder."""

import json
import math
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import IO, Any

import numpy as np
import soxr

from pyparaling.audio.checks import EXTRACT_TRACK, averaged_channels, check_length, check_rate, checked_floats
from pyparaling.audio.pcm import opened_decoder
from pyparaling.audio.sources import Source, SourceType, opened_source, temporary_source
from pyparaling.audio.types import MAX_OVERSHOOT_SECONDS, SAMPLE_RATE, Audio, AudioError, AudioInfo, Decoder, Layout
from pyparaling.runtime.arrays import Floats

_RECENT_FILES = 64
_WRONG_UNIT = 3  # times the length of the audio


def probe(audio: Audio) -> AudioInfo:
    """Check that the audio opens and holds the segment. A compressed file is decoded to find its length."""
    return _info(audio, _layout(audio))


def probe_in_turn() -> Callable[[Audio], AudioInfo]:
    """A `probe` for one pass over a corpus, which opens a file once for all its segments that are near each other."""
    layout = lru_cache(_RECENT_FILES)(lambda whole, _: _layout(whole))
    return lambda audio: _info(audio, layout(replace(audio, start=0, end=None, channel=None), audio.listed_seconds))


def _layout(audio: Audio) -> Layout:
    with _opened(audio) as decoder:
        return decoder.layout


def _info(audio: Audio, layout: Layout) -> AudioInfo:
    first, last = _span(audio, layout)
    return AudioInfo(**vars(layout), seconds=(last - first) / layout.rate)


def read_blocks(audio: Audio, max_seconds: float = math.inf) -> Iterator[Floats]:
    """Yield the audio at 16 kHz, in blocks of shape (samples,)."""
    with _opened(audio, max_seconds) as decoder:
        yield from resampled(_blocks(audio, decoder, max_seconds), decoder.layout.rate)


def read_original_blocks(audio: Audio) -> Iterator[Floats]:
    """As `read_blocks`, but at the audio's own sample rate."""
    with _opened(audio) as decoder:
        yield from _blocks(audio, decoder, math.inf)


def read_blocks_from(stream: IO[bytes], name: str, max_seconds: float = math.inf, lock: Any = None) -> Iterator[Floats]:
    """Decode an open binary file, from its start unless it is a pipe. Threads that share it must share a `lock`."""
    if hasattr(stream, "seekable") and stream.seekable():
        with (lock := lock or threading.Lock()):
            stream.seek(0, os.SEEK_END)
            source = Source(name, stream, 0, stream.tell(), object(), lock=lock)
    else:
        source = temporary_source(name, lambda file: shutil.copyfileobj(stream, file))
        if not source.size:
            raise AudioError(f"{name}: is empty, or was already read and cannot be rewound; pass its bytes")
    with opened_decoder(source, max_seconds) as decoder:
        yield from resampled(_blocks(Audio(name), decoder, max_seconds), decoder.layout.rate)


def read_samples(audio: Audio) -> Floats:
    return np.concatenate(list(read_blocks(audio)))


def resampled(blocks: Iterable[Floats], rate: float) -> Iterator[Floats]:
    """Convert blocks of shape (samples,) from `rate` to 16 kHz."""
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    stream = soxr.ResampleStream(rate, SAMPLE_RATE, 1, dtype="float32")
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


def sources_of(audio: Audio) -> list[tuple[str, SourceType]]:
    """Every file, command and URL that the audio is made from."""
    if audio.cut is None:
        return [(audio.source, "command" if audio.is_command else "file")]
    found = []

    def note(item: dict[str, Any]) -> None:
        if "source" in item:
            found.append((item["source"], item["type"]))

    json.loads(audio.cut, object_hook=note)
    return found


@contextmanager
def _opened(audio: Audio, max_seconds: float = math.inf) -> Iterator[Decoder]:
    if audio.cut is None:
        with (
            opened_source(*sources_of(audio)[0]) as source,
            opened_decoder(source, max_seconds, audio.listed_seconds) as decoder,
        ):
            yield decoder
    else:
        from pyparaling.audio.cuts import CutDecoder  # lhotse takes seconds to import

        yield CutDecoder(audio.cut, audio.source)


def _blocks(audio: Audio, decoder: Decoder, max_seconds: float) -> Iterator[Floats]:
    layout = decoder.layout
    first, last = _span(audio, layout)
    check_length((last - first) / layout.rate, max_seconds, audio.source)
    blocks = decoder.blocks(first, last)
    if not layout.is_integer:
        blocks = checked_floats(blocks, audio.source)
    channel = 0 if layout.channels == 1 else audio.channel
    return averaged_channels(blocks, audio.source) if channel is None else (block[:, channel] for block in blocks)


def _span(audio: Audio, layout: Layout) -> tuple[int, int]:
    rate, total = layout.rate, layout.samples
    if not total:
        raise AudioError(f"{audio.source}: holds no samples")
    check_rate(rate, audio.source)
    if audio.channel and layout.tracks > 1 and audio.channel >= layout.channels:
        raise AudioError(
            f"{audio.source}: has {layout.tracks} audio tracks, and the one that is read has no channel "
            f"{audio.channel}; {EXTRACT_TRACK}"
        )
    if audio.channel is not None and layout.channels > 1 and audio.channel >= layout.channels:
        raise AudioError(f"{audio.source}: has no channel {audio.channel} (they are 0 to {layout.channels - 1})")
    first = round(audio.start * rate)
    last = total if audio.end is None else round(audio.end * rate)
    if first >= total or last > total + math.ceil(MAX_OVERSHOOT_SECONDS * rate):
        raise AudioError(
            f"{audio.source}: the segment from {audio.start:g} to {last / rate:g} s "
            f"runs past the audio, which ends at {total / rate:g} s"
            + "; if the times are milliseconds or samples, convert them to seconds"
            * (last > _WRONG_UNIT * total)
        )
    return first, min(max(last, first + 1), total)
