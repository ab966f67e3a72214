"""`classify.model` in a graph: from one vector to posteriors or a value."""

import numpy as np

from pyparaling.graphs.builder import Value, join
from pyparaling.runtime.arrays import Floats, Ints


def pair_wins(outputs: Value, sigmoids: Floats, pairs: Ints, surest: float) -> Value:
    """From (1, pairs) to the probability that each row's class beats each column's, with zeros on the diagonal."""
    first = (outputs * sigmoids[:, 0] + sigmoids[:, 1]).op("Sigmoid").op("Clip", surest, 1 - surest)
    places = np.full((pairs.max() + 1,) * 2, -1, np.int64)
    places[pairs[:, 0], pairs[:, 1]] = np.arange(len(pairs))
    places[pairs[:, 1], pairs[:, 0]] = len(pairs) + np.arange(len(pairs))
    return join([first, 1.0 - first]).reshape(-1).op("Pad", [0, 1])[places]


def coupled(wins: Value, classes: int) -> Value:
    """The posteriors of `classify.pairs`, with shape (1, classes).

    They are proportional to the solution of (Q + 11ᵀ) x = 1. ONNX has no solver, but that matrix is positive definite,
    so Gauss-Jordan elimination needs no pivoting.
    """
    identity = np.eye(classes)
    system = (identity * wins.square().sum(0) - wins * wins.op("Transpose") + 1.0).op("Pad", [0, 0, 0, 1], 1.0)
    for index in range(classes):
        row = system.slice(0, index, index + 1)
        column = system.columns(index, index + 1) - identity[:, index : index + 1]
        system = system - column * (row / row.columns(index, index + 1))
    solution = system.columns(classes).reshape(1, -1)
    return (solution / solution.sum(1)).op("Clip", 0.0, 1.0)
