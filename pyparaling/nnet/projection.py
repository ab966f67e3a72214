"""The last step of a robust network, which shrinks the directions in which degradation moves a clip's vector."""

from typing import NamedTuple

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.nnet.folder import Weights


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
