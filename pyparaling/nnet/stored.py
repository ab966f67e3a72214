"""A network without torch: its weights in safetensors, the JSON record beside them, and its stored graphs."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from pyparaling.features.spectra import FrontEnd
from pyparaling.io.stored import SHIPPED, damaged, read_arrays, read_record, require_stored_file, write_record
from pyparaling.nnet.kinds import KINDS, GraphNetwork, Network, Weights
from pyparaling.runtime.arrays import Json
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.runtime.files import content_digest, digest

NETWORK_FILE, WEIGHTS_FILE = "model.json", "model.safetensors"
GRAPHS_FILE = "graphs.npz"
NETWORK_FILES = (NETWORK_FILE, WEIGHTS_FILE)
_CHECKSUM = "sha256"  # the key in the metadata of a weights file
# These files never change, so they cannot carry their own checksums.
_SHIPPED_CHECKSUMS = {
    "compact-v1": "4bc581eb432583732f44ebefec2601dbcf0ceefeaee9b7314470dc3c9d7d53c0",
    "hybrid-v1": "d7fc4f6c4fb0d14b1ad98cc321ef6dbec0247783088e820635099ff2597b00b7",
}
_LARGEST_WEIGHT = 1e20  # training never comes near it, and a quarter of all float32 bit patterns exceed it


@dataclass(frozen=True)
class StoredNetwork:
    folder: Path
    record: Json

    @property
    def kind(self) -> str:
        return str(self.record["kind"])

    def is_a(self, kind: type[Network], shape: Any = None) -> bool:
        return issubclass(KINDS[self.kind], kind) and (not shape or self.record["shape"] == asdict(shape))

    def network(self) -> Network:
        return KINDS[self.kind](self.record, self.weights(), self.folder)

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
        bias = weights.get(f"{KINDS[self.kind].wide_layer}.bias")
        layers = {name.split(".")[1] for name in weights if name.startswith("hidden.")}
        if bias is None or bias.shape != (shape["width"],) or len(layers) != shape.get("layers", 0):
            raise InputError(
                f"{self.folder}: {NETWORK_FILE} and {WEIGHTS_FILE} do not belong together; copy both again"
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


def stored_graphs(network: GraphNetwork) -> Weights | None:
    """Those in its own folder, or else those of a shipped network of its kind and size."""
    files = filter(Path.is_file, [network.folder / GRAPHS_FILE, *sorted(SHIPPED.glob(f"*/{GRAPHS_FILE}"))])
    name = network.graph_name("float32", network.usual_depth)
    return next((graphs for graphs in map(read_arrays, files) if name in graphs), None)


def _check_record(record: Json, path: Path) -> None:
    """A missing setting would silently take its default, and the vectors would change."""
    kind = str(record["kind"])
    if kind not in KINDS:
        raise InputError(f"{path}: this version of pyparaling knows no model of the kind {kind!r}; upgrade it")
    for part, keys in (("front_end", [field.name for field in fields(FrontEnd)]), ("shape", KINDS[kind].sizes)):
        if not isinstance(record[part], dict) or set(record[part]) != set(keys):
            raise damaged(path, f"{part!r} must hold {', '.join(keys)}")


def save_network(
    folder: Path, kind: type[Network], front_end: FrontEnd, weights: Weights, facts: Mapping[str, Any]
) -> None:
    save_weights(folder, weights)
    write_record(folder / NETWORK_FILE, "network", {"kind": kind.kind, "front_end": asdict(front_end), **facts})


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
