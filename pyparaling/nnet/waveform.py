"""The inputs of each kind of network, in tensor operations, so that one ONNX file can hear a waveform."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from pyparaling.features import pitch, spectra
from pyparaling.features.pitch import BAND_FLOOR, CHANNEL_SMOOTHING, FINE_FBANK, TYPICAL_LOG_F0
from pyparaling.features.spectra import DELTA_CONTEXT, DELTA_FILTERS, FBANK, FFT_SIZE, STEP, WINDOW
from pyparaling.nnet.export import OPSET, exported, graphs_of, inlined, keep_outputs
from pyparaling.nnet.front_end import like, voice_columns
from pyparaling.nnet.kinds import CompactNetwork, GraphNetwork, HybridNetwork, RobustNetwork
from pyparaling.nnet.shapes import CONTEXT, FRAME_SAMPLES, STRIDE

_LARGE = 10_000  # values in a matrix
_DRIFT_TAPS = 300  # after these, the recursive filter's response is below float32's resolution
# compact-v1's Viterbi search for F0. The exporter cannot hold a loop, so this is written in ONNX's own language.
_BEST_PATH = """
<domain: "pyparaling", opset_import: ["" : 18]>
BestPath (gains, costs, start) => (states) {
    axis = Constant <value_ints = [1]> ()
    jumps = Identity (costs)  # onnx.compose would not rename an initializer within the loop
    totals, backpointers = Scan <num_scan_inputs = 1,
        body = forward (float[n] before, float[n] gain) => (float[n] after, int64[n] predecessors) {
            arrivals = Sub (before, jumps)
            predecessors = ArgMax <axis = 1, keepdims = 0> (arrivals)
            best = ReduceMax <keepdims = 0> (arrivals, axis)
            total = Add (best, gain)
            highest = ReduceMax (total)
            after = Sub (total, highest)
        }> (start, gains)
    last = ArgMax (totals)
    first, states = Scan <num_scan_inputs = 1, scan_input_directions = [1], scan_output_directions = [1],
        body = backward (int64[1] state, int64[n] pointers) => (int64[1] previous, int64[1] current) {
            previous = Gather (pointers, state)
            current = Identity (state)
        }> (last, backpointers)
}"""


def waveform_graph(network: GraphNetwork, outputs: Sequence[str]) -> Any:
    """The ONNX graph from the samples of one window, which fill at least one frame, to the named outputs."""
    graphs, name = graphs_of(network), network.graph_for("float32", outputs)
    layers, weights = onnx.load_from_string(graphs[name].tobytes()), network.weights_for(graphs, name, "float32")
    keep_outputs(layers, outputs)
    for stub in (own for own in layers.graph.initializer if own.name in weights):
        array = weights[stub.name]
        if array.size > _LARGE and (array.astype(np.float16) == array).all():  # then float16 loses nothing
            cast = onnx.helper.make_node("Cast", [f"{stub.name}.half"], [stub.name], to=onnx.TensorProto.FLOAT)
            layers.graph.node.insert(0, cast)
            stub.name, array = cast.input[0], array.astype(np.float16)
        stub.CopyFrom(onnx.numpy_helper.from_array(array, stub.name))
    layers, names = onnx.version_converter.convert_version(layers, OPSET), [own.name for own in layers.graph.input]
    front = exported(partial(_INPUTS[type(network)], network), {"samples": torch.rand(5000)}, names, {"samples": 0})
    front = onnx.compose.add_prefix_graph(inlined(front, _BEST_PATH).graph, "front/")
    return onnx.compose.merge_graphs(front, layers.graph, [(f"front/{name}", name) for name in names])


def _hybrid_inputs(network: GraphNetwork, samples: Tensor) -> list[Tensor]:
    """As `HybridExtractor` makes them."""
    mean, deviation = (like(network.weights[name], samples) for name in network.measured)
    static = _powers(samples, FBANK).log()
    rows, edge = torch.arange(static.shape[0]), torch.arange(CONTEXT)
    features = (like(DELTA_FILTERS, samples) @ _around(static, rows, DELTA_CONTEXT)).flatten(1)
    edge_rows = torch.cat([edge.minimum(rows[-1]), (rows[-1] - edge).clamp(min=0)])
    windows = _around((static - mean[: FBANK.width]) / deviation[: FBANK.width], rows, CONTEXT + DELTA_CONTEXT)
    return [windows.flatten(1), edge_rows, _around((features - mean) / deviation, edge_rows, CONTEXT).flatten(1)]


def _one_window(inputs: Tensor, per_frame: int) -> list[Tensor]:
    """Zeros fill the last frame."""
    frames = (inputs.shape[0] + per_frame - 1) // per_frame
    padded = torch.cat([inputs, inputs.new_zeros(per_frame, *inputs.shape[1:])])
    return [padded.index_select(0, torch.arange(frames * per_frame)), torch.zeros(frames, dtype=torch.int64)]


_INPUTS: dict[type, Callable[[GraphNetwork, Tensor], list[Tensor]]] = {
    HybridNetwork: _hybrid_inputs,
    CompactNetwork: lambda _, samples: _one_window(_voice_frames(samples), STRIDE),
    RobustNetwork: lambda _, samples: _one_window(samples, FRAME_SAMPLES),
}


def _frames(samples: Tensor, count: int, step: int, length: int) -> Tensor:
    return samples[torch.arange(count)[:, None] * step + torch.arange(length)]


def _around(frames: Tensor, rows: Tensor, context: int) -> Tensor:
    """From (frames, columns) to (rows, 2 * context + 1, columns). Edge frames are repeated."""
    return frames[(rows[:, None] + torch.arange(-context, context + 1)).clamp(0, frames.shape[0] - 1)]


def _powers(samples: Tensor, front_end: spectra.FrontEnd) -> Tensor:
    """The filter banks of `features.spectra` before their logarithm."""
    frames = _frames(samples, (samples.shape[0] - WINDOW) // STEP + 1, STEP, WINDOW)
    centred = (frames - frames.mean(dim=1, keepdim=True)) * spectra.INT16_SCALE
    emphasised = (centred[:, 1:] - spectra.PREEMPHASIS * centred[:, :-1]) * like(spectra.POVEY_WINDOW[1:], samples)
    angles = 2 * np.pi / FFT_SIZE * np.outer(np.arange(1, WINDOW), np.arange(FFT_SIZE // 2 + 1))
    real, imaginary = (emphasised @ like(wave(angles), samples) for wave in (np.cos, np.sin))
    bands = (real.square() + imaginary.square()) @ like(front_end.mel_filters, samples)
    return torch.cat([centred.square().sum(dim=1, keepdim=True), bands], dim=1).clamp(min=float(spectra.POWER_FLOOR))


def _voice_frames(samples: Tensor) -> Tensor:
    """As `features.pitch.voice_frames`."""
    samples = samples / samples.abs().max().clamp(min=1e-9)
    power = _powers(samples, FINE_FBANK)
    mean = power.mean(dim=0)
    power = power / (torch.cat([mean[:1], mean[1:] @ like(CHANNEL_SMOOTHING, mean)]) + BAND_FLOOR * mean[1:].mean())
    correlations = _correlations(samples, power.shape[0]) @ like(pitch.LAG_INTERPOLATION, mean)
    best = _best_path(correlations * like(pitch.PERIOD_WEIGHTS, mean))
    states = best.clamp(1, len(pitch.PERIOD_WEIGHTS) - 2)
    below, centre, above = correlations.gather(1, states + torch.arange(-1, 2)).split([1, 1, 1], dim=1)  # type: ignore[no-untyped-call]
    offset = ((above - below) / (2 * (2 * centre - below - above)).clamp(min=1e-6)).clamp(-1, 1)
    log_f0 = (states + offset) * math.log(2) / pitch.STATES_PER_OCTAVE + math.log(pitch.LOWEST_HERTZ) - TYPICAL_LOG_F0
    voicing, slope = centre.clamp(0, 1), log_f0 - torch.cat([log_f0[:1], log_f0[:-1]])
    mean_log_f0 = (log_f0 * voicing.square()).sum() / (voicing.square().sum() + 1e-3)
    return voice_columns(power, 4, log_f0, voicing, slope, mean_log_f0.expand_as(log_f0))


def _correlations(samples: Tensor, count: int) -> Tensor:
    padded = nn.functional.pad(samples, [len(pitch.LOW_PASS) // 2] * 2)
    spans = _frames(padded, samples.shape[0] // pitch.DECIMATION, pitch.DECIMATION, len(pitch.LOW_PASS))
    centred = (spans @ like(pitch.LOW_PASS[:, None], samples) - padded.mean()).view(1, 1, -1)
    response = like(pitch.DRIFT_RATE * (1 - pitch.DRIFT_RATE) ** np.arange(_DRIFT_TAPS), samples).flip(0)
    drift = nn.functional.conv1d(nn.functional.pad(centred, [_DRIFT_TAPS - 1, 0]), response.view(1, 1, -1))
    padded, lags = nn.functional.pad((centred - drift).view(-1), [pitch.LAGS] * 2), np.arange(pitch.LAGS)[:, None]
    earlier = pitch.LAGS - lags // 2 + np.arange(pitch.PITCH_WINDOW)
    spans = _frames(padded, count, pitch.PITCH_STEP, int((earlier + lags).max()) + 1)
    first, second = spans[:, torch.tensor(earlier)], spans[:, torch.tensor(earlier + lags)]
    ballast = padded.square().mean() * pitch.BALLAST * pitch.PITCH_WINDOW + 1e-20
    return (first * second).sum(dim=2) / ((first.square() + second.square()).sum(dim=2) / 2 + ballast)


def _best_path(gains: Tensor) -> Tensor:
    states = np.arange(len(pitch.PERIOD_WEIGHTS))
    costs = like(np.abs(states[:, None] - states) * pitch.OCTAVE_JUMP_COST / pitch.STATES_PER_OCTAVE, gains)
    inputs = gains, costs, torch.zeros(len(states))
    return torch.onnx.ops.symbolic("pyparaling::BestPath", inputs, dtype=torch.int64, shape=(gains.shape[0], 1))
