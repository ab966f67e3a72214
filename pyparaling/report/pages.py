"""Self-contained HTML pages. Whatever goes into a page is escaped."""

import re
from functools import cache
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from pyparaling.runtime.errors import listed

if TYPE_CHECKING:
    import jinja2


def write_page(path: Path, template: str, **content: Any) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as page:
        page.writelines(_templates().get_template(template).generate(**content))


@cache
def _templates() -> "jinja2.Environment":
    import jinja2  # `predict` starts faster without it

    loader = jinja2.PackageLoader("pyparaling.report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.globals.update(clock=clock, listed=listed, unquote=unquote)
    return templates


def unused_name(name: str, numbered: str, taken: set[str]) -> str:
    """For a file, so case is ignored. It is added to `taken`.

    >>> unused_name("Call", "{} ({})", {"call"})
    'Call (2)'
    """
    names = chain([name], (numbered.format(name, number) for number in count(2)))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name


def natural(name: str) -> list[str | int]:
    """A key for sorting.

    >>> sorted(["call 10", "Call 2", "call 1"], key=natural)
    ['call 1', 'Call 2', 'call 10']
    """
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"(\d{1,99})", name.casefold()))]


def clock(seconds: float, decimals: int = 0) -> str:
    """
    >>> clock(59.96, 1), clock(3725)
    ('1:00.0', '1:02:05')
    """
    minutes, rest = divmod(round(seconds, decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    tail = f"{rest:0{2 + bool(decimals) + decimals}.{decimals}f}"
    return f"{hours}:{minutes:02d}:{tail}" if hours else f"{minutes}:{tail}"
