"""Stored vectors: the folder that `embed` and `aggregate` write, and its export as CSV, npz or ARFF."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import numpy as np

from pyparaling.embed.blocks import numbered_columns
from pyparaling.io.ark import ArkWriter, Entry, read_entries, read_index
from pyparaling.io.cells import to_number, write_csv
from pyparaling.io.stored import read_record, write_record
from pyparaling.io.text import read_pairs
from pyparaling.io.vector_files import LoadedEntry, read_vector_file
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.files import new_file

BLOCKS_FILE, JOINED = "blocks.json", "embeddings"
PATHS_FILE, CHECKSUMS_FILE = "utt2file", "utt2checksum"
VECTOR_FILES = (BLOCKS_FILE, f"{JOINED}.ark", f"{JOINED}.scp")
_WRITE_AGAIN = "run the command that wrote this folder again, with --force"
_MAX_NUMBERED_CLASSES = 10  # more distinct numbers than this are taken for a regression target


def write_vectors(
    folder: Path, home: Path, vectors: Iterable[tuple[str, Floats]], widths: Mapping[str, int], record: Json
) -> None:
    """Write into `folder`. The scp files point into `home`, to which the folder will be moved."""
    ends = dict(zip(widths, accumulate(widths.values()), strict=True))
    with ExitStack() as stack:
        arks = {name: stack.enter_context(ArkWriter(folder / f"{name}.ark", home)) for name in [*widths, JOINED]}
        for key, vector in vectors:
            arks[JOINED].write(key, vector)
            for name, end in ends.items():
                arks[name].write(key, vector[end - widths[name] : end])
    blocks = [{"name": name, "start": end - widths[name], "end": end} for name, end in ends.items()]
    write_record(folder / BLOCKS_FILE, "blocks", record | {"blocks": blocks})


@dataclass(frozen=True)
class Vectors:
    """One system's vectors, on disk: an `embed` folder, or any scp, ark, npz or CSV file."""

    source: Path
    index: dict[str, Entry]
    blocks: dict[str, slice]
    model: Json
    precision: str | None = None
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by block, where its columns have names

    @property
    def columns(self) -> list[str]:
        columns: list[str] = []
        for block, span in self.blocks.items():
            names, width = self.names.get(block, ()), span.stop - span.start
            columns += map(str, names) if len(names) == width else numbered_columns(block, width)
        return columns

    def matrix(self, keys: Sequence[str], blocks: Sequence[str] | None = None) -> Floats:
        """Keys × columns: the vectors of `keys`, made of the named blocks, or of all of them."""
        columns = [self.blocks[name] for name in blocks or self.blocks]
        width = max(span.stop for span in self.blocks.values())
        matrix = np.empty((len(keys), sum(span.stop - span.start for span in columns)), np.float32)
        for row, key, array in zip(matrix, keys, _arrays(self.index[key] for key in keys), strict=True):
            vector = _vector(array, key, self.source)
            if len(vector) != width:
                raise InputError(f"{self.source}: {key} has {len(vector)} values, and others {width}; use one model")
            with np.errstate(over="ignore"):  # a float64 that is too large becomes infinite, and is refused below
                np.concatenate([vector[span] for span in columns], out=row, casting="unsafe")
            if not np.isfinite(row).all():
                raise InputError(f"{self.source}: {key} holds NaN or infinite values; extract it again")
        return matrix

    def require(self, keys: Sequence[str]) -> None:
        lacking = [key for key in keys if key not in self.index]
        if lacking and len(lacking) == len(keys):
            raise InputError(
                f"{self.source}: has no vector for any clip: its keys are such as {next(iter(self.index))!r}, and the "
                f"clips' such as {keys[0]!r}; embed this data, or key the vectors by the clips' ids"
            )
        if lacking:
            raise InputError(
                f"{self.source}: has no vector for {len(lacking)} of {len(keys)} clips ({some_of(lacking)}); "
                "embed this data, or pass --skip-bad to score without them"
            )


