"""Parallel work. The heavy loops release the interpreter's lock, so threads use all cores in one memory."""

import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from threadpoolctl import threadpool_limits

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.outputs import Output, replacing
from pyparaling.base.progress import progress_bar
from pyparaling.base.slurm import run_on_slurm
from pyparaling.base.stored import Json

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


@dataclass(frozen=True)
class Part(Generic[Item]):
    """A piece of work whose files start with `prefix`. Its report is written last, and marks it as done."""

    items: Sequence[Item]
    prefix: Path

    def file(self, suffix: str) -> Path:
        return Path(f"{self.prefix}.{suffix}")

    @property
    def done(self) -> bool:
        return self.file("json").exists()

    def report(self) -> Json:
        content: Json = json.loads(self.file("json").read_bytes())
        return content

    def run(self, task: "Callable[[Part[Item]], Json]") -> None:
        content = task(self)
        with replacing(self.file("json")) as draft:
            draft.write_text(json.dumps(content))


def run_parts(
    task: Callable[[Part[Item]], Json],
    groups: Sequence[Sequence[Item]],
    output: Output,
    jobs: Jobs,
    title: str,
) -> list[Part[Item]]:
    """Run `task` on each group that an earlier run did not finish. The groups, not the jobs, fix the result."""
    scratch = output.scratch / title
    scratch.mkdir(exist_ok=True)
    parts = [Part(group, scratch / str(number)) for number, group in enumerate(groups)]
    missing = [part for part in parts if not part.done]
    if jobs.slurm is None:
        deque(tracked_map(lambda part: part.run(task), missing, jobs.count, title), maxlen=0)
    elif missing:
        _run_on_cluster(task, missing, output.home.parent / "log" / output.home.name, jobs, title)
    return parts


def _run_on_cluster(
    task: Callable[[Part[Item]], Json], parts: Sequence[Part[Item]], logs: Path, jobs: Jobs, title: str
) -> None:
    shares = [parts[first :: jobs.asked] for first in range(min(jobs.asked, len(parts)))]
    with progress_bar(title, len(parts)) as bar:
        works = [partial(_run_share, task, share) for share in shares]
        names = run_on_slurm(works, jobs.slurm or "", logs, lambda: bar.update(sum(p.done for p in parts) - bar.n))
    if failed := [name for name, share in zip(names, shares, strict=True) if not all(part.done for part in share)]:
        raise InputError(f"the Slurm job {some_of(failed)} failed or was cancelled; run again to do what is missing")


def _run_share(task: Callable[[Part[Item]], Json], parts: Sequence[Part[Item]]) -> None:
    def run(part: Part[Item]) -> None:
        with threadpool_limits(1, "openmp"):
            part.run(task)

    for number, _ in enumerate(thread_map(run, parts, int(os.environ.get("SLURM_CPUS_PER_TASK", 1))), 1):
        print(f"finished part {number} of {len(parts)}", flush=True)
