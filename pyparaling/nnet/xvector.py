"""Kaldi's x-vector network (egs/voxceleb/v2)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from pyparaling.nnet.devices import rank_and_size
from pyparaling.nnet.loop import with_weights
from pyparaling.nnet.stored import StoredNetwork
from pyparaling.runtime.arrays import Floats

_OFFSETS = ((-2, -1, 0, 1, 2), (-2, 0, 2), (-3, 0, 3), (0,), (0,))  # the frames that each TDNN layer splices
TDNN_CONTEXT = sum(offsets[-1] for offsets in _OFFSETS)
KALDI_WIDTH = 512
_VARIANCE_FLOOR = 1e-10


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


class _TdnnLayer(nn.Module):
    def __init__(self, offsets: tuple[int, ...], inputs: int, outputs: int) -> None:
        super().__init__()
        self.starts = [offset - offsets[0] for offset in offsets]
        self.affine = nn.Linear(inputs * len(offsets), outputs)
        self.norm = SharedBatchNorm(outputs)

    def forward(self, frames: Tensor) -> Tensor:
        count = frames.shape[1] - self.starts[-1]
        if len(self.starts) > 1:
            frames = torch.cat([frames[:, start : start + count] for start in self.starts], dim=2)
        outputs: Tensor = self.norm(self.affine(frames.flatten(0, 1)).relu_())
        return outputs.view(len(frames), count, -1)


class Xvector(nn.Module):
    def __init__(self, inputs: int, speakers: int, width: int = KALDI_WIDTH) -> None:
        super().__init__()
        widths = [inputs, width, width, width, width, width * 1500 // KALDI_WIDTH]
        self.frame_layers = nn.Sequential(*map(_TdnnLayer, _OFFSETS, widths, widths[1:]))
        self.embedding = nn.Linear(2 * widths[-1], width)
        self.head = nn.Sequential(
            nn.ReLU(),
            SharedBatchNorm(width),
            nn.Linear(width, width),
            nn.ReLU(),
            SharedBatchNorm(width),
            nn.Linear(width, speakers),
        )

    def forward(self, chunks: Tensor) -> Tensor:
        """From chunks of shape (batch, frames, features) to speaker logits of shape (batch, speakers)."""
        logits: Tensor = self.head(self.embed(chunks))
        return logits

    def embed(self, chunks: Tensor) -> Tensor:
        """From chunks of shape (batch, frames, features) to x-vectors of shape (batch, width)."""
        frames = self.frame_layers(chunks)
        mean = frames.mean(dim=1, keepdim=True)
        variance = (frames - mean).square().mean(dim=1).clamp(min=_VARIANCE_FLOOR)
        vectors: Tensor = self.embedding(torch.cat([mean[:, 0], variance.sqrt()], dim=1))
        return vectors

    def vector(self, features: Floats) -> Floats:
        """The x-vector of one segment of shape (frames, features). Its edge frames are repeated as context."""
        padded = torch.from_numpy(np.pad(features, ((TDNN_CONTEXT, TDNN_CONTEXT), (0, 0)), mode="edge"))
        with torch.no_grad():
            return self.embed(padded[None].to(self.embedding.weight))[0].float().cpu().numpy()


def load_xvector(stored: StoredNetwork) -> Xvector:
    with torch.device("meta"):
        empty = Xvector(stored.front_end.width, stored.record["speakers"], **stored.record["shape"])
    return with_weights(empty, stored.weights())
