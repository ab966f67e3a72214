"""Parallel work in threads, with progress bars. The heavy loops release the GIL, so threads use all cores."""

import math
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TextIO, TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from pyparaling.runtime.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
_ONLY_ERRORS = 3
_counts = [1]
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@cache
def _terminal() -> TextIO | None:
    # A recipe copies standard error into its log, and names the terminal here to keep bars out of that log.
    name = os.environ.get("PYPARALING_TERMINAL")
    return open(name, "w") if name else None


def progress_bar(title: str, total: float, done: float = 0) -> Any:
    """A tqdm bar that shows only on a terminal or in a notebook, and only after the work has taken a second."""
    stream, hide = _terminal() or sys.stderr, False if type(sys.stderr).__module__.startswith("ipykernel") else None
    return tqdm(desc=title, total=total, initial=done, file=stream, disable=hide, delay=1, leave=False, bar_format=_BAR)


def core_count() -> int:
    """The cores that this process may use, within the quota of its container."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_group_limits("cpu.max"), *_group_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def memory_limit() -> float:
    """The bytes that a container or a cluster allows this process, or infinity."""
    limits = [*_group_limits("memory.max"), *_group_limits("memory.limit_in_bytes")]
    return min((limit for (limit,) in limits), default=math.inf)


def _group_limits(*names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each of Linux's control groups around this process that sets such a limit."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for folder in (_GROUPS / controllers / path for path in (own, *own.parents)):
            if os.access(folder / names[0], os.R_OK):
                words = [word for name in names for word in (folder / name).read_text().split()]
                if words[0].isdigit():  # no limit is written as max, or as -1
                    yield list(map(int, words))


def device_name(name: str) -> str:
    """Check the value of --device."""
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", str(name)):
        raise InputError(f"there is no device {name!r}; choose from auto, cpu, cuda, or one GPU such as cuda:1")
    return str(name)


@dataclass(frozen=True)
class Jobs:
    """How many parallel jobs the user asked for, and where they run."""

    requested: int = field(default_factory=core_count)
    slurm: str | None = None  # the options for sbatch, or None to run on this machine

    @property
    def count(self) -> int:
        """The number of threads on this machine, which is never more than its number of cores."""
        return min(self.requested, core_count())

    def threads_each(self, tasks: int) -> int:
        """The number of threads that each of `tasks` parallel tasks may use."""
        return max(1, self.count // max(tasks, 1))


def batched(items: Iterable[Item], size_of: Callable[[Item], float], full: float) -> Iterator[list[Item]]:
    """Consecutive items, until their sizes add up to `full`."""
    batch, filled = [], 0.0
    for item in items:
        batch.append(item)
        filled += size_of(item)
        if filled >= full:
            yield batch
            batch, filled = [], 0.0
    if batch:
        yield batch


def thread_map(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`read_ahead` for work that fills the cores. BLAS has one thread while it lasts."""
    with threadpool_limits(1, "blas"):
        yield from read_ahead(function, items, threads) if threads > 1 else map(function, items)


def read_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Like `map`, in a thread pool. Only a few results are computed ahead of the caller, which bounds memory."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 4 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def tracked_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int, title: str
) -> Iterator[Result]:
    """`thread_map` with a progress bar."""
    with progress_bar(title, len(items)) as bar:
        for result in thread_map(function, items, threads):
            bar.update()
            yield result


def open_session(model: bytes | str, weights: Mapping[str, Any] | None = None) -> Any:
    """A session of ONNX Runtime without threads of its own. The caller's threads share it, and it survives a fork."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    options.log_severity_level = _ONLY_ERRORS
    options.enable_mem_pattern = False  # it would keep a plan for every length of input
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in (weights or {}).items()}
    options.add_external_initializers(list(values), list(values.values()))
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    session.weights = weights, values  # it may use their memory without a copy
    return session


@contextmanager
def network_threads(count: int) -> Iterator[None]:
    """How many threads one call of a network may use. The setting holds for the whole process."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):  # whatever needs it has imported it
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        _counts.append(count)
        stack.callback(_counts.pop)
        yield


def allowed_threads() -> int:
    return _counts[-1]
