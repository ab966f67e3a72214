"""Cutting a signal into windows or segments while it is read, in constant memory."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.runtime.arrays import Floats

Span = tuple[float, float]  # a start and an end, in seconds
_TOLERANCE = 1e-6  # of a hop: a window that is this near the last one takes its place


def sliding_spans(seconds: float, length: float, hop: float) -> Iterator[Span]:
    """The windows along a clip. The last one ends with the clip, and is as long as the others.

    >>> list(sliding_spans(3.5, 2.0, 1.0))
    [(0.0, 2.0), (1.0, 3.0), (1.5, 3.5)]
    """
    last = max(0.0, seconds - length)
    for number in range(math.ceil(last / hop - _TOLERANCE) + 1):
        start = min(number * hop, last)
        yield start, min(start + length, seconds)


def sliding_windows(chunks: Iterable[Floats], rate: float, length: float, hop: float) -> Iterator[tuple[Span, Floats]]:
    """The windows of `sliding_spans` on a signal of unknown length, each as soon as its last sample has come."""
    buffer, number = _Buffer(rate), 0
    for chunk in chunks:
        buffer.append(chunk)
        while number * hop + length <= buffer.seconds:
            span = number * hop, number * hop + length
            yield span, buffer.samples(span)
            number += 1
        buffer.drop_before(buffer.seconds - length)
    last = max(0.0, buffer.seconds - length)
    if buffer.seconds and math.ceil(last / hop - _TOLERANCE) >= number:
        span = last, min(last + length, buffer.seconds)
        yield span, buffer.samples(span)


def cut_spans(signal: Iterable[Floats], spans: Iterable[Span]) -> Iterator[Floats]:
    """The samples of each span of a 16 kHz signal. Spans come in the order of their starts, and may overlap."""
    buffer, blocks = _Buffer(SAMPLE_RATE), iter(signal)
    for start, end in spans:
        while buffer.seconds < end and (block := next(blocks, None)) is not None:
            buffer.append(block)
            buffer.drop_before(start)
        yield buffer.samples((start, end))
    deque(blocks, 0)  # some faults of audio, such as channels that cancel, are known only at its end


def pieces_of(stream: Iterable[Floats], size: int, longest: float) -> Iterator[Floats]:
    """Regroup samples or frames into pieces of `size`. The last may be up to `longest`, to avoid a short rest."""
    pending: Floats = np.zeros(0, np.float32)
    for rows in stream:
        pending = np.concatenate([pending, rows]) if len(pending) else rows
        while len(pending) > longest:
            yield pending[:size]
            pending = pending[size:]
    yield pending


def equal_parts(span: Span, longest: float) -> list[Span]:
    """
    >>> equal_parts((1.0, 7.0), 2.5)
    [(1.0, 3.0), (3.0, 5.0), (5.0, 7.0)]
    """
    count = max(1, math.ceil((span[1] - span[0]) / longest - _TOLERANCE))
    return list(pairwise(np.linspace(*span, count + 1).tolist()))


class _Buffer:
    """The latest samples of a signal."""

    def __init__(self, rate: float) -> None:
        self._rate, self._first, self._count = rate, 0, 0
        self._chunks: deque[Floats] = deque()

    @property
    def seconds(self) -> float:
        return self._count / self._rate

    def append(self, chunk: Floats) -> None:
        if len(chunk):
            self._chunks.append(chunk)
            self._count += len(chunk)

    def drop_before(self, time: float) -> None:
        while self._chunks and self._first + len(self._chunks[0]) < time * self._rate - 1:
            self._first += len(self._chunks.popleft())

    def samples(self, span: Span) -> Floats:
        """Times are rounded to samples as when a stretch of a file is read."""
        first = round(span[0] * self._rate)
        last = max(round(span[1] * self._rate), first + 1)
        parts, position = [np.zeros(0, np.float32)], self._first
        for chunk in self._chunks:
            if position < last:
                parts.append(chunk[max(0, first - position) : last - position])
            position += len(chunk)
        return np.concatenate(parts)
