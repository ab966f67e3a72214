"""What runs pyparaling's own networks: ONNX Runtime on a CPU, and PyTorch on a GPU or in bfloat16."""

import os
import platform
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from numpy.typing import NDArray

from pyparaling.embed.extractor import Runtime
from pyparaling.nnet.stored import Network
from pyparaling.runtime.errors import InputError

Arrays = Sequence[NDArray[Any]]
Tag = TypeVar("Tag")
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's, and those under WSL
_INT8_PROCESSORS = ("x86_64", "amd64", "aarch64", "arm64")


class Engine(Protocol):
    precision: str
    batch_frames: int
    row_step: int  # a batch should have a multiple of this many frames

    def run(self, batches: Iterable[tuple[Tag, Arrays]], outputs: Sequence[str]) -> Iterator[tuple[Tag, Arrays]]:
        """Replace each batch's inputs by the named outputs. Those in bfloat16 come as their bits, in uint16."""


def choose_engine(network: Network, runtime: Runtime) -> Engine:
    precision, on_gpu = runtime.float_precision, _uses_gpu(runtime)
    is_made_for_int8 = network.kind == "robust" and platform.machine().lower() in _INT8_PROCESSORS
    if runtime.precision == "auto" and is_made_for_int8 and not on_gpu:
        precision = "int8"
    if on_gpu or precision == "bfloat16":
        from pyparaling.embed.torch_engine import TorchEngine

        return TorchEngine(network, precision, "cuda" if on_gpu else "cpu")
    from pyparaling.embed.onnx_engine import OnnxEngine

    return OnnxEngine(network, precision)


def _uses_gpu(runtime: Runtime) -> bool:
    """Importing torch takes longer than labelling a clip, so it is asked only where there is a driver."""
    if runtime.precision == "int8" and runtime.device == "cuda":
        raise InputError("--precision int8 runs only on a CPU; use --device cpu, or --precision auto")
    if runtime.device == "cpu" or runtime.precision == "int8":
        return False
    if runtime.device == "auto" and os.name == "posix" and not any(map(os.path.exists, _GPU_DRIVERS)):
        return False
    from pyparaling.nnet.devices import choose_device

    return choose_device(runtime.device).type == "cuda"
