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
    """A GPU always has its index, since each thread has a current device of its own."""
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise InputError(f"--device {name}: PyTorch finds no GPU; install its CUDA build, or use --device cpu")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    if ":" in name and _has_other_ranks():
        raise InputError(f"--device {name}: each process needs its own GPU; use --device cuda and CUDA_VISIBLE_DEVICES")
    gpu = torch.device("cuda", int(name.partition(":")[2] or os.environ.get("LOCAL_RANK") or _current_gpu()))
    return gpu if _is_usable(gpu, is_optional=name == "auto" and not _has_other_ranks()) else torch.device("cpu")


def _current_gpu() -> int:
    """Asking starts CUDA, which may fail. Until it has started, nobody has chosen a device."""
    return torch.cuda.current_device() if torch.cuda.is_initialized() else 0  # type: ignore[no-untyped-call]


@cache
def _is_usable(gpu: torch.device, is_optional: bool) -> bool:
    """A GPU is found even if this build of PyTorch has no code for it, or if other programs hold its memory."""
    try:
        torch.zeros(_LEAST_GPU_BYTES, dtype=torch.uint8, device=gpu)[0].item()
    except RuntimeError as error:
        fault = f"the GPU {gpu} cannot be used ({str(error).partition(chr(10))[0][:120]})"
        if not is_optional:
            raise InputError(f"{fault}; choose another, or use --device cpu") from error
        log.warning("%s, so --device auto means the CPU", fault)
        return False
    return True


def _has_other_ranks() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the CPU's generator for a while. `torch.manual_seed` would also seed every GPU, and for good."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 only where the hardware supports it, because emulation is slower than float32."""
    if precision == "int8":
        raise InputError("--precision int8 works only with compact networks and hybrids; use --precision auto")
    if precision != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16}[precision]
    if device.type == "cuda":
        with torch.cuda.device(device):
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
    if not _has_other_ranks():
        yield True
        return
    store, rank, size = next(distributed.rendezvous("env://", timeout=_TIMEOUT))  # type: ignore[attr-defined]
    if store.compare_set("device", "", device.type).decode() != device.type:  # their back ends would wait for ever
        raise InputError("only some of the processes find a GPU; repair the other machines, or use --device cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=_TIMEOUT, world_size=size, rank=rank, store=store)
    is_main = rank == 0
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
