"""The stages that bring corpora in: `prepare`, `download`, `synthesize` and `summarize import-ami`."""

import hashlib
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from urllib.parse import urlsplit

from pyparaling.audio.types import Audio
from pyparaling.corpora.ami import Act, read_ami
from pyparaling.corpora.challenges import is_package
from pyparaling.corpora.known import CORPORA, PUBLISHED_MD5, fetch, official_url, unpack
from pyparaling.corpora.synthetic import write_synthetic
from pyparaling.data.clips import Clip, audio_fingerprint, checked
from pyparaling.data.columns import columns_fingerprint, require_labels
from pyparaling.data.kaldi import SOURCE_NOTE
from pyparaling.data.loading import apply_options, read_data, require_source
from pyparaling.data.manifest_files import NO_SPLIT
from pyparaling.data.validation import validate_audio
from pyparaling.data.walk import audio_files, visible_files
from pyparaling.data.writing import write_kaldi, write_manifests
from pyparaling.io.cells import write_csv
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.settings.common import DataOptions

DATA_KINDS = ("table", "folder", "lhotse", "kaldi")  # every command reads these


@dataclass(frozen=True)
class PrepareSettings:
    format: str = "lhotse"
    splits: tuple[str, ...] = ()
    synthetic: bool = False
    skip_bad: bool = False
    require_labels: bool = False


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
        write_data(found, output)
        if in_source:
            (output.files / SOURCE_NOTE).touch()

    if name not in (*DATA_KINDS, *CORPORA):
        raise InputError(f"there is no KIND {name!r}; choose from {', '.join([*DATA_KINDS, *CORPORA])}")
    require_source(source)
    if name == "table" and is_package(source, options):
        log.info("%s is read as the package of a challenge", source)
        name = "compare"
    if (options.label_tables or options.speaker_tables) and name not in ("urtic", "eat", "compare"):
        raise InputError("--labels and --speakers are for the packages of challenges: urtic, eat and compare")
    if os.path.realpath(source) == os.path.realpath(out.path):
        raise InputError(f"{source}: is both SOURCE and OUT, so the output would hide the data; choose another OUT")
    in_source = os.path.realpath(source) == os.path.dirname(os.path.realpath(out.path))
    clips = checked(_read(name, source, options), f"{source}, read as {name}")
    clips = apply_options(clips, options, source)
    if lacking := sorted(set(settings.splits) - {clip.split for clip in clips}):
        raise InputError(f"{source}: has no split {some_of(lacking)}; add it, or change --splits")
    clips = [clip for clip in clips if not settings.splits or clip.split in settings.splits]
    if settings.require_labels:
        require_labels(clips, source)
    clips = [replace(clip, synthetic=True) for clip in clips] if settings.synthetic else clips
    writes = ["wav.scp", "utt2spk"] if settings.format == "kaldi" else []
    depends_on = [audio_fingerprint(clips), columns_fingerprint(clips), settings, in_source]
    cached_stage(out, "prepare", depends_on, write, writes)


def _moved(clip: Clip, output: Output) -> Clip:
    return replace(clip, audio=Audio(str(output.home / Path(clip.audio.source).relative_to(output.files))))


def _read(name: str, source: Path, options: DataOptions) -> list[Clip]:
    if name in CORPORA:
        if options.pattern:
            raise InputError(f"--pattern is for the KIND folder; {name} has a fixed layout")
        return CORPORA[name].read(source, options)
    return read_data(source, options, as_kaldi=name == "kaldi")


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


def download_corpus(name: str, out: Destination, mirror: str | None = None, md5: str | None = None) -> None:
    """An archive from a `mirror` may be packed differently, so it is not held to the published checksum."""
    url = mirror or official_url(name)
    expected = md5 or (None if mirror else PUBLISHED_MD5.get(name))

    def write(output: Output) -> None:
        archive = output.scratch / Path(urlsplit(url).path).name
        fetch(url, archive)
        with archive.open("rb") as file:
            found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
        if expected is None:
            log.info("%s has the MD5 checksum %s; pass it as --md5 to get the same archive again", archive.name, found)
        elif found != expected.lower():
            archive.unlink()
            raise InputError(f"{url}: has the MD5 checksum {found}, not {expected}; try again, or give --url a mirror")
        unpack(archive, output.files)

    cached_stage(out, "download", [url, md5] if md5 else [url], write)


def synthesize_corpus(out: Destination, sentences: int) -> None:
    writes = ["asr.csv", "styles.csv", "new.csv"]
    cached_stage(out, "synthesize", [sentences], lambda output: write_synthetic(output.files, sentences), writes)


def import_ami(source: Path, out: Destination, audio: Path | None, text: bool = False) -> None:
    """Write train.csv and test.csv. `source` is the annotations' folder or archive; `text` adds the transcripts."""

    def write(output: Output) -> None:
        if source.is_file():
            unpack(source, output.scratch)
        files = {path.name: path for path in visible_files(source if source.is_dir() else output.scratch)}
        splits = read_ami(files, recordings)
        meetings = {act.document for acts in splits.values() for act in acts}
        if not meetings:
            raise InputError(f"{source}: holds no *.extsumm.xml; name AMI's manual annotations")
        if audio and (missing := sorted(meetings - recordings.keys())):
            log.warning("%s: has no Mix-Headset.wav for %s", audio, some_of(missing))
        for split, acts in splits.items():
            write_csv(output.files / f"{split}.csv", columns, map(attrgetter(*columns), acts))
            log.info("%s: %d meetings, %d dialogue acts", split, len({act.document for act in acts}), len(acts))

    columns = [name for name in Act._fields if text or name != "text"]
    mixes = (path for path in (audio_files(audio) if audio else ()) if ".Mix-Headset" in path.name)
    recordings = {path.name.split(".")[0]: str(path) for path in mixes}
    annotations = visible_files(source) if source.is_dir() else [source]
    cached_stage(out, "import-ami", [*annotations, recordings, columns], write, ["train.csv", "test.csv"])
