"""Telling Kaldi's transition ids, which its aligners write, from the pdf ids that a network is trained on."""

from collections.abc import Collection

import numpy as np

from pyparaling.base.arrays import Ints

_MAX_FRAMES = 2_000_000  # far more than the decision needs
_MAX_DISTANCE = 3  # a state of Kaldi's silence model has four transitions
_MIN_PAIRS = 5
_MIN_SHARE = 0.75  # below 1, because silence also has backward transitions, whose ids precede the self-loop's


def are_transition_ids(alignments: Collection[Ints]) -> bool:
    """Decide from the ids alone, without the model. Each alignment has one id for each frame.

    A pdf id repeats for as long as its HMM state lasts. With transition ids, which start at 1, the same stay is a run
    of the state's self-loop beside one frame of the transition that leaves the state. That transition has a slightly
    higher id, and never repeats. Kaldi puts it before the run, or after it if the graph was built with --reorder=false.
    """
    if any(ids.min() == 0 for ids in alignments):
        return False
    ids = np.concatenate([np.pad(ids, 1) for ids in alignments])[:_MAX_FRAMES].astype(np.int32)
    starts = np.flatnonzero(np.diff(ids, prepend=-1))
    values, lengths = ids[starts], np.diff(starts, append=len(ids))
    runs = np.flatnonzero((lengths > 1) & (values > 0))
    runs = runs[runs + 1 < len(values)]
    for side in (-1, 1):
        loops, neighbours = np.unique([values[runs], values[runs + side]], axis=1)
        is_exit = (loops < neighbours) & (neighbours <= loops + _MAX_DISTANCE) & ~np.isin(neighbours, loops)
        if side == 1:
            # A monophone's pdf ids also rise by one. Unlike them, the self-loops of Kaldi's topologies have odd ids.
            is_exit &= loops % 2 == 1
        if len(loops) >= _MIN_PAIRS and is_exit.mean() >= _MIN_SHARE:
            return True
    return False
