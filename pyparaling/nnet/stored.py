"""A network without torch: its weights in safetensors, the JSON record beside them, and their forms for int8."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from pyparaling.features.spectra import DELTA_FILTERS, FBANK, FrontEnd
from pyparaling.io.stored import SHIPPED, damaged, read_record, require_stored_file, write_record
from pyparaling.nnet.shapes import HYBRID_LAYER, STATIC_WINDOW_FRAMES, WINDOW_FRAMES, CompactShape
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.runtime.files import content_digest, digest

NETWORK_FILE, WEIGHTS_FILE = "model.json", "model.safetensors"
GRAPHS_FILE = "graphs.npz"
NETWORK_FILES = (NETWORK_FILE, WEIGHTS_FILE)
Weights = dict[str, NDArray[Any]]

# By kind: the layers that run in int8, the largest integer of their weights, and that of their inputs.
# Processors without VNNI add two products in 16 bits, so one of the two must have seven bits, or the sums saturate.
# Rounding a weight shifts all frames alike, whereas the rounding of inputs averages out over a clip. So the weights get
# all eight bits, unless the network was trained to need only seven. The first layers suffer most from rounding.
INT8 = {
    "hybrid": (r"hidden\.[1-9]\d*", 127, 127),
    "compact": (r"hidden\.\d+\.(?:up|down)", 127, 127),
    "robust": (r"spread|gather|hidden\.\d+\.(?:up|down)", 63, 255),
}
_GRAPH_VERSION = 1  # it rises whenever a graph's inputs, outputs or weights change
_CHECKSUM = "sha256"  # the key in the metadata of a weights file
# These files never change, so they cannot carry their own checksums.
_SHIPPED_CHECKSUMS = {
    "compact-v1": "4bc581eb432583732f44ebefec2601dbcf0ceefeaee9b7314470dc3c9d7d53c0",
    "hybrid-v1": "d7fc4f6c4fb0d14b1ad98cc321ef6dbec0247783088e820635099ff2597b00b7",
}
_LARGEST_WEIGHT = 1e20  # training never comes near it, and a quarter of all float32 bit patterns exceed it
_WIDE_LAYERS = {"hybrid": "hidden.0", "compact": "spread", "robust": "spread", "xvector": "embedding"}


@dataclass(frozen=True)
class Network:
    """A network in memory, in no library's form."""

    kind: str  # hybrid, compact or robust
    shape: Json
    weights: Weights
    folder: Path  # where its graphs may lie

    def outputs(self, depth: int) -> list[str]:
        """The names of all outputs up to a layer."""
        has_sums = self.kind == "robust" and depth == self.shape["layers"]
        return [f"layer{layer}" for layer in range(1, depth + 1)] + ["sums"] * has_sums

    @property
    def depths(self) -> list[int]:
        """The layers at which its stored graphs end: the deepest one that is recommended, and the last."""
        last = self.shape["layers"]
        usual = {"hybrid": min(HYBRID_LAYER, last), "compact": CompactShape(last).middle_layers[-1], "robust": last}
        return sorted({usual[self.kind], last})

    def graph_name(self, precision: str, depth: int) -> str:
        """A graph holds no weights, so it serves every network of its kind and size."""
        return f"v{_GRAPH_VERSION}-{self.kind}-{self.shape['layers']}x{self.shape['width']}-{precision}-{depth}"

    def weights_in(self, precision: str) -> Weights:
        """For int8, a layer's matrix becomes whole numbers of shape (inputs, outputs), with a step for each output."""
        weights, (layers, limit, _) = dict(self.weights), INT8[self.kind]
        weights |= _folded(weights) if self.kind == "hybrid" else {}
        for name in self.weights if precision == "int8" else ():
            if layer := re.fullmatch(rf"({layers})\.weight", name):
                levels, weights[f"{layer[1]}.steps"] = quantise(weights[name], limit)
                weights[name] = np.ascontiguousarray(levels.astype(np.int8).T)
        return weights


def quantise(weight: Floats, limit: int) -> tuple[Floats, Floats]:
    """Whole numbers within ±`limit`, and the step of each row."""
    steps = np.abs(weight).max(axis=1).clip(min=1e-12) / np.float32(limit)
    return np.rint(weight / steps[:, None]), steps


def _folded(weights: Weights) -> Weights:
    """The first layer as one that reads standardised static frames, without deltas."""
    weight, bands, deviation = weights["hidden.0.weight"], FBANK.width, weights["deviation"]
    by_feature = weight.reshape(-1, WINDOW_FRAMES, 3, bands) / deviation.reshape(3, bands)
    filtered = DELTA_FILTERS.T @ by_feature  # (units, frames of the window, filter taps, bands)
    folded = np.zeros((len(weight), STATIC_WINDOW_FRAMES, bands), np.float32)
    for tap in range(DELTA_FILTERS.shape[1]):
        folded[:, tap : tap + WINDOW_FRAMES] += filtered[:, :, tap]
    # A delta filter sums to zero, so the static mean cancels, and only the deltas' means enter the bias.
    offset = (by_feature[:, :, 1:] * weights["mean"].reshape(3, bands)[1:]).sum(axis=(1, 2, 3))
    folded *= deviation[:bands]
    return {"folded.weight": folded.reshape(len(weight), -1), "folded.bias": weights["hidden.0.bias"] - offset}


def statistics_of(sums: Floats, width: int) -> Floats:
    """From rows of a robust network's `sums` to the mean and standard deviation of each upper layer, joined."""
    statistics = (sums[:, 1:] / sums[:, :1]).reshape(len(sums), -1, 2, width)
    statistics[:, :, 1] = np.sqrt(np.maximum(statistics[:, :, 1] - np.square(statistics[:, :, 0]), 0))
    return statistics.reshape(len(sums), -1).astype(np.float32)


class Projection(NamedTuple):
    mean: Floats  # (columns,)
    factor: Floats  # (columns,)
    nuisance: Floats  # (directions, columns): orthogonal rows; squared, a length is the multiple that is removed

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

    def network(self) -> Network:
        return Network(self.kind, self.record["shape"], self.weights(), self.folder)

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
        bias = weights.get(f"{_WIDE_LAYERS[self.kind]}.bias")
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


def _check_record(record: Json, path: Path) -> None:
    """A missing setting would silently take its default, and the vectors would change."""
    kind = str(record["kind"])
    if kind not in _WIDE_LAYERS:
        raise InputError(f"{path}: this version of pyparaling knows no model of the kind {kind!r}; upgrade it")
    shape_keys = ["width"] if kind == "xvector" else ["layers", "width"]
    for part, keys in (("front_end", [field.name for field in fields(FrontEnd)]), ("shape", shape_keys)):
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
