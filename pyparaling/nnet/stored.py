"""A network on disk: its weights in safetensors, beside a JSON record. Importing this does not import torch."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from pyparaling.features.spectra import FrontEnd
from pyparaling.io.stored import SHIPPED, Json, damaged, read_record, require_stored_file, write_record
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.runtime.files import content_digest, digest

NETWORK_FILE, WEIGHTS_FILE = "model.json", "model.safetensors"
NETWORK_FILES = (NETWORK_FILE, WEIGHTS_FILE)
Weights = dict[str, NDArray[Any]]

_CHECKSUM = "sha256"  # the key in the metadata of a weights file
# These files never change, so they cannot carry their own checksums.
_SHIPPED_CHECKSUMS = {
    "compact-v1": "4bc581eb432583732f44ebefec2601dbcf0ceefeaee9b7314470dc3c9d7d53c0",
    "hybrid-v1": "d7fc4f6c4fb0d14b1ad98cc321ef6dbec0247783088e820635099ff2597b00b7",
}
_LARGEST_WEIGHT = 1e20  # training never comes near it, and a quarter of all float32 bit patterns exceed it
_SHAPE_KEYS = {
    "hybrid": ("layers", "width"),
    "compact": ("layers", "width"),
    "robust": ("layers", "width"),
    "xvector": ("width",),
}
_WIDTH_BIASES = {
    "hybrid": "hidden.0.bias",
    "compact": "spread.bias",
    "robust": "spread.bias",
    "xvector": "embedding.bias",
}


@dataclass(frozen=True)
class Network:
    """A network in memory, in no library's form."""

    kind: str  # hybrid, compact or robust
    shape: Json
    weights: Weights


@dataclass(frozen=True)
class StoredNetwork:
    folder: Path
    record: Json

    @property
    def kind(self) -> str:
        return str(self.record["kind"])

    @property
    def front_end(self) -> FrontEnd:
        return FrontEnd(**self.record["front_end"])

    @property
    def is_shipped(self) -> bool:
        return self.folder.parent == SHIPPED

    def weights(self) -> Weights:
        """Read and check the weights. Those stored as float16 are returned as float32."""
        path = self.folder / WEIGHTS_FILE
        opener: Any = safetensors.safe_open
        try:
            with opener(path, "numpy") as file:
                metadata, names = file.metadata() or {}, file.keys()
                stored = {name: file.get_tensor(name) for name in names}
        except (safetensors.SafetensorError, TypeError) as error:
            raise damaged(path, "it is not a readable safetensors file") from error
        expected = metadata.get(_CHECKSUM) or self._shipped_checksum()
        if expected and _checksum(stored) != expected:
            raise damaged(path, "the weights do not match their checksum")
        weights = {name: a.astype(np.float32) if a.dtype == np.float16 else a for name, a in stored.items()}
        for name, array in weights.items():
            if not np.abs(array).max(initial=0) < _LARGEST_WEIGHT:
                raise damaged(path, f"{name} holds NaN, infinite or huge values")
        self._check_sizes(weights)
        return weights

    def _check_sizes(self, weights: Weights) -> None:
        """Refuse weights of another kind, width or depth than the record describes."""
        shape = self.record["shape"]
        bias = weights.get(_WIDTH_BIASES[self.kind])
        layers = {name.split(".")[1] for name in weights if name.startswith("hidden.")}
        if bias is None or bias.shape != (shape["width"],) or len(layers) != shape.get("layers", 0):
            raise InputError(
                f"{self.folder}: {NETWORK_FILE} and {WEIGHTS_FILE} do not belong together; copy the whole folder again"
            )

    def _shipped_checksum(self) -> str | None:
        """A shipped model is recognised by its record, so that copies of its folder are checked too."""
        for name, checksum in _SHIPPED_CHECKSUMS.items():
            if self.record == read_record(SHIPPED / name / NETWORK_FILE, "network"):
                return checksum
        return None

    def fingerprint(self) -> str:
        """Identify the weights and the front end. Every copy of a model has the same fingerprint."""
        weights = content_digest([self.folder / WEIGHTS_FILE])
        return digest(weights, sorted(self.record["front_end"].items()))[:16]


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{NETWORK_FILE}"))


def open_network(model: str | Path) -> StoredNetwork:
    """Open a shipped model or a folder. A shipped name takes precedence; `./name` selects the folder."""
    folder = SHIPPED / model if model in shipped_names() else Path(os.path.realpath(model))
    if not folder.is_dir():
        cause = "is a broken or looping link" if os.path.islink(model) and not folder.exists() else "no such model"
        raise InputError(f"{model}: {cause}; name a model folder, hf:NAME, or one of {some_of(shipped_names())}")
    record = read_record(folder / NETWORK_FILE, "network")
    _check_record(record, folder / NETWORK_FILE)
    require_stored_file(folder / WEIGHTS_FILE)
    return StoredNetwork(folder, record)


def _check_record(record: Json, path: Path) -> None:
    """A missing setting would silently take its default, and the vectors would change."""
    kind = str(record["kind"])
    if kind not in _SHAPE_KEYS:
        raise InputError(f"{path}: this version of pyparaling knows no model of the kind {kind!r}; upgrade it")
    for part, keys in (("front_end", [field.name for field in fields(FrontEnd)]), ("shape", _SHAPE_KEYS[kind])):
        if not isinstance(record[part], dict) or set(record[part]) != set(keys):
            raise damaged(path, f"{part!r} must hold {', '.join(keys)}")


def save_network(folder: Path, kind: str, front_end: FrontEnd, weights: Weights, facts: Mapping[str, Any]) -> None:
    save_weights(folder, weights)
    write_record(folder / NETWORK_FILE, "network", {"kind": kind, "front_end": asdict(front_end), **facts})


def save_weights(folder: Path, weights: Weights) -> None:
    """Write the weights file, with a checksum of its arrays in its metadata."""
    # safetensors stores an array's memory as it lies, and its save_file makes the file private to its owner.
    contiguous = {name: np.asarray(array, order="C") for name, array in weights.items()}
    (folder / WEIGHTS_FILE).write_bytes(safetensors.numpy.save(contiguous, {_CHECKSUM: _checksum(contiguous)}))


def _checksum(weights: Weights) -> str:
    state = hashlib.sha256()
    for name, array in sorted(weights.items()):
        state.update(f"{name} {array.dtype} {array.shape}".encode())
        state.update(array.data)
    return state.hexdigest()


def quantise(weight: Floats, limit: int) -> tuple[Floats, Floats]:
    """Whole numbers within ±`limit`, and the step of each row."""
    steps = np.abs(weight).max(axis=1).clip(min=1e-12) / np.float32(limit)
    return np.rint(weight / steps[:, None]), steps


class Projection(NamedTuple):
    mean: Floats  # (columns,)
    factor: Floats  # (columns,)
    nuisance: Floats  # (directions, columns): orthogonal rows, whose squared lengths are the shares that are removed

    @classmethod
    def stored_in(cls, weights: Weights) -> "Projection | None":
        names = [f"projection.{name}" for name in cls._fields]
        return cls(*(weights[name] for name in names)) if names[0] in weights else None

    def weights(self) -> Weights:
        return {f"projection.{name}": array for name, array in self._asdict().items()}

    def apply(self, statistics: Floats) -> Floats:
        """`statistics` has shape (clips, columns)."""
        scaled = (statistics - self.mean) * self.factor
        return np.asarray(scaled - scaled @ self.nuisance.T @ self.nuisance)
