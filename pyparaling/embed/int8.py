"""An affine layer with its ReLU in 8-bit integers, which processors with VNNI multiply twice as fast as bfloat16.

Each frame has a scale of its own, so a clip's vector does not depend on what shares its batch.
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


def choose_precision(asked: str, device: torch.device) -> str:
    """Without VNNI, oneDNN's sums of 8-bit products saturate."""
    if asked != "int8":
        return str(choose_dtype(asked, device)).removeprefix("torch.")
    if device.type != "cpu" or not torch.cpu._is_vnni_supported():
        raise InputError("--precision int8 needs --device cpu, and a processor with AVX-512 VNNI; use auto")
    return asked


class Int8Dense:
    """From bfloat16 that is never below zero, to bfloat16."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._scales = weight.abs().amax(dim=1).clamp(min=1e-12) / 127
        levels = (weight / self._scales[:, None]).round().to(torch.int8)
        self._weight = torch.ops.onednn.qlinear_prepack(levels, [BATCH_FRAMES, weight.shape[1]])
        self._bias, self._zeros = bias.numpy().copy(), torch.zeros(len(weight), dtype=torch.int64)

    def __call__(self, inputs: Tensor) -> Tensor:
        levels, steps = torch.empty(inputs.shape, dtype=torch.uint8), np.empty(len(inputs), np.float32)
        _quantise(as_array(inputs), levels.numpy(), steps)
        sums: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self._weight, self._scales, self._zeros, None, 1.0, 0, torch.bfloat16, "none", [], ""
        )
        _finish(as_array(sums), steps, self._bias)
        return sums


@compiled
def _quantise(bits: NDArray[np.uint16], levels: NDArray[np.uint8], steps: Floats) -> None:
    wide: Any = np.empty(bits.shape[1], np.uint32)
    values = wide.view(np.float32)
    for row in range(len(bits)):
        source, target, top = bits[row], levels[row], np.uint32(0)
        for unit in range(len(wide)):
            wide[unit] = np.uint32(source[unit] & 0x7FFF) << np.uint32(16)
            top = max(top, wide[unit])  # floats from zero up sort as their bits do
        steps[row] = max(np.uint32(top).view(np.float32), np.float32(1e-20)) / np.float32(255)
        factor = np.float32(1) / steps[row]
        for unit in range(len(wide)):
            target[unit] = np.int32(values[unit] * factor + np.float32(0.5))


@compiled
def _finish(bits: NDArray[np.uint16], steps: Floats, bias: Floats) -> None:
    """Scale, add the bias and rectify, in place."""
    wide: Any = np.empty(bits.shape[1], np.uint32)
    values = wide.view(np.float32)
    for row in range(len(bits)):
        own, step = bits[row], steps[row]
        for unit in range(len(wide)):
            wide[unit] = np.uint32(own[unit]) << np.uint32(16)
        for unit in range(len(wide)):
            value = values[unit] * step + bias[unit]
            values[unit] = value if value > 0 else np.float32(0)
        for unit in range(len(wide)):
            own[unit] = np.uint32(wide[unit] + np.uint32(0x8000)) >> np.uint32(16)
