"""The paper's network, and its use as the emissions of the HMM."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.base.arrays import Floats, Ints
from pyparaling.features.context import hybrid_features
from pyparaling.features.spectra import FBANK
from pyparaling.nnet.devices import choose_dtype, mixed_precision
from pyparaling.nnet.folder import StoredNetwork
from pyparaling.nnet.loop import with_weights

REACH = 7
SPAN = 2 * REACH + 1
FEATURES = 3 * FBANK.width
_SCORED_AT_ONCE = 2048


@dataclass(frozen=True)
class HybridShape:
    layers: int = 5
    width: int = 1024


class Hybrid(nn.Module):
    mean: Tensor
    deviation: Tensor
    log_priors: Tensor

    def __init__(self, shape: HybridShape, states: int) -> None:
        super().__init__()
        widths = [SPAN * FEATURES] + [shape.width] * shape.layers
        layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths)]
        for layer in layers:
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
        self.hidden = nn.ModuleList(layers)
        self.output = nn.Linear(shape.width, states)
        self.register_buffer("mean", torch.zeros(FEATURES))
        self.register_buffer("deviation", torch.ones(FEATURES))
        self.register_buffer("log_priors", torch.zeros(states))

    def forward(self, windows: Tensor) -> Tensor:
        """The tied states' logits, from windows of scaled features."""
        for layer in self.hidden:
            windows = layer(windows).relu_()
        logits: Tensor = self.output(windows)
        return logits

    def layers(self) -> list[nn.Linear]:
        return [layer for layer in self.hidden if isinstance(layer, nn.Linear)]

    def windows(self, features: Floats) -> Tensor:
        return window_view((torch.from_numpy(edge_padded(features)).to(self.mean) - self.mean) / self.deviation)


def edge_padded(features: Floats) -> Floats:
    return np.pad(features, ((REACH, REACH), (0, 0)), mode="edge")


def window_view(frames: Tensor, span: int = SPAN) -> Tensor:
    """Row t is frames t to t + span - 1, joined. Nothing is copied."""
    return frames.reshape(-1).unfold(0, span * frames.shape[1], frames.shape[1])


def load_hybrid(stored: StoredNetwork) -> Hybrid:
    with torch.device("meta"):
        empty = Hybrid(HybridShape(**stored.record["shape"]), stored.record["states"])
    network: Hybrid = with_weights(empty, stored.weights())
    return network


class HybridScorer:
    """Posteriors divided by priors."""

    def __init__(self, network: Hybrid, prior_weight: float = 1.0) -> None:
        self.network, self.prior_weight = network, prior_weight

    def features(self, signal: Iterable[Floats]) -> Floats:
        return np.concatenate(list(hybrid_features(signal)))

    def scores(self, features: Floats, states: Ints) -> Floats:
        network, device = self.network, self.network.mean.device
        with torch.no_grad(), mixed_precision(device, choose_dtype("auto", device)):
            runs = network.windows(features).split(_SCORED_AT_ONCE)  # type: ignore[no-untyped-call]
            posteriors = torch.cat([network(run.contiguous()).float().log_softmax(dim=1) for run in runs])
        return np.ascontiguousarray((posteriors - self.prior_weight * network.log_priors).cpu().numpy()[:, states])
