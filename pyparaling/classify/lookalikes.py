"""Labels and speakers that differ as text, but probably mean the same."""

import re
import unicodedata
from collections.abc import Sequence

from pyparaling.base.errors import InputError


def find_lookalikes(names: Sequence[str], what: str) -> list[tuple[str, str]]:
    """Pairs such as 3 and 03, which may be two things. A pair that can only be a slip is refused.

    >>> find_lookalikes(["03", "3", "4", "s1", "s01"], "speakers")
    [('03', '3'), ('s1', 's01')]
    """
    by_appearance: dict[str, str] = {}
    by_value: dict[str, str] = {}
    by_case: dict[str, str] = {}
    pairs = []
    for name in names:
        visible = _visible(name)
        if (first := by_appearance.setdefault(visible, name)) != name:
            raise InputError(
                f"the {what} {first!a} and {name!a} differ only in spaces or invisible characters; spell them alike"
            )
        # Some corpora do use a and A for two things; longer words that differ only in case are a slip.
        if (first := by_case.setdefault(visible.casefold(), name)) != name and len(visible) > 1:
            raise InputError(f"the {what} {first!r} and {name!r} differ only in case; spell them alike or rename")
        if (first := by_value.setdefault(_without_padding(visible), name)) != name:
            pairs.append((first, name))
    return pairs


def _visible(name: str) -> str:
    shown = "".join(letter for letter in name if letter.isspace() or unicodedata.category(letter) not in ("Cf", "Cc"))
    return " ".join(shown.split())


def _without_padding(name: str) -> str:
    """As a spreadsheet may leave it: numbers without leading zeros or a closing .0."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<![\d.])0+(?=\d)|(?<=\d)\.0+$", "", plain)
