"""A stored network as a torch module, and the ONNX graphs that are exported from it.

A CPU runs those graphs without torch. They hold no weights: ONNX Runtime takes these from the network's own file.
"""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from pyparaling.features.pitch import VOICE_FEATURES
from pyparaling.io.stored import write_arrays
from pyparaling.nnet.compact import Compact, Outputs, Robust
from pyparaling.nnet.hybrid import FoldedHybrid, Hybrid
from pyparaling.nnet.loop import weights_of, with_weights
from pyparaling.nnet.shapes import FOLDED_INPUTS, FRAME_SAMPLES, HYBRID_INPUTS, STRIDE, CompactShape, HybridShape
from pyparaling.nnet.stored import GRAPHS_FILE, INT8, WEIGHTS_FILE, Network, StoredNetwork, Weights

OPSET = 17


class Selected(nn.Module):
    """Some named outputs of a network, which runs only as far as they need."""

    def __init__(self, network: nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        return take(self.network(*inputs), self.names)


def take(outputs: Outputs, names: Sequence[str]) -> list[Tensor]:
    found: dict[str, Tensor] = {}
    while not found.keys() >= set(names):
        name, found[name] = next(outputs)
    return [found[name] for name in names]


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
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(stored.record["training"]["seed"])
        if network.kind != "hybrid":
            return replace(network, weights=weights_of(_compact(network)))
        weights = weights_of(Hybrid(HybridShape(**network.shape), stored.record["states"]))
    return replace(network, weights=weights | {name: network.weights[name] for name in ("mean", "deviation")})


def _compact(network: Network) -> Compact:
    return (Robust if network.kind == "robust" else Compact)(CompactShape(**network.shape))


def traced(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], axis: int = 0, weights: bool = True
) -> Any:
    """The ONNX model of a module, for inputs of any size along `axis`. Without `weights`, they are further inputs."""
    with warnings.catch_warnings(action="ignore"):  # the tracer warns of every constant, and of its own age
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file := io.BytesIO(),  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {axis: f"{name}_size"} for name in [*inputs, *outputs]},
            export_params=weights,
            do_constant_folding=False,
            opset_version=OPSET,
            dynamo=False,  # the newer exporter takes ten times as long
        )
    return onnx.load_from_string(file.getvalue())


def graph_of(network: Network, precision: str, depth: int) -> Weights:
    """The bytes of a graph that ends at a layer, and the names of the weights that it needs."""
    rows, outputs = torch.tensor([0, 0, 1]), network.outputs(depth)
    if network.kind == "hybrid":
        inputs = [torch.ones(3, FOLDED_INPUTS), rows, torch.ones(3, HYBRID_INPUTS)]
    else:
        inputs = [torch.ones((3 * FRAME_SAMPLES,) if network.kind == "robust" else (3 * STRIDE, VOICE_FEATURES)), rows]
    named = {f"input{index}": tensor for index, tensor in enumerate(inputs)}
    model = traced(Selected(module_of(network, precision), outputs), named, outputs, weights=False)
    for weight in model.graph.input[len(inputs) :]:
        kind = weight.type.tensor_type
        stub = model.graph.initializer.add(name=weight.name, data_type=kind.elem_type)
        stub.dims.extend(axis.dim_value for axis in kind.shape.dim)
        stub.data_location = onnx.TensorProto.EXTERNAL
        stub.external_data.add(key="location", value=WEIGHTS_FILE)
    del model.graph.input[len(inputs) :]
    name, weights = network.graph_name(precision, depth), [stub.name for stub in model.graph.initializer]
    return {name: np.frombuffer(model.SerializeToString(), np.uint8), f"{name}.weights": np.array(weights)}


def save_graphs(stored: StoredNetwork, folder: Path) -> None:
    if stored.kind in INT8:  # x-vectors run in torch
        network = stored.network()
        graphs = [graph_of(network, precision, depth) for precision in ("float32", "int8") for depth in network.depths]
        write_arrays(folder / GRAPHS_FILE, {name: array for graph in graphs for name, array in graph.items()})


class _Int8Linear(nn.Module):
    """Each frame has its own scale, so a clip's vector does not depend on the other clips in its batch."""

    def __init__(self, shape: tuple[int, ...], limit: int, signed: bool) -> None:
        super().__init__()
        self.signed, self.zero, self.largest = (True, limit // 2 + 1, limit // 2) if signed else (False, 0, limit)
        self.weight = nn.Buffer(torch.empty(shape, dtype=torch.int8))
        self.steps, self.bias = nn.Buffer(torch.empty(shape[1])), nn.Buffer(torch.empty(shape[1]))

    def forward(self, inputs: Tensor) -> Tensor:
        scales = (inputs.abs() if self.signed else inputs).amax(dim=1, keepdim=True) / self.largest + 1e-30
        product: Tensor = _Int8Product.apply(inputs / scales, self.weight, self.steps, self.zero)  # type: ignore[no-untyped-call]
        return product * scales + self.bias


class _Int8Product(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, inputs: Tensor, weight: Tensor, steps: Tensor, zero: int) -> Tensor:
        return inputs.round() @ weight.float() * steps

    @staticmethod
    def symbolic(graph: Any, inputs: Any, weight: Any, steps: Any, zero: int) -> Any:
        """The same in ONNX Runtime's operators."""
        one, offset = (graph.op("Constant", value_t=t) for t in (torch.ones(()), torch.tensor(zero, dtype=torch.uint8)))
        levels = graph.op("QuantizeLinear", inputs, one, offset)
        product = graph.op("com.microsoft::MatMulIntegerToFloat", levels, weight, one, steps, offset)
        return product.setType(inputs.type().with_sizes([None, weight.type().sizes()[1]]))
