"""DATA: whatever the user points at, as clips."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pyparaling.base.audio import AUDIO_SUFFIXES
from pyparaling.base.errors import InputError
from pyparaling.corpora.clips import Clip, checked
from pyparaling.corpora.folder import read_folder
from pyparaling.corpora.kaldi import kaldi_directories, read_kaldi
from pyparaling.corpora.manifests import holds_manifests, read_manifests
from pyparaling.corpora.options import DataOptions
from pyparaling.corpora.table import read_label_table


def load_data(source: Path, options: DataOptions | None = None) -> list[Clip]:
    options = options or DataOptions()
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    reader: Callable[[Path, DataOptions], list[Clip]]
    if holds_manifests(source):
        reader = read_manifests
    elif source.is_dir():
        reader = read_kaldi if kaldi_directories(source) else read_folder
    else:
        reader = read_folder if source.suffix.lower() in AUDIO_SUFFIXES else read_label_table
    return with_channel(checked(reader(source, options), source), options)


def with_channel(clips: list[Clip], options: DataOptions) -> list[Clip]:
    if options.channel is None:
        return clips
    return [replace(clip, audio=replace(clip.audio, channel=options.channel)) for clip in clips]
