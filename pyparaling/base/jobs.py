"""Parallel work in threads. The heavy loops release the GIL, so threads use all cores and share their memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from threadpoolctl import threadpool_limits

from pyparaling.base.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
