"""Whole extractors in a graph: from the samples of one clip to its vector."""

from collections.abc import Sequence

import numpy as np

from pyparaling.features.spectra import FBANK, WINDOW
from pyparaling.graphs.builder import Value, take
from pyparaling.graphs.compact import compact, robust
from pyparaling.graphs.dense import DenseLayers
from pyparaling.graphs.hybrid import hidden_layers
from pyparaling.graphs.spectra import around, filter_bank_powers, with_deltas
from pyparaling.graphs.voice_frames import voice_frames
from pyparaling.nnet.shapes import CONTEXT, FRAME_SAMPLES, STRIDE, WINDOW_SAMPLES, CompactShape
from pyparaling.nnet.stored import Network


def outputs_of(network: Network, samples: Value, names: Sequence[str]) -> dict[str, Value]:
    """The rows of the network's named outputs, for `samples` of shape (samples,)."""
    samples = _padded(samples, (WINDOW - samples.length()).op("Max", 0))
    dense = DenseLayers(network.weights)
    if network.kind == "hybrid":
        features = with_deltas(filter_bank_powers(samples, FBANK).op("Log"))
        windows = around((features - network.weights["mean"]) / network.weights["deviation"], CONTEXT).op("Flatten")
        return take(hidden_layers(dense("hidden.0", windows), dense, network.shape["layers"]), names)
    shape = CompactShape(**network.shape)
    # As in `windows_of`, the last window takes up to 1.5 times as many samples.
    count = ((samples.length() + (WINDOW_SAMPLES // 2 - 1)) / WINDOW_SAMPLES).op("Max", 1)

    def of_window(index: Value) -> list[Value]:
        start = index * WINDOW_SAMPLES
        end = (index + 1).op("Equal", count).op("Where", samples.length(), start + WINDOW_SAMPLES)
        inputs = samples.op("Slice", start.reshape(1), end.reshape(1))
        if network.kind == "robust":
            inputs, ids = _in_whole_frames(inputs, FRAME_SAMPLES)
            return list(take(robust(inputs, ids, dense, shape), names).values())
        inputs, ids = _in_whole_frames(voice_frames(inputs), STRIDE, further_axes=1)
        return list(take(compact(inputs, ids, dense, shape), names).values())

    widths = [1 + 2 * len(shape.upper_layers) * shape.width if name == "sums" else shape.width for name in names]
    return dict(zip(names, samples.graph.joined_loop(count, widths, of_window), strict=True))


def _in_whole_frames(inputs: Value, rows_per_frame: int, further_axes: int = 0) -> tuple[Value, Value]:
    """The inputs, with zeros to fill their last frame, and the window of each frame."""
    frames = (inputs.length() + (rows_per_frame - 1)) / rows_per_frame
    return _padded(inputs, frames * rows_per_frame - inputs.length(), further_axes), frames.range() * 0


def _padded(values: Value, rows: Value, further_axes: int = 0) -> Value:
    """With `rows` of zeros at the end."""
    return values.op("Pad", rows * np.eye(2 + 2 * further_axes, dtype=np.int64)[1 + further_axes])
