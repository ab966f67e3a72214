"""The speakers that a model does not train on."""

import re
from collections.abc import Sequence

import numpy as np

from pyparaling.base.errors import InputError, some_of
from pyparaling.corpora.clips import Clip


def held_out_speakers(clips: Sequence[Clip], given: Sequence[str]) -> tuple[str, ...]:
    """`given` is their names, or one share such as 5%."""
    if len(given) == 1 and re.fullmatch(r"[1-9]\d?%", given[0]):
        given = some_speakers(clips, share=int(given[0][:-1]) / 100)
    speakers = {clip.speaker for clip in clips}
    if unknown := [speaker for speaker in given if speaker not in speakers]:
        raise InputError(f"--held-out: the data has no speaker {some_of(unknown)}")
    if speakers <= set(given):
        raise InputError("--held-out: no speaker is left to train on")
    return tuple(given)


def some_speakers(clips: Sequence[Clip], fewest: int = 1, share: float = 0.05) -> tuple[str, ...]:
    """Always the same ones, and none where there are too few to spare."""
    speakers = sorted({clip.speaker for clip in clips if clip.speaker})
    count = max(fewest, round(share * len(speakers))) if len(speakers) > 2 * fewest else 0
    return tuple(speakers[i] for i in sorted(np.random.default_rng(0).permutation(len(speakers))[:count]))
