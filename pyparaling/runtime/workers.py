"""Calls in other processes, for a library that holds the GIL or is not safe in threads.

Each calling thread borrows a process, so there are as many as threads call at once. The pools of `multiprocessing`
would run the user's script again in each process, or fork while other threads hold locks.
"""

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from pyparaling.runtime.errors import InputError

Result = TypeVar("Result")
_idle: list[Any] = []
if os.name == "posix":
    os.register_at_fork(after_in_child=_idle.clear)


def in_worker(function: Callable[..., Result], *arguments: Any) -> Result:
    """The function must lie at the top of a module, which the worker imports."""
    try:
        worker = _idle.pop()
    except IndexError:
        worker = _start()
    try:
        pickle.dump((function, arguments), worker.stdin)
        worker.stdin.flush()
        result: Result | Exception = pickle.load(worker.stdout)
    except BaseException as error:
        _stop(worker)
        if isinstance(error, EOFError | BrokenPipeError):
            raise InputError("a worker process has died, perhaps for lack of memory; try a lower --nj") from error
        raise
    _idle.append(worker)
    if isinstance(result, Exception):
        raise result
    return result


def _start() -> Any:
    """In a session of its own, so that Ctrl-C reaches only us. It ends when its input does."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)


def _stop(worker: Any) -> None:
    with suppress(BrokenPipeError), worker:
        worker.kill()


@atexit.register
def _stop_all() -> None:
    while _idle:
        _stop(_idle.pop())


def _serve() -> None:
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), os.fdopen(os.dup(1), "wb") as results:
        os.dup2(2, 1)  # what a library prints must not pass for a result
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                result = function(*arguments)
            except Exception as error:
                result = error
            pickle.dump(result, results)
            results.flush()


if __name__ == "__main__":
    _serve()
