"""Folders of noises and of room impulse responses, for the stages that degrade speech."""

from pathlib import Path

from pyparaling.audio.loader import probe
from pyparaling.audio.types import Audio
from pyparaling.augment.multi_condition import Recording
from pyparaling.data.walk import audio_files
from pyparaling.runtime.errors import InputError


def recordings_in(folder: Path | None, option: str) -> list[Recording]:
    """The user's noises or room impulse responses."""
    if folder is None:
        return []
    if not (files := audio_files(folder)):
        raise InputError(f"{option}: {folder} holds no audio files")
    return [Recording(audio, probe(audio).seconds) for audio in (Audio(str(file)) for file in files)]
