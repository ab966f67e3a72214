"""The processes that torchrun starts. The first one runs the command, and calls the others in to train."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

Result = TypeVar("Result")
_PATIENCE = timedelta(days=2)  # the others wait while the first computes features


def rank_and_size() -> tuple[int, int]:
    joined = distributed.is_available() and distributed.is_initialized()
    return (distributed.get_rank(), distributed.get_world_size()) if joined else (0, 1)


def share_of(threads: int) -> int:
    return max(1, threads // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


@contextmanager
def process_group(device: torch.device) -> Iterator[bool]:
    """Yields True in the first process at once, and False in the others when their work is over."""
    if "WORLD_SIZE" not in os.environ or int(os.environ["WORLD_SIZE"]) == 1:
        yield True
        return
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    leads = distributed.get_rank() == 0
    while not leads and (work := _broadcast(None)):
        work()
    yield leads
    if leads:
        _broadcast(None)
    distributed.barrier()
    distributed.destroy_process_group()


def together(work: Callable[[], Result]) -> Result:
    if rank_and_size()[1] > 1:
        _broadcast(work)
    return work()


def _broadcast(message: Any) -> Any:
    box = [message]
    distributed.broadcast_object_list(box, device=torch.device("cpu"))
    return box[0]
