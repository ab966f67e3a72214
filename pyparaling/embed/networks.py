"""The extractors of pyparaling's own networks, and what runs them: ONNX Runtime on a CPU, or else PyTorch."""

import os
import platform
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pyparaling.embed.blocks import block_names, pools_by_layer
from pyparaling.embed.extractor import Activations, Extractor, Runtime, Signal, pooled, windows_of
from pyparaling.features.pitch import voice_frames
from pyparaling.features.spectra import DELTA_CONTEXT, FBANK, FRAMES_PER_SECOND, Chunk, chunked, deltas_of_padded
from pyparaling.nnet import shapes
from pyparaling.nnet.kinds import GraphNetwork, Projection, statistics_of
from pyparaling.nnet.shapes import CONTEXT, FOLDED_INPUTS, HYBRID_INPUTS, WINDOW_FRAMES, CompactShape
from pyparaling.nnet.stored import stored_graphs
from pyparaling.runtime.arrays import Floats, Ints, Json
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import allowed_threads, batched, open_session, read_ahead

# The `segments` of a batch, with the network's inputs or outputs.
Batch = tuple[Ints, Sequence[NDArray[Any]]]
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's, and those under WSL
_INT8_PROCESSORS = ("x86_64", "amd64", "aarch64", "arm64")
UTTERANCE = "utterance"
_CHUNK_FRAMES = 4096


class NetworkExtractor(Extractor):
    """A subclass cuts signals into its network's batches."""

    def __init__(self, network: GraphNetwork, description: Json, runtime: Runtime) -> None:
        self.network, self.description, self.layers = network, description, range(1, network.shape["layers"] + 1)
        self.precision, on_gpu = runtime.float_precision, _uses_gpu(runtime)
        is_made_for_int8 = network.is_made_for_int8 and platform.machine().lower() in _INT8_PROCESSORS
        if runtime.precision == "auto" and is_made_for_int8 and not on_gpu:
            self.precision = "int8"
        in_torch, device = on_gpu or self.precision == "bfloat16", runtime.device if on_gpu else "cpu"
        self._engine = TorchEngine(network, self.precision, device) if in_torch else OnnxEngine(network, self.precision)

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        for segments, outputs in self._engine.run(self._batches(signals), [f"layer{layer}" for layer in layers]):
            yield from (Activations(layer, values, segments) for layer, values in zip(layers, outputs, strict=True))

    def _batches(self, signals: Sequence[Signal]) -> Iterator[Batch]:
        raise NotImplementedError


class OnnxEngine:
    batch_frames = 256  # a layer's input and output then stay in the processor's cache
    row_step = 1  # a batch should have a multiple of this many frames

    def __init__(self, network: GraphNetwork, precision: str) -> None:
        self._network, self._precision = network, precision
        self._sessions: dict[str, Any] = {}
        self._lock = threading.Lock()

    def run(self, batches: Iterable[Batch], outputs: Sequence[str]) -> Iterator[Batch]:
        def run_batch(batch: Batch) -> Batch:
            return batch[0], session.run(outputs, {f"input{index}": array for index, array in enumerate(batch[1])})

        if (name := self._network.graph_for(self._precision, outputs)) not in self._sessions:
            with self._lock:
                self._sessions[name] = self._sessions.get(name) or self._session(name)
        session, threads = self._sessions[name], allowed_threads()
        return read_ahead(run_batch, batches, threads) if threads > 1 else map(run_batch, batches)

    def _session(self, name: str) -> Any:
        if (graphs := stored_graphs(self._network)) is None:  # a folder need not hold graphs, and may be read-only
            from pyparaling.nnet.export import graphs_of

            graphs = graphs_of(self._network)
        return open_session(graphs[name].tobytes(), self._network.weights_for(graphs, name, self._precision))


class TorchEngine:
    def __init__(self, network: GraphNetwork, precision: str, device: str) -> None:
        from pyparaling.nnet.devices import choose_device, choose_dtype
        from pyparaling.nnet.modules import module_of

        self._device = choose_device(device)
        self._module = module_of(network).to(self._device, choose_dtype(precision, self._device))
        # On a CPU, oneDNN compiles a kernel for each size.
        self.batch_frames, self.row_step = (512, 32) if device == "cpu" else (16384, 1)

    def run(self, batches: Iterable[Batch], outputs: Sequence[str]) -> Iterator[Batch]:
        from pyparaling.nnet.compact import take
        from pyparaling.nnet.devices import as_array, sent

        for segments, inputs in batches:
            found = take(self._module(*(sent(array, self._device) for array in inputs)), outputs)
            yield segments, list(map(as_array, found))


