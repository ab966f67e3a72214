"""A network in PyTorch, on a GPU or in bfloat16."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from pyparaling.embed.engines import Arrays, Tag
from pyparaling.nnet.compact import Compact
from pyparaling.nnet.devices import as_array, choose_device, choose_dtype
from pyparaling.nnet.loop import with_weights
from pyparaling.nnet.robust import Robust
from pyparaling.nnet.shapes import STACKED_STEPS, STRIDE, CompactShape
from pyparaling.nnet.stored import Network
from pyparaling.nnet.windows import Windows

Outputs = Iterator[tuple[str, Tensor]]
_CPU_FRAMES, _GPU_FRAMES = 512, 16384
_ROW_STEP = 32  # oneDNN compiles a kernel for each batch size


class TorchEngine:
    def __init__(self, network: Network, precision: str, device: str) -> None:
        self._device = choose_device(device)
        dtype, on_gpu = choose_dtype(precision, self._device), self._device.type == "cuda"
        self.precision = str(dtype).removeprefix("torch.")
        self.batch_frames, self.row_step = (_GPU_FRAMES, 1) if on_gpu else (_CPU_FRAMES, _ROW_STEP)
        self._forward: Callable[..., Outputs]
        if network.kind == "hybrid":
            weights = {name: torch.from_numpy(array).to(self._device, dtype) for name, array in network.weights.items()}
            self._forward = partial(_hybrid, weights, network.shape["layers"])
            return
        with torch.device("meta"):
            empty = (Robust if network.kind == "robust" else Compact)(CompactShape(**network.shape))
        module = with_weights(empty, {name: network.weights[name] for name in empty.state_dict()})
        module = module.requires_grad_(False).to(self._device, dtype)
        self._forward = partial(_robust if network.kind == "robust" else _compact, module)

    def run(self, batches: Iterable[tuple[Tag, Arrays]], outputs: Sequence[str]) -> Iterator[tuple[Tag, Arrays]]:
        for tag, inputs in batches:
            found: dict[str, Tensor] = {}
            for name, values in self._forward(*map(self._sent, inputs)):
                if name in outputs:
                    found[name] = values
                if len(found) == len(outputs):
                    break
            yield tag, [as_array(found[name]) for name in outputs]

    def _sent(self, array: Any) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self._device, non_blocking=True) if self._device.type == "cuda" else tensor


def _hybrid(weights: dict[str, Tensor], layers: int, static: Tensor, edge_rows: Tensor, edges: Tensor) -> Outputs:
    def affine(name: str, inputs: Tensor) -> Tensor:
        weight = weights[f"{name}.weight"]
        return nn.functional.linear(inputs.to(weight.dtype), weight, weights[f"{name}.bias"])

    units = affine("folded", static)
    units[edge_rows] = affine("hidden.0", nn.functional.pad(edges, (0, 0, 0, -len(edges) % _ROW_STEP)))[: len(edges)]
    yield "layer1", units.relu_()
    for index in range(1, layers):
        yield f"layer{index + 1}", (units := affine(f"hidden.{index}", units).relu_())


def _compact(network: Compact, features: Tensor, ids: Tensor) -> Outputs:
    lengths = ids.bincount()
    inputs = Windows.of(lengths * STRIDE).neighbours(features.to(network.spread.weight), STACKED_STEPS, STRIDE)
    for number, (units, _) in enumerate(network(inputs.flatten(1), lengths.tolist()), 1):
        yield f"layer{number}", units


def _robust(network: Robust, samples: Tensor, ids: Tensor) -> Outputs:
    windows, pooled, sums = Windows.of(ids.bincount()), network.shape.upper_layers, []
    for number, output in enumerate(network(samples, windows), 1):
        yield f"layer{number}", output.units
        if number in pooled:
            weighted, units = windows.membership * output.weights.T, output.units.float()
            sums += [weighted @ units, weighted @ units.square()]
            if number == pooled[-1]:
                yield "sums", torch.cat([weighted.sum(dim=1, keepdim=True), *sums], dim=1)
