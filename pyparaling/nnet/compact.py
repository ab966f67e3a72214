"""The compact network: gated layers at 25 frames a second, each of which also hears the mean of its whole window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pyparaling.features.voice_frames import VOICE_FEATURES
from pyparaling.nnet.folder import StoredNetwork
from pyparaling.nnet.loop import with_weights

STRIDE, SPAN = 4, 6  # in input frames
_DISTANCES = (1, 2, 4, 1, 2, 4, 8, 2)  # to the two frames that a layer also reads
_CONTEXT_GAIN = 0.2  # its inputs share a sign, so equal steps would move it fastest


@dataclass(frozen=True)
class CompactShape:
    layers: int = 8
    width: int = 512

    @property
    def stream(self) -> int:
        """The width of the sum that runs past the layers."""
        return self.width * 3 // 4


def stacked(features: Tensor) -> Tensor:
    """(…, frames, features) to the network's rows. Past the edges lie zeros, which are near the mean."""
    padded = nn.functional.pad(features, (0, 0, 1, 1 + -features.shape[-2] % STRIDE))
    return padded.unfold(-2, SPAN, STRIDE).mT.flatten(-2)


class Compact(nn.Module):
    def __init__(self, shape: CompactShape) -> None:
        super().__init__()
        self.spread = nn.Linear(SPAN * VOICE_FEATURES, shape.width)
        self.gather = nn.Linear(shape.width, shape.stream)
        self.hidden = nn.ModuleList(_Layer(shape, _DISTANCES[n % len(_DISTANCES)]) for n in range(shape.layers))

    def forward(self, rows: Tensor, lengths: Sequence[int]) -> Iterator[tuple[Tensor, Tensor]]:
        """Each layer's units, and the stream after it. `rows` are windows of these `lengths`, end to end."""
        counts = torch.tensor(lengths, device=rows.device)
        owners = torch.repeat_interleave(counts)
        members = (owners == torch.arange(len(counts), device=rows.device)[:, None]).to(rows.dtype)
        stream = self.gather(self.spread(rows).relu())
        for layer in self.hidden:
            units, stream = layer(stream, owners, members, counts[:, None])
            yield units, stream


class _Layer(nn.Module):
    def __init__(self, shape: CompactShape, distance: int) -> None:
        super().__init__()
        self.distance, self.norm = distance, nn.LayerNorm(shape.stream)
        self.up, self.down = nn.Linear(shape.stream, 2 * shape.width), nn.Linear(shape.width, shape.stream)
        self.context = nn.Linear(shape.width, shape.stream)
        self.down.weight.data *= 0.3
        nn.init.zeros_(self.context.weight)

    def forward(self, stream: Tensor, owners: Tensor, members: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        # A quarter of the channels come from an earlier frame and a quarter from a later: a convolution for free.
        quarter, rows = stream.shape[1] // 4, len(stream)
        earlier, now, later = self.norm(stream).split([quarter, stream.shape[1] - 2 * quarter, quarter], dim=1)
        moved = [
            part.roll(shift, 0) * (nn.functional.pad(owners, (shift, -shift), value=-1) == owners).view(rows, 1)
            for part, shift in ((earlier, min(self.distance, rows)), (later, -min(self.distance, rows)))
        ]
        gates, values = self.up(torch.cat([moved[0], now, moved[1]], dim=1)).chunk(2, dim=1)
        units = gates.relu() * values
        context = _CONTEXT_GAIN * self.context(members @ units / counts)
        return units, stream + torch.addmm(self.down(units), members.T, context)


def load_compact(stored: StoredNetwork) -> Compact:
    with torch.device("meta"):
        network = Compact(CompactShape(**stored.record["shape"]))
    loaded: Compact = with_weights(network, stored.weights())
    return loaded
