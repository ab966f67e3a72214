"""Budgets, which limit the length of a summary, and the rule that fills them with sentences."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.runtime.errors import InputError
from pyparaling.summarize.documents import Document

PAUSE_SECONDS = 0.3  # between the sentences of a summary's audio
_NUMBER = r"(\d+\.?\d*|\.\d+)"
_DURATION = re.compile(rf"(?:{_NUMBER}h)?(?:{_NUMBER}m(?:in)?)?(?:{_NUMBER}s)?")
_TOLERANCE = 1e-6  # seconds; sums of durations are rounded
_NEARLY_FULL = 0.9  # as a share of the budget
_MIN_SCORE_RATIO = 0.75  # to the score of the first sentence that did not fit


@dataclass(frozen=True)
class Budget:
    """The most speech that each document's summary may hold: a share of the document's speech, or seconds."""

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

    def seconds_for(self, durations: Floats) -> float:
        """The budget of a document whose sentences last `durations`."""
        return self.seconds or float((self.share or 0) * durations.sum())


def costs(document: Document, budget: Budget) -> tuple[Floats, float]:
    """What each sentence takes of the budget, and the budget, in seconds.

    Where audio of a set length is written, the pause after each sentence but the last counts too.
    """
    pause = PAUSE_SECONDS if budget.seconds and document.has_audio else 0
    return document.durations + pause, budget.seconds_for(document.durations) + pause


def best_first(scores: Floats) -> Ints:
    """The indices from the highest score to the lowest. Of equal scores, the earlier comes first."""
    return np.argsort(-scores, kind="stable")


def fill_by_score(scores: Floats, durations: Floats, seconds: float, pad: bool = False) -> Bools:
    """Take the sentences from the highest score down, passing over those that no longer fit.

    A score is the probability that a sentence is in the reference summary, so it is also the reference time to be
    expected from each second spent on it. The last tenth of the budget is not padded with much poorer fragments,
    unless `pad` is set, as it is for baselines. Both arrays have one value per sentence.
    """
    selected, left, min_score = np.zeros(len(durations), np.bool_), seconds + _TOLERANCE, 0.0
    for index in best_first(scores).tolist():
        nearly_full = seconds - left >= _NEARLY_FULL * seconds
        if not pad and nearly_full and scores[index] < min_score:
            break
        if durations[index] <= left:
            selected[index], left = True, left - durations[index]
        elif durations[index] <= seconds:
            min_score = max(min_score, _MIN_SCORE_RATIO * scores[index])
    return selected


def passed_over(scores: Floats, durations: Floats, selected: Bools, seconds: float) -> dict[int, float]:
    """The sentences that `fill_by_score` skipped before its last choice, each with the seconds that were then left.

    If it chose nothing, it skipped them all.
    """
    order = best_first(scores)
    chosen = selected[order]
    left = seconds - np.cumsum(durations[order] * chosen)
    last = np.flatnonzero(chosen)[-1] if chosen.any() else len(order)
    return {int(order[rank]): max(float(left[rank]), 0.0) for rank in np.flatnonzero(~chosen[:last])}
