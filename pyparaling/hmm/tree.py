"""The phonetic decision tree, which ties the states of acoustically similar triphones."""

import heapq
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyparaling.hmm.aligner import Alignment
from pyparaling.hmm.topology import STATES_PER_PHONE, Hmm
from pyparaling.runtime.arrays import Bools, Floats, Ints, compiled
from pyparaling.runtime.errors import log

FRAMES_PER_LEAF = 100  # a split must leave at least this many frames on each side
_VARIANCE_FLOOR = 0.01


class _Leaf(NamedTuple):
    """One HMM state of one phone, in a set of left and right contexts."""

    loss: float  # the negative gain of its best split, so that the heap yields the best leaf first
    number: int  # unique, so the later fields are never compared
    phone: int
    position: int
    allowed: tuple[Bools, Bools]  # the left and the right phones, each with shape (phones,)
    rows: Ints  # the rows of the statistics that belong to it
    question: tuple[int, int]  # of its best split: the side (0 is left), and the question


def tie_states(hmm: Hmm, alignments: Sequence[Alignment], features: Iterable[Floats], leaves: int) -> Hmm:
    """Split the leaf with the largest likelihood gain until there are `leaves`, or the data runs out.

    `features` holds an array of shape (frames, width) for each alignment.
    """
    (left, phones, right, positions), sums = _statistics(hmm, alignments, features)
    sides, size = (left, right), len(hmm.phones)
    at_position = [positions == position for position in range(STATES_PER_PHONE)]
    phone_sets = [_cluster_phones(_sum_by_phone(phones[rows], sums[rows], size)) for rows in at_position]
    questions = np.unique(np.concatenate(phone_sets), axis=0)
    numbers = itertools.count()

    def make_leaf(phone: int, position: int, allowed: tuple[Bools, Bools], rows: Ints) -> _Leaf:
        gains = np.stack([_gains(_sum_by_phone(side[rows], sums[rows], size), questions) for side in sides])
        side, question = np.unravel_index(gains.argmax(), gains.shape)
        loss = -float(gains.max()) if hmm.is_speech[phone] else np.inf
        return _Leaf(loss, next(numbers), phone, position, allowed, rows, (int(side), int(question)))

    any_phone = np.ones(size, bool)
    heap = [
        make_leaf(phone, position, (any_phone, any_phone), np.flatnonzero((phones == phone) & at_position[position]))
        for phone in range(size)
        for position in range(STATES_PER_PHONE)
    ]
    heapq.heapify(heap)
    while len(heap) < leaves and heap[0].loss < 0:
        parent = heapq.heappop(heap)
        side, question = parent.question
        for answer in (questions[question], ~questions[question]):
            left_phones, right_phones = parent.allowed
            allowed = (left_phones, right_phones & answer) if side else (left_phones & answer, right_phones)
            rows = parent.rows[answer[sides[side][parent.rows]]]
            heapq.heappush(heap, make_leaf(parent.phone, parent.position, allowed, rows))
    if len(heap) < leaves:
        log.warning("too little data for %d tied states: made %d", leaves, len(heap))
    tied = np.empty(hmm.tied.shape, np.int16)
    for state, leaf in enumerate(sorted(heap, key=lambda leaf: (leaf.phone, leaf.position, leaf.number))):
        tied[:, leaf.phone, :, leaf.position][np.ix_(*leaf.allowed)] = state
    return replace(hmm, tied=tied, stay=np.full(len(heap), 0.75))


def _statistics(
    hmm: Hmm, alignments: Sequence[Alignment], features: Iterable[Floats]
) -> tuple[tuple[Ints, ...], Floats]:
    """The triphone states that occur, as four indices into `Hmm.tied`, and the sums of x, x² and 1 for each."""
    codes = [np.ravel_multi_index(alignment.triphone_states(), hmm.tied.shape) for alignment in alignments]
    occurs = np.zeros(hmm.tied.size, bool)
    for code in codes:
        occurs[code] = True
    rows = np.flatnonzero(occurs)
    sums = np.zeros(0)
    for code, frames in zip(codes, features, strict=True):
        if not len(sums):
            sums = np.zeros((len(rows), 2 * frames.shape[1] + 1))
        _accumulate(sums, np.searchsorted(rows, code), frames)
    return np.unravel_index(rows, hmm.tied.shape), sums


@compiled
def _accumulate(sums: Floats, rows: Ints, frames: Floats) -> None:
    width = frames.shape[1]
    for frame, row in enumerate(rows):
        for i in range(width):
            sums[row, i] += frames[frame, i]
            sums[row, width + i] += frames[frame, i] ** 2
        sums[row, -1] += 1


def _sum_by_phone(phones: Ints, sums: Floats, size: int) -> Floats:
    """Add up the rows of `sums` by their entry in `phones`. The result has shape (size, statistics)."""
    return np.asarray((np.arange(size)[:, None] == phones) @ sums)


def _likelihood(sums: Floats) -> Floats:
    """The log likelihood of frames under a Gaussian fitted to them, up to a constant for each frame."""
    counts = sums[..., -1:]
    means, squares = np.split(sums[..., :-1] / np.maximum(counts, 1), 2, axis=-1)
    return np.asarray(-0.5 * counts[..., 0] * np.log(np.maximum(squares - means**2, _VARIANCE_FLOOR)).sum(axis=-1))


def _gains(by_phone: Floats, questions: Bools) -> Floats:
    """The likelihood gain of each question, from statistics (phones, statistics) and questions (questions, phones)."""
    total = by_phone.sum(axis=0)
    yes = questions @ by_phone
    no = total - yes
    gains = _likelihood(yes) + _likelihood(no) - _likelihood(total)
    return np.where(np.minimum(yes[:, -1], no[:, -1]) >= FRAMES_PER_LEAF, gains, -np.inf)


def _cluster_phones(sums: Floats) -> Bools:
    """Cluster the phones bottom-up. Every cluster is a question, and the result has shape (questions, phones)."""
    clusters = list(np.eye(len(sums), dtype=bool))
    questions = list(clusters)
    while len(clusters) > 2:
        separate = _likelihood(sums)
        losses = separate[:, None] + separate - _likelihood(sums[:, None] + sums)
        np.fill_diagonal(losses, np.inf)
        kept, merged = sorted(np.unravel_index(losses.argmin(), losses.shape))
        clusters[kept] = clusters[kept] | clusters.pop(merged)
        sums[kept] += sums[merged]
        sums = np.delete(sums, merged, axis=0)
        questions.append(clusters[kept])
    return np.array(questions)
