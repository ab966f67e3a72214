"""Windows of audio laid end to end, so that one batch holds many clips without padding them to one length."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Windows:
    """Which window each row of a batch belongs to. `ids` has shape (rows,) and rises from 0 to `count` - 1."""

    def __init__(self, ids: Tensor, count: int) -> None:
        self.ids, self.count = ids, count
        self.membership = (ids == torch.arange(count, device=ids.device)[:, None]).float()

    @classmethod
    def of(cls, lengths: Tensor) -> "Windows":
        return cls(torch.repeat_interleave(lengths), len(lengths))

    def finer(self, factor: int) -> "Windows":
        return Windows(self.ids.repeat_interleave(factor), self.count)

    def mean(self, values: Tensor, weights: Tensor) -> Tensor:
        """For each row, the mean of `values` (rows, columns) over its window, with `weights` (rows, 1)."""
        weighted = self.membership * weights.T
        return (weighted @ values / weighted.sum(dim=1, keepdim=True))[self.ids]

    def neighbours(self, values: Tensor, offsets: Sequence[int], stride: int = 1) -> Tensor:
        """From (rows, columns) to (rows / stride, offsets, columns). Neighbours outside a row's window are zero."""
        rows = len(self.ids)
        indices = torch.arange(0, rows, stride, device=values.device)[:, None] + self.ids.new_tensor(offsets)
        clipped = indices.clamp(0, rows - 1)
        inside = (clipped == indices) & (self.ids[clipped] == self.ids[::stride, None])
        return nn.functional.pad(values, (0, 0, 0, 1))[torch.where(inside, indices, rows)]
