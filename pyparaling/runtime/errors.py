"""What users are told: the log, the exception for their input, and helpers that keep a message to one line."""

import importlib
import logging
from collections.abc import Iterable, Sequence
from types import ModuleType

log = logging.getLogger("pyparaling")


class InputError(ValueError):
    """An error in the user's input. The message names the place, the cause and the remedy."""


def some_of(names: Iterable[object], limit: int = 5) -> str:
    """List the first `limit` names for a message, and count the rest.

    >>> some_of("abcd", limit=2)
    'a, b and 2 more'
    """
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the optional package {module} ({error}): "
            f"run pip install '.[{extra}]' in the pyparaling checkout"
        ) from error


def listed(names: Sequence[str]) -> str:
    """
    >>> listed(["a", "b", "c"])
    'a, b and c'
    """
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
