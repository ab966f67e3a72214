"""A stage's work, split into parts that run on this machine or on Slurm. Finished parts survive an interruption."""

import json
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Self

from threadpoolctl import threadpool_limits

from pyparaling.runtime.arrays import Json
from pyparaling.runtime.cache import Output
from pyparaling.runtime.errors import InputError, import_extra, log, some_of
from pyparaling.runtime.files import digest, replacing
from pyparaling.runtime.jobs import Item, Jobs, progress_bar, thread_map, tracked_map

_DEFAULT_MINUTES = 240  # the default time limit of a job; submitit's default is only five minutes
_MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 0.5, 15.0
_MAX_SQUEUE_FAILURES = 5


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

    def finished(self, task: "Callable[[Part[Item]], Json]") -> Self:
        if not self.done:
            content = task(self)
            with replacing(self.file("json")) as draft:
                draft.write_text(json.dumps(content))
        return self


def parts_in(folder: Path, groups: Sequence[Sequence[Item]]) -> list[Part[Item]]:
    folder.mkdir(exist_ok=True)
    return [Part(group, folder / str(number)) for number, group in enumerate(groups)]


def run_parts(
    task: Callable[[Part[Item]], Json], groups: Sequence[Sequence[Item]], output: Output, jobs: Jobs, title: str
) -> Generator[Part[Item], None, None]:
    """Run `task` on each group that an earlier run did not finish, and yield the parts in turn as they are done."""
    parts = parts_in(output.scratch / title, groups)
    if jobs.slurm is None:
        yield from tracked_map(lambda part: part.finished(task), parts, jobs.count, title)
        return
    if missing := [part for part in parts if not part.done]:
        with progress_bar(title, len(missing)) as bar:
            _run_on_slurm(task, missing, output.home.parent / "log" / output.home.name, jobs, bar)
    yield from parts


def _run_job(task: Callable[[Part[Item]], Json], parts: Sequence[Part[Item]]) -> None:
    """The work of one Slurm job."""

    def run(part: Part[Item]) -> None:
        with threadpool_limits(1, "openmp"):
            part.finished(task)

    for number, _ in enumerate(thread_map(run, parts, int(os.environ.get("SLURM_CPUS_PER_TASK", 1))), 1):
        print(f"finished part {number} of {len(parts)}", flush=True)


def _run_on_slurm(
    task: Callable[[Part[Item]], Json], parts: Sequence[Part[Item]], logs: Path, jobs: Jobs, bar: Any
) -> None:
    def on_poll() -> None:
        bar.update(sum(part.done for part in parts) - bar.n)

    shares = [parts[first :: jobs.requested] for first in range(min(jobs.requested, len(parts)))]
    submitit = import_extra("submitit", "cluster")
    name = f"pyparaling-{digest(str(logs))[:12]}"
    if not shutil.which("sbatch") or not shutil.which("srun"):
        raise InputError("--cluster slurm: sbatch and srun are not on PATH; run this on a login node")
    extra = {"job-name": name} | _sbatch_options(jobs.slurm or "")
    if extra["job-name"] != name:
        raise InputError("--slurm-options: remove job-name; pyparaling names its jobs so that it can find them again")
    clusters = extra.get("clusters") or extra.get("cluster") or os.environ.get("SBATCH_CLUSTERS")
    ours = ["--me", f"--name={name}", *([f"--clusters={clusters}"] if clusters else [])]
    # A run that was killed may have left jobs, which would write the same files.
    _cancel(ours)
    _wait(ours, on_poll)
    executor = submitit.SlurmExecutor(logs, max_num_timeout=0)
    executor.update_parameters(
        job_name=name,
        time=_DEFAULT_MINUTES,
        setup=["unset PYPARALING_TERMINAL"],
        stderr_to_stdout=True,
        use_srun=False,
        additional_parameters=extra,
    )
    try:
        sent = [executor.submit(_run_job, task, share) for share in shares]
        log.info("sent %d job(s) to Slurm; their logs are in %s", len(sent), logs)
        _wait(ours, on_poll)
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"--cluster slurm: sbatch refused a job: {error}") from error
    finally:
        _cancel(ours)
        for pickled in logs.glob("*.pkl"):
            pickled.unlink()
    if failed := [job for job, share in zip(sent, shares, strict=True) if not all(part.done for part in share)]:
        names = some_of(f"{job.job_id} ({job.paths.stdout})" for job in failed)
        raise InputError(f"the Slurm job {names} failed or was cancelled; run again to do what is missing")


def _sbatch_options(options: str) -> dict[str, Any]:
    """Parse the value of --slurm-options.

    >>> _sbatch_options("--partition=cpu exclusive")
    {'partition': 'cpu', 'exclusive': True}
    """
    with suppress(ValueError):
        matches = [re.fullmatch(r"(?:--)?([a-z][\w-]+)(?:=(.+))?", word) for word in shlex.split(options)]
        if all(matches):
            return {match[1]: match[2] or True for match in matches if match}
    raise InputError(f"--slurm-options: write sbatch's long options as name=value, not {options!r}")


def _cancel(ours: Sequence[str]) -> None:
    # submitit's jobs ignore SIGTERM, so running ones are killed.
    subprocess.run(["scancel", *ours, "--state=PENDING"], capture_output=True, check=False)
    subprocess.run(["scancel", *ours, "--full", "--signal=KILL"], capture_output=True, check=False)


def _wait(ours: Sequence[str], on_poll: Callable[[], None]) -> None:
    """Poll squeue until the jobs end. submitit would use sacct, and hang on a cancelled job where that is missing."""
    pause, failures = _MIN_POLL_SECONDS, 0
    while True:
        # --all includes hidden partitions.
        queue = subprocess.run(["squeue", *ours, "--all", "--noheader", "--format=%i"], capture_output=True, text=True)
        on_poll()
        failures = failures + 1 if queue.returncode else 0
        if failures > _MAX_SQUEUE_FAILURES:
            raise InputError(f"--cluster slurm: squeue fails: {queue.stderr}")
        if not queue.returncode and not re.search(r"^\s*\d", queue.stdout, re.MULTILINE):  # other lines name clusters
            return
        time.sleep(pause)
        pause = min(1.1 * pause, _MAX_POLL_SECONDS)
