"""The packages of the ComParE challenges: URTIC (2017), iHEARu-EAT (2015) and the others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyparaling.audio.types import Audio
from pyparaling.corpora.label_files import Entry, read_label_files
from pyparaling.data.clips import Clip
from pyparaling.data.folder import warn_of_missing_audio
from pyparaling.data.splits import role_in_name
from pyparaling.data.walk import input_files, is_audio
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.settings.common import DataOptions

URTIC_CLIPS = {"train": 9505, "dev": 9596, "test": 9551}
EAT_CLIPS = {"train": 658, "dev": 287, "test": 469}
_EAT_DEV = {f"Prob{number}" for number in (25, 26, 27, 29, 30, 31)}
_OTHER_LISTINGS = ("wav.scp", "metadata.csv", "metadata.jsonl")
_FEWEST_DUMMIES = 10


def is_package(root: Path, options: DataOptions) -> bool:
    """Whether a folder has labels and splits as a challenge lays them out, and lists its clips in no other way."""
    files = input_files(root) if root.is_dir() and not options.pattern else []
    if any(path.name in _OTHER_LISTINGS or "supervisions" in path.name for path in files):
        return False
    audio, labels = list(filter(is_audio, files)), [*label_files(files), *options.label_tables]
    names = [*(path.stem for path in (*labels, *audio)), *{path.parent.name for path in audio}]
    return bool(audio and labels) and any(map(role_in_name, names))


def label_files(files: Sequence[Path]) -> list[Path]:
    tables = [path for path in files if path.parent.name == "lab" and path.suffix.lower() in (".tsv", ".csv")]
    arffs = [path for path in files if path.suffix.lower() == ".arff"]
    # The ARFFs are large, and repeat the tables; they may still hold test labels that the tables lack.
    return [*tables, *(path for path in arffs if not tables or role_in_name(path.stem) == "test")]


def read_compare(root: Path, options: DataOptions) -> list[Clip]:
    files = input_files(root)
    if not (own := label_files(files)) and not options.label_tables:
        raise InputError(f"{root}: holds no labels in lab/ or arff/; name their table with --labels")
    audio = _audio_by_name(files)
    entries, others = read_label_files(own, options, audio)
    warn_of_missing_audio(root, others)
    clips, strays = [], []
    for key, path in audio.items():
        entry = entries.get(key, Entry())
        split = role_in_name(key) or entry.split or role_in_name(path.parent.name)
        if split:
            clips.append(Clip(key, Audio(str(path)), entry.speaker, entry.label, split, columns=entry.columns))
        else:
            strays.append(path.name)
    if strays:
        log.warning("%s: left out %d file(s) in none of train, devel and test: %s", root, len(strays), some_of(strays))
    return _without_dummy_labels(clips, root)


def read_eat(root: Path, options: DataOptions) -> list[Clip]:
    """The package has no development set; the paper takes six training speakers for it."""
    clips = read_compare(root, options)
    return [replace(c, split="dev") if c.split == "train" and c.speaker in _EAT_DEV else c for c in clips]


def _audio_by_name(files: Sequence[Path]) -> dict[str, Path]:
    """A package may hold its clips again in another form, beside those in wav/."""
    by_name = defaultdict(list)
    for path in filter(is_audio, files):
        by_name[path.stem].append(path)
    audio = {}
    for name, paths in by_name.items():
        audio[name], *others = [path for path in paths if path.parent.name == "wav"] or paths
        if others:
            raise InputError(f"{audio[name]}: has the same name as {others[0]}; give a folder that holds just one")
    return audio


def _without_dummy_labels(clips: list[Clip], root: Path) -> list[Clip]:
    """Hidden labels may all be written as one class, or as 0, in place of a question mark."""
    labels = [clip.label for clip in clips if clip.split == "test" and clip.label]
    if len(labels) < _FEWEST_DUMMIES or len(set(labels)) > 1:
        return clips
    log.warning("%s: every test clip has the label %s, which is taken to mean that it is hidden", root, labels[0])
    return [replace(clip, label=None) if clip.split == "test" else clip for clip in clips]
