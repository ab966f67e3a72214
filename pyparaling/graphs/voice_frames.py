"""`features.voice_frames` and `features.pitch` in a graph. The Viterbi search is two scans."""

import numpy as np

from pyparaling.features import pitch
from pyparaling.features.pitch import BAND_FLOOR, CHANNEL_SMOOTHING, FINE_FBANK, TYPICAL_LOG_F0
from pyparaling.graphs.builder import FLOAT, INT64, Value, join
from pyparaling.graphs.spectra import filter_bank_powers, frame_count, frames_of

_DRIFT_TAPS = 300  # after these, the recursive filter's response is below float32's resolution


def voice_frames(samples: Value) -> Value:
    samples = samples / samples.op("Abs").max(0).op("Max", 1e-9)
    power = filter_bank_powers(samples, FINE_FBANK)
    energy, bands = power.mean(0).split([1, FINE_FBANK.filters])
    power = power / (join([energy, bands @ CHANNEL_SMOOTHING]) + BAND_FLOOR * bands.mean(1))
    log_f0, voicing = _track_pitch(samples)
    log_f0, weight = log_f0 - TYPICAL_LOG_F0, voicing.square()
    mean_log_f0 = (log_f0 * weight).sum(0) / (weight.sum(0) + 1e-3)
    slope = log_f0 - join([log_f0.slice(0, 0, 1), log_f0.slice(0, 0, -1)], 0)
    columns = [
        ((power + BAND_FLOOR).op("Log") + 4.0) / 3.0,
        1.5 * power.columns(0, 1).op("Sqrt") - 1.0,
        3.0 * voicing - 1.5,
        4.0 * weight * log_f0,
        8.0 * weight * (log_f0 - mean_log_f0),
        60.0 * weight * slope.op("Clip", -0.1, 0.1),
        (3.0 * mean_log_f0).op("Expand", weight.op("Shape")),
    ]
    return join(columns)


def _track_pitch(samples: Value) -> tuple[Value, Value]:
    """The logarithm of F0 and the voicing, each with shape (frames, 1)."""
    correlations = _correlations(_decimated(samples).op("Pad", [pitch.LAGS] * 2), frame_count(samples))
    correlations = correlations @ pitch.LAG_INTERPOLATION
    states = _best_path(correlations * pitch.PERIOD_WEIGHTS).op("Clip", 1, len(pitch.PERIOD_WEIGHTS) - 2)
    below, centre, above = correlations.op("GatherElements", states + np.arange(-1, 2), axis=1).split([1, 1, 1])
    offset = ((above - below) / (2.0 * (2.0 * centre - below - above)).op("Max", 1e-6)).op("Clip", -1.0, 1.0)
    log_f0 = (states.float() + offset) * float(np.log(2) / pitch.STATES_PER_OCTAVE) + float(np.log(pitch.LOWEST_HERTZ))
    return log_f0, centre.op("Clip", 0.0, 1.0)


def _decimated(samples: Value) -> Value:
    padded = samples.op("Pad", [len(pitch.LOW_PASS) // 2] * 2)
    totals = frames_of(padded, samples.length() / pitch.DECIMATION, pitch.DECIMATION, len(pitch.LOW_PASS))
    centred = (totals @ pitch.LOW_PASS[:, None]).reshape(1, 1, -1) - padded.mean(0)
    response = pitch.DRIFT_RATE * (1 - pitch.DRIFT_RATE) ** np.arange(_DRIFT_TAPS)[::-1]
    return (centred - centred.op("Conv", response.reshape(1, 1, -1), pads=[_DRIFT_TAPS - 1, 0])).reshape(-1)


def _correlations(padded: Value, count: Value) -> Value:
    lags = np.arange(pitch.LAGS)[:, None]
    earlier = pitch.LAGS - lags // 2 + np.arange(pitch.PITCH_WINDOW)
    spans = frames_of(padded, count, pitch.PITCH_STEP, int((earlier + lags).max()) + 1)
    first, second = (spans.op("Gather", indices, axis=1) for indices in (earlier, earlier + lags))
    ballast = padded.square().mean(0) * (pitch.BALLAST * pitch.PITCH_WINDOW) + 1e-20
    return ((first * second).sum(2) / ((first.square() + second.square()).sum(2) * 0.5 + ballast)).op("Flatten")


def _best_path(gains: Value) -> Value:
    """From (frames, states) to the best state of each frame, with shape (frames, 1)."""
    graph, states = gains.graph, np.arange(len(pitch.PERIOD_WEIGHTS))
    costs = np.abs(states[:, None] - states) * (pitch.OCTAVE_JUMP_COST / pitch.STATES_PER_OCTAVE)

    def forward(totals: Value, gain: Value) -> list[Value]:
        arrivals = totals - costs
        best = arrivals.max(1).reshape(-1) + gain
        return [best - best.max(0), arrivals.op("ArgMax", axis=1, keepdims=0)]

    def backward(state: Value, backpointers: Value) -> list[Value]:
        return [backpointers[state], state]

    body = graph.subgraph(forward, [FLOAT, FLOAT], [FLOAT, INT64])
    totals, backpointers = graph.ops("Scan", 2, np.zeros(len(states)), gains, body=body, num_scan_inputs=1)
    body = graph.subgraph(backward, [INT64, INT64], [INT64, INT64])
    reverse = {"scan_input_directions": [1], "scan_output_directions": [1]}
    return graph.ops("Scan", 2, totals.op("ArgMax"), backpointers, body=body, num_scan_inputs=1, **reverse)[1]
