"""Affine layers, in float32 or in 8-bit integers."""

from dataclasses import dataclass

import numpy as np

from pyparaling.graphs.builder import Value
from pyparaling.nnet.stored import Weights, quantise
from pyparaling.runtime.arrays import Floats


@dataclass(frozen=True)
class Quantisation:
    """The largest integers for weights and for inputs.

    Processors without VNNI add two products in 16 bits, so one of the two must have seven bits, or the sums saturate.
    """

    weight_limit: int
    input_limit: int


@dataclass(frozen=True)
class DenseLayers:
    weights: Weights
    quantisation: Quantisation | None = None

    def __call__(self, name: str, inputs: Value, signed: bool = True) -> Value:
        """Apply the layer that PyTorch stored under `name`."""
        return self.in_parts(name, inputs, 1, signed)[0]

    def in_parts(self, name: str, inputs: Value, count: int, signed: bool = True) -> list[Value]:
        """The layer's outputs in `count` equal parts. Computing them apart is faster than splitting them."""
        parts = zip(*(np.split(self.weights[f"{name}.{kind}"], count) for kind in ("weight", "bias")), strict=True)
        if self.quantisation is None:
            return [affine(inputs, weight, bias) for weight, bias in parts]
        # Each frame has its own scale, so a clip's vector does not depend on the other clips in its batch.
        limit = self.quantisation.input_limit
        zero, largest = (np.uint8(limit // 2 + 1), limit // 2) if signed else (np.uint8(0), limit)
        scales = (inputs.op("Abs") if signed else inputs).max(1) * (1 / largest) + 1e-30
        quantised, outputs = (inputs / scales).op("QuantizeLinear", 1.0, zero), []
        for weight, bias in parts:
            levels, steps = quantise(weight, self.quantisation.weight_limit)
            factors = levels.astype(np.int8).T, 1.0, steps, zero
            outputs.append(quantised.op("com.microsoft.MatMulIntegerToFloat", *factors) * scales + bias)
        return outputs


def affine(inputs: Value, weight: Floats, bias: Floats) -> Value:
    """`weight` has shape (outputs, inputs)."""
    return inputs.op("Gemm", weight, bias, transB=1)
