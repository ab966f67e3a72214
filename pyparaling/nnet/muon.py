"""Muon: momentum whose singular values are all brought near 1. torch has it only from 2.9."""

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
            ahead = matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM).to(self._dtype)
            tallness = len(matrix) / matrix.shape[1]
            direction = _flattened(ahead.T.contiguous()).T if tallness > 1 else _flattened(ahead)
            matrix.mul_(1 - group["lr"] * self._decay).add_(direction, alpha=-group["lr"] * max(1, tallness) ** 0.5)


def _flattened(wide: Tensor) -> Tensor:
    first, third, fifth = _POLYNOMIAL
    wide = wide / (wide.square().sum().sqrt() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=third, alpha=fifth), wide, beta=first)
    return wide
