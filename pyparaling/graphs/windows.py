"""`nnet.windows` in a graph: windows of audio laid end to end."""

from collections.abc import Sequence

import numpy as np

from pyparaling.graphs.builder import Value


class Windows:
    def __init__(self, ids: Value) -> None:
        """`ids` has shape (rows,), and rises from 0."""
        self.ids, self._rows = ids, ids.length()
        self._membership = ((ids[-1] + 1).range().reshape(-1, 1).op("Equal", ids)).float()
        self._indices: dict[tuple[tuple[int, ...], int], Value] = {}

    def finer(self, factor: int) -> "Windows":
        return Windows((self.ids.reshape(-1, 1) + [0] * factor).reshape(-1))

    def shares(self, weights: Value | None = None) -> Value:
        """From `weights` of shape (rows, 1) to each row's share of each window, with shape (windows, rows)."""
        weighted = self._membership if weights is None else self._membership * weights.reshape(1, -1)
        return weighted / weighted.sum(1)

    def totals(self, values: Value) -> Value:
        return self._membership @ values

    def neighbours(self, values: Value, offsets: Sequence[int], stride: int = 1) -> Value:
        """From (rows, columns) to (rows / stride, offsets × columns). Neighbours outside a row's window are zero."""
        key = tuple(offsets), stride
        if key not in self._indices:
            rows = self._rows.range().slice(0, 0, step=stride).reshape(-1, 1)
            indices, margin = rows + offsets, max(map(abs, offsets))
            padded_ids = self.ids.op("Pad", [margin, margin], np.int64(-1))
            self._indices[key] = padded_ids[indices + margin].op("Equal", self.ids[rows]).op("Where", indices, -1)
        return values.op("Pad", [0, 0, 1, 0])[self._indices[key]].op("Flatten")
