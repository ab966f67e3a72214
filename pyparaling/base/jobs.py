"""Parallel work. The heavy loops release the interpreter's lock, so threads use all cores in one memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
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
    asked: int = field(default_factory=core_count)
    slurm: str | None = None  # options for sbatch, if the jobs go there

    @property
    def count(self) -> int:
        """Of threads on this machine, where more than its cores would only slow each other."""
        return min(self.asked, core_count())

    def threads_each(self, tasks: int) -> int:
        """Fewer tasks than cores share the spare ones."""
        return max(1, self.count // max(tasks, 1))


def thread_map(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Results in order, computed only a little ahead of the reader."""
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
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
    with progress_bar(title, len(items)) as bar:
        for result in thread_map(function, items, threads):
            bar.update()
            yield result