def _arrays(entries: Iterable[Entry]) -> Iterator[Floats]:
    for kind, alike in groupby(entries, type):
        run = list(alike)
        yield from (entry.read() for entry in run) if kind is LoadedEntry else read_entries(run)


def open_vectors(source: Path) -> Vectors:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if source.is_dir() and not (source / BLOCKS_FILE).exists() and (source / "xvector.scp").is_file():
        source = source / "xvector.scp"  # as Kaldi's extract_xvectors.sh leaves it
    record_path = source / BLOCKS_FILE if source.is_dir() else source.with_name(BLOCKS_FILE)
    if source.is_file() and source.suffix.lower() in (".npz", ".csv"):
        record, index = {}, read_vector_file(source)
    else:
        record = _read_blocks_record(record_path) if source.is_dir() or record_path.is_file() else {}
        index = read_index(source / f"{JOINED}.scp" if source.is_dir() else source)
    if not index:
        raise InputError(f"{source}: holds no vectors")
    first = next(iter(index.values()))
    width = len(_vector(first.read(), first.key, source))
    _warn_of_mixed_models(source, index)
    names = record.get("columns", {})
    if not source.is_dir():
        model = {"name": str(source), "kind": "xvector" if source.name.startswith("xvector") else "other"}
        joined = [name for of_block in names.values() for name in of_block]
        own_names = {source.stem: joined if source.stem == JOINED else names.get(source.stem, ())}
        return Vectors(source, index, {source.stem: slice(0, width)}, record.get("model", model), names=own_names)
    if (described := max(block["end"] for block in record["blocks"])) != width:
        raise InputError(f"{record_path}: describes {described} values, but {first.key} has {width}; {_WRITE_AGAIN}")
    blocks = {block["name"]: slice(block["start"], block["end"]) for block in record["blocks"]}
    return Vectors(source, index, blocks, record["model"], record.get("precision"), names)


def read_sources(entries: Mapping[str, Entry]) -> dict[str, tuple[str, str]]:
    """By key, where it is known: the audio's path and checksum. They lie beside the ark, wherever its scp may be."""
    by_file = cache(_sources_of_file)
    return {key: found for key, entry in entries.items() if (found := by_file(entry.path).get(entry.key))}


def _sources_of_file(path: Path) -> dict[str, tuple[str, str]]:
    if path.suffix.lower() == ".npz":
        with np.load(path) as stored:
            if not {"keys", "files", "checksums"} <= set(stored):
                return {}
            rows = zip(*(stored[name].tolist() for name in ("keys", "files", "checksums")), strict=True)
            return {key: (file, checksum) for key, file, checksum in rows if file}
    paths, checksums = (_read_lenient(path.with_name(name)) for name in (PATHS_FILE, CHECKSUMS_FILE))
    return {key: (file, checksums.get(key, "")) for key, file in paths.items()}


def _read_lenient(path: Path) -> dict[str, str]:
    """File names need not be valid UTF-8."""
    lines = path.read_text("utf-8", "surrogateescape").split("\n") if path.is_file() else []
    return {key: value.strip() for key, _, value in (line.partition(" ") for line in lines if line)}


def _read_blocks_record(path: Path) -> Json:
    record = read_record(path, "blocks")
    model, blocks = record.get("model"), record.get("blocks")
    if not _has_fields(model, name=str, kind=str) or not isinstance(record.get("precision"), str | None):
        raise InputError(f"{path}: damaged, as it does not describe a model; {_WRITE_AGAIN}")
    names = record.get("columns", {})
    has_valid_names = isinstance(names, dict) and all(isinstance(own, list) for own in names.values())
    if not isinstance(blocks, list) or not _are_valid_blocks(blocks) or not has_valid_names:
        raise InputError(f"{path}: damaged, as it does not list the blocks' names and columns; {_WRITE_AGAIN}")
    return record


