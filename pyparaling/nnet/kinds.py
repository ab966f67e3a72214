"""The kinds of network, without torch. Each class holds the facts about its kind, and an instance its weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyparaling.features.pitch import VOICE_FEATURES
from pyparaling.features.spectra import DELTA_FILTERS, FBANK, FrontEnd
from pyparaling.nnet import shapes
from pyparaling.nnet.shapes import STATIC_WINDOW_FRAMES, WINDOW_FRAMES, CompactShape
from pyparaling.runtime.arrays import Floats, Json

Weights = dict[str, NDArray[Any]]
_GRAPH_VERSION = 1  # it rises whenever a graph's inputs, outputs or weights change


@dataclass(frozen=True)
class Network:
    record: Json
    weights: Weights
    folder: Path

    kind: ClassVar[str]  # its name in the record
    sizes: ClassVar[tuple[str, ...]] = ("layers", "width")  # the keys of its shape
    wide_layer: ClassVar[str]  # a layer that has `width` outputs
    measured: ClassVar[tuple[str, ...]] = ()  # weights that are measured on the data before training

    @property
    def shape(self) -> Json:
        return dict(self.record["shape"])

    @property
    def front_end(self) -> FrontEnd:
        return FrontEnd(**self.record["front_end"])

    def weights_in(self, precision: str) -> Weights:
        return self.weights


class XvectorNetwork(Network):
    kind, sizes, wide_layer = "xvector", ("width",), "embedding"


class GraphNetwork(Network):
    """A network that a CPU runs as an ONNX graph, in float32 or in int8."""

    window_samples: ClassVar[int]  # longer audio is cut into windows, which it hears apart
    is_made_for_int8 = False
    # The layers that run in int8, the largest integer of their weights, and the zero and largest step of their inputs.
    # Processors without VNNI add two products in 16 bits, so one of the two must have seven bits, or the sums saturate.
    # Rounding a weight shifts all frames alike, whereas the rounding of inputs averages out over a clip. So the weights
    # get all eight bits, unless the network was trained to need only seven. The first layers suffer most from rounding.
    int8_layers: ClassVar[str]
    weight_limit, input_zero, input_limit = 127, 64, 63

    @property
    def usual_depth(self) -> int:
        """The deepest layer that is recommended."""
        raise NotImplementedError

    @property
    def depths(self) -> list[int]:
        """The layers at which its stored graphs end."""
        return sorted({self.usual_depth, self.shape["layers"]})

    def example_inputs(self) -> list[NDArray[Any]]:
        """A batch for the export. Only its shapes and types matter."""
        raise NotImplementedError

    def outputs(self, depth: int) -> dict[str, int]:
        """The name and the width of each output up to a layer."""
        return {f"layer{layer}": self.shape["width"] for layer in range(1, depth + 1)}

    def graph_name(self, precision: str, depth: int) -> str:
        """A graph holds no weights, so it serves every network of its kind and size."""
        return f"v{_GRAPH_VERSION}-{self.kind}-{self.shape['layers']}x{self.shape['width']}-{precision}-{depth}"

    def graph_for(self, precision: str, outputs: Sequence[str]) -> str:
        """The name of the shortest graph that has these outputs."""
        return self.graph_name(precision, next(d for d in self.depths if set(outputs) <= set(self.outputs(d))))

    @classmethod
    def is_int8(cls, weight: str) -> bool:
        return bool(re.fullmatch(rf"({cls.int8_layers})\.weight", weight))

    @classmethod
    def quantised(cls, weight: Floats) -> tuple[Floats, Floats]:
        """Whole numbers, and the step of each row."""
        steps = np.abs(weight).max(axis=1).clip(min=1e-12) / np.float32(cls.weight_limit)
        return np.rint(weight / steps[:, None]), steps

    def weights_in(self, precision: str) -> Weights:
        """For int8, a layer's matrix becomes whole numbers of shape (inputs, outputs), with a step for each output."""
        weights = dict(self.weights)
        for name in filter(self.is_int8, self.weights if precision == "int8" else ()):
            levels, weights[name.replace(".weight", ".steps")] = self.quantised(weights[name])
            weights[name] = np.ascontiguousarray(levels.astype(np.int8).T)
        return weights

    def weights_for(self, graphs: Weights, name: str, precision: str) -> Weights:
        """Those that one of the graphs needs, by its names for them."""
        weights = self.weights_in(precision)
        return {key: weights[key.removeprefix("network.")] for key in graphs[f"{name}.weights"].tolist()}


