"""Choosing the speakers that are held out from training."""

import re
from collections.abc import Sequence

import numpy as np

from pyparaling.base.errors import InputError, some_of
from pyparaling.corpora.clips import Clip


def held_out_speakers(clips: Sequence[Clip], given: Sequence[str]) -> tuple[str, ...]:
    """Resolve the value of --held-out, which is a list of speakers or one share such as 5%."""
    if len(given) == 1 and re.fullmatch(r"[1-9]\d?%", given[0]):
        given = sample_speakers(clips, share=int(given[0][:-1]) / 100)
    speakers = {clip.speaker for clip in clips}
    if unknown := [speaker for speaker in given if speaker not in speakers]:
        raise InputError(f"--held-out: the data has no speaker {some_of(unknown)}")
    if speakers <= set(given):
        raise InputError("--held-out: no speaker is left to train on")
    return tuple(given)


def sample_speakers(clips: Sequence[Clip], at_least: int = 1, share: float = 0.05) -> tuple[str, ...]:
    """Choose a `share` of the speakers, always the same ones. Choose none if too few would be left to train on."""
    speakers = sorted({clip.speaker for clip in clips if clip.speaker})
    if len(speakers) <= 2 * at_least:
        return ()
    count = max(at_least, round(share * len(speakers)))
    return tuple(speakers[i] for i in sorted(np.random.default_rng(0).permutation(len(speakers))[:count]))
