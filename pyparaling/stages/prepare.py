"""`prepare`: any known corpus, checked and written as manifests or a Kaldi data directory."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyparaling.base.errors import InputError, some_of
from pyparaling.corpora import aibo, bea, compare, emodb, librispeech, ravdess
from pyparaling.corpora.clips import Clip, audio_fingerprint, checked
from pyparaling.corpora.data import load_data, with_channel
from pyparaling.corpora.kaldi import read_kaldi, write_kaldi
from pyparaling.corpora.manifests import NO_SPLIT, write_manifests
from pyparaling.corpora.options import DataOptions
from pyparaling.corpora.validation import validate_audio
from pyparaling.stages.cache import Destination, Output, cached_stage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kind:
    read: Callable[[Path, DataOptions], list[Clip]]
    published: Mapping[str, int] = field(default_factory=dict)  # clips by split


KINDS = {
    "table": Kind(load_data),
    "folder": Kind(load_data),
    "lhotse": Kind(load_data),
    "kaldi": Kind(read_kaldi),
    "librispeech": Kind(librispeech.read_librispeech),
    "emodb": Kind(emodb.read_emodb, emodb.PUBLISHED_CLIPS),
    "ravdess": Kind(ravdess.read_ravdess, ravdess.PUBLISHED_CLIPS),
    "bea": Kind(bea.read_bea),
    "aibo": Kind(aibo.read_aibo, aibo.PUBLISHED_CLIPS),
    "urtic": Kind(compare.read_compare, compare.URTIC_CLIPS),
    "eat": Kind(compare.read_eat, compare.EAT_CLIPS),
    "compare": Kind(compare.read_compare),
}


@dataclass(frozen=True)
class PrepareSettings:
    format: str = "lhotse"
    splits: tuple[str, ...] = ()
    synthetic: bool = False
    skip_bad: bool = False


def prepare_corpus(
    name: str, source: Path, out: Destination, options: DataOptions, settings: PrepareSettings, threads: int
) -> None:
    def write(output: Output) -> None:
        found = validate_audio(clips, settings.skip_bad, threads)
        found.raise_or_skip(folder=output.files)
        _describe(found.clips, kind.published)
        (write_kaldi if settings.format == "kaldi" else write_manifests)(found.clips, found.infos, output.files)

    if name not in KINDS:
        raise InputError(f"there is no KIND {name!r}; choose from {', '.join(KINDS)}")
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    kind = KINDS[name]
    if (options.label_tables or options.speaker_tables) and name not in ("urtic", "eat", "compare"):
        raise InputError("--labels and --speakers are for urtic, eat and compare")
    clips = with_channel(checked(kind.read(source, options), f"{source}, read as {name}"), options)
    if lacking := sorted(set(settings.splits) - {clip.split for clip in clips}):
        raise InputError(f"{source}: has no split {some_of(lacking)}; add it, or change --splits")
    clips = [
        replace(clip, synthetic=clip.synthetic or settings.synthetic)
        for clip in clips
        if not settings.splits or clip.split in settings.splits
    ]
    cached_stage(
        out,
        "prepare",
        [audio_fingerprint(clips), settings],
        write,
        ["wav.scp", "utt2spk"] if settings.format == "kaldi" else [],
    )


def _describe(clips: Sequence[Clip], published: Mapping[str, int]) -> None:
    by_split: dict[str, list[Clip]] = defaultdict(list, {split: [] for split in published})
    for clip in clips:
        by_split[clip.split or NO_SPLIT].append(clip)
    for split, own in by_split.items():
        speakers = {clip.speaker for clip in own} - {None}
        classes = sorted(Counter(clip.label or "unlabelled" for clip in own).items())
        facts = [f"{len(own)} clips" + (f" (published: {published[split]})" if split in published else "")]
        facts.append(f"{len(speakers)} speakers" if speakers else "speakers unknown")
        if any(clip.label for clip in clips) and own:
            facts.append(some_of((f"{label} {count}" for label, count in classes), 12))
        differs = published.get(split, len(own)) != len(own)
        log.log(logging.WARNING if differs else logging.INFO, "%s: %s", split, "; ".join(facts))