def _uses_gpu(runtime: Runtime) -> bool:
    """Importing torch takes longer than labelling a clip, so it is asked only where there is a driver."""
    if runtime.precision == "int8" and runtime.demands_gpu:
        raise InputError("--precision int8 runs only on a CPU; use --device cpu, or --precision auto")
    if runtime.device == "cpu" or runtime.precision == "int8":
        return False
    if runtime.device == "auto" and os.name == "posix" and not any(map(os.path.exists, _GPU_DRIVERS)):
        return False
    from pyparaling.nnet.devices import choose_device

    return choose_device(runtime.device).type == "cuda"


class CompactExtractor(NetworkExtractor):
    """Windows of many clips share a batch."""

    frames_per_second = FRAMES_PER_SECOND // shapes.STRIDE
    _inputs_per_frame = shapes.STRIDE

    def __init__(self, network: GraphNetwork, description: Json, runtime: Runtime) -> None:
        super().__init__(network, description, runtime)
        self.shape = CompactShape(**network.shape)
        self.recommended = block_names(self.shape.middle_layers, ["mean", "std"])

    def _inputs(self, samples: Floats) -> Floats:
        return voice_frames(samples)

    def _batches(self, signals: Sequence[Signal]) -> Iterator[Batch]:
        size = self.network.window_samples
        windows = ((clip, self._inputs(own)) for clip, s in enumerate(signals) for own in windows_of(s, size))
        full = self._engine.batch_frames * self._inputs_per_frame
        return map(self._joined, batched(windows, lambda window: len(window[1]), full))

    def _joined(self, batch: Sequence[tuple[int, Floats]]) -> Batch:
        """Zeros fill each window's last frame. One more window of zeros may bring the batch to a suitable size."""
        segments = np.array([(clip, -(-len(inputs) // self._inputs_per_frame)) for clip, inputs in batch])
        lengths = np.append(segments[:, 1], -segments[:, 1].sum() % self._engine.row_step)
        joined = np.zeros((lengths.sum() * self._inputs_per_frame, *batch[0][1].shape[1:]), np.float32)
        starts = (np.cumsum(lengths) - lengths) * self._inputs_per_frame
        for start, (_, inputs) in zip(starts.tolist(), batch, strict=False):
            joined[start : start + len(inputs)] = inputs
        return segments, [joined, np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)]


class RobustExtractor(CompactExtractor):
    _inputs_per_frame = shapes.FRAME_SAMPLES

    def __init__(self, network: GraphNetwork, description: Json, runtime: Runtime) -> None:
        super().__init__(network, description, runtime)
        self.usual_layer_blocks = block_names(self.shape.upper_layers, ["mean", "std"])
        self.recommended = [UTTERANCE]
        self.projection = Projection.stored_in(network.weights)

    def vectors(self, signals: Sequence[Signal], blocks: Sequence[str]) -> dict[str, Floats]:
        """A signal can be read only once, so one pass serves all blocks."""
        if UTTERANCE not in blocks:
            return super().vectors(signals, blocks)
        layers = sorted(pools_by_layer(blocks))
        sums = np.zeros((len(signals), 1 + 2 * len(self.shape.upper_layers) * self.shape.width))

        def activations() -> Iterator[Activations]:
            names = ["sums", *(f"layer{layer}" for layer in layers)]
            for segments, (by_window, *outputs) in self._engine.run(self._batches(signals), names):
                for clip, row in zip(segments[:, 0].tolist(), by_window, strict=False):
                    sums[clip] += row
                yield from (Activations(layer, values, segments) for layer, values in zip(layers, outputs, strict=True))

        vectors = pooled(activations(), len(signals), blocks)
        joined = statistics_of(sums, self.shape.width)
        return vectors | {UTTERANCE: self.projection.apply(joined) if self.projection else joined}

    def _inputs(self, samples: Floats) -> Floats:
        return samples


class _Segment(NamedTuple):
    """The network's input for consecutive frames of one clip."""

    clip: int
    static_windows: Floats  # (frames, 943), for the folded first layer
    edge_rows: Ints  # (edge frames,): the frames at an edge of the clip
    edge_windows: Floats  # (edge frames, 1845), for the original first layer


class HybridExtractor(NetworkExtractor):
    """Deltas and input scaling are linear, so they are folded into the first layer, which then reads 23 static frames
    instead of 15 frames with deltas. That does not hold for the seven frames at each edge of a clip, whose windows
    repeat a frame together with its deltas. These use the original layer.
    """

    def __init__(self, network: GraphNetwork, description: Json, runtime: Runtime) -> None:
        super().__init__(network, description, runtime)
        self.recommended = block_names([network.usual_depth], ["mean", "std", "zero_ratio"])
        self._mean, self._deviation = network.weights["mean"], network.weights["deviation"]

    def _batches(self, signals: Sequence[Signal]) -> Iterator[Batch]:
        return map(self._joined, _batched(self._segments(signals), self._engine.batch_frames))

    def _segments(self, signals: Sequence[Signal]) -> Iterator[_Segment]:
        bands = FBANK.width
        for clip, signal in enumerate(signals):
            # A last chunk is the whole clip, or is longer than its context. So it holds all of the final edge.
            for chunk in chunked(FBANK.stream(signal), CONTEXT + DELTA_CONTEXT, _CHUNK_FRAMES):
                scaled = (chunk.padded - self._mean[:bands]) / self._deviation[:bands]
                windows = sliding_window_view(scaled.ravel(), FOLDED_INPUTS)[::bands]
                yield _Segment(clip, windows, *self._edges(chunk))

    def _edges(self, chunk: Chunk) -> tuple[Ints, Floats]:
        """The chunk's frames at an edge of the clip, and their windows with deltas."""
        count = len(chunk)
        rows = np.arange(count)
        at_start = chunk.is_first & (rows < CONTEXT)
        at_end = chunk.is_last & (rows >= count - CONTEXT)
        rows = rows[at_start | at_end]
        if not len(rows):
            return rows, np.zeros((0, HYBRID_INPUTS), np.float32)
        lowest = CONTEXT if chunk.is_first else None
        highest = count + CONTEXT - 1 if chunk.is_last else len(chunk.padded)
        indices = (rows[:, None] + np.arange(WINDOW_FRAMES)).clip(lowest, highest)
        windows = (deltas_of_padded(chunk.padded)[indices] - self._mean) / self._deviation
        return rows, windows.reshape(len(rows), -1)

    def _joined(self, batch: Sequence[_Segment]) -> Batch:
        """Rows of zeros, and repeated edge frames, may bring it to a suitable size."""
        segments = np.array([(segment.clip, len(segment.static_windows)) for segment in batch])
        starts, step = np.cumsum(segments[:, 1]) - segments[:, 1], self._engine.row_step
        padding = np.zeros((-segments[:, 1].sum() % step, batch[0].static_windows.shape[1]))
        rows = np.concatenate([s.edge_rows + start for s, start in zip(batch, starts, strict=True)], dtype=np.int64)
        edges = np.resize(np.arange(len(rows)), len(rows) + -len(rows) % step)
        return segments, [
            np.concatenate([*(segment.static_windows for segment in batch), padding], dtype=np.float32),
            rows[edges],
            np.concatenate([segment.edge_windows for segment in batch], dtype=np.float32)[edges],
        ]


def _batched(segments: Iterable[_Segment], size: int) -> Iterator[list[_Segment]]:
    """Regroup the segments into batches of `size` frames, which may span several clips."""
    batch: list[_Segment] = []
    free_rows = size
    for clip, windows, rows, edges in segments:
        first = 0
        while first < len(windows):
            last = min(len(windows), first + free_rows)
            within = slice(*np.searchsorted(rows, [first, last]))
            batch.append(_Segment(clip, windows[first:last], rows[within] - first, edges[within]))
            free_rows, first = free_rows - (last - first), last
            if not free_rows:
                yield batch
                batch, free_rows = [], size
    if batch:
        yield batch
