"""The choice of a decoder for encoded audio."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager

from pyparaling.base.audio.pcm import open_pcm
from pyparaling.base.audio.sources import Source
from pyparaling.base.audio.types import AudioError, Decoder


@contextmanager
def opened_decoder(source: Source, max_seconds: float = math.inf) -> Iterator[Decoder]:
    """A decoder that must read all audio to find its length refuses it after `max_seconds`."""
    if not source.size:
        raise AudioError(f"{source.name}: is empty")
    if pcm := open_pcm(source):
        with closing(pcm):
            yield pcm
    else:
        from pyparaling.base.audio.ffmpeg import FFmpegDecoder  # PyAV takes time to import

        yield FFmpegDecoder(source, max_seconds)
