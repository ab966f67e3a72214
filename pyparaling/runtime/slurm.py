"""Running jobs on Slurm, through submitit."""

import logging
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyparaling.runtime.errors import InputError, import_extra
from pyparaling.runtime.files import digest

log = logging.getLogger(__name__)

_DEFAULT_MINUTES = 240  # the default time limit of a job; submitit's default is only five minutes
_MIN_POLL_SECONDS, _MAX_POLL_SECONDS = 0.5, 15.0
_MAX_SQUEUE_FAILURES = 5


def run_on_slurm(
    functions: Sequence[Callable[[], None]], options: str, logs: Path, on_poll: Callable[[], None]
) -> list[str]:
    """Run each function as a job, and call `on_poll` while waiting. Return each job's id and log, for messages."""
    submitit = import_extra("submitit", "cluster")
    name = f"pyparaling-{digest(str(logs))[:12]}"
    if not shutil.which("sbatch") or not shutil.which("srun"):
        raise InputError("--cluster slurm: sbatch and srun are not on PATH; run this on a login node")
    extra = {"job-name": name} | _sbatch_options(options)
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
        jobs = [executor.submit(function) for function in functions]
        log.info("sent %d job(s) to Slurm; their logs are in %s", len(jobs), logs)
        _wait(ours, on_poll)
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"--cluster slurm: sbatch refused a job: {error}") from error
    finally:
        _cancel(ours)
        for pickled in logs.glob("*.pkl"):
            pickled.unlink()
    return [f"{job.job_id} ({job.paths.stdout})" for job in jobs]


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
