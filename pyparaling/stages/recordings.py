"""Folders of noises and of room impulse responses, for the stages that degrade speech."""

from pathlib import Path

from pyparaling.augment.multi_condition import Recording
from pyparaling.base.audio import Audio, probe
from pyparaling.base.errors import InputError
from pyparaling.corpora.walk import audio_files


def recordings_in(folder: Path | None, option: str) -> list[Recording]:
    """The user's noises or room impulse responses."""
    if folder is None:
        return []
    if not (files := audio_files(folder)):
        raise InputError(f"{option}: {folder} holds no audio files")
    return [Recording(audio, probe(audio).seconds) for audio in (Audio(str(file)) for file in files)]
