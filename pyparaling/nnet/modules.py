"""A stored network as a PyTorch module: in float32, in int8, or with the weights that its training started from."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from pyparaling.nnet.compact import Compact, Robust
from pyparaling.nnet.devices import seeded
from pyparaling.nnet.hybrid import FoldedHybrid, Hybrid
from pyparaling.nnet.loop import weights_of, with_weights
from pyparaling.nnet.shapes import CompactShape, HybridShape
from pyparaling.nnet.stored import INT8, Network, StoredNetwork


def module_of(network: Network, precision: str = "float32") -> Any:
    with torch.device("meta"):
        module = FoldedHybrid(HybridShape(**network.shape)) if network.kind == "hybrid" else _compact(network)
    weights = network.weights_in(precision)
    for name in (name.removesuffix(".steps") for name in weights if name.endswith(".steps")):
        parent, _, child = name.rpartition(".")
        layer = _Int8Linear(weights[f"{name}.weight"].shape, INT8[network.kind][2], signed=network.kind != "hybrid")
        setattr(module.get_submodule(parent), child, layer)
    return with_weights(module, {name: weights[name] for name in module.state_dict()}).requires_grad_(False)


def untrained(stored: StoredNetwork) -> Network:
    """With the random weights that its training started from. A hybrid keeps the measured scaling of its input."""
    network = stored.network()
    with seeded(stored.record["training"]["seed"]):
        if network.kind != "hybrid":
            return replace(network, weights=weights_of(_compact(network)))
        weights = weights_of(Hybrid(HybridShape(**network.shape), stored.record["states"]))
    return replace(network, weights=weights | {name: network.weights[name] for name in ("mean", "deviation")})


def _compact(network: Network) -> Compact:
    return (Robust if network.kind == "robust" else Compact)(CompactShape(**network.shape))


class _Int8Linear(nn.Module):
    """Each frame has its own scale, so the level of one clip does not coarsen the others in its batch."""

    def __init__(self, shape: tuple[int, ...], limit: int, signed: bool) -> None:
        super().__init__()
        self.signed, self.zero, self.largest = (True, limit // 2 + 1, limit // 2) if signed else (False, 0, limit)
        self.weight = nn.Buffer(torch.empty(shape, dtype=torch.int8))
        self.steps, self.bias = nn.Buffer(torch.empty(shape[1])), nn.Buffer(torch.empty(shape[1]))

    def forward(self, inputs: Tensor) -> Tensor:
        scales = (inputs.abs() if self.signed else inputs).amax(dim=1, keepdim=True) / self.largest + 1e-30
        product: Tensor = _Int8Product.apply(inputs, scales, self.weight, self.steps, self.zero)  # type: ignore[no-untyped-call]
        return product * scales + self.bias


class _Int8Product(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, inputs: Tensor, scales: Tensor, weight: Tensor, steps: Tensor, zero: int) -> Tensor:
        return (inputs / scales).round() @ weight.float() * steps

    @staticmethod
    def symbolic(graph: Any, inputs: Any, scales: Any, weight: Any, steps: Any, zero: int) -> Any:
        """The same in ONNX Runtime's operators."""
        one, offset = (graph.op("Constant", value_t=t) for t in (torch.ones(()), torch.tensor(zero, dtype=torch.uint8)))
        by_row = graph.op("Squeeze", scales, graph.op("Constant", value_t=torch.tensor([1])))
        levels = graph.op(
            "QuantizeLinear", inputs, by_row, graph.op("Expand", offset, graph.op("Shape", by_row)), axis_i=0
        )
        product = graph.op("com.microsoft::MatMulIntegerToFloat", levels, weight, one, steps, offset)
        return product.setType(inputs.type().with_sizes([None, weight.type().sizes()[1]]))
