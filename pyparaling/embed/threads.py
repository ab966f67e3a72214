"""How many threads one call of an extractor may use. The setting holds for the whole process."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_counts = [1]


@contextmanager
def network_threads(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        if "torch" in sys.modules:  # an extractor that needs it has imported it
            from pyparaling.nnet.devices import torch_threads

            stack.enter_context(torch_threads(count))
        _counts.append(count)
        stack.callback(_counts.pop)
        yield


def allowed_threads() -> int:
    return _counts[-1]
