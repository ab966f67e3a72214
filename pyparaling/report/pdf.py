"""Figures as PDF files, in fonts that have the characters of the user's labels."""

import re
import warnings
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text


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
