"""Finding the audio files that a table names."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pyparaling.base.audio import AUDIO_SUFFIXES
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.text_files import normalised

log = logging.getLogger(__name__)

_SAMPLED_NAMES = 10
_SEARCHED_FOLDERS = 200
_USUAL_FOLDERS = ("audio", "clips", "wav", "wavs")  # beside the table's own folder


class AudioFinder:
    """Spells a table's paths as they are on disk. A missing file keeps its name, since `evaluate` needs none."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = os.path.join(root, "")
        self._stems: dict[str, dict[str, list[str]]] = {}  # for each folder, the audio files of each stem

    def find(self, name: str) -> str | None:
        """Windows turns slashes, macOS decomposes accents, and many tables leave out the extension."""
        turned = name.replace("\\", "/")
        spellings = dict.fromkeys([name, turned, normalised(turned), unicodedata.normalize("NFD", turned)])
        for spelling in spellings:
            if os.path.isfile(self.path(spelling)):
                return spelling
        if os.path.splitext(name)[1].lower() in AUDIO_SUFFIXES:
            return None
        for spelling in spellings:
            folder, stem = os.path.split(spelling)
            files = self._audio_by_stem(folder).get(stem, [])
            if len(files) > 1:
                raise InputError(f"{self.path(name)}: may be {' or '.join(sorted(files))}; write the extension")
            if files:
                return spelling + files[0].removeprefix(stem)
        return None

    def relative_name(self, name: str) -> str:
        """The path with forward slashes, and relative to the root if it lies below it."""
        found = self.find(name) or name.replace("\\", "/")
        is_plain = os.sep == "/" and not {"", "."} & set(found.split("/"))
        if is_plain:  # pathlib would take most of the time for a long table
            return found
        path = Path(found)
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def path(self, name: str) -> str:
        return os.path.join(self._prefix, name.replace("/", os.sep))

    def _audio_by_stem(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._stems:
            stems = self._stems[folder] = defaultdict(list)
            with suppress(OSError):
                for file in os.listdir(self.path(folder)):
                    stem, suffix = os.path.splitext(file)
                    if suffix.lower() in AUDIO_SUFFIXES:
                        stems[stem].append(file)
        return self._stems[folder]


def audio_finder(table: Path, names: Collection[str], audio_root: Path | None) -> AudioFinder:
    """Paths start at `audio_root`, or else at the table's folder.

    If the files are not there but in exactly one of its sub-folders, as in Common Voice's clips/, that one is used.
    """
    if audio_root is not None:
        if not audio_root.is_dir():
            raise InputError(f"{audio_root}: no such folder; correct --audio-root")
        return AudioFinder(audio_root.absolute())
    beside = AudioFinder(table.absolute().parent)
    sample = list(islice(names, 0, None, max(1, len(names) // _SAMPLED_NAMES)))
    if not sample or any(map(beside.find, sample)):
        return beside

    def holding(folders: list[Path]) -> list[AudioFinder]:
        finders = map(AudioFinder, dict.fromkeys(folders))
        return [finder for finder in finders if any(map(finder.find, sample))]

    below = holding(_subfolders(beside.root))
    if len(below) == 1:
        log.info("%s: its audio is read from %s", table, os.path.join(below[0].root, ""))
        return below[0]
    parent = beside.root.resolve().parent
    if elsewhere := below or holding([Path.cwd(), parent, *(parent / name for name in _USUAL_FOLDERS)]):
        log.warning(
            "%s: %s is not beside it, but files of its names are in %s; pass --audio-root, or write the folders in it",
            *(table, sample[0], some_of(os.path.join(finder.root, "") for finder in elsewhere)),
        )
    return beside


def _subfolders(folder: Path) -> list[Path]:
    with suppress(OSError):
        visible = (folder / name for name in sorted(os.listdir(folder)) if not name.startswith("."))
        return list(islice(filter(os.path.isdir, visible), _SEARCHED_FOLDERS))
    return []
