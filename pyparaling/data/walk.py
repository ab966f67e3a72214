"""Listing the files below a folder, and telling a corpus's files from those that our own stages wrote there."""

import codecs
import os
from collections.abc import Iterator
from pathlib import Path

from pyparaling.audio.types import AUDIO_SUFFIXES
from pyparaling.io.tables import TABLE_SUFFIXES
from pyparaling.runtime.errors import InputError, log
from pyparaling.runtime.files import Stamp

_CORPUS_STAGES = ("download", "synthesize")  # what they write is input
_OTHER_TABLES = (".txt", ".tab", ".json", ".gz", ".xls", ".ods", ".numbers", ".parquet")
_SNIFFED_BYTES = 4096


def visible_files(root: Path) -> list[Path]:
    """Every file below `root` that is not hidden. Links to folders are followed, but never in a circle."""
    return sorted(path for _, files in _walk(root) for path in files)


def input_files(root: Path) -> list[Path]:
    """The visible files, without the output of stages. If there is no other audio, that output is what was meant."""
    own, written = own_and_written_files(root)
    if not any(map(is_audio, own)):
        return sorted(own + written)
    if audio := sum(map(is_audio, written)):
        log.info("%s: left out %d audio file(s) that pyparaling wrote there", root, audio)
    return own


def audio_files(root: Path) -> list[Path]:
    return list(filter(is_audio, input_files(root)))


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def is_audio_input(path: Path) -> bool:
    """Of a file that the user names. With an unknown suffix, it is audio unless it begins as text does."""
    if is_audio(path) or path.suffix.lower() in (*TABLE_SUFFIXES, *_OTHER_TABLES) or not path.is_file():
        return is_audio(path)
    with path.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    return b"\0" in start and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def own_and_written_files(root: Path) -> tuple[list[Path], list[Path]]:
    """The visible files that no stage wrote, and those that one did."""
    files, written = [], set()
    for folder, inside in _walk(root):
        files += inside
        written |= written_files(folder)
    files.sort(key=lambda path: path.parts)
    return [path for path in files if path not in written], [path for path in files if path in written]


def written_files(folder: Path) -> set[Path]:
    """The files of the stages whose output folder this is."""
    written: set[Path] = set()
    for path in folder.glob(Stamp.path(folder, "*").name):
        is_corpus = any(path == Stamp.path(folder, stage) for stage in _CORPUS_STAGES)
        if is_corpus or not os.path.isfile(path) or not path.stat().st_size:  # make leaves empty stamp files
            continue
        try:
            written.update(folder / name for name in Stamp.read(path).files)
        except InputError:
            log.warning("%s: damaged, so the files beside it may be taken for input; move them if they are not", path)
    return written


def _walk(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder, with the files directly in it. A link that leads nowhere counts as a file."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    waiting: list[tuple[Path, tuple[Path, ...]]] = [(root.absolute(), ())]
    while waiting:
        folder, above = waiting.pop()
        real = folder.resolve()
        if any(visited.is_relative_to(real) for visited in above):
            continue
        files = []
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name == "__MACOSX":
                    continue
                # DirEntry.is_dir raises on a link that points at itself.
                if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                    waiting.append((folder / entry.name, (*above, real)))
                else:
                    files.append(folder / entry.name)
        yield folder, files
