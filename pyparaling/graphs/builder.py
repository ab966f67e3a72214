"""ONNX graphs, written as arithmetic on symbolic values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyparaling.graphs import messages
from pyparaling.graphs.messages import DATA_TYPES, Shape

FLOAT, INT64, BOOL = (DATA_TYPES[name] for name in ("float32", "int64", "bool"))
_END = 2**62
_LARGE = 10_000  # values in a constant


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Arrays and numbers that meet one become constants."""

    graph: "Graph"
    name: str
    __array_ufunc__ = None  # numpy then leaves `array * value` to this class

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __rsub__(self, other: Any) -> "Value":
        return self.graph.op("Sub", other, self)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __getitem__(self, indices: Any) -> "Value":
        """Rows, by an index or by an array of them."""
        return self.op("Gather", indices)

    def slice(self, axis: int, start: int, stop: int | None = None, step: int = 1) -> "Value":
        return self.op("Slice", [start], [_END if stop is None else stop], [axis], [step])

    def columns(self, start: int, stop: int | None = None) -> "Value":
        return self.slice(1, start, stop)

    def split(self, sizes: Sequence[int]) -> list["Value"]:
        return self.graph.ops("Split", len(sizes), self, sizes, axis=1)

    def reshape(self, *shape: int) -> "Value":
        return self.op("Reshape", shape)

    def sum(self, axis: int) -> "Value":
        """Like all reductions here, it keeps the axis."""
        return self.op("ReduceSum", [axis])

    def mean(self, axis: int) -> "Value":
        return self.op("ReduceMean", axes=[axis])

    def max(self, axis: int) -> "Value":
        return self.op("ReduceMax", axes=[axis])

    def square(self) -> "Value":
        return self * self

    def float(self) -> "Value":
        return self.op("Cast", to=FLOAT)

    def length(self) -> "Value":
        return self.op("Shape")[0]

    def range(self) -> "Value":
        """From a count to the integers below it."""
        return self.graph.op("Range", 0, self, 1)


def join(values: Sequence[Value], axis: int = 1) -> Value:
    return values[0].op("Concat", *values[1:], axis=axis)


def take(named: Iterable[tuple[str, Value]], names: Sequence[str]) -> dict[str, Value]:
    """Read `named` only until it has given all `names`, so that no later layer is added to the graph."""
    found: dict[str, Value] = {}
    for name, value in named:
        found[name] = value
        if found.keys() >= set(names):
            break
    return {name: found[name] for name in names}


def _fits_float16(array: NDArray[Any]) -> bool:
    if array.dtype != np.float32 or array.size < _LARGE or np.abs(array).max() > np.finfo(np.float16).max:
        return False
    return bool((array.astype(np.float16) == array).all())


class Graph:
    def __init__(self) -> None:
        self._nodes: list[bytes] = []
        self._inputs: list[bytes] = []
        self._constants: dict[str, NDArray[Any]] = {}
        self._names = (f"v{number}" for number in count())

    def input(self, name: str, kind: int, shape: Shape) -> Value:
        self._inputs.append(messages.value_info(name, kind, shape))
        return Value(self, name)

    def constant(self, content: Any) -> Value:
        """Python's floats and arrays of float64 become float32. A numpy scalar keeps its type."""
        array = np.asarray(content)
        if array.dtype == np.float64 and not isinstance(content, np.generic):
            array = array.astype(np.float32)
        self._constants[name := next(self._names)] = array
        return Value(self, name)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list[Value]:
        """Add an operator with several outputs. An optional input is left out by None."""
        given = ["" if x is None else (x if isinstance(x, Value) else self.constant(x)).name for x in inputs]
        names = [next(self._names) for _ in range(outputs)]
        self._nodes.append(messages.node(kind, given, names, attributes))
        return [Value(self, name) for name in names]

    def joined_loop(self, times: Value, widths: Sequence[int], step: Callable[[Value], list[Value]]) -> list[Value]:
        """Call `step` with each index below `times`, and join the rows of each of its results."""

        def body(index: Value, go_on: Value, *earlier: Value) -> list[Value]:
            return [go_on, *(join(pair, 0) for pair in zip(earlier, step(index), strict=True))]

        kinds, empty = [BOOL, *[FLOAT] * len(widths)], (np.zeros((0, width)) for width in widths)
        return self.ops("Loop", len(widths), times, True, *empty, body=self.subgraph(body, [INT64, *kinds], kinds, 2))

    def subgraph(
        self, function: Callable[..., Sequence[Value]], inputs: Sequence[int], outputs: Sequence[int], scalars: int = 0
    ) -> bytes:
        """The body of a Loop or a Scan, with arguments and results of these types. The first `scalars` have no axes."""
        outer, self._nodes = self._nodes, []
        arguments = [Value(self, next(self._names)) for _ in inputs]
        results = [result.op("Identity") for result in function(*arguments)]
        nodes, self._nodes = self._nodes, outer
        given = [
            messages.value_info(value.name, kind, [] if index < scalars else None)
            for index, (value, kind) in enumerate(zip(arguments, inputs, strict=True))
        ]
        returned = [messages.value_info(v.name, kind, None) for v, kind in zip(results, outputs, strict=True)]
        return messages.graph(next(self._names), nodes, given, returned)

    def model(
        self,
        outputs: Mapping[str, Value],
        shape: Shape = (None, None),
        small: bool = False,
        metadata: Mapping[str, str] | None = None,
    ) -> bytes:
        """The content of an ONNX file. With `small`, a matrix is stored as float16 if that loses nothing."""
        tensors, casts = [], []
        for name, array in self._constants.items():
            if small and _fits_float16(array):
                tensors.append(messages.tensor(f"{name}_half", array.astype(np.float16)))
                casts.append(messages.node("Cast", [f"{name}_half"], [name], {"to": FLOAT}))
            else:
                tensors.append(messages.tensor(name, array))
        renamed = [messages.node("Identity", [value.name], [name], {}) for name, value in outputs.items()]
        described = [messages.value_info(name, FLOAT, shape) for name in outputs]
        graph = messages.graph("pyparaling", [*casts, *self._nodes, *renamed], self._inputs, described, tensors)
        return messages.model(graph, metadata or {})
