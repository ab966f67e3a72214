"""The audio of the pages. Browsers lack many formats and seek loosely in others, so a page gets audio of our making."""

import base64
import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import soundfile

from pyparaling.audio.loader import probe, read_blocks
from pyparaling.audio.types import SAMPLE_RATE, Audio, AudioError
from pyparaling.runtime.arrays import Floats

_MP3_COMPRESSION = 0.8  # 40 kbit/s, the least at which a frame has room to tell a player the encoder's delay
_BASE64_STEP = 3 << 18  # a multiple of three bytes, so that the encoded pieces join
_EMBEDDED_SECONDS = 60
_MARKS = {".wav": b"RIFF", ".flac": b"fLaC"}
_EXACT_CODECS = ("PCM_16", "PCM_24", "FLAC")


class Player(NamedTuple):
    """Of one clip in a report."""

    urls: list[str]  # the second is tried if the first fails
    file_seconds: float | None = None  # of a linked file, by which the page tells it from another of its name
    obstacle: str = ""  # why there is no URL


def mp3(blocks: Iterable[Floats]) -> memoryview:
    """Every browser plays MP3, and at a constant bit rate it seeks exactly."""
    settings = {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": _MP3_COMPRESSION}
    with soundfile.SoundFile(encoded := io.BytesIO(), "w", SAMPLE_RATE, 1, **settings) as file:
        for block in blocks:
            file.write(block.clip(-1, 1))
    return encoded.getbuffer()


def data_url(audio: Audio) -> Iterator[str]:
    """In pieces, since it may hold hours."""
    data = mp3(read_blocks(audio))
    yield "data:audio/mpeg;base64,"
    for start in range(0, len(data), _BASE64_STEP):
        yield base64.b64encode(data[start : start + _BASE64_STEP]).decode()


def report_player(audio: Audio, folder: Path, embed: bool) -> Player:
    """For a page in `folder`. Unless the audio is embedded, only a file that every browser plays exactly is linked."""
    try:
        return _embedded(audio) if embed else _linked(audio, folder)
    except (AudioError, OSError):
        return Player([], obstacle="its audio could not be read")


def _embedded(audio: Audio) -> Player:
    if probe(audio).seconds > _EMBEDDED_SECONDS:
        audio = replace(audio, end=audio.start + _EMBEDDED_SECONDS)
    return Player(["".join(data_url(audio))])


def _linked(audio: Audio, folder: Path) -> Player:
    path = Path(os.path.realpath(audio.source))
    if not (audio.cut or audio.is_command or path.suffix.lower() not in _MARKS):
        with path.open("rb") as file:
            info = probe(audio) if file.read(4) == _MARKS[path.suffix.lower()] else None
        if info and info.channels > (2 if audio.channel is None else 1):
            return Player([], obstacle="a browser cannot pick its channel, so it needs --embed-audio")
        if info and info.codec in _EXACT_CODECS and not info.needs_ffmpeg:
            # The first survives a move of the report, and the second a move of both together.
            relative = quote(os.fsencode(Path(os.path.relpath(path, folder)).as_posix()))
            return Player([path.as_uri(), relative], info.samples / info.rate)
    return Player([], obstacle="browsers play only plain WAV and FLAC files exactly, so it needs --embed-audio")
