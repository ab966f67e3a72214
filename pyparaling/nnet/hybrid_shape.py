"""The dimensions of a hybrid. Importing this does not import torch."""

from dataclasses import dataclass

from pyparaling.features.spectra import FBANK

CONTEXT = 7  # frames on each side of the frame that is classified
WINDOW_FRAMES = 2 * CONTEXT + 1
FEATURES = 3 * FBANK.width


@dataclass(frozen=True)
class HybridShape:
    layers: int = 5
    width: int = 1024
