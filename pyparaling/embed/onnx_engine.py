"""A network in ONNX Runtime, in float32 or int8."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pyparaling.embed.engines import Arrays, Tag
from pyparaling.graphs.builder import FLOAT, INT64, Graph, take
from pyparaling.graphs.compact import compact, robust
from pyparaling.graphs.dense import DenseLayers, Quantisation
from pyparaling.graphs.hybrid import hybrid
from pyparaling.nnet.shapes import WEIGHT_LIMIT, CompactShape
from pyparaling.nnet.stored import Network
from pyparaling.runtime.jobs import allowed_threads, open_session, read_ahead

_INPUTS = {  # the type and the number of axes of each
    "hybrid": ((FLOAT, 2), (INT64, 1), (FLOAT, 2)),
    "compact": ((FLOAT, 2), (INT64, 1)),
    "robust": ((FLOAT, 1), (INT64, 1)),
}
# Rounding a weight shifts all frames alike, whereas the rounding of inputs averages out over a clip. So the weights get
# all eight bits, unless the network was trained to need only seven.
_FINE_WEIGHTS, _FINE_INPUTS = Quantisation(127, 127), Quantisation(WEIGHT_LIMIT, 255)


class OnnxEngine:
    batch_frames = 256  # a layer's input and output then stay in the processor's cache
    row_step = 1

    def __init__(self, network: Network, precision: str) -> None:
        self._network, self.precision = network, precision
        self._sessions: dict[tuple[str, ...], Any] = {}
        self._lock = threading.Lock()

    def run(self, batches: Iterable[tuple[Tag, Arrays]], outputs: Sequence[str]) -> Iterator[tuple[Tag, Arrays]]:
        def run_batch(batch: tuple[Tag, Arrays]) -> tuple[Tag, Arrays]:
            return batch[0], session.run(None, {str(index): array for index, array in enumerate(batch[1])})

        session, threads = self._session(tuple(outputs)), allowed_threads()
        return read_ahead(run_batch, batches, threads) if threads > 1 else map(run_batch, batches)

    def _session(self, outputs: tuple[str, ...]) -> Any:
        if outputs not in self._sessions:
            with self._lock:
                if outputs not in self._sessions:
                    self._sessions[outputs] = open_session(self._model(outputs))
        return self._sessions[outputs]

    def _model(self, outputs: Sequence[str]) -> bytes:
        """The graph ends with the deepest of the outputs."""
        graph, kind, shape = Graph(), self._network.kind, self._network.shape
        inputs = [graph.input(str(index), dtype, [None] * axes) for index, (dtype, axes) in enumerate(_INPUTS[kind])]
        quantisation = _FINE_INPUTS if kind == "robust" else _FINE_WEIGHTS
        dense = DenseLayers(self._network.weights, quantisation if self.precision == "int8" else None)
        if kind == "hybrid":
            named = hybrid(inputs[0], inputs[1], inputs[2], dense, shape["layers"])
        else:
            named = (robust if kind == "robust" else compact)(inputs[0], inputs[1], dense, CompactShape(**shape))
        return graph.model(take(named, outputs))
