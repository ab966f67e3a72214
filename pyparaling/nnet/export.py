"""The ONNX graphs that are exported from a network's module.

A CPU runs those graphs without torch. They hold no weights: ONNX Runtime takes these from the network's own file.
The exporter is slow, so it runs once for a network, and only if no graphs of that kind and size are at hand.
"""

import copy
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import torch
from onnxscript.optimizer import fold_constants, remove_unused_nodes
from torch import Tensor, nn

from pyparaling.io.stored import write_arrays
from pyparaling.nnet.compact import take
from pyparaling.nnet.kinds import GraphNetwork, Network, Weights
from pyparaling.nnet.modules import module_of
from pyparaling.nnet.stored import GRAPHS_FILE, WEIGHTS_FILE, stored_graphs

OPSET, _IR_VERSION = 18, 8
# Each frame has its own scale, so the level of one clip does not coarsen the others in its batch.
_INT8_LINEAR = """
<domain: "pyparaling", opset_import: ["" : 18, "com.microsoft" : 1]>
Int8Linear (inputs, weight, bias, steps) => (outputs) {{
    axis = Constant <value_ints = [1]> ()
    one = Constant <value_float = 1.0> ()
    tiny = Constant <value_float = 1e-30> ()
    limit = Constant <value_float = {limit}.0> ()
    zero = Constant <value = uint8 {{{zero}}}> ()
    sizes = {sizes} (inputs)
    largest = ReduceMax (sizes, axis)
    exact = Div (largest, limit)
    scales = Add (exact, tiny)
    by_row = Squeeze (scales, axis)
    rows = Shape (by_row)
    zeros = Expand (zero, rows)
    levels = QuantizeLinear <axis = 0> (inputs, by_row, zeros)
    product = com.microsoft.MatMulIntegerToFloat (levels, weight, one, steps, zero)
    scaled = Mul (product, scales)
    outputs = Add (scaled, bias)
}}"""
_exported: dict[str, Weights] = {}
logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)  # it misses torchvision


def exported(
    function: Callable[..., Any], inputs: Mapping[str, Tensor], outputs: Sequence[str], axes: Mapping[str, int]
) -> Any:
    """The ONNX model of a function. `axes` names the inputs that may have any size along one axis."""
    module = nn.Module().eval()
    module.forward = lambda tensors: function(*tensors)
    with warnings.catch_warnings(action="ignore"):  # of torch's own deprecations
        program: Any = torch.onnx.export(
            module,
            (list(inputs.values()),),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_shapes=[[{axes[name]: torch.export.Dim.DYNAMIC} if name in axes else None for name in inputs]],
            opset_version=OPSET,
            dynamo=True,
            optimize=False,  # its rules take tiny constants for zero, and ours keep silence from dividing by zero
            verbose=False,
        )
    fold_constants(program.model)
    remove_unused_nodes(program.model)
    model = program.model_proto
    model.ir_version = _IR_VERSION
    del model.graph.value_info[:]
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.initializer):
        del part.metadata_props[:]  # these hold stack traces, with the paths of this machine
    return model


def inlined(model: Any, text: str) -> Any:
    """Define the model's operator of the domain `pyparaling` by a function in ONNX's own language."""
    model.functions.append(function := onnx.parser.parse_function(text))
    del model.opset_import[:]
    model.opset_import.extend([*function.opset_import, onnx.helper.make_opsetid("pyparaling", 1)])
    model = onnx.inliner.inline_local_functions(model)
    del model.opset_import[len(function.opset_import) :]
    return model


def export_graphs(network: GraphNetwork) -> Weights:
    """For each precision and depth: the bytes of a graph, and the names of the weights that it needs."""
    module, names = module_of(network), list(network.outputs(network.depths[-1]))
    inputs = {f"input{index}": torch.from_numpy(array) for index, array in enumerate(network.example_inputs())}
    parameters, outputs = module.state_dict(), module.forward
    module.forward = lambda *tensors: take(outputs(*tensors), names)

    def run(*tensors: Tensor) -> Any:
        """The weights are inputs too, so that the graph cannot depend on their values."""
        given = dict(zip(parameters, tensors[len(inputs) :], strict=True))
        return torch.func.functional_call(module, given, tensors[: len(inputs)])

    whole, graphs = exported(run, inputs | parameters, names, dict.fromkeys(inputs, 0)), Weights()
    del whole.graph.input[len(inputs) :]
    for precision, model in (("float32", whole), ("int8", _in_int8(copy.deepcopy(whole), network))):
        weights = network.weights_in(precision)
        for key, array in weights.items():
            stub = model.graph.initializer.add(name=key, dims=array.shape, data_location=onnx.TensorProto.EXTERNAL)
            stub.data_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            stub.external_data.add(key="location", value=WEIGHTS_FILE)
        for depth in reversed(network.depths):
            keep_outputs(model, list(network.outputs(depth)))
            name = network.graph_name(precision, depth)
            graphs[name] = np.frombuffer(model.SerializeToString(), np.uint8)
            graphs[f"{name}.weights"] = np.array([own.name for own in model.graph.initializer if own.name in weights])
    return graphs


def _in_int8(model: Any, network: GraphNetwork) -> Any:
    for node in model.graph.node:
        if node.op_type == "Gemm" and network.is_int8(node.input[1]):
            node.domain, node.op_type = "pyparaling", "Int8Linear"
            node.input.append(node.input[1].replace(".weight", ".steps"))
            del node.attribute[:]
    sizes = "Abs" if network.input_zero else "Identity"
    return inlined(model, _INT8_LINEAR.format(limit=network.input_limit, zero=network.input_zero, sizes=sizes))


def keep_outputs(model: Any, names: Sequence[str]) -> None:
    """Remove all other outputs, with the nodes and weights that only they need."""
    by_name = {output.name: copy.copy(output) for output in model.graph.output}
    del model.graph.output[:]
    model.graph.output.extend(by_name[name] for name in names)
    remove_unused_nodes(model)


def graphs_of(network: GraphNetwork) -> Weights:
    size = network.graph_name("", 0)
    if not (graphs := stored_graphs(network) or _exported.get(size)):
        graphs = _exported[size] = export_graphs(network)
    return graphs


def save_graphs(network: Network, folder: Path) -> None:
    if isinstance(network, GraphNetwork):
        write_arrays(folder / GRAPHS_FILE, graphs_of(network))
