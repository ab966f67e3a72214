"""The compact network, and the robust one, which also reads waveforms, finds the speech in them, and ignores the rest.

Both have gated residual layers at 25 frames a second, each with the mean of its window as context. `forward` yields
named outputs one by one, so no layer is computed, or exported, beyond those that are read.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from pyparaling.features.pitch import VOICE_FEATURES
from pyparaling.nnet.front_end import Windows, front_end
from pyparaling.nnet.shapes import STACKED_STEPS, STRIDE, CompactShape

Outputs = Iterator[tuple[str, Tensor]]
_CONTEXT_GAIN = 0.2  # the context projection's inputs share a sign, so without this it would learn too fast
_ACTIVITY_FLOOR = 1e-3  # audio without speech is pooled evenly


class Compact(nn.Module):
    def __init__(self, shape: CompactShape) -> None:
        super().__init__()
        self.shape = shape
        # The names of the submodules are the keys of stored weights.
        self.spread = nn.Linear(len(STACKED_STEPS) * VOICE_FEATURES, shape.width)
        self.gather = nn.Linear(shape.width, shape.residual_width)
        self.hidden = nn.ModuleList(_Layer(shape, shift) for shift in shape.shifts)

    def forward(self, features: Tensor, ids: Tensor) -> Outputs:
        """`ids` has the window of each frame, and `features` has STRIDE rows for each frame."""
        windows = Windows(ids)
        residual, shares = self._residual(features, windows.finer(STRIDE)), windows.shares(torch.ones_like(ids))
        for number, layer in enumerate(self.hidden, 1):
            units, residual = layer(residual, windows, shares)
            yield f"layer{number}", units

    def _residual(self, features: Tensor, steps: Windows) -> Tensor:
        stacked = steps.neighbours(features, STACKED_STEPS, STRIDE).to(self.spread.bias.dtype)
        residual: Tensor = self.gather(self.spread(stacked).relu())
        return residual


class Robust(Compact):
    def __init__(self, shape: CompactShape) -> None:
        super().__init__(shape)
        self.activity = nn.Linear(shape.width, 1)

    def forward(self, samples: Tensor, ids: Tensor) -> Outputs:
        """`samples` is float32, with FRAME_SAMPLES for each frame.

        Frames are weighted by their energy up to the layer that predicts speech activity, and by that from there on.
        A row of `sums` holds one window's total weight, and each upper layer's weighted sums of units and of squares.
        """
        windows = Windows(ids)
        steps = windows.finer(STRIDE)
        with torch.autocast(samples.device.type, enabled=False):
            features, weights = front_end(samples, steps)
        residual, shares = self._residual(features, steps), windows.shares(weights.view(-1, STRIDE).mean(dim=1))
        upper = []
        for number, layer in enumerate(self.hidden, 1):
            units, residual = layer(residual, windows, shares)
            yield f"layer{number}", units
            if number == self.shape.activity_layer:
                yield "activity", (logits := self.activity(units).float())
                weights = logits.detach().sigmoid() + _ACTIVITY_FLOOR
                shares = windows.shares(weights)
            if number in self.shape.upper_layers:
                upper.append(units.float())
        yield "residual", residual
        weighted = windows.membership * weights.view(1, -1)
        sums = [weighted @ values for units in upper for values in (units, units * units)]
        yield "sums", torch.cat([weighted.sum(dim=1, keepdim=True), *sums], dim=1)


class _Layer(nn.Module):
    def __init__(self, shape: CompactShape, shift: int) -> None:
        super().__init__()
        self.shift, self.width, quarter = shift, shape.width, shape.residual_width // 4
        self.parts = [quarter, shape.residual_width - 2 * quarter, quarter]
        self.norm = nn.LayerNorm(shape.residual_width)
        self.up = nn.Linear(shape.residual_width, 2 * shape.width)
        self.down = nn.Linear(shape.width, shape.residual_width)
        self.context = nn.Linear(shape.width, shape.residual_width)
        self.down.weight.data *= 0.3
        nn.init.zeros_(self.context.weight)

    def forward(self, residual: Tensor, windows: Windows, shares: Tensor) -> tuple[Tensor, Tensor]:
        """The units, with shape (frames, width), and the new residual stream. `shares` is (windows, frames)."""
        # A quarter of the channels come from an earlier frame, and a quarter from a later one.
        # This gives the context of a convolution without its cost.
        earlier, current, later = self.norm(residual).split(self.parts, dim=1)
        shifted = [windows.neighbours(earlier, [-self.shift]), current, windows.neighbours(later, [self.shift])]
        gates, values = self.up(torch.cat(shifted, dim=1)).split([self.width] * 2, dim=1)
        units = gates.relu() * values
        context = _CONTEXT_GAIN * self.context(shares.to(units.dtype) @ units)
        return units, residual + (self.down(units) + nn.functional.embedding(windows.ids, context))


def take(outputs: Outputs, names: Sequence[str]) -> list[Tensor]:
    found: dict[str, Tensor] = {}
    while not found.keys() >= set(names):
        name, found[name] = next(outputs)
    return [found[name] for name in names]
