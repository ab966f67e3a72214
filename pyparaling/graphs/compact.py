"""`nnet.compact` and `nnet.robust` in a graph. Each yields its named outputs, and adds only what is asked for."""

from collections.abc import Iterator

from pyparaling.graphs.builder import Value, join
from pyparaling.graphs.dense import DenseLayers, affine
from pyparaling.graphs.front_end import front_end
from pyparaling.graphs.windows import Windows
from pyparaling.nnet.shapes import ACTIVITY_FLOOR, CONTEXT_GAIN, STACKED_STEPS, STRIDE, CompactShape

Outputs = Iterator[tuple[str, Value]]


def compact(features: Value, ids: Value, dense: DenseLayers, shape: CompactShape) -> Outputs:
    """`features` has STRIDE rows for each of `ids`."""
    windows = Windows(ids)
    # These weights were not rounded in training, and the first two layers suffer most from int8.
    residual, shares = _residual(features, windows.finer(STRIDE), DenseLayers(dense.weights)), windows.shares()
    for index in range(shape.layers):
        units = _units(residual, windows, dense, shape, index)
        yield f"layer{index + 1}", units
        residual = residual + _update(units, shares @ units, windows, dense, index)


def robust(samples: Value, ids: Value, dense: DenseLayers, shape: CompactShape) -> Outputs:
    """`samples` has FRAME_SAMPLES for each of `ids`. The output `sums` is described in `embed.robust`."""
    windows = Windows(ids)
    steps = windows.finer(STRIDE)
    features, weights = front_end(samples, steps)
    residual, sums = _residual(features, steps, dense), []
    shares = windows.shares(weights.reshape(-1, STRIDE).mean(1))
    for index in range(shape.layers):
        units, number = _units(residual, windows, dense, shape, index), index + 1
        yield f"layer{number}", units
        context = shares @ units
        if number == shape.activity_layer:
            logits = affine(units, dense.weights["activity.weight"], dense.weights["activity.bias"])
            weights = logits.op("Sigmoid") + ACTIVITY_FLOOR
            shares = windows.shares(weights)
        if number in shape.upper_layers:
            sums += [shares @ units, shares @ units.square()]
        if number == shape.upper_layers[-1]:
            totals = windows.totals(weights)
            yield "sums", join([totals, join(sums) * totals])
        residual = residual + _update(units, context, windows, dense, index)


def _residual(features: Value, steps: Windows, dense: DenseLayers) -> Value:
    return dense("gather", dense("spread", steps.neighbours(features, STACKED_STEPS, STRIDE)).op("Relu"))


def _units(residual: Value, windows: Windows, dense: DenseLayers, shape: CompactShape, index: int) -> Value:
    name, shift, quarter = f"hidden.{index}", shape.shifts[index], shape.residual_width // 4
    normed = residual.op("LayerNormalization", dense.weights[f"{name}.norm.weight"], dense.weights[f"{name}.norm.bias"])
    earlier, current, later = normed.split([quarter, shape.residual_width - 2 * quarter, quarter])
    shifted = join([windows.neighbours(earlier, [-shift]), current, windows.neighbours(later, [shift])])
    gates, values = dense.in_parts(f"{name}.up", shifted, 2)
    return gates.op("Relu") * values


def _update(units: Value, means: Value, windows: Windows, dense: DenseLayers, index: int) -> Value:
    weight, bias = (dense.weights[f"hidden.{index}.context.{part}"] for part in ("weight", "bias"))
    return dense(f"hidden.{index}.down", units) + (CONTEXT_GAIN * affine(means, weight, bias))[windows.ids]
