"""Weights as small integers. Importing this does not import torch."""

import numpy as np

from pyparaling.base.arrays import Floats


def quantise(weight: Floats, limit: int) -> tuple[Floats, Floats]:
    """Whole numbers within ±`limit`, and the step of each row."""
    steps = np.abs(weight).max(axis=1).clip(min=1e-12) / np.float32(limit)
    return np.rint(weight / steps[:, None]), steps
