"""The types of arrays and records, and the decorator that compiles inner loops."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Json = dict[str, Any]

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def compiled(function: Function) -> Function:
    """Compile with numba. Sums may be reordered so that they vectorise, but infinities are handled as usual."""
    return cast(Function, _Compiled(function))


class _Compiled:
    """Importing numba is slow, so it waits for the first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)

    @cached_property
    def _dispatcher(self) -> Any:
        import numba

        namespace = self._function.__globals__
        for name in self._function.__code__.co_names:  # numba can call only its own functions
            if isinstance(callee := namespace.get(name), _Compiled):
                namespace[name] = callee._dispatcher
        try:
            return numba.njit(cache=True, **_OPTIONS)(self._function)
        except RuntimeError:  # neither the package's folder nor the user's cache can be written
            return numba.njit(**_OPTIONS)(self._function)
