"""Work sent to Slurm, through submitit."""

import logging
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyparaling.base.errors import InputError, import_extra
from pyparaling.base.files import digest

log = logging.getLogger(__name__)

_MINUTES = 240  # unless the options say otherwise; submitit's own limit is five
_QUICKEST_POLL, _SLOWEST_POLL = 0.5, 15.0


def run_on_slurm(works: Sequence[Callable[[], None]], options: str, logs: Path, watch: Callable[[], None]) -> list[str]:
    """Wait for one job for each work, calling `watch` meanwhile. Gives each job's name, for messages."""
    submitit, name = import_extra("submitit", "cluster"), f"pyparaling-{digest(str(logs))[:12]}"
    if not shutil.which("sbatch") or not shutil.which("srun"):
        raise InputError("--cluster slurm: sbatch and srun are not on PATH; run this on a login node")
    # A run that was killed may have left jobs, which would write the same files.
    _cancel(name)
    _wait(name, watch)
    executor = submitit.SlurmExecutor(logs, max_num_timeout=0)
    extra = {"job-name": name} | _sbatch_options(options)
    if extra["job-name"] != name:
        raise InputError("--slurm-options: drop job-name; jobs are found again by their own")
    executor.update_parameters(
        job_name=name,
        time=_MINUTES,
        setup=["unset PYPARALING_TERMINAL"],
        stderr_to_stdout=True,
        use_srun=False,
        additional_parameters=extra,
    )
    try:
        jobs = [executor.submit(work) for work in works]
        log.info("sent %d job(s) to Slurm; their logs are in %s", len(jobs), logs)
        _wait(name, watch)
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"--cluster slurm: sbatch refused a job: {error}") from error
    finally:
        _cancel(name)
        for pickled in logs.glob("*.pkl"):
            pickled.unlink()
    return [f"{job.job_id} ({job.paths.stdout})" for job in jobs]


def _sbatch_options(options: str) -> dict[str, Any]:
    """
    >>> _sbatch_options("--partition=cpu exclusive")
    {'partition': 'cpu', 'exclusive': True}
    """
    with suppress(ValueError):
        matches = [re.fullmatch(r"(?:--)?([a-z][\w-]+)(?:=(.+))?", word) for word in shlex.split(options)]
        if all(matches):
            return {match[1]: match[2] or True for match in matches if match}
    raise InputError(f"--slurm-options: write sbatch's long options as name=value, not {options!r}")


def _cancel(name: str) -> None:
    # submitit's jobs ignore the plain signal.
    subprocess.run(["scancel", "--me", "--state=PENDING", f"--name={name}"], capture_output=True, check=False)
    subprocess.run(["scancel", "--me", "--full", "--signal=KILL", f"--name={name}"], capture_output=True, check=False)


def _wait(name: str, watch: Callable[[], None]) -> None:
    """submitit would ask sacct, which not every cluster has, and then wait for ever on a cancelled job."""
    pause, refusals = _QUICKEST_POLL, 0
    while True:
        queue = subprocess.run(["squeue", "--me", "--noheader", f"--name={name}"], capture_output=True, text=True)
        watch()
        refusals = refusals + 1 if queue.returncode else 0
        if refusals > 5:
            raise InputError(f"--cluster slurm: squeue fails: {queue.stderr}")
        if not queue.returncode and not queue.stdout.strip():
            return
        time.sleep(pause)
        pause = min(1.1 * pause, _SLOWEST_POLL)
