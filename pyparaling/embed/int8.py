"""An affine layer with a ReLU in 8-bit integers. Processors with VNNI compute it twice as fast as in bfloat16.

Each frame is quantised with its own scale, so a clip's vector does not depend on the other clips in its batch.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pyparaling.base.arrays import Floats, compiled
from pyparaling.base.errors import InputError
from pyparaling.embed.dense import BATCH_FRAMES, as_array
from pyparaling.nnet.devices import choose_dtype


def choose_precision(requested: str, device: torch.device) -> str:
    """Resolve --precision for a hybrid. int8 needs VNNI, because without it oneDNN's 8-bit sums saturate."""
    if requested != "int8":
        return str(choose_dtype(requested, device)).removeprefix("torch.")
    if device.type != "cpu" or not torch.cpu._is_vnni_supported():
        raise InputError("--precision int8 needs --device cpu, and a processor with AVX-512 VNNI; use --precision auto")
    return requested


class Int8Dense:
    """A call maps non-negative bfloat16 of shape (frames, inputs) to bfloat16 of shape (frames, outputs)."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._scales = weight.abs().amax(dim=1).clamp(min=1e-12) / 127
        quantised = (weight / self._scales[:, None]).round().to(torch.int8)
        self._weight = torch.ops.onednn.qlinear_prepack(quantised, [BATCH_FRAMES, weight.shape[1]])
        self._bias, self._zero_points = bias.numpy().copy(), torch.zeros(len(weight), dtype=torch.int64)

    def __call__(self, inputs: Tensor) -> Tensor:
        quantised, frame_scales = torch.empty(inputs.shape, dtype=torch.uint8), np.empty(len(inputs), np.float32)
        _quantise(as_array(inputs), quantised.numpy(), frame_scales)
        sums: Tensor = torch.ops.onednn.qlinear_pointwise(
            quantised,
            1.0,
            0,
            self._weight,
            self._scales,
            self._zero_points,
            None,
            1.0,
            0,
            torch.bfloat16,
            "none",
            [],
            "",
        )
        _dequantise(as_array(sums), frame_scales, self._bias)
        return sums


@compiled
def _quantise(bits: NDArray[np.uint16], quantised: NDArray[np.uint8], frame_scales: Floats) -> None:
    """Fill `quantised` (frames, width) and `frame_scales` (frames,) from the `bits` of bfloat16 values."""
    float_bits: Any = np.empty(bits.shape[1], np.uint32)
    values = float_bits.view(np.float32)
    for row in range(len(bits)):
        source, target, largest = bits[row], quantised[row], np.uint32(0)
        for unit in range(len(float_bits)):
            float_bits[unit] = np.uint32(source[unit] & 0x7FFF) << np.uint32(16)
            largest = max(largest, float_bits[unit])  # non-negative floats sort as their bits do
        frame_scales[row] = max(np.uint32(largest).view(np.float32), np.float32(1e-20)) / np.float32(255)
        factor = np.float32(1) / frame_scales[row]
        for unit in range(len(float_bits)):
            target[unit] = np.int32(values[unit] * factor + np.float32(0.5))


@compiled
def _dequantise(bits: NDArray[np.uint16], frame_scales: Floats, bias: Floats) -> None:
    """Scale, add the bias and apply the ReLU, in place on the `bits` of bfloat16 values of shape (frames, width)."""
    float_bits: Any = np.empty(bits.shape[1], np.uint32)
    values = float_bits.view(np.float32)
    for row in range(len(bits)):
        frame, scale = bits[row], frame_scales[row]
        for unit in range(len(float_bits)):
            float_bits[unit] = np.uint32(frame[unit]) << np.uint32(16)
        for unit in range(len(float_bits)):
            value = values[unit] * scale + bias[unit]
            values[unit] = value if value > 0 else np.float32(0)
        for unit in range(len(float_bits)):
            frame[unit] = np.uint32(float_bits[unit] + np.uint32(0x8000)) >> np.uint32(16)
