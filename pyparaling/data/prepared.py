"""What the writers of manifests and of Kaldi data directories share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from pyparaling.audio.loader import probe, read_blocks
from pyparaling.audio.types import SAMPLE_RATE, Audio, AudioInfo
from pyparaling.data.clips import AUGMENTED_FIELD, ORIGIN_FIELD, Clip
from pyparaling.runtime.errors import log

AUDIO_FOLDER = "audio"
# A column with one of these names would be read back in place of the clip's own value, or would contradict it.
_RESERVED = frozenset(
    f"id file speaker label split fold text start end duration synthetic {ORIGIN_FIELD} {AUGMENTED_FIELD}".split()
)


def further_columns(clip: Clip) -> dict[str, str]:
    """The columns that the fields of a clip do not already hold."""
    return {name: value for name, value in clip.columns.items() if name and value and name not in _RESERVED}


def with_saved_audio(
    clips: Sequence[Clip],
    infos: Sequence[AudioInfo],
    must_save: Callable[[Audio, AudioInfo], bool],
    subtype: str,
    folder: Path,
    home: Path,
) -> tuple[list[Clip], list[AudioInfo]]:
    """Write the audio that the output's format cannot point to as 16 kHz mono WAV files, and point its clips there.

    The files are written below `folder`, which will be moved to `home`.
    """
    clips, infos = list(clips), list(infos)
    numbers = [n for n, (clip, info) in enumerate(zip(clips, infos, strict=True)) if must_save(clip.audio, info)]
    for number in numbers:
        clip, name = clips[number], f"{AUDIO_FOLDER}/{number:07d}.wav"
        (folder / AUDIO_FOLDER).mkdir(exist_ok=True)
        with soundfile.SoundFile(folder / name, "w", SAMPLE_RATE, 1, subtype) as file:
            for block in read_blocks(clip.audio):
                file.write(block if subtype == "FLOAT" else np.clip(np.rint(block * 32768), -32768, 32767).astype("i2"))
        clips[number] = replace(clip, audio=Audio(str((home / name).absolute())))
        infos[number] = probe(Audio(str(folder / name)))
    if numbers:
        log.info("saved the audio of %d clip(s) in %s/, as the format cannot point to it", len(numbers), AUDIO_FOLDER)
    return clips, infos
