"""A network on disk: its weights in safetensors, beside a JSON record. Importing this does not import torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.files import content_digest, digest
from pyparaling.base.stored import SHIPPED, Json, read_record, write_record
from pyparaling.features.spectra import FrontEnd

RECORD_FILE, WEIGHTS_FILE = "model.json", "model.safetensors"
NETWORK_FILES = (RECORD_FILE, WEIGHTS_FILE)
Weights = dict[str, NDArray[Any]]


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
        path = self.folder / WEIGHTS_FILE
        try:
            stored = safetensors.numpy.load_file(path)
        except safetensors.SafetensorError as error:
            raise InputError(f"{path}: damaged; copy or train the model again") from error
        return {name: a.astype(np.float32) if a.dtype == np.float16 else a for name, a in stored.items()}

    def fingerprint(self) -> str:
        """The same for every copy of the same weights and front end."""
        weights = content_digest([self.folder / WEIGHTS_FILE])
        return digest(weights, sorted(self.record["front_end"].items()))[:16]


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{RECORD_FILE}"))


def open_network(model: str | Path) -> StoredNetwork:
    """A shipped name comes first; `./name` is the folder."""
    folder = SHIPPED / model if model in shipped_names() else Path(model).resolve()
    if not folder.is_dir():
        raise InputError(f"{model}: no such model; name a folder, hf:NAME, or {some_of(shipped_names())}")
    return StoredNetwork(folder, read_record(folder / RECORD_FILE, "network"))


def save_network(folder: Path, kind: str, front_end: FrontEnd, weights: Weights, facts: Mapping[str, Any]) -> None:
    # save_file would make the file private to its owner.
    (folder / WEIGHTS_FILE).write_bytes(safetensors.numpy.save(weights))
    write_record(folder / RECORD_FILE, "network", {"kind": kind, "front_end": asdict(front_end), **facts})
