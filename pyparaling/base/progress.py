"""Progress bars."""

import os
import sys
from functools import cache
from typing import Any, TextIO

from tqdm import tqdm


@cache
def _terminal() -> TextIO | None:
    # A recipe copies standard error into its log, and names the terminal here to keep bars out of that log.
    name = os.environ.get("PYPARALING_TERMINAL")
    return open(name, "w") if name else None


def progress_bar(title: str, total: float, done: float = 0) -> Any:
    """A tqdm bar that shows only on a terminal, and only after the work has taken a second."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        file=_terminal() or sys.stderr,
        disable=None,
        delay=1,
        leave=False,
        bar_format=layout,
    )
