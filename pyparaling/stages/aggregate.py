"""`aggregate`: one vector for each clip, from stored frames."""

from collections.abc import Sequence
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
        write_vectors(
            output.files,
            output.home,
            vectors,
            dict.fromkeys(pools, width),
            {"model": {"name": str(frames), "kind": "other"}},
        )

    index = read_index(frames)
    if not index:
        raise InputError(f"{frames}: holds no entries")
    cached_stage(
        out, "aggregate", [frames, *sorted({entry.path for entry in index.values()}), pools], write, VECTOR_FILES
    )


def _checked(run: Floats, entry: Entry) -> Floats:
    if run.ndim != 2:
        raise InputError(f"{entry.path}: {entry.key} is one vector, not frames; it needs no pooling")
    if not np.isfinite(run).all():
        raise InputError(f"{entry.path}: {entry.key} holds NaN or infinite values; compute it again")
    return run
