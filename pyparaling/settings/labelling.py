"""The options of `label`."""

from dataclasses import dataclass
from pathlib import Path

import click

from pyparaling.settings.declaration import COUNT, EXISTING, LONG, MAIN, NAME, NAMES, RUNNING, CommaList, Option


@dataclass(frozen=True)
class LabelSettings:
    classifier: str | None = Option(None, MAIN, NAME, flag="--with", metavar="CLASSIFIER").meaning(
        "Spread the clips over this classifier's guesses and vectors too. The guesses are not shown."
    )
    count: int = Option(40, MAIN, COUNT, metavar="N").meaning("The number of clips.")
    classes: tuple[str, ...] = Option((), MAIN, NAMES).meaning(
        "The labels to choose from, such as calm,angry or 1,2,3,4,5.  [default: the classes of --with]"
    )
    bounds: tuple[float, ...] = Option((), MAIN, CommaList(click.FLOAT), flag="--range", metavar="LOW,HIGH").meaning(
        "Ask for any number on this scale, such as 0,100.  [default: that of a regressor in --with]"
    )
    exclude: tuple[Path, ...] = Option((), MAIN, EXISTING, metavar="TABLE", multiple=True).meaning(
        "Leave out the clips of this table, which an earlier page saved."
    )
    whole: bool = Option(False, LONG).meaning("Offer recordings of over 30 s whole, and not as segments.")
    force: bool = Option(False, RUNNING).meaning("Replace PAGE if it exists.")
