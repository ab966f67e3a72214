"""What runs pyparaling's own networks: ONNX Runtime on a CPU, and PyTorch on a GPU or in bfloat16."""

import os
import platform
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from pyparaling.embed.extractor import Activations, Extractor, Runtime, Signal
from pyparaling.io.stored import SHIPPED, read_arrays
from pyparaling.nnet.stored import GRAPHS_FILE, Network
from pyparaling.runtime.arrays import Ints, Json
from pyparaling.runtime.errors import InputError
from pyparaling.runtime.jobs import allowed_threads, open_session, read_ahead

# The `segments` of a batch, with the network's inputs or outputs.
Batch = tuple[Ints, Sequence[NDArray[Any]]]
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's, and those under WSL
_INT8_PROCESSORS = ("x86_64", "amd64", "aarch64", "arm64")


class NetworkExtractor(Extractor):
    """A subclass cuts signals into its network's batches."""

    def __init__(self, network: Network, description: Json, runtime: Runtime) -> None:
        self.network, self.description, self.layers = network, description, range(1, network.shape["layers"] + 1)
        self.precision, on_gpu = runtime.float_precision, _uses_gpu(runtime)
        is_made_for_int8 = network.kind == "robust" and platform.machine().lower() in _INT8_PROCESSORS
        if runtime.precision == "auto" and is_made_for_int8 and not on_gpu:
            self.precision = "int8"
        in_torch = on_gpu or self.precision == "bfloat16"
        self._engine = TorchEngine(network, self.precision, on_gpu) if in_torch else OnnxEngine(network, self.precision)

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        for segments, outputs in self._engine.run(self._batches(signals), [f"layer{layer}" for layer in layers]):
            yield from (Activations(layer, values, segments) for layer, values in zip(layers, outputs, strict=True))

    def _batches(self, signals: Sequence[Signal]) -> Iterator[Batch]:
        raise NotImplementedError


class OnnxEngine:
    batch_frames = 256  # a layer's input and output then stay in the processor's cache
    row_step = 1  # a batch should have a multiple of this many frames

    def __init__(self, network: Network, precision: str) -> None:
        self._network, self._precision = network, precision
        self._sessions: dict[int, Any] = {}
        self._lock = threading.Lock()

    def run(self, batches: Iterable[Batch], outputs: Sequence[str]) -> Iterator[Batch]:
        def run_batch(batch: Batch) -> Batch:
            return batch[0], session.run(outputs, {f"input{index}": array for index, array in enumerate(batch[1])})

        depth = next(depth for depth in self._network.depths if set(outputs) <= set(self._network.outputs(depth)))
        if depth not in self._sessions:
            with self._lock:
                self._sessions[depth] = self._sessions.get(depth) or self._session(depth)
        session, threads = self._sessions[depth], allowed_threads()
        return read_ahead(run_batch, batches, threads) if threads > 1 else map(run_batch, batches)

    def _session(self, depth: int) -> Any:
        network, name = self._network, self._network.graph_name(self._precision, depth)
        files = (path for path in [network.folder / GRAPHS_FILE, *SHIPPED.glob(f"*/{GRAPHS_FILE}")] if path.is_file())
        graphs = next((graphs for graphs in map(read_arrays, files) if name in graphs), None)
        if graphs is None:  # a folder need not hold graphs, and may be read-only
            from pyparaling.nnet.export import graph_of

            graphs = graph_of(network, self._precision, depth)
        weights = network.weights_in(self._precision)
        needed = {key: weights[key.removeprefix("network.")] for key in graphs[f"{name}.weights"].tolist()}
        return open_session(graphs[name].tobytes(), needed)


class TorchEngine:
    def __init__(self, network: Network, precision: str, on_gpu: bool) -> None:
        from pyparaling.nnet.devices import choose_device, choose_dtype
        from pyparaling.nnet.export import module_of

        self._device = choose_device("cuda" if on_gpu else "cpu")
        self._module = module_of(network).to(self._device, choose_dtype(precision, self._device))
        self.batch_frames, self.row_step = (16384, 1) if on_gpu else (512, 32)  # oneDNN compiles a kernel for each size

    def run(self, batches: Iterable[Batch], outputs: Sequence[str]) -> Iterator[Batch]:
        from pyparaling.nnet.devices import as_array, sent
        from pyparaling.nnet.export import take

        for segments, inputs in batches:
            found = take(self._module(*(sent(array, self._device) for array in inputs)), outputs)
            yield segments, list(map(as_array, found))


def _uses_gpu(runtime: Runtime) -> bool:
    """Importing torch takes longer than labelling a clip, so it is asked only where there is a driver."""
    if runtime.precision == "int8" and runtime.device == "cuda":
        raise InputError("--precision int8 runs only on a CPU; use --device cpu, or --precision auto")
    if runtime.device == "cpu" or runtime.precision == "int8":
        return False
    if runtime.device == "auto" and os.name == "posix" and not any(map(os.path.exists, _GPU_DRIVERS)):
        return False
    from pyparaling.nnet.devices import choose_device

    return choose_device(runtime.device).type == "cuda"
