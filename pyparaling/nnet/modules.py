"""A network as a PyTorch module, with its own weights or with those that its training started from."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from pyparaling.nnet.compact import Compact, Robust
from pyparaling.nnet.devices import seeded
from pyparaling.nnet.hybrid import FoldedHybrid
from pyparaling.nnet.kinds import CompactNetwork, HybridNetwork, Network, RobustNetwork, XvectorNetwork
from pyparaling.nnet.loop import weights_of, with_weights
from pyparaling.nnet.shapes import CompactShape, HybridShape
from pyparaling.nnet.xvector import Xvector

_MODULES: dict[type, Callable[[Network], nn.Module]] = {
    HybridNetwork: lambda network: FoldedHybrid(HybridShape(**network.shape)),
    CompactNetwork: lambda network: Compact(CompactShape(**network.shape)),
    RobustNetwork: lambda network: Robust(CompactShape(**network.shape)),
    XvectorNetwork: lambda network: Xvector(network.front_end.width, **network.shape),
}


def module_of(network: Network) -> Any:
    with torch.device("meta"):
        module = _MODULES[type(network)](network)
    weights = network.weights_in("float32")
    return with_weights(module, {name: weights[name] for name in module.state_dict()}).requires_grad_(False)


def untrained(network: Network) -> Network:
    with seeded(network.record.get("training", {}).get("seed", 0)):
        weights = weights_of(_MODULES[type(network)](network))
    return replace(network, weights=weights | {name: network.weights[name] for name in network.measured})
