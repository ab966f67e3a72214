"""Where a network runs: its device, its precision, and the processes that torchrun starts."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

import torch
from numpy.typing import NDArray
from torch import distributed

from pyparaling.runtime.errors import InputError, log
from pyparaling.runtime.jobs import Result

if hasattr(os, "register_at_fork"):  # a child would wait for ever on the OpenMP threads of its parent
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))
_LEAST_GPU_BYTES = 1 << 29
_TIMEOUT = timedelta(days=2)  # the other ranks wait while rank 0 computes features


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: PyTorch finds no GPU; install its CUDA build, or use --device cpu")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    if (fault := _gpu_fault()) and name == "cuda":
        raise InputError(f"--device cuda: {fault}; use --device cpu")
    return torch.device("cpu" if fault else "cuda")


@cache
def _gpu_fault() -> str | None:
    """A GPU is found even if this build of PyTorch has no code for it, or if other programs hold its memory."""
    try:
        torch.zeros(_LEAST_GPU_BYTES, dtype=torch.uint8, device=int(os.environ.get("LOCAL_RANK", 0)))[0].item()
    except RuntimeError as error:
        fault = f"the GPU cannot be used ({str(error).partition(chr(10))[0][:120]})"
        log.warning("%s, so --device auto means the CPU", fault)
        return fault
    return None


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 only where the hardware supports it, because emulation is slower than float32."""
    if precision == "int8":
        raise InputError("--precision int8 works only with compact networks and hybrids; use --precision auto")
    if precision != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16}[precision]
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_bfloat16 else torch.float32


def mixed_precision(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def sent(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def as_array(values: torch.Tensor) -> NDArray[Any]:
    return values.cpu().float().numpy()


def rank_and_size() -> tuple[int, int]:
    joined = distributed.is_available() and distributed.is_initialized()
    return (distributed.get_rank(), distributed.get_world_size()) if joined else (0, 1)


@contextmanager
def process_group(device: torch.device) -> Iterator[bool]:
    """Yield whether this is the main process. The other ranks first run all the work that it sends them."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield True
        return
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_TIMEOUT)
    is_main = distributed.get_rank() == 0
    while not is_main and (work := _broadcast(None)):
        work()
    yield is_main
    if is_main:
        _broadcast(None)
    distributed.barrier()
    distributed.destroy_process_group()


def run_in_all_processes(work: Callable[[], Result]) -> Result:
    if rank_and_size()[1] > 1:
        _broadcast(work)
    return work()


def _broadcast(message: Any) -> Any:
    messages = [message]
    distributed.broadcast_object_list(messages, device=torch.device("cpu"))
    return messages[0]
