"""The robust network: a compact network that reads waveforms, finds the speech in them, and ignores the rest."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pyparaling.nnet.compact import Compact
from pyparaling.nnet.front_end import front_end
from pyparaling.nnet.shapes import ACTIVITY_FLOOR, STACKED_STEPS, STRIDE, CompactShape
from pyparaling.nnet.windows import Windows


class LayerOutput(NamedTuple):
    units: Tensor  # (frames, width)
    residual: Tensor  # (frames, residual width)
    weights: Tensor  # (frames, 1): how much each frame counts in means
    activity: Tensor | None  # (frames, 1): the logit of speech, from the layer that predicts it


class Robust(nn.Module):
    def __init__(self, shape: CompactShape) -> None:
        super().__init__()
        body = Compact(shape)
        self.spread, self.gather, self.hidden = body.spread, body.gather, body.hidden
        self.activity = nn.Linear(shape.width, 1)
        self.shape = shape

    def forward(self, samples: Tensor, windows: Windows) -> Iterator[LayerOutput]:
        """`samples` is float32, with FRAME_SAMPLES for each row of `windows`.

        Frames are weighted by their energy up to the layer that predicts speech activity, and by that from there on.
        """
        steps, dtype = windows.finer(STRIDE), self.spread.weight.dtype
        with torch.autocast(samples.device.type, enabled=False):
            features, weights = front_end(samples, steps)
        inputs = steps.neighbours(features, STACKED_STEPS, STRIDE).flatten(1).to(dtype)
        weights = weights.view(-1, STRIDE).mean(dim=1, keepdim=True)
        residual, membership = self.gather(self.spread(inputs).relu()), windows.membership.to(dtype)
        for number, layer in enumerate(self.hidden, 1):
            weighted = windows.membership * weights.T
            shares = (weighted / weighted.sum(dim=1, keepdim=True)).to(dtype)
            units, residual = layer(residual, windows.ids, membership, shares, 1)
            activity = self.activity(units).float() if number == self.shape.activity_layer else None
            if activity is not None:
                weights = activity.detach().sigmoid() + ACTIVITY_FLOOR
            yield LayerOutput(units, residual, weights, activity)
