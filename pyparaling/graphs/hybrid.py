"""The hidden layers of a hybrid in a graph."""

from pyparaling.graphs.builder import Value
from pyparaling.graphs.compact import Outputs
from pyparaling.graphs.dense import DenseLayers, affine


def hybrid(static: Value, edge_rows: Value, edges: Value, dense: DenseLayers, layers: int) -> Outputs:
    """The inputs, and the folded first layer, are described in `embed.hybrid`."""
    # The first layer is never quantised: deltas are small differences, which eight bits cannot resolve.
    folded = affine(static, dense.weights["folded.weight"], dense.weights["folded.bias"])
    at_edges = affine(edges, dense.weights["hidden.0.weight"], dense.weights["hidden.0.bias"])
    return hidden_layers(folded.op("ScatterND", edge_rows.reshape(-1, 1), at_edges), dense, layers)


def hidden_layers(first: Value, dense: DenseLayers, layers: int) -> Outputs:
    """`first` is the first layer before its ReLU."""
    yield "layer1", (units := first.op("Relu"))
    for index in range(1, layers):
        yield f"layer{index + 1}", (units := dense(f"hidden.{index}", units, signed=False).op("Relu"))
