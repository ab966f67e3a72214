"""Self-contained HTML pages, and the audio in them. Whatever goes into a page is escaped."""

import base64
import io
import os
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote, unquote

import soundfile

from pyparaling.audio.loader import probe, read_blocks
from pyparaling.audio.types import SAMPLE_RATE, Audio, AudioError
from pyparaling.runtime.errors import listed

_MP3_COMPRESSION = 0.84  # 32 kbit/s
_BASE64_STEP = 3 << 18  # a multiple of three bytes, so that the encoded pieces join
_EMBEDDED_SECONDS = 60


def write_page(path: Path, template: str, **content: Any) -> None:
    import jinja2  # `predict` starts faster without it

    loader = jinja2.PackageLoader("pyparaling.report")
    page = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined).get_template(template)
    path.write_text(page.render(clock=clock, listed=listed, unquote=unquote, **content), "utf-8", "backslashreplace")


def linked(audio: Audio, folder: Path) -> str | None:
    """A URL for a page in `folder`, of the whole file in which the audio lies, if there is one."""
    if audio.cut or audio.is_command or not os.path.isfile(audio.source):
        return None
    return quote(os.fsencode(Path(os.path.relpath(os.path.realpath(audio.source), folder)).as_posix()))


def embedded_audio(audio: Audio) -> str | None:
    """A URL that holds the first minute of the audio, if that can be read."""
    try:
        if probe(audio).seconds > _EMBEDDED_SECONDS:
            audio = replace(audio, end=audio.start + _EMBEDDED_SECONDS)
        write_mp3(text := io.StringIO(), audio)
    except AudioError:
        return None
    return f"data:audio/mpeg;base64,{text.getvalue()}"


def write_mp3(page: TextIO, audio: Audio) -> None:
    """As base64. Every browser plays MP3, and at a constant bit rate it seeks exactly."""
    settings = {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": _MP3_COMPRESSION}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "audio.mp3")
        with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, **settings) as mp3:
            for block in read_blocks(audio):
                mp3.write(block.clip(-1, 1))
        with path.open("rb") as stream:
            while data := stream.read(_BASE64_STEP):
                page.write(base64.b64encode(data).decode())


def natural(name: str) -> list[str | int]:
    """A key for sorting.

    >>> sorted(["call 10", "Call 2", "call 1"], key=natural)
    ['call 1', 'Call 2', 'call 10']
    """
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"(\d{1,99})", name.casefold()))]


def clock(seconds: float, decimals: int = 0) -> str:
    """
    >>> clock(59.96, 1), clock(3725)
    ('1:00.0', '1:02:05')
    """
    minutes, rest = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    tail = f"{rest:0{2 + bool(decimals) + decimals}.{decimals}f}"
    return f"{hours}:{minutes:02d}:{tail}" if hours else f"{minutes}:{tail}"
