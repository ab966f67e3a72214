"""Praat's TextGrids."""

from pathlib import Path
from typing import NamedTuple

from pyparaling.base.errors import InputError


class Interval(NamedTuple):
    start: float
    end: float
    label: str


def read_tiers(path: Path) -> dict[str, list[Interval]]:
    """The labelled intervals of each interval tier."""
    from praatio import textgrid
    from praatio.utilities.errors import PraatioException

    try:
        grid = textgrid.openTextgrid(str(path), False, reportingMode="silence", duplicateNamesMode="rename")
    except (PraatioException, ValueError, IndexError, AttributeError) as error:
        raise InputError(f"{path}: not a TextGrid in UTF-8 or UTF-16; save it again from Praat as text") from error
    tiers = (tier for tier in grid.tiers if isinstance(tier, textgrid.IntervalTier))
    return {tier.name: [Interval(*entry) for entry in tier.entries] for tier in tiers}


def write_tiers(path: Path, tiers: dict[str, list[Interval]], seconds: float) -> None:
    from praatio import textgrid

    grid = textgrid.Textgrid(0, seconds)
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, [tuple(interval) for interval in intervals], 0, seconds))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
