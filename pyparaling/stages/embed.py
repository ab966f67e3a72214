"""The stages that write arks: `features` for frames, and `embed` and `aggregate` for one vector for each clip."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, tee
from pathlib import Path

import numpy as np

from pyparaling.data.clips import Clip, audio_fingerprint, safe_id
from pyparaling.data.validation import ValidatedAudio, signal_of, validate_audio
from pyparaling.embed.blocks import pools_by_layer
from pyparaling.embed.extractor import Activations, Extractor, Signal, pooled
from pyparaling.embed.pooling import pool_frames
from pyparaling.embed.sources import copy_sources, write_sources
from pyparaling.embed.vectors import CHECKSUMS_FILE, PATHS_FILE, VECTOR_FILES, write_vectors
from pyparaling.features.cutting import Span, cut_spans
from pyparaling.features.spectra import hybrid_features
from pyparaling.features.vad import speech_segments
from pyparaling.io.ark import ArkWriter, Entry, read_index
from pyparaling.io.text import write_pairs
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.files import save_array
from pyparaling.runtime.jobs import Item, Jobs, network_threads, tracked_map
from pyparaling.runtime.parts import Part, run_parts

FeatureFunction = Callable[[Clip, Iterable[Floats]], Iterable[Floats]]
_GROUP_SECONDS = 300
NO_SPEECH_FILE = "no_speech.txt"
_LONGEST_PIECE_SECONDS = 20  # of speech that is held in memory at once


def write_features(clips: Sequence[Clip], out: Destination, jobs: Jobs, skip_bad: bool = False) -> None:
    def write(output: Output) -> None:
        valid = validate_audio(clips, skip_bad, jobs.count)
        (entries,) = compute_features(valid, [hybrid_input], output, jobs)
        with ArkWriter(output.files / "feats.ark", output.home) as ark:
            for entry in entries.values():
                ark.copy(entry)
        write_sources(output.files, valid.clips, valid.infos)

    cached_stage(out, "features", [audio_fingerprint(clips), skip_bad], write, ["feats.ark", "feats.scp"])


def hybrid_input(clip: Clip, signal: Iterable[Floats]) -> Iterable[Floats]:
    return hybrid_features(signal)


def compute_features(
    valid: ValidatedAudio, functions: Sequence[FeatureFunction], output: Output, jobs: Jobs
) -> list[dict[str, Entry]]:
    """Compute features into the stage's scratch folder. For each function, return the ark entries by clip."""
    parts = list(run_parts(partial(_write_part, functions), valid.groups(_GROUP_SECONDS), output, jobs, "features"))
    valid.raise_or_skip((part.report()["faults"] for part in parts), output.files)
    by_function = (part_entries(parts, f"{number}.scp") for number in range(len(functions)))
    return [{entry.key: entry for entry in entries if entry.key not in valid.faults} for entries in by_function]


def _write_part(functions: Sequence[FeatureFunction], part: Part[Clip]) -> Json:
    faults: dict[str, str] = {}
    with ExitStack() as stack:
        arks = [stack.enter_context(ArkWriter(part.file(f"{number}.ark"))) for number in range(len(functions))]
        for clip in part.items:
            for function, ark, signal in zip(functions, arks, tee(signal_of(clip, faults), len(arks)), strict=True):
                for rows in function(clip, signal):
                    ark.append_rows(clip.key, rows)
    return {"faults": faults}


def part_entries(parts: Iterable[Part[Item]], suffix: str) -> Iterator[Entry]:
    """The ark entries that the parts wrote, from their scp files with this suffix."""
    for part in parts:
        yield from read_index(part.file(suffix)).values()


@dataclass(frozen=True)
class EmbedSettings:
    blocks: tuple[str, ...]
    frames: bool = False
    skip_bad: bool = False
    speech_only: bool = False


def embed_corpus(
    clips: Sequence[Clip], extractor: Extractor, out: Destination, settings: EmbedSettings, jobs: Jobs
) -> None:
    def write(output: Output) -> None:
        found = validate_audio(clips, settings.skip_bad, jobs.count)
        groups = found.groups()
        record: Json = {"model": extractor.description, "precision": extractor.precision}
        if named := {block: names for block in settings.blocks if (names := extractor.column_names(block))}:
            record["columns"] = named
        if settings.speech_only:
            record["speech_only"] = True
        running = run_parts(partial(_embed_part, extractor, settings), groups, output, jobs, "embedding")
        with network_threads(jobs.threads_each(len(groups))), closing(running):
            finished, remembered = tee(running)
            first = next(finished)
            vectors = _stored_vectors(chain([first], finished))
            write_vectors(output.files, output.home, vectors, first.report()["widths"], record)
        parts = list(remembered)
        found.raise_or_skip((part.report()["faults"] for part in parts), output.files)
        if silent := [key for part in parts for key in part.report()["no_speech"] if key not in found.faults]:
            write_pairs(output.files / NO_SPEECH_FILE, ((key, "") for key in silent))
            message = "no speech was found in %d clip(s), so they are pooled whole and listed in %s: %s"
            log.warning(message, len(silent), output.home / NO_SPEECH_FILE, some_of(silent))
        for layer in pools_by_layer(settings.blocks) if settings.frames else ():
            with ArkWriter(output.files / f"layer{layer}.ark", output.home) as ark:
                for entry in part_entries(parts, f"layer{layer}.scp"):
                    if entry.key not in found.faults:
                        ark.copy(entry)
        kept, files = found.clips, output.files
        write_pairs(files / "utt2spk", ((clip.key, safe_id(clip.speaker or clip.key)) for clip in kept))
        write_pairs(files / "utt2label", ((clip.key, clip.label) for clip in kept if clip.label))
        write_sources(files, kept, found.infos)

    if settings.frames and not extractor.layers:
        raise InputError(f"--frames: {extractor.description['name']} gives one vector for a clip, and has no frames")
    inputs = [audio_fingerprint(clips), extractor.description, extractor.precision, settings]
    cached_stage(out, "embed", inputs, write, [*VECTOR_FILES, "utt2spk", "utt2label", PATHS_FILE, CHECKSUMS_FILE])


