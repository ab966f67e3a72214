"""The folder that `embed` and `aggregate` write: an ark for each block, all joined, and blocks.json."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyparaling.base.ark import ArkWriter, Entry, read_entries, read_index
from pyparaling.base.arrays import Floats
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.stored import Json, read_record, write_record

BLOCKS_FILE, JOINED = "blocks.json", "embeddings"
VECTOR_FILES = (BLOCKS_FILE, f"{JOINED}.ark", f"{JOINED}.scp")


def write_vectors(
    folder: Path, home: Path, vectors: Iterable[tuple[str, Floats]], widths: Mapping[str, int], record: Json
) -> None:
    """Write into `folder`. The scp files point to `home`, where the folder will finally lie."""
    ends = np.cumsum(list(widths.values())).tolist()
    blocks = [
        {"name": name, "start": end - width, "end": end}
        for (name, width), end in zip(widths.items(), ends, strict=True)
    ]
    with ExitStack() as stack:
        arks = {name: stack.enter_context(ArkWriter(folder / f"{name}.ark", home)) for name in [*widths, JOINED]}
        for key, vector in vectors:
            arks[JOINED].write(key, vector)
            for name, end in zip(widths, ends, strict=True):
                arks[name].write(key, vector[end - widths[name] : end])
    write_record(folder / BLOCKS_FILE, "blocks", record | {"blocks": blocks})


@dataclass(frozen=True)
class Vectors:
    """One system's vectors, on disk: an `embed` folder, or any scp or ark."""

    source: Path
    index: dict[str, Entry]
    blocks: dict[str, slice]
    model: Json
    precision: str | None = None

    def matrix(self, keys: Sequence[str], blocks: Sequence[str] | None = None) -> Floats:
        columns = [self.blocks[name] for name in blocks or self.blocks]
        width = max(span.stop for span in self.blocks.values())
        matrix = np.empty((len(keys), sum(span.stop - span.start for span in columns)), np.float32)
        for row, key, array in zip(matrix, keys, read_entries(self.index[key] for key in keys), strict=True):
            vector = _vector(array, key, self.source)
            if len(vector) != width:
                raise InputError(f"{self.source}: {key} has {len(vector)} values, others {width}; use one model")
            np.concatenate([vector[span] for span in columns], out=row, casting="unsafe")
            if not np.isfinite(row).all():
                raise InputError(f"{self.source}: {key} holds NaN or infinite values; extract it again")
        return matrix

    def require(self, keys: Sequence[str]) -> None:
        if lacking := [key for key in keys if key not in self.index]:
            raise InputError(
                f"{self.source}: has no vector for {len(lacking)} of {len(keys)} clips ({some_of(lacking)}); "
                "embed this data, or pass --skip-bad to score without them"
            )


def open_vectors(source: Path) -> Vectors:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if source.is_dir() and not (source / BLOCKS_FILE).exists() and (source / "xvector.scp").is_file():
        source = source / "xvector.scp"  # as Kaldi's extract_xvectors.sh leaves it
    record = read_record(source / BLOCKS_FILE, "blocks") if source.is_dir() else {}
    index = read_index(source / f"{JOINED}.scp" if record else source)
    if not index:
        raise InputError(f"{source}: holds no vectors")
    if record:
        blocks = {block["name"]: slice(block["start"], block["end"]) for block in record["blocks"]}
        return Vectors(source, index, blocks, record["model"], record.get("precision"))
    first = next(iter(index.values()))
    width = len(_vector(first.read(), first.key, source))
    model = {"name": str(source), "kind": "xvector" if source.name.startswith("xvector") else "other"}
    if source.with_name(BLOCKS_FILE).is_file():
        model = read_record(source.with_name(BLOCKS_FILE), "blocks")["model"]
    return Vectors(source, index, {source.stem: slice(0, width)}, model)


def _vector(array: Floats, key: str, source: Path) -> Floats:
    if array.ndim == 2 and len(array) != 1:
        raise InputError(f"{source}: {key} holds frames, not one vector; pool them with `pyparaling aggregate`")
    return array.ravel()
