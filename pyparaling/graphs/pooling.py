"""`embed.pooling` and the block `utterance` in a graph. Each function returns shape (1, columns)."""

from pyparaling.graphs.builder import Value, join
from pyparaling.nnet.stored import Projection


def pooled(frames: Value, pool: str) -> Value:
    if pool == "mean":
        return frames.mean(0)
    if pool == "zero_ratio":
        return frames.op("Greater", 0.0).float().mean(0)
    shifted = frames - frames.slice(0, 0, 1)  # exactly zero for a constant unit
    centred = shifted - shifted.mean(0)
    deviation = centred.square().mean(0).op("Sqrt")
    if pool == "std":
        return deviation
    scaled = centred / deviation.op("Max", 1e-30)
    return (scaled.square() * {"skewness": scaled, "kurtosis": scaled.square()}[pool]).mean(0)


def utterance(sums: Value, width: int, projection: Projection | None) -> Value:
    """`sums` has a row for each window, as in `embed.robust`."""
    totals = sums.sum(0)
    means, squares = (totals.columns(1) / totals.columns(0, 1)).reshape(-1, 2 * width).split([width, width])
    statistics = join([means, (squares - means.square()).op("Relu").op("Sqrt")]).reshape(1, -1)
    if projection is None:
        return statistics
    scaled, nuisance = (statistics - projection.mean) * projection.factor, sums.graph.constant(projection.nuisance)
    return scaled - scaled.op("Gemm", nuisance, transB=1) @ nuisance
