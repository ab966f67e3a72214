"""`prepare`: any known corpus, checked and written as manifests or a Kaldi data directory."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyparaling.base.audio import Audio
from pyparaling.base.errors import InputError, some_of
from pyparaling.corpora import aibo, bea, compare, cremad, emodb, emovo, librispeech, ravdess, turevdb, voiced
from pyparaling.corpora.clips import Clip, audio_fingerprint, checked
from pyparaling.corpora.columns import columns_fingerprint
from pyparaling.corpora.data import (
    SOURCE_NOTE,
    apply_options,
    holds_own_manifests,
    read_data,
    read_kaldi_input,
    require_source,
)
from pyparaling.corpora.kaldi import kaldi_directories, write_kaldi
from pyparaling.corpora.manifests import NO_SPLIT, write_manifests
from pyparaling.corpora.options import DataOptions
from pyparaling.corpora.validation import validate_audio
from pyparaling.stages.cache import Destination, Output, cached_stage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Corpus:
    read: Callable[[Path, DataOptions], list[Clip]]
    published: Mapping[str, int] = field(default_factory=dict)  # the number of clips in each split
    save: Callable[[Sequence[Clip], Path], list[Clip]] | None = None  # converts audio that no other tool could read


DATA_KINDS = ("table", "folder", "lhotse", "kaldi")  # every command reads these
CORPORA = {
    "librispeech": Corpus(librispeech.read_librispeech),
    "emodb": Corpus(emodb.read_emodb, emodb.PUBLISHED_CLIPS),
    "ravdess": Corpus(ravdess.read_ravdess, ravdess.PUBLISHED_CLIPS),
    "cremad": Corpus(cremad.read_cremad, cremad.PUBLISHED_CLIPS),
    "emovo": Corpus(emovo.read_emovo, emovo.PUBLISHED_CLIPS),
    "turevdb": Corpus(turevdb.read_turevdb, turevdb.PUBLISHED_CLIPS),
    "voiced": Corpus(voiced.read_voiced, voiced.PUBLISHED_CLIPS, voiced.save_voiced),
    "bea": Corpus(bea.read_bea),
    "aibo": Corpus(aibo.read_aibo, aibo.PUBLISHED_CLIPS),
    "urtic": Corpus(compare.read_compare, compare.URTIC_CLIPS),
    "eat": Corpus(compare.read_eat, compare.EAT_CLIPS),
    "compare": Corpus(compare.read_compare),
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
        save = CORPORA[name].save if name in CORPORA else None
        found = validate_audio(save(clips, output.files) if save else clips, settings.skip_bad, threads)
        found.raise_or_skip(folder=output.files)
        if save:
            found.clips = [_moved(clip, output) for clip in found.clips]
        _describe(found.clips, CORPORA[name].published if name in CORPORA and not options.classes else {})
        write_data = write_kaldi if settings.format == "kaldi" else write_manifests
        write_data(found.clips, found.infos, output.files, output.home)
        if note:
            (output.files / SOURCE_NOTE).write_text(note)

    if name not in (*DATA_KINDS, *CORPORA):
        raise InputError(f"there is no KIND {name!r}; choose from {', '.join([*DATA_KINDS, *CORPORA])}")
    require_source(source)
    if (options.label_tables or options.speaker_tables) and name not in ("urtic", "eat", "compare"):
        raise InputError("--labels and --speakers are for urtic, eat and compare")
    in_place = os.path.realpath(source) == os.path.realpath(out.path)
    if in_place and settings.format == "lhotse" and holds_own_manifests(source):
        raise InputError(f"{source}: holds manifests, which would be mixed with the new ones; choose another OUT")
    # Output that adds labels or leaves out clips is what the user means by naming that folder later.
    adds_nothing = name in DATA_KINDS and options == DataOptions() and settings == PrepareSettings(settings.format)
    if in_place and not adds_nothing:
        log.warning("%s: commands that are given this folder will read these clips, and no audio added later", source)
    directly_below = os.path.realpath(source) == os.path.dirname(os.path.realpath(out.path))
    note = ".." if directly_below else "." if in_place and adds_nothing else None
    clips = checked(_read(name, source, options, in_place), f"{source}, read as {name}")
    clips = apply_options(clips, options, source)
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
        [audio_fingerprint(clips), columns_fingerprint(clips), settings, note],
        write,
        ["wav.scp", "utt2spk"] if settings.format == "kaldi" else [],
    )


def _moved(clip: Clip, output: Output) -> Clip:
    return replace(clip, audio=Audio(str(output.home / Path(clip.audio.source).relative_to(output.files))))


def _read(name: str, source: Path, options: DataOptions, in_place: bool) -> list[Clip]:
    if name in CORPORA:
        if options.pattern:
            raise InputError(f"--pattern is for the KIND folder; {name} has a fixed layout")
        return CORPORA[name].read(source, options)
    if name == "kaldi":
        if not kaldi_directories(source):
            raise InputError(f"{source}: not a Kaldi data directory (wav.scp is missing)")
        return read_kaldi_input(source, options)
    return read_data(source, options, skip_prepared=in_place or name == "folder")


def _describe(clips: Sequence[Clip], published: Mapping[str, int]) -> None:
    by_split: dict[str, list[Clip]] = defaultdict(list, {split: [] for split in published})
    for clip in clips:
        by_split[clip.split or NO_SPLIT].append(clip)
    for split, members in by_split.items():
        speakers = {clip.speaker for clip in members} - {None}
        classes = sorted(Counter(clip.label or "unlabelled" for clip in members).items())
        facts = [f"{len(members)} clips" + (f" (published: {published[split]})" if split in published else "")]
        facts.append(f"{len(speakers)} speakers" if speakers else "speakers unknown")
        if any(clip.label for clip in clips) and members:
            facts.append(some_of((f"{label} {count}" for label, count in classes), 12))
        differs = published.get(split, len(members)) != len(members)
        log.log(logging.WARNING if differs else logging.INFO, "%s: %s", split, "; ".join(facts))