class HybridNetwork(GraphNetwork):
    kind, wide_layer, int8_layers = "hybrid", "hidden.0", r"hidden\.[1-9]\d*"
    measured = ("mean", "deviation")
    window_samples = 2**40  # it hears a clip whole
    input_zero, input_limit = 0, 127  # its inputs come from a ReLU

    @property
    def usual_depth(self) -> int:
        return int(min(shapes.HYBRID_LAYER, self.shape["layers"]))

    def example_inputs(self) -> list[NDArray[Any]]:
        return [np.ones((5, shapes.FOLDED_INPUTS), "f"), np.arange(3), np.ones((3, shapes.HYBRID_INPUTS), "f")]

    def weights_in(self, precision: str) -> Weights:
        return super().weights_in(precision) | _folded(self.weights)


class CompactNetwork(GraphNetwork):
    kind, wide_layer, int8_layers = "compact", "spread", r"hidden\.\d+\.(?:up|down)"
    window_samples = shapes.WINDOW_SAMPLES

    @property
    def usual_depth(self) -> int:
        return CompactShape(**self.shape).middle_layers[-1]

    def example_inputs(self) -> list[NDArray[Any]]:
        return [np.ones((5 * shapes.STRIDE, VOICE_FEATURES), "f"), np.arange(5) // 2]


class RobustNetwork(CompactNetwork):
    kind, int8_layers, is_made_for_int8 = "robust", rf"spread|gather|{CompactNetwork.int8_layers}", True
    weight_limit, input_zero, input_limit = 63, 128, 127

    @property
    def usual_depth(self) -> int:
        return int(self.shape["layers"])

    def example_inputs(self) -> list[NDArray[Any]]:
        return [np.ones(5 * shapes.FRAME_SAMPLES, "f"), np.arange(5) // 2]

    def outputs(self, depth: int) -> dict[str, int]:
        shape = CompactShape(**self.shape)
        sums = {"sums": 1 + 2 * len(shape.upper_layers) * shape.width}
        return super().outputs(depth) | (sums if depth == shape.layers else {})


KINDS = {network.kind: network for network in (HybridNetwork, CompactNetwork, RobustNetwork, XvectorNetwork)}


def _folded(weights: Weights) -> Weights:
    """The first layer as one that reads standardised static frames, without deltas."""
    weight, bands, deviation = weights["hidden.0.weight"], FBANK.width, weights["deviation"]
    by_feature = weight.reshape(-1, WINDOW_FRAMES, 3, bands) / deviation.reshape(3, bands)
    filtered = DELTA_FILTERS.T @ by_feature  # (units, frames of the window, filter taps, bands)
    folded = np.zeros((len(weight), STATIC_WINDOW_FRAMES, bands), np.float32)
    for tap in range(DELTA_FILTERS.shape[1]):
        folded[:, tap : tap + WINDOW_FRAMES] += filtered[:, :, tap]
    # A delta filter sums to zero, so the static mean cancels, and only the deltas' means enter the bias.
    offset = (by_feature[:, :, 1:] * weights["mean"].reshape(3, bands)[1:]).sum(axis=(1, 2, 3))
    folded *= deviation[:bands]
    return {"folded.weight": folded.reshape(len(weight), -1), "folded.bias": weights["hidden.0.bias"] - offset}


def statistics_of(sums: Floats, width: int) -> Floats:
    """From rows of a robust network's `sums` to the mean and standard deviation of each upper layer, joined."""
    statistics = (sums[:, 1:] / sums[:, :1]).reshape(len(sums), -1, 2, width)
    statistics[:, :, 1] = np.sqrt(np.maximum(statistics[:, :, 1] - np.square(statistics[:, :, 0]), 0))
    return statistics.reshape(len(sums), -1).astype(np.float32)


class Projection(NamedTuple):
    mean: Floats  # (columns,)
    factor: Floats  # (columns,)
    nuisance: Floats  # (directions, columns): orthogonal rows; squared, a length is the multiple that is removed

    @classmethod
    def stored_in(cls, weights: Weights) -> "Projection | None":
        names = [f"projection.{name}" for name in cls._fields]
        return cls(*(weights[name] for name in names)) if names[0] in weights else None

    def weights(self) -> Weights:
        return {f"projection.{name}": array for name, array in self._asdict().items()}

    def apply(self, statistics: Floats) -> Floats:
        """`statistics` has shape (clips, columns)."""
        scaled = (statistics - self.mean) * self.factor
        return np.asarray(scaled - scaled @ self.nuisance.T @ self.nuisance)
