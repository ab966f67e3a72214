"""LibriSpeech and mini LibriSpeech (Panayotov et al. 2015). The split is the part's name, such as dev-clean."""

from pathlib import Path

from pyparaling.base.audio import Audio
from pyparaling.base.text_files import read_pairs
from pyparaling.corpora.clips import Clip
from pyparaling.corpora.options import DataOptions
from pyparaling.corpora.walk import input_files


def part_url(part: str) -> str:
    resource = 31 if part in ("train-clean-5", "dev-clean-2") else 12
    return f"https://www.openslr.org/resources/{resource}/{part}.tar.gz"


def read_librispeech(root: Path, options: DataOptions) -> list[Clip]:
    return [
        Clip(
            key,
            Audio(str(path.with_name(f"{key}.flac"))),
            key.split("-")[0],
            split=path.parents[2].name,
            text=text,
        )
        for path in input_files(root)
        if path.name.endswith(".trans.txt")
        for key, text in read_pairs(path, options.encoding).items()
    ]
