"""What all figures share, and their PDF files, in fonts that have the characters of the user's labels."""

import re
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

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


def save_pdf(figure: Figure, path: Path) -> set[str]:
    """Return the characters that no installed font has."""
    lacking = _save(figure, path)
    if families := sorted({family for character in lacking if (family := _family_with(character))}):
        for text in figure.findobj(Text):
            text.set_fontfamily([*text.get_fontfamily(), *families])
        with matplotlib.rc_context({"pdf.fonttype": 3}):  # type 42 cannot hold the outlines of many CJK fonts
            return _save(figure, path)
    return lacking


def _save(figure: Figure, path: Path) -> set[str]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(path, metadata={"CreationDate": None})
    return {chr(int(glyph[1])) for warning in caught if (glyph := re.match(r"Glyph (\d+)", str(warning.message)))}


def _family_with(character: str) -> str | None:
    return next((name for name, path in _fonts() if font_manager.get_font(path).get_char_index(ord(character))), None)


@cache
def _fonts() -> list[tuple[str, str]]:
    """Upright fonts of normal weight, without the one that draws a box for every character."""
    fonts = [font for font in font_manager.fontManager.ttflist if font.style == "normal" and font.weight == 400]
    return sorted((f.name, f.fname) for f in fonts if not f.name.startswith("Last Resort") and Path(f.fname).exists())
