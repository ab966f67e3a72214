"""Batch normalisation over the batches of all processes. PyTorch's own SyncBatchNorm runs only on GPUs."""

from typing import Any

import torch
from torch import Tensor, distributed, nn

from pyparaling.nnet.process_group import rank_and_size


class SharedBatchNorm(nn.BatchNorm1d):
    """For inputs of shape (rows, units), without a learned scale or shift."""

    def __init__(self, units: int) -> None:
        super().__init__(units, affine=False)

    def forward(self, rows: Tensor) -> Tensor:
        if not self.training or rank_and_size()[1] == 1:
            return super().forward(rows)
        exact = rows.float()
        sums = _sum_over_processes(torch.cat([exact.sum(dim=0), exact.new_tensor([len(rows)])]))
        count = sums[-1].detach()
        mean = sums[:-1] / count
        centred = exact - mean
        variance = _sum_over_processes(centred.square().sum(dim=0)) / count
        assert self.running_mean is not None and self.running_var is not None and self.momentum is not None
        assert self.num_batches_tracked is not None
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum)
            self.num_batches_tracked += 1
        return torch.mul(centred, torch.rsqrt(variance + self.eps)).to(rows.dtype)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)


_sum_over_processes: Any = _Sum.apply
