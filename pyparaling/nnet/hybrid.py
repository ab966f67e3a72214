"""The DNN of the hybrid HMM/DNN model, and its use as the emission model of the HMM."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.features.spectra import hybrid_features
from pyparaling.nnet.devices import choose_dtype, mixed_precision
from pyparaling.nnet.loop import with_weights
from pyparaling.nnet.shapes import CONTEXT, FEATURES, WINDOW_FRAMES, HybridShape
from pyparaling.nnet.stored import StoredNetwork
from pyparaling.runtime.arrays import Floats, Ints

_SCORING_BATCH = 2048


class Hybrid(nn.Module):
    mean: Tensor
    deviation: Tensor
    log_priors: Tensor

    def __init__(self, shape: HybridShape, states: int) -> None:
        super().__init__()
        widths = [WINDOW_FRAMES * FEATURES] + [shape.width] * shape.layers
        layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths)]
        for layer in layers:
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
        self.hidden = nn.ModuleList(layers)
        self.output = nn.Linear(shape.width, states)
        self.register_buffer("mean", torch.zeros(FEATURES))
        self.register_buffer("deviation", torch.ones(FEATURES))
        self.register_buffer("log_priors", torch.zeros(states))

    def forward(self, windows: Tensor) -> Tensor:
        """From standardised windows of shape (frames, WINDOW_FRAMES * FEATURES) to logits (frames, states)."""
        for layer in self.hidden:
            windows = layer(windows).relu_()
        logits: Tensor = self.output(windows)
        return logits

    def windows(self, features: Floats) -> Tensor:
        """From features of shape (frames, FEATURES) to the input of `forward`."""
        return window_view((torch.from_numpy(pad_edges(features)).to(self.mean) - self.mean) / self.deviation)


def pad_edges(features: Floats) -> Floats:
    return np.pad(features, ((CONTEXT, CONTEXT), (0, 0)), mode="edge")


def window_view(frames: Tensor) -> Tensor:
    """From shape (frames, features) to overlapping windows of WINDOW_FRAMES flattened frames, without a copy."""
    return frames.reshape(-1).unfold(0, WINDOW_FRAMES * frames.shape[1], frames.shape[1])


def load_hybrid(stored: StoredNetwork) -> Hybrid:
    with torch.device("meta"):
        empty = Hybrid(HybridShape(**stored.record["shape"]), stored.record["states"])
    network: Hybrid = with_weights(empty, stored.weights())
    return network


class HybridScorer:
    """Scaled likelihoods for the HMM: state posteriors, divided by the priors to the power `prior_weight`."""

    def __init__(self, network: Hybrid, prior_weight: float = 1.0) -> None:
        self.network, self.prior_weight = network, prior_weight

    def features(self, signal: Iterable[Floats]) -> Floats:
        return np.concatenate(list(hybrid_features(signal)))

    def scores(self, features: Floats, states: Ints) -> Floats:
        """From features of shape (frames, FEATURES) to log likelihoods of shape (frames, len(states))."""
        network, device = self.network, self.network.mean.device
        with torch.no_grad(), mixed_precision(device, choose_dtype("auto", device)):
            batches = network.windows(features).split(_SCORING_BATCH)  # type: ignore[no-untyped-call]
            log_posteriors = torch.cat([network(batch.contiguous()).float().log_softmax(dim=1) for batch in batches])
        log_likelihoods = log_posteriors - self.prior_weight * network.log_priors
        return np.ascontiguousarray(log_likelihoods.cpu().numpy()[:, states])
