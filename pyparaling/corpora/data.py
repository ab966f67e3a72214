"""DATA: whatever the user names as input, read as clips."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from pyparaling.base.errors import InputError
from pyparaling.corpora.clips import Clip, checked, split_role
from pyparaling.corpora.copies import mark_copies
from pyparaling.corpora.folder import read_folder
from pyparaling.corpora.kaldi import kaldi_directories, read_kaldi
from pyparaling.corpora.labels import select_labels
from pyparaling.corpora.manifest_files import find_manifests
from pyparaling.corpora.manifests import holds_manifests, read_manifests
from pyparaling.corpora.options import DataOptions
from pyparaling.corpora.table import read_label_table
from pyparaling.corpora.walk import is_audio, own_and_written_files, written_files

log = logging.getLogger(__name__)

# `prepare` leaves this file in an output that lies in its own source. It holds the path to the source: "." or "..".
SOURCE_NOTE = ".source"


def load_data(source: Path, options: DataOptions | None = None) -> list[Clip]:
    options = options or DataOptions()
    return apply_options(checked(read_data(source, options), source), options, source)


def apply_options(clips: list[Clip], options: DataOptions, source: Path) -> list[Clip]:
    """What holds for every kind of DATA: the marks of copies, --map, --classes and --channel."""
    clips = select_labels(mark_copies(clips), options, source)
    if options.channel is None:
        return clips
    return [replace(clip, audio=replace(clip.audio, channel=options.channel)) for clip in clips]


def require_source(source: Path) -> None:
    if not os.path.exists(source):
        cause = "is a link that leads nowhere, or in a circle" if os.path.islink(source) else "no such file or folder"
        raise InputError(f"{source}: {cause}")


def read_data(source: Path, options: DataOptions, skip_prepared: bool = False) -> list[Clip]:
    """With `skip_prepared`, what `prepare` wrote into a folder is read only if the folder has no data of its own."""
    require_source(source)
    folder = _Folder(source, skip_prepared or options.pattern is not None) if source.is_dir() else None
    if holds_manifests(source) and not (folder and folder.has_only_output_manifests()):
        clips = read_manifests(source, options)
    elif folder and (directories := folder.kaldi_input()):
        clips = _read_directories(source, directories, options)
    elif folder or is_audio(source):
        return read_folder(source, options)
    else:
        clips = read_label_table(source, options)
    if options.pattern:
        log.warning("%s: --pattern is not used here, since it is for folders of audio", source)
    return clips


def read_kaldi_input(source: Path, options: DataOptions) -> list[Clip]:
    """A Kaldi data directory, or a folder of them, even if it also holds manifests."""
    folder = _Folder(source, skip_prepared=False)
    return _read_directories(source, folder.kaldi_input() or folder.kaldi, options)


def _read_directories(source: Path, directories: list[Path], options: DataOptions) -> list[Clip]:
    return [
        clip if directory == source or clip.split else replace(clip, split=directory.name)
        for directory in directories
        for clip in read_kaldi(directory, options)
    ]


def holds_own_manifests(folder: Path) -> bool:
    """Whether the folder has manifests that `prepare` did not write."""
    manifests = {manifest.path for manifest in find_manifests(folder) if manifest.kind != "supervisions"}
    return bool(manifests - written_files(folder))


class _Folder:
    """A folder named as DATA. It may hold the output of `prepare`, on purpose or because that was OUT once."""

    def __init__(self, path: Path, skip_prepared: bool) -> None:
        self.path, self.skip_prepared = path, skip_prepared
        self.kaldi = kaldi_directories(path)
        self.own_kaldi = [folder for folder in self.kaldi if folder / "wav.scp" not in written_files(folder)]

    def has_only_output_manifests(self) -> bool:
        if not written_files(self.path) or holds_own_manifests(self.path):
            return False
        return self._is_output(self.path)

    def kaldi_input(self) -> list[Path]:
        if self.kaldi == [self.path] and not self.own_kaldi and self._is_output(self.path):
            below = sorted(scp.parent for scp in self.path.glob("[!.]*/wav.scp"))
            return [folder for folder in below if folder / "wav.scp" not in written_files(folder)]
        return [folder for folder in self.kaldi if folder in self.own_kaldi or not self._is_output(folder)]

    def _is_output(self, prepared: Path) -> bool:
        """Whether to pass over what `prepare` wrote in `prepared`, which is this folder or one directly below."""
        note, is_below = prepared / SOURCE_NOTE, prepared != self.path
        if note.is_file() and note.read_bytes() == (b".." if is_below else b"."):
            return True
        if self.skip_prepared:
            return bool(self.own_kaldi) or self._has_audio()
        # Beside the audio itself, only folders such as train and test are meant as its splits.
        return is_below and not split_role(prepared.name) and self._has_audio()

    def _has_audio(self) -> bool:
        return any(map(is_audio, own_and_written_files(self.path)[0]))
