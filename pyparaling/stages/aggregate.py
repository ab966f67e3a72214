"""`aggregate`: one vector for each clip, pooled from frames in an ark."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from pyparaling.base.ark import Entry, read_index
from pyparaling.base.arrays import Floats
from pyparaling.base.errors import InputError
from pyparaling.base.jobs import Jobs, tracked_map
from pyparaling.embed.folder import VECTOR_FILES, write_vectors
from pyparaling.embed.pooling import pool_frames
from pyparaling.stages.cache import Destination, Output, cached_stage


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
