"""The process group that torchrun starts. Rank 0 runs the command, and the other ranks join it only to train."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

Result = TypeVar("Result")
_TIMEOUT = timedelta(days=2)  # the other ranks wait while rank 0 computes features


def rank_and_size() -> tuple[int, int]:
    joined = distributed.is_available() and distributed.is_initialized()
    return (distributed.get_rank(), distributed.get_world_size()) if joined else (0, 1)


def threads_per_process(threads: int) -> int:
    return max(1, threads // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


@contextmanager
def process_group(device: torch.device) -> Iterator[bool]:
    """Yield whether this is the main process. The other ranks first run all the work that it sends them."""
    if "WORLD_SIZE" not in os.environ or int(os.environ["WORLD_SIZE"]) == 1:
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
