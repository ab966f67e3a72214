"""A network together with its input features, in tensor operations, so that one ONNX file can hear a waveform."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import torch
from torch import Tensor, nn

from pyparaling.features import pitch, spectra
from pyparaling.features.pitch import BAND_FLOOR, CHANNEL_SMOOTHING, FINE_FBANK, TYPICAL_LOG_F0
from pyparaling.features.spectra import DELTA_CONTEXT, DELTA_FILTERS, FBANK, FFT_SIZE, STEP, WINDOW
from pyparaling.nnet.compact import Outputs
from pyparaling.nnet.export import Selected, traced
from pyparaling.nnet.front_end import like, voice_columns
from pyparaling.nnet.hybrid import hidden_outputs
from pyparaling.nnet.modules import module_of
from pyparaling.nnet.shapes import CONTEXT, FRAME_SAMPLES, STRIDE
from pyparaling.nnet.stored import Network

_DRIFT_TAPS = 300  # after these, the recursive filter's response is below float32's resolution
# compact-v1's Viterbi search for F0. A trace cannot hold a loop, so this is written in ONNX's own language.
_BEST_PATH = """
<domain: "pyparaling", opset_import: ["" : 17]>
BestPath (gains, costs, start) => (states) {
    totals, backpointers = Scan <num_scan_inputs = 1,
        body = forward (float[n] before, float[n] gain) => (float[n] after, int64[n] predecessors) {
            arrivals = Sub (before, costs)
            predecessors = ArgMax <axis = 1, keepdims = 0> (arrivals)
            best = ReduceMax <axes = [1], keepdims = 0> (arrivals)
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


def waveform_graph(network: Network, outputs: Sequence[str]) -> Any:
    """The ONNX graph from the samples of one window, which fill at least one frame, to the named outputs."""
    model = traced(Selected(_FromWaveform(network), outputs), {"samples": torch.rand(5000)}, outputs)
    model.functions.append(onnx.parser.parse_function(_BEST_PATH))
    return onnx.inliner.inline_local_functions(model).graph


class _FromWaveform(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.stored, self.module = network, module_of(network)

    def forward(self, samples: Tensor) -> Outputs:
        if self.stored.kind == "hybrid":
            features = (like(DELTA_FILTERS, samples) @ _around(_powers(samples, FBANK).log(), DELTA_CONTEXT)).flatten(1)
            mean, deviation = (like(self.stored.weights[name], samples) for name in ("mean", "deviation"))
            first = self.module.hidden[0](_around((features - mean) / deviation, CONTEXT).flatten(1))
            return hidden_outputs(self.module.hidden, first)
        inputs, step = (samples, FRAME_SAMPLES) if self.stored.kind == "robust" else (_voice_frames(samples), STRIDE)
        frames = (inputs.shape[0] + step - 1) // step
        padding = inputs.new_zeros(frames * step - inputs.shape[0], *inputs.shape[1:])
        outputs: Outputs = self.module(torch.cat([inputs, padding]), torch.zeros(frames, dtype=torch.int64))
        return outputs


def _frames(samples: Tensor, count: int, step: int, length: int) -> Tensor:
    return samples[torch.arange(count)[:, None] * step + torch.arange(length)]


def _around(frames: Tensor, context: int) -> Tensor:
    """From (frames, columns) to (frames, 2 * context + 1, columns). Edge frames are repeated."""
    rows = torch.arange(frames.shape[0])
    return frames[(rows[:, None] + torch.arange(-context, context + 1)).clamp(min=0).minimum(rows[-1])]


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
    best = _BestPath.apply(correlations * like(pitch.PERIOD_WEIGHTS, mean))  # type: ignore[no-untyped-call]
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


class _BestPath(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, gains: Tensor) -> Tensor:
        return gains.argmax(dim=1, keepdim=True)  # the trace takes only its shape

    @staticmethod
    def symbolic(graph: Any, gains: Any) -> Any:
        states = torch.arange(len(pitch.PERIOD_WEIGHTS))
        costs = (states[:, None] - states).abs() * pitch.OCTAVE_JUMP_COST / pitch.STATES_PER_OCTAVE
        constants = (graph.op("Constant", value_t=value) for value in (costs, torch.zeros(len(states))))
        path = graph.op("pyparaling::BestPath", gains, *constants)
        return path.setType(gains.type().with_dtype(torch.int64).with_sizes([None, 1]))
