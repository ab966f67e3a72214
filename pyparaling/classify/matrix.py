"""Vectors as named blocks of columns, whose Gram matrices are computed once."""

from collections.abc import Mapping, Sequence
from threading import Lock
from typing import Any

import numpy as np

from pyparaling.base.arrays import Floats


class BlockMatrix:
    """An array of clips × columns, for any head. Several threads may use it at once.

    Joining blocks is adding their Gram matrices, so all selections of blocks share the products that were made.
    """

    def __init__(self, blocks: Mapping[str, Floats], names: Sequence[str] | None = None) -> None:
        self._blocks, self._names = blocks, list(blocks if names is None else names)
        self._grams: dict[str, Floats] = {}
        self._lock = Lock()

    @classmethod
    def of(cls, vectors: Any) -> "BlockMatrix":
        return vectors if isinstance(vectors, cls) else cls({"all": np.asarray(vectors, np.float32)})

    def select(self, names: Sequence[str]) -> "BlockMatrix":
        selection = BlockMatrix(self._blocks, names)
        selection._grams, selection._lock = self._grams, self._lock
        return selection

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._blocks[self._names[0]]), sum(block.shape[1] for block in self._selected())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.concatenate(self._selected(), axis=1, dtype=dtype)

    def __matmul__(self, weights: Floats) -> Floats:
        """Columns × outputs of weights give clips × outputs."""
        blocks = self._selected()
        parts = np.split(weights, np.cumsum([block.shape[1] for block in blocks])[:-1])
        return np.asarray(sum(block @ part for block, part in zip(blocks, parts, strict=True)))

    def combine_rows(self, coefficients: Floats) -> Floats:
        """Outputs × clips of dual coefficients give outputs × columns of weights."""
        return np.concatenate([coefficients @ block for block in self._selected()], axis=1)

    def gram(self) -> Floats:
        """Clips × clips, in float64."""
        total = np.zeros((self.shape[0], self.shape[0]))
        for name in self._names:
            with self._lock:
                if name not in self._grams:
                    self._grams[name] = self._blocks[name] @ self._blocks[name].T
            total += self._grams[name]
        return total

    def _selected(self) -> list[Floats]:
        return [self._blocks[name] for name in self._names]