def _embed_part(extractor: Extractor, settings: EmbedSettings, part: Part[Clip]) -> Json:
    faults: dict[str, str] = {}
    speech: dict[str, list[Span]] = {}
    for clip in part.items if settings.speech_only else ():
        speech[clip.key] = list(speech_segments(signal_of(clip, faults), max_length=_LONGEST_PIECE_SECONDS))

    def signal(clip: Clip) -> Signal:
        whole = signal_of(clip, faults)
        return cut_spans(whole, speech[clip.key]) if speech.get(clip.key) else whole

    def written_frames() -> Iterator[Activations]:
        layers = sorted(pools_by_layer(settings.blocks))
        with ExitStack() as stack:
            arks = {layer: stack.enter_context(ArkWriter(part.file(f"layer{layer}.ark"))) for layer in layers}
            for activations in extractor.activations(list(map(signal, part.items)), layers):
                for clip, rows in activations.by_clip():
                    arks[activations.layer].append_rows(part.items[clip].key, rows)
                yield activations

    vectors = pooled(written_frames(), len(part.items), settings.blocks) if settings.frames else {}
    if rest := [name for name in settings.blocks if name not in vectors]:
        vectors |= extractor.vectors(list(map(signal, part.items)), rest)
    save_array(part.file("npy"), np.concatenate([vectors[name] for name in settings.blocks], axis=1))
    widths = {name: vectors[name].shape[1] for name in settings.blocks}
    return {"faults": faults, "widths": widths, "no_speech": [key for key, spans in speech.items() if not spans]}


def _stored_vectors(parts: Iterable[Part[Clip]]) -> Iterator[tuple[str, Floats]]:
    """Without the clips whose audio failed."""
    for part in parts:
        faults = part.report()["faults"]
        pairs = zip((clip.key for clip in part.items), np.load(part.file("npy")), strict=True)
        yield from (pair for pair in pairs if pair[0] not in faults)


def aggregate_frames(frames: Path, out: Destination, pools: Sequence[str], jobs: Jobs) -> None:
    index = read_index(frames)
    if not index:
        raise InputError(f"{frames}: holds no entries")
    entries = [index[key] for key in sorted(index)]

    def pooled_vectors(width: int) -> Iterator[tuple[str, Floats]]:
        for key, vector in tracked_map(partial(_pool_entry, pools), entries, jobs.count, "pooling"):
            if (columns := len(vector) // len(pools)) != width:
                raise InputError(f"{frames}: {key} has {columns} columns, and others have {width}")
            yield key, vector

    def write(output: Output) -> None:
        _, first_vector = _pool_entry(pools, entries[0])
        width = len(first_vector) // len(pools)
        record = {"model": {"name": str(frames), "kind": "other"}}
        write_vectors(output.files, output.home, pooled_vectors(width), dict.fromkeys(pools, width), record)
        copy_sources(index, output.files)

    arks = sorted({entry.path for entry in entries})
    cached_stage(out, "aggregate", [frames, *arks, pools], write, VECTOR_FILES)


def _pool_entry(pools: Sequence[str], entry: Entry) -> tuple[str, Floats]:
    chunks = (_validate_frames(chunk, entry) for chunk in entry.blocks())
    first = next(chunks, None)
    if first is None or not len(first):
        raise InputError(f"{entry.path}: {entry.key} has no frames; remove it from the scp")
    return entry.key, np.concatenate(pool_frames(chain([first], chunks), pools))


def _validate_frames(chunk: Floats, entry: Entry) -> Floats:
    if chunk.ndim != 2:
        raise InputError(f"{entry.path}: {entry.key} is one vector, not frames; it needs no pooling")
    if not np.isfinite(chunk).all():
        raise InputError(f"{entry.path}: {entry.key} holds NaN or infinite values; compute it again")
    return chunk
