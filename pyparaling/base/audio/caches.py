"""A cache that threads share, for work that the segments of one recording would otherwise repeat."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

Value = TypeVar("Value")


class SharedCache(Generic[Value]):
    """Keeps the values that were used last. Unlike with `lru_cache`, threads that want one value compute it once."""

    def __init__(self, max_count: int, max_bytes: int = 0, size_of: Callable[[Value], int] = lambda _: 0) -> None:
        self._max_count, self._max_bytes, self._size_of = max_count, max_bytes, size_of
        self._reset()
        if hasattr(os, "register_at_fork"):  # a child must not inherit a held lock, or share file positions
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._pending: dict[Hashable, Future[Value]] = {}
        self._bytes = 0

    def get(self, key: Hashable, compute: Callable[[], Value], refresh: bool = False) -> Value:
        ours: Future[Value] = Future()
        with self._lock:
            if key in self._values and not refresh:
                self._values.move_to_end(key)
                return self._values[key]
            pending = self._pending.setdefault(key, ours)
        if pending is ours:
            try:
                ours.set_result(compute())
            except BaseException as error:
                ours.set_exception(error)
            with self._lock:
                del self._pending[key]
                self._remove(key)
                if ours.exception() is None:
                    self._add(key, ours.result())
        return pending.result()

    def _add(self, key: Hashable, value: Value) -> None:
        self._values[key] = value
        self._bytes += self._size_of(value)
        # Two always stay, because threads work on two recordings at once where one ends and the next begins.
        while len(self._values) > 2 and (len(self._values) > self._max_count or self._bytes > self._max_bytes):
            self._remove(next(iter(self._values)))

    def _remove(self, key: Hashable) -> None:
        if key in self._values:
            self._bytes -= self._size_of(self._values.pop(key))
