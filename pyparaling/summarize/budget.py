"""A summary of the length asked for."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyparaling.base.arrays import Bools, Floats, Ints
from pyparaling.base.errors import InputError

_NUMBER = r"(\d+\.?\d*|\.\d+)"
_DURATION = re.compile(rf"(?:{_NUMBER}h)?(?:{_NUMBER}m(?:in)?)?(?:{_NUMBER}s)?")
_PRICES = np.linspace(0, 0.5, 11)


@dataclass(frozen=True)
class Budget:
    """For each document."""

    share: float | None = None
    seconds: float | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """
        >>> Budget.parse("20%").share, Budget.parse("1m30s").seconds
        (0.2, 90.0)
        """
        bare = text.replace(" ", "").lower()
        if (match := re.fullmatch(rf"{_NUMBER}(%?)", bare)) and 0 < float(match[1]) <= (100 if match[2] else 1):
            return cls(share=float(match[1]) / (100 if match[2] else 1))
        if match := _DURATION.fullmatch(bare):
            seconds = sum(float(part or 0) * unit for part, unit in zip(match.groups(), (3600, 60, 1), strict=True))
            if seconds:
                return cls(seconds=seconds)
        raise InputError(
            f"--budget: {text!r} is neither a share, such as 0.2 or 20%, nor a duration, such as 90s or 5m"
        )

    def of(self, durations: Floats) -> float:
        return self.seconds or float((self.share or 0) * durations.sum())


def filled(order: Ints, durations: Floats, seconds: float) -> Bools:
    """Take the sentences in `order`, passing over those that no longer fit."""
    selected, room = np.zeros(len(durations), np.bool_), seconds + 1e-6
    for place, duration in zip(order.tolist(), durations[order].tolist(), strict=True):
        if duration <= room:
            selected[place], room = True, room - duration
    return selected


def select(posteriors: Floats, durations: Floats, seconds: float) -> Bools:
    """Rank by worth per second, where worth is the posterior less a price for each sentence.

    With no price, scraps such as "yeah" crowd the summary. The price is the one with the highest expected F.
    """
    orders = [np.argsort((price - posteriors) / np.maximum(durations, 0.01), kind="stable") for price in _PRICES]
    choices = (filled(order, durations, seconds) for order in [np.argsort(-posteriors, kind="stable"), *orders])
    return max(choices, key=lambda chosen: posteriors[chosen].sum() / (chosen.sum() + posteriors.sum() + 1e-9))
