"""The messages of onnx.proto, as bytes. The package `onnx` would take longer to import than `predict` takes to run.

The numbers are those of the fields in onnx.proto. The tests check the result with that package.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from pyparaling.runtime import VERSION

DATA_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9, "float16": 10, "float64": 11}
Shape = Sequence[int | str | None]
Attribute = int | Sequence[int] | bytes  # bytes are a graph
_OPSET, _IR_VERSION = 17, 8
_INT, _GRAPH, _INTS = 2, 5, 7  # the types of attributes
_Field = tuple[int, int | str | bytes]


def tensor(name: str, array: NDArray[Any]) -> bytes:
    content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return _message(*_each(1, array.shape), (2, DATA_TYPES[array.dtype.name]), (8, name), (9, content))


def value_info(name: str, data_type: int, shape: Shape | None) -> bytes:
    """An axis is a size, a name, or None. Without `shape`, even the number of axes is open."""
    axes = (b"" if axis is None else _message((2 if isinstance(axis, str) else 1, axis)) for axis in shape or ())
    shapes = [] if shape is None else [_message(*_each(1, axes))]
    return _message((1, name), (2, _message((1, _message((1, data_type), *_each(2, shapes))))))


def node(kind: str, inputs: Sequence[str], outputs: Sequence[str], attributes: Mapping[str, Attribute]) -> bytes:
    """An operator outside the standard has its domain before its name, as in `com.microsoft.QGemm`."""
    domain, _, operator = kind.rpartition(".")
    encoded = (_attribute(*pair) for pair in attributes.items())
    return _message(*_each(1, inputs), *_each(2, outputs), (4, operator), *_each(5, encoded), (7, domain))


def graph(
    name: str, nodes: Iterable[bytes], inputs: Iterable[bytes], outputs: Iterable[bytes], tensors: Iterable[bytes] = ()
) -> bytes:
    return _message(*_each(1, nodes), (2, name), *_each(5, tensors), *_each(11, inputs), *_each(12, outputs))


def model(main_graph: bytes, metadata: Mapping[str, str]) -> bytes:
    entries = (_message((1, key), (2, value)) for key, value in metadata.items())
    opset = _message((1, ""), (2, _OPSET))
    return _message((1, _IR_VERSION), (2, "pyparaling"), (3, VERSION), (7, main_graph), (8, opset), *_each(14, entries))


def _attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, bytes):
        return _message((1, name), (6, value), (20, _GRAPH))
    if isinstance(value, int):
        return _message((1, name), (3, value), (20, _INT))
    return _message((1, name), *_each(8, value), (20, _INTS))


def _each(number: int, values: Iterable[int | str | bytes]) -> list[_Field]:
    return [(number, value) for value in values]


def _message(*fields: _Field) -> bytes:
    """Protocol Buffers' encoding: each field's number and type, and then an integer, or a length and its bytes."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value % 2**64)]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
