"""The stages that write vectors: `embed` from audio, and `aggregate` from frames."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from pyparaling.base.ark import ArkWriter, Entry, read_index
from pyparaling.base.arrays import Floats
from pyparaling.base.errors import InputError
from pyparaling.base.jobs import Jobs, Part, run_parts, tracked_map
from pyparaling.base.outputs import Output, produce
from pyparaling.base.stored import Json
from pyparaling.base.tables import write_pairs
from pyparaling.corpora.clips import Clip, safe_id, sound_state
from pyparaling.corpora.sound import signal_of, survey
from pyparaling.embed.blocks import pools_by_layer
from pyparaling.embed.extractor import Activations, Extractor, pooled
from pyparaling.embed.folder import write_vectors
from pyparaling.embed.pooling import pool_frames
from pyparaling.features.store import part_entries
from pyparaling.nnet.devices import torch_threads


@dataclass(frozen=True)
class EmbedSettings:
    blocks: tuple[str, ...]
    frames: bool = False
    skip_bad: bool = False


def embed_corpus(clips: Sequence[Clip], extractor: Extractor, out: Path, settings: EmbedSettings, jobs: Jobs) -> None:
    def write(output: Output) -> None:
        found = survey(clips, settings.skip_bad)
        groups = found.groups()
        with torch_threads(jobs.threads_each(len(groups))):
            parts = run_parts(_EmbedPart(extractor, settings), groups, output, jobs, "embedding")
        found.settle((part.report()["faults"] for part in parts), output.files)
        vectors = (pair for pair in _stored_vectors(parts) if pair[0] not in found.faults)
        record = {"model": extractor.description, "precision": extractor.precision}
        write_vectors(output, vectors, parts[0].report()["widths"], record)
        for layer in pools_by_layer(settings.blocks) if settings.frames else ():
            with ArkWriter(output.files / f"layer{layer}.ark", output.home) as ark:
                for entry in part_entries(parts, f"layer{layer}.scp"):
                    if entry.key not in found.faults:
                        ark.copy(entry)
        kept, files = found.clips, output.files
        write_pairs(files / "utt2spk", ((clip.key, safe_id(clip.speaker or clip.key)) for clip in kept))
        write_pairs(files / "utt2label", ((clip.key, clip.label) for clip in kept if clip.label))
        write_pairs(files / "utt2file", ((clip.key, clip.audio.source) for clip in kept))

    if settings.frames and not extractor.layers:
        raise InputError(f"--frames: {extractor.description['name']} gives one vector for a clip, and has no frames")
    produce(out, "embed", [sound_state(clips), extractor.description, extractor.precision, settings], write)


@dataclass(frozen=True)
class _EmbedPart:
    extractor: Extractor
    settings: EmbedSettings

    def __call__(self, part: Part[Clip]) -> Json:
        faults: dict[str, str] = {}
        blocks, vectors = self.settings.blocks, {}
        if self.settings.frames:
            vectors = pooled(self._written_frames(part, faults), len(part.items), blocks)
        if rest := [name for name in blocks if name not in vectors]:
            vectors |= self.extractor.vectors([signal_of(clip, faults) for clip in part.items], rest)
        np.save(part.file("npy"), np.concatenate([vectors[name] for name in blocks], axis=1))
        return {"faults": faults, "widths": {name: vectors[name].shape[1] for name in blocks}}

    def _written_frames(self, part: Part[Clip], faults: dict[str, str]) -> Iterator[Activations]:
        layers = sorted(pools_by_layer(self.settings.blocks))
        with ExitStack() as stack:
            arks = {layer: stack.enter_context(ArkWriter(part.file(f"layer{layer}.ark"))) for layer in layers}
            for activations in self.extractor.activations([signal_of(clip, faults) for clip in part.items], layers):
                for clip, rows in activations.by_clip():
                    arks[activations.layer].append_rows(part.items[clip].key, rows)
                yield activations


def _stored_vectors(parts: Sequence[Part[Clip]]) -> Iterator[tuple[str, Floats]]:
    for part in parts:
        yield from zip((clip.key for clip in part.items), np.load(part.file("npy")), strict=True)


def aggregate_frames(frames: Path, out: Path, pools: Sequence[str], jobs: Jobs) -> None:
    def vector(entry: Entry) -> tuple[str, Floats]:
        runs = (_checked(run, entry) for run in entry.blocks())
        first = next(runs, None)
        if first is None or not len(first):
            raise InputError(f"{entry.path}: {entry.key} has no frames; remove it from the scp")
        return entry.key, np.concatenate(pool_frames(chain([first], runs), pools))

    def of_one_width(pair: tuple[str, Floats], width: int) -> tuple[str, Floats]:
        if len(pair[1]) != width * len(pools):
            raise InputError(f"{frames}: {pair[0]} has {len(pair[1]) // len(pools)} columns, and others have {width}")
        return pair

    def write(output: Output) -> None:
        entries = [index[key] for key in sorted(index)]
        width = len(vector(entries[0])[1]) // len(pools)
        vectors = (of_one_width(pair, width) for pair in tracked_map(vector, entries, jobs.count, "pooling"))
        write_vectors(output, vectors, dict.fromkeys(pools, width), {"model": {"name": str(frames), "kind": "other"}})

    index = read_index(frames)
    if not index:
        raise InputError(f"{frames}: holds no entries")
    produce(out, "aggregate", [frames, *sorted({entry.path for entry in index.values()}), pools], write)


def _checked(run: Floats, entry: Entry) -> Floats:
    if run.ndim != 2:
        raise InputError(f"{entry.path}: {entry.key} is one vector, not frames; it needs no pooling")
    if not np.isfinite(run).all():
        raise InputError(f"{entry.path}: {entry.key} holds NaN or infinite values; compute it again")
    return run
