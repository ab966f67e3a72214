"""LibriSpeech and mini LibriSpeech (Panayotov et al. 2015). The split is the part's name, such as dev-clean."""

from pathlib import Path

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.data.walk import input_files
from pyparaling.io.text import read_pairs
from pyparaling.settings.common import DataOptions


def part_url(part: str) -> str:
    resource = 31 if part in ("train-clean-5", "dev-clean-2") else 12
    return f"https://www.openslr.org/resources/{resource}/{part}.tar.gz"


def read_librispeech(root: Path, options: DataOptions) -> list[Clip]:
    return [
        Clip(key, Audio(str(path.with_name(f"{key}.flac"))), key.split("-")[0], split=path.parents[2].name, text=text)
        for path in input_files(root)
        if path.name.endswith(".trans.txt")
        for key, text in read_pairs(path, options.encoding).items()
    ]
