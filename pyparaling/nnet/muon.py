"""The Muon optimiser: Nesterov momentum, orthogonalised for each matrix. torch has it only from version 2.9."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
_POLYNOMIAL = (3.4445, -4.775, 2.0315)
_ITERATIONS = 4


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": lr})
        self._decay, self._dtype = weight_decay, dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for matrix in group["params"]:
            state = self.state[matrix]
            if not state:
                state["momentum"] = torch.zeros_like(matrix)
            momentum = state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM)
            nesterov = matrix.grad.lerp(momentum, _MOMENTUM).to(self._dtype)
            aspect_ratio = len(matrix) / matrix.shape[1]
            update = _orthogonalise(nesterov.T.contiguous()).T if aspect_ratio > 1 else _orthogonalise(nesterov)
            matrix.mul_(1 - group["lr"] * self._decay)
            matrix.add_(update, alpha=-group["lr"] * max(1, aspect_ratio) ** 0.5)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1 by Newton-Schulz iteration. `matrix` has no more rows than columns."""
    linear, cubic, quintic = _POLYNOMIAL
    matrix = matrix / (matrix.square().sum().sqrt() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
