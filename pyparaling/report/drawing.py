"""What all figures share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label with a dollar sign is no formula
    "svg.fonttype": "none",
    "svg.hashsalt": "pyparaling",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
BLUE, PALE, ORANGE, GREY = "#0072b2", "#a6cfe8", "#d55e00", "#8a8f98"
MOST_NAMED = 30
_LONGEST_NAME = 28


class Picture(NamedTuple):
    name: str
    caption: str
    figure: Figure


def canvas(width: float, height: float, rows: int = 1, columns: int = 1, **shared: Any) -> tuple[Figure, list[Any]]:
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())


def shortened(names: Sequence[str]) -> list[str]:
    return [name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…" for name in names]
