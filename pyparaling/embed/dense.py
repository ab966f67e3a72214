"""An affine layer, with or without a ReLU, for inference, as fast as the hardware allows."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

BATCH_FRAMES = 512  # a layer's input and output then stay in the processor's cache
ROW_STEP = 32  # oneDNN compiles a kernel for each batch size, so sizes are rounded up to multiples of this


class Dense:
    def __init__(
        self, weight: Tensor, bias: Tensor, dtype: torch.dtype, device: torch.device, relu: bool = True
    ) -> None:
        self.width, self._relu = len(weight), relu
        self._weight, self._bias = weight.to(device, dtype).contiguous(), bias.to(device, dtype)
        # Packing the weights once doubles the speed on processors for which MKL picks slow kernels.
        self._packed = device.type == "cpu" and _can_pack(dtype)
        if self._packed:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, BATCH_FRAMES)

    def __call__(self, inputs: Tensor) -> Tensor:
        if not self._packed:
            sums = torch.nn.functional.linear(inputs, self._weight, self._bias)
            return sums.relu_() if self._relu else sums
        after = "relu" if self._relu else "none"
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self._weight, self._bias, after, [], "")
        return outputs


def _can_pack(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return False
    return dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def rounded_up(rows: int) -> int:
    return -(-rows // ROW_STEP) * ROW_STEP


def as_array(values: Tensor) -> NDArray[Any]:
    """numpy has no bfloat16, so that travels as its bits."""
    return (values.view(torch.uint16) if values.dtype == torch.bfloat16 else values).cpu().numpy()
