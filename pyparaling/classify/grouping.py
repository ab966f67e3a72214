"""Where clips come from. Each function gives a number for each clip, and equal numbers tie clips together."""

import os
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from pyparaling.base.arrays import Bools, Floats, Ints
from pyparaling.classify.lookalikes import find_lookalikes
from pyparaling.corpora.clips import Clip
from pyparaling.corpora.several import outside_corpus

_ENOUGH_GROUPS = 5


def people_of(clips: Sequence[Clip]) -> Ints:
    """Speakers whose names look alike, or recur in another corpus, may be one person."""
    names = sorted({clip.speaker for clip in clips if clip.speaker})
    spellings = {other: first for first, other in find_lookalikes(names, "speakers")}
    return _numbered(
        clip.speaker and outside_corpus(clip.corpus, spellings.get(clip.speaker, clip.speaker)) for clip in clips
    )


def sources_of(clips: Sequence[Clip]) -> Ints:
    """The segments of one file, and their copies."""
    files = _numbered(os.path.normpath(clip.audio.source) for clip in clips)
    return joined(files, _numbered(clip.recording for clip in clips))


def without_meetings(sources: Ints, targets: Floats, has_speaker: Bools) -> Ints:
    """Where speakers are given and labels vary, as in a meeting, the recording does not give a label away."""
    labelled = ~np.isnan(targets)
    pairs = np.unique(np.stack([sources, targets])[:, labelled], axis=1)
    varies = np.bincount(pairs[0].astype(np.int64), minlength=len(sources)) > 1
    is_meeting = varies & (np.bincount(sources, labelled & ~has_speaker, len(sources)) == 0)
    return np.where(is_meeting[sources], len(sources) + np.arange(len(sources)), sources)


def joined(groups: Ints, links: Ints) -> Ints:
    """Join the groups whose clips share a link."""
    import scipy.sparse.csgraph  # not at the top, so that `predict` starts without it

    groups = np.unique(groups, return_inverse=True)[1]
    members = scipy.sparse.csr_array((np.ones(len(groups)), (groups, links)))
    graph = scipy.sparse.block_array([[None, members], [members.T, None]])
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1][groups])


def joined_if_enough(groups: Ints, links: Ints, labelled: Bools, are_clips: bool) -> Ints:
    """A chain of links may join nearly all speakers, and leave too few groups to cross-validate."""
    fewer = joined(groups, links)
    before, after = len(np.unique(groups[labelled])), len(np.unique(fewer[labelled]))
    return fewer if after >= 2 and (are_clips or after >= _ENOUGH_GROUPS or 3 * after >= before) else groups


def _numbered(names: Iterable[Hashable | None]) -> Ints:
    """Equal names get equal numbers, and each None a number of its own."""
    first_rows: dict[Hashable, int] = {}
    return np.array([row if name is None else first_rows.setdefault(name, row) for row, name in enumerate(names)])
