"""A fast affine layer for inference, with an optional ReLU."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

BATCH_FRAMES = 512  # a layer's input and output then stay in the processor's cache
ROW_STEP = 32  # oneDNN compiles a kernel for each batch size, so sizes are rounded up to multiples of this


class Dense:
    """`weight` has shape (outputs, inputs). A call maps shape (frames, inputs) to (frames, outputs)."""

    def __init__(
        self, weight: Tensor, bias: Tensor, dtype: torch.dtype, device: torch.device, relu: bool = True
    ) -> None:
        self._relu = relu
        self._weight, self._bias = weight.to(device, dtype).contiguous(), bias.to(device, dtype)
        # Packing the weights once doubles the speed on processors for which MKL picks slow kernels.
        self._packed = device.type == "cpu" and _can_pack(dtype)
        if self._packed:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, BATCH_FRAMES)

    def __call__(self, inputs: Tensor) -> Tensor:
        if not self._packed:
            affine = torch.nn.functional.linear(inputs, self._weight, self._bias)
            return affine.relu_() if self._relu else affine
        activation = "relu" if self._relu else "none"
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, activation, [], "")
        return outputs


def _can_pack(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return False
    return dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def padded_batch_size(rows: int) -> int:
    return -(-rows // ROW_STEP) * ROW_STEP


def as_array(values: Tensor) -> NDArray[Any]:
    """Convert to numpy. numpy has no bfloat16, so such values come as their bits, in uint16."""
    return (values.view(torch.uint16) if values.dtype == torch.bfloat16 else values).cpu().numpy()
