"""Self-contained HTML pages. Whatever goes into one is escaped."""

from pathlib import Path
from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("pyparaling.report"), autoescape=True, undefined=jinja2.StrictUndefined
)


def write_page(path: Path, template: str, **content: Any) -> None:
    path.write_text(_TEMPLATES.get_template(template).render(**content), "utf-8", "backslashreplace")