def _has_fields(value: object, **types: type) -> bool:
    return isinstance(value, dict) and all(type(value.get(name)) is kind for name, kind in types.items())


def _are_valid_blocks(blocks: list[Any]) -> bool:
    if not blocks or not all(_has_fields(block, name=str, start=int, end=int) for block in blocks):
        return False
    has_distinct_names = len({block["name"] for block in blocks}) == len(blocks)
    return has_distinct_names and all(0 <= block["start"] < block["end"] for block in blocks)


def _warn_of_mixed_models(source: Path, index: Mapping[str, Entry]) -> None:
    """An scp may join several folders, and their vectors can be compared only if one model made them all."""
    records = [ark.with_name(BLOCKS_FILE) for ark in {entry.path for entry in index.values()}]
    if len(records) > 1:
        models = [_read_blocks_record(path)["model"] for path in sorted(records) if path.is_file()]
        names = {own.get("content", own["fingerprint"]): own["name"] for own in models if "fingerprint" in own}
        if len(names) > 1:
            log.warning("%s: joins vectors of different models (%s); use one model", source, some_of(names.values()))


def _vector(array: Floats, key: str, source: Path) -> Floats:
    if not array.size:
        raise InputError(f"{source}: the vector of {key} is empty; extract it again, or remove its line from the scp")
    if array.ndim > 1 and array.size != array.shape[-1]:
        raise InputError(f"{source}: {key} holds frames, not one vector; pool them with `pyparaling aggregate`")
    return array.ravel()


def export_vectors(source: Path, path: Path, force: bool = False) -> None:
    if (suffix := path.suffix.lower()) not in (".csv", ".npz", ".arff"):
        raise InputError(f"{path}: the format is not known; end the name with .csv, .npz, .arff or .onnx")
    with new_file(path, force) as draft:
        stored, folder = open_vectors(source), source if source.is_dir() else source.parent
        keys, columns = list(stored.index), stored.columns
        by_key = (read_pairs(folder / name) if (folder / name).is_file() else {} for name in ("utt2spk", "utt2label"))
        speakers, labels = ([values.get(key, "") for key in keys] for values in by_key)
        speakers = ["" if speaker == key else speaker for key, speaker in zip(keys, speakers, strict=True)]
        vectors = stored.matrix(keys)
        if suffix == ".csv":
            rows = ([*names, *vector] for *names, vector in zip(keys, speakers, labels, vectors, strict=True))
            write_csv(draft, ["id", "speaker", "label", *columns], rows)
        elif suffix == ".npz":
            known = read_sources(stored.index)
            files, checksums = zip(*(known.get(key, ("", "")) for key in keys), strict=True)
            facts: Json = {"speakers": speakers, "labels": labels, "files": files, "checksums": checksums}
            with draft.open("wb") as stream:
                np.savez(stream, keys=keys, columns=columns, vectors=vectors, **facts)
        else:
            _write_arff(draft, keys, labels, columns, vectors)


def _write_arff(path: Path, keys: list[str], labels: list[str], columns: list[str], vectors: Floats) -> None:
    """Write Weka's format as openSMILE does: the clip's name comes first, and its class last."""
    classes = sorted(set(labels) - {""})
    are_numbers = all(to_number(label) is not None and "," not in label for label in classes)
    numeric = not classes or (are_numbers and len(classes) > _MAX_NUMBERED_CLASSES)
    with path.open("w", encoding="utf-8", errors="backslashreplace") as stream:
        stream.write("@relation pyparaling\n\n@attribute name string\n")
        stream.writelines(f"@attribute {_quoted(column)} numeric\n" for column in columns)
        kind = "numeric" if numeric else f"{{{','.join(map(_quoted, classes))}}}"
        stream.write(f"@attribute class {kind}\n\n@data\n")
        for key, label, vector in zip(keys, labels, vectors, strict=True):
            last = "?" if not label else label if numeric else _quoted(label)
            stream.write(f"{_quoted(key)},{','.join(map(str, vector))},{last}\n")


def _quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
