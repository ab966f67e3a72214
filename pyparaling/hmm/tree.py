"""The phonetic decision tree, which ties the states of triphones that sound alike."""

import heapq
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pyparaling.base.arrays import Bools, Floats, Ints, compiled
from pyparaling.hmm.topology import STATES_PER_PHONE, Hmm
from pyparaling.hmm.utterance import Alignment

log = logging.getLogger(__name__)

FRAMES_PER_LEAF = 100  # the fewest from which a state is estimated
_VARIANCE_FLOOR = 0.01


@dataclass(order=True)
class _Leaf:
    """One position of one phone, in the contexts that two sets of phones allow."""

    loss: float  # the negative gain of its best split, so that the heap yields the best leaf first
    number: int
    phone: int = field(compare=False)
    position: int = field(compare=False)
    allowed: tuple[Bools, Bools] = field(compare=False)
    seen: Ints = field(compare=False)  # rows of the statistics
    question: tuple[int, int] = field(compare=False)  # the side, and the set of phones


def tie_states(hmm: Hmm, alignments: Sequence[Alignment], features: Iterable[Floats], leaves: int) -> Hmm:
    """Split the leaf that gains most in likelihood until there are `leaves`, or the data runs out."""
    (left, phones, right, positions), sums = _statistics(hmm, alignments, features)
    sides, size = (left, right), len(hmm.phones)
    questions = np.unique(
        np.concatenate([_clusters(_by(phones[positions == p], sums[positions == p], size)) for p in range(3)]),
        axis=0,
    )
    numbers = iter(range(1 << 30))

    def leaf(phone: int, position: int, allowed: tuple[Bools, Bools], seen: Ints) -> _Leaf:
        gains = np.stack([_gains(_by(side[seen], sums[seen], size), questions) for side in sides])
        side, question = np.unravel_index(gains.argmax(), gains.shape)
        loss = -float(gains.max()) if hmm.is_speech[phone] else np.inf
        return _Leaf(loss, next(numbers), phone, position, allowed, seen, (int(side), int(question)))

    anything = np.ones(size, bool)
    heap = [
        leaf(phone, position, (anything, anything), np.flatnonzero((phones == phone) & (positions == position)))
        for phone in range(size)
        for position in range(STATES_PER_PHONE)
    ]
    heapq.heapify(heap)
    while len(heap) < leaves and heap[0].loss < 0:
        parent = heapq.heappop(heap)
        side, question = parent.question
        for answer in (questions[question], ~questions[question]):
            before, after = parent.allowed
            allowed = (before, after & answer) if side else (before & answer, after)
            seen = parent.seen[answer[sides[side][parent.seen]]]
            heapq.heappush(heap, leaf(parent.phone, parent.position, allowed, seen))
    if len(heap) < leaves:
        log.warning("too little data for %d tied states: made %d", leaves, len(heap))
    tied = np.empty(hmm.tied.shape, np.int16)
    for state, item in enumerate(sorted(heap, key=lambda item: (item.phone, item.position, item.number))):
        tied[:, item.phone, :, item.position][np.ix_(*item.allowed)] = state
    return replace(hmm, tied=tied, stay=np.full(len(heap), 0.75))


def _statistics(
    hmm: Hmm, alignments: Sequence[Alignment], features: Iterable[Floats]
) -> tuple[tuple[Ints, ...], Floats]:
    """The triphone states that occur, and the sums of x, x² and 1 in each."""
    codes = [np.ravel_multi_index(alignment.triphone_states(), hmm.tied.shape) for alignment in alignments]
    occurs = np.zeros(hmm.tied.size, bool)
    for code in codes:
        occurs[code] = True
    seen = np.flatnonzero(occurs)
    sums = np.zeros(0)
    for code, frames in zip(codes, features, strict=True):
        if not len(sums):
            sums = np.zeros((len(seen), 2 * frames.shape[1] + 1))
        _accumulate(sums, np.searchsorted(seen, code), frames)
    return np.unravel_index(seen, hmm.tied.shape), sums


@compiled
def _accumulate(sums: Floats, rows: Ints, frames: Floats) -> None:
    width = frames.shape[1]
    for frame, row in enumerate(rows):
        for i in range(width):
            sums[row, i] += frames[frame, i]
            sums[row, width + i] += frames[frame, i] ** 2
        sums[row, -1] += 1


def _by(phones: Ints, sums: Floats, size: int) -> Floats:
    return np.asarray((np.arange(size)[:, None] == phones) @ sums)


def _likelihood(sums: Floats) -> Floats:
    """Of the frames under their own Gaussian, less a constant for each frame."""
    counts = sums[..., -1:]
    means, squares = np.split(sums[..., :-1] / np.maximum(counts, 1), 2, axis=-1)
    return np.asarray(-0.5 * counts[..., 0] * np.log(np.maximum(squares - means**2, _VARIANCE_FLOOR)).sum(axis=-1))


def _gains(by_phone: Floats, questions: Bools) -> Floats:
    total = by_phone.sum(axis=0)
    yes = questions @ by_phone
    no = total - yes
    gains = _likelihood(yes) + _likelihood(no) - _likelihood(total)
    return np.where(np.minimum(yes[:, -1], no[:, -1]) >= FRAMES_PER_LEAF, gains, -np.inf)


def _clusters(sums: Floats) -> Bools:
    """The questions: every set that arises while the two most alike sets of phones are merged in turn."""
    sets = list(np.eye(len(sums), dtype=bool))
    made = list(sets)
    while len(sets) > 2:
        alone = _likelihood(sums)
        losses = alone[:, None] + alone - _likelihood(sums[:, None] + sums)
        np.fill_diagonal(losses, np.inf)
        kept, merged = sorted(np.unravel_index(losses.argmin(), losses.shape))
        sets[kept] = sets[kept] | sets.pop(merged)
        sums[kept] += sums[merged]
        sums = np.delete(sums, merged, axis=0)
        made.append(sets[kept])
    return np.array(made)
