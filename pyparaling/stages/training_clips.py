"""The list of the clips that a classifier was trained on, by which `score` knows them again."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from pyparaling.base.errors import some_of
from pyparaling.base.stored import read_arrays, write_arrays
from pyparaling.classify.results import Alert
from pyparaling.corpora.clips import Clip
from pyparaling.corpora.several import outside_corpus
from pyparaling.embed.sources import file_checksum

TRAINING_FILE = "trained_on.npz"


def write_training_clips(folder: Path, clips: Sequence[Clip]) -> None:
    speakers = sorted(set(_speakers(clips)) - {""})
    write_arrays(folder / TRAINING_FILE, {"audio": _identities(clips), "speakers": speakers})


def overlap_warnings(folder: Path, clips: Sequence[Clip]) -> Iterator[Alert]:
    if not (folder / TRAINING_FILE).exists():
        message = f"the classifier has no {TRAINING_FILE}, so check yourself that it was not trained on these speakers"
        yield Alert("unknown_training", message)
        return
    known = read_arrays(folder / TRAINING_FILE, ["audio", "speakers"])
    audio, speakers = set(known["audio"].tolist()), set(known["speakers"].tolist())
    if seen := [clip.key for clip, identity in zip(clips, _identities(clips), strict=True) if identity in audio]:
        message = f"the classifier was trained on {len(seen)} of these {len(clips)} clips ({some_of(seen)})"
        yield Alert("seen_clips", f"{message}, so the score is too high; leave them out")
    if heard := sorted(speakers.intersection(_speakers(clips))):
        message = f"the classifier was trained on {len(heard)} speaker(s) of the same name ({some_of(heard)})"
        yield Alert("seen_speakers", f"{message}; if they are the same people, the score is not speaker-independent")


def _speakers(clips: Sequence[Clip]) -> list[str]:
    return [outside_corpus(clip.corpus, clip.speaker or "") for clip in clips]


def _identities(clips: Sequence[Clip]) -> list[str]:
    """By the file's content, so that a moved or renamed file is known too."""
    checksum = cache(file_checksum)
    return [f"{checksum(clip.audio.source) or clip.audio.source} {clip.audio.start:.1f}" for clip in clips]
