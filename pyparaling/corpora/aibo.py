"""The FAU AIBO Emotion Corpus (Steidl 2009), in five classes, with the paper's split."""

from pathlib import Path

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip, clean_label
from pyparaling.data.folder import warn_of_missing_audio
from pyparaling.data.walk import audio_files, input_files
from pyparaling.io.text import read_pairs
from pyparaling.runtime.errors import InputError
from pyparaling.settings.common import DataOptions

PUBLISHED_CLIPS = {"train": 7578, "dev": 2381, "test": 8257}
_DEV = {f"Ohm_{number}" for number in (25, 27, 28, 29, 31, 32)}


def read_aibo(root: Path, options: DataOptions) -> list[Clip]:
    """`--label-column 2cl` reads the two classes instead."""
    name = f"chunk_labels_{options.columns.get('label', '5cl')}_corpus.txt"
    path = next((path for path in input_files(root) if path.name == name), None)
    if path is None:
        raise InputError(f"{root}: holds no {name}; name the corpus's top folder")
    labels, files = read_pairs(path, options.encoding), {file.stem: file for file in audio_files(root)}
    warn_of_missing_audio(path, labels.keys() - files.keys())
    clips = []
    for key in labels.keys() & files.keys():
        speaker = "_".join(key.split("_")[:2])
        split = "test" if key.startswith("Mont") else "dev" if speaker in _DEV else "train"
        clips.append(Clip(key, Audio(str(files[key])), speaker, clean_label([*labels[key].split(), ""][0]), split))
    return clips
