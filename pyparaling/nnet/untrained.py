"""The random weights that a network's training starts from."""

import torch

from pyparaling.nnet.compact import Compact
from pyparaling.nnet.hybrid import Hybrid
from pyparaling.nnet.loop import weights_of
from pyparaling.nnet.robust import Robust
from pyparaling.nnet.shapes import CompactShape, HybridShape
from pyparaling.nnet.stored import StoredNetwork, Weights


def untrained_weights(stored: StoredNetwork) -> Weights:
    """A hybrid keeps the scaling of its input, which is measured and not learned."""
    shape = stored.record["shape"]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(stored.record["training"]["seed"])
        if stored.kind != "hybrid":
            return weights_of((Robust if stored.kind == "robust" else Compact)(CompactShape(**shape)))
        weights = weights_of(Hybrid(HybridShape(**shape), stored.record["states"]))
    trained = stored.weights()
    return weights | {name: trained[name] for name in ("mean", "deviation")}
