"""`pack`: a copy of a network with its weights as float16."""

import shutil
from pathlib import Path

import numpy as np

from pyparaling.nnet.folder import NETWORK_FILES, open_network, save_weights
from pyparaling.stages.cache import Destination, Output, cached_stage


def pack_network(model: Path, out: Destination) -> None:
    stored = open_network(model)

    def write(output: Output) -> None:
        for path in stored.folder.glob("[!.]*"):
            if path.is_file():
                shutil.copyfile(path, output.files / path.name)
        weights = {
            name: array.astype(np.float16) if array.ndim > 1 else array for name, array in stored.weights().items()
        }
        save_weights(output.files, weights)

    cached_stage(out, "pack", [stored.folder], write, NETWORK_FILES)
