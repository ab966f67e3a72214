"""The ONNX graphs that are exported from a network's module.

A CPU runs those graphs without torch. They hold no weights: ONNX Runtime takes these from the network's own file.
"""

import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from pyparaling.features.pitch import VOICE_FEATURES
from pyparaling.io.stored import write_arrays
from pyparaling.nnet.compact import take
from pyparaling.nnet.modules import module_of
from pyparaling.nnet.shapes import FOLDED_INPUTS, FRAME_SAMPLES, HYBRID_INPUTS, STRIDE
from pyparaling.nnet.stored import GRAPHS_FILE, INT8, WEIGHTS_FILE, Network, StoredNetwork, Weights

OPSET = 17


class Selected(nn.Module):
    """Some named outputs of a network, which runs only as far as they need."""

    def __init__(self, network: nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        return take(self.network(*inputs), self.names)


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
            dynamic_axes={name: {axis: name} for name in [*inputs, *outputs]},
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
