"""The compact network: gated residual layers at 25 frames a second, each with the mean of its window as context."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from pyparaling.features.pitch import VOICE_FEATURES
from pyparaling.nnet.shapes import CONTEXT_GAIN, STACKED_STEPS, STRIDE, CompactShape

STACKED_FRAMES = len(STACKED_STEPS)


def stack_frames(features: Tensor) -> Tensor:
    """From shape (..., frames, features) to (..., frames / STRIDE, STACKED_FRAMES * features).

    The edges are padded with zeros, which are near the mean of the features.
    """
    padded = nn.functional.pad(features, (0, 0, 1, 1 + -features.shape[-2] % STRIDE))
    return padded.unfold(-2, STACKED_FRAMES, STRIDE).mT.flatten(-2)


class Compact(nn.Module):
    def __init__(self, shape: CompactShape) -> None:
        super().__init__()
        # The names of the submodules are the keys of stored weights.
        self.spread = nn.Linear(STACKED_FRAMES * VOICE_FEATURES, shape.width)
        self.gather = nn.Linear(shape.width, shape.residual_width)
        self.hidden = nn.ModuleList(_Layer(shape, shift) for shift in shape.shifts)

    def forward(self, inputs: Tensor, lengths: Sequence[int]) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each layer's units, with shape (frames, width), and the residual stream after that layer.

        `inputs` has shape (frames, stacked features). It holds windows of audio of these `lengths`, end to end.
        """
        counts = torch.tensor(lengths, device=inputs.device)
        window_ids = torch.repeat_interleave(counts)
        membership = (window_ids == torch.arange(len(counts), device=inputs.device)[:, None]).to(inputs.dtype)
        residual = self.gather(self.spread(inputs).relu())
        for layer in self.hidden:
            units, residual = layer(residual, window_ids, membership, membership, counts[:, None])
            yield units, residual


class _Layer(nn.Module):
    def __init__(self, shape: CompactShape, shift: int) -> None:
        super().__init__()
        self.shift = shift
        self.norm = nn.LayerNorm(shape.residual_width)
        self.up = nn.Linear(shape.residual_width, 2 * shape.width)
        self.down = nn.Linear(shape.width, shape.residual_width)
        self.context = nn.Linear(shape.width, shape.residual_width)
        self.down.weight.data *= 0.3
        nn.init.zeros_(self.context.weight)

    def forward(
        self, residual: Tensor, window_ids: Tensor, membership: Tensor, weights: Tensor, totals: Tensor | int
    ) -> tuple[Tensor, Tensor]:
        """`residual` has shape (frames, residual width), and `window_ids` (frames,).

        `membership` and `weights` have shape (windows, frames). A window's mean is its weighted sum over `totals`.
        """
        # A quarter of the channels come from an earlier frame, and a quarter from a later one.
        # This gives the context of a convolution without its cost.
        frames, width = residual.shape
        quarter, shift = width // 4, min(self.shift, frames)
        earlier, current, later = self.norm(residual).split([quarter, width - 2 * quarter, quarter], dim=1)
        earlier, later = _shift_in_window(earlier, shift, window_ids), _shift_in_window(later, -shift, window_ids)
        gates, values = self.up(torch.cat([earlier, current, later], dim=1)).chunk(2, dim=1)
        units = gates.relu() * values
        context = CONTEXT_GAIN * self.context(weights @ units / totals)
        return units, residual + torch.addmm(self.down(units), membership.T, context)


def _shift_in_window(channels: Tensor, shift: int, window_ids: Tensor) -> Tensor:
    """Delay (frames, channels) by `shift` frames. What would come from another window is zero."""
    same_window = nn.functional.pad(window_ids, (shift, -shift), value=-1) == window_ids
    return channels.roll(shift, 0) * same_window.view(len(channels), 1)
