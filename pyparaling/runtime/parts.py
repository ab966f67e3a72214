"""A stage's work, split into parts that run on this machine or on a cluster. Finished parts survive an interruption."""

import json
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic

from threadpoolctl import threadpool_limits

from pyparaling.io.ark import Entry, read_index
from pyparaling.io.stored import Json
from pyparaling.runtime.cache import Output
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.runtime.files import replacing
from pyparaling.runtime.jobs import Item, Jobs, progress_bar, thread_map, tracked_map
from pyparaling.runtime.slurm import run_on_slurm


@dataclass(frozen=True)
class Part(Generic[Item]):
    """One part of the work. Its files start with `prefix`. Its JSON report is written last, and marks it as done."""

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
    task: Callable[[Part[Item]], Json], groups: Sequence[Sequence[Item]], output: Output, jobs: Jobs, title: str
) -> list[Part[Item]]:
    """Run `task` on each group that an earlier run did not finish. The result does not depend on the number of jobs."""
    return list(finishing_parts(task, groups, output, jobs, title))


def finishing_parts(
    task: Callable[[Part[Item]], Json], groups: Sequence[Sequence[Item]], output: Output, jobs: Jobs, title: str
) -> Generator[Part[Item], None, None]:
    """`run_parts` that yields each part in turn, so that the caller can use it while later ones are computed."""

    def finish(part: Part[Item]) -> Part[Item]:
        if not part.done:
            part.run(task)
        return part

    scratch = output.scratch / title
    scratch.mkdir(exist_ok=True)
    parts = [Part(group, scratch / str(number)) for number, group in enumerate(groups)]
    if jobs.slurm is None:
        yield from tracked_map(finish, parts, jobs.count, title)
        return
    if missing := [part for part in parts if not part.done]:
        _run_on_cluster(task, missing, output.home.parent / "log" / output.home.name, jobs, title)
    yield from parts


def _run_on_cluster(
    task: Callable[[Part[Item]], Json], parts: Sequence[Part[Item]], logs: Path, jobs: Jobs, title: str
) -> None:
    shares = [parts[first :: jobs.requested] for first in range(min(jobs.requested, len(parts)))]
    with progress_bar(title, len(parts)) as bar:

        def show_progress() -> None:
            bar.update(sum(part.done for part in parts) - bar.n)

        functions = [partial(_run_job, task, share) for share in shares]
        names = run_on_slurm(functions, jobs.slurm or "", logs, show_progress)
    if failed := [name for name, share in zip(names, shares, strict=True) if not all(part.done for part in share)]:
        raise InputError(f"the Slurm job {some_of(failed)} failed or was cancelled; run again to do what is missing")


def _run_job(task: Callable[[Part[Item]], Json], parts: Sequence[Part[Item]]) -> None:
    """The work of one Slurm job."""

    def run(part: Part[Item]) -> None:
        with threadpool_limits(1, "openmp"):
            part.run(task)

    for number, _ in enumerate(thread_map(run, parts, int(os.environ.get("SLURM_CPUS_PER_TASK", 1))), 1):
        print(f"finished part {number} of {len(parts)}", flush=True)


def part_entries(parts: Iterable[Part[Item]], suffix: str) -> Iterator[Entry]:
    """The ark entries that the parts wrote, from their scp files with this suffix."""
    for part in parts:
        yield from read_index(part.file(suffix)).values()
