"""The dual problem of a linear SVM or SVR, solved on a Gram matrix K by sequential minimal optimisation (SMO).

The coefficients b maximise targets·b - epsilon Σ|b| - bᵀKb / 2. They sum to zero, and each lies between its bounds.
Each step moves two of them, which are chosen as in libsvm (Fan, Chen and Lin 2005). Unlike libsvm, it starts each C
from the solution for the one before, and it runs without the interpreter's lock. The compiled functions use plain
loops, because operations on whole arrays would take numba several times as long to compile.
"""

import numpy as np

from pyparaling.runtime.arrays import Floats, Ints, compiled

_TOLERANCE, _FLAT = np.float32(1e-3), np.float32(1e-12)  # as in libsvm
_STEPS_PER_ROW, _FEWEST_ROWS = 25, 2000  # only a large C on classes that overlap needs more, and fits poorly anyway
_AT_BOUND = 1e30
_LOWEST_RANK, _POSITION = -(2**63) + 1, 2**32 - 1


def solve_pairs(gram: Floats, classes: Ints, pairs: Ints, c_values: Floats) -> Floats:
    """Values of C × pairs × clips of coefficients, with balanced class weights."""
    sizes = np.bincount(classes)
    costs = len(classes) / np.count_nonzero(sizes) / sizes[classes]
    signs = (classes == pairs[:, :1]) * 1.0 - (classes == pairs[:, 1:])
    return _solve(gram, signs, np.minimum(signs * costs, 0), np.maximum(signs * costs, 0), 0.0, c_values)


def solve_regression(gram: Floats, targets: Floats, epsilon: float, c_values: Floats) -> Floats:
    """Values of C × 1 × clips of coefficients."""
    ones = np.ones((1, len(targets)))
    return _solve(gram, targets * ones, -ones, ones, epsilon, c_values)


@compiled
def _solve(gram: Floats, targets: Floats, low: Floats, high: Floats, epsilon: float, c_values: Floats) -> Floats:
    """`targets` and the bounds for a C of one are problems × clips. A clip whose bounds are equal takes no part."""
    paths = np.zeros((len(c_values), len(targets), len(gram)), np.float32)
    for problem in range(len(targets)):
        rows, size = np.zeros(len(gram), np.uintp), 0
        for i in range(len(gram)):
            rows[size] = i
            size += int(low[problem, i] < high[problem, i])
        own = gram if size == len(gram) else np.zeros((size, size), np.float32)
        wanted, lowest, highest, found = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
        for i in range(size):
            wanted[i], lowest[i], highest[i] = targets[problem, rows[i]], low[problem, rows[i]], high[problem, rows[i]]
            found[i] = c_values[0] * (lowest[i] + highest[i])  # with a small C, nearly all end at their bounds
            for j in range(size if size < len(gram) else 0):
                own[i, j] = gram[rows[i], rows[j]]
        is_bounded = True  # once no coefficient is at its bound, a larger C changes nothing
        for step in range(len(c_values)):
            if is_bounded:
                growth = c_values[step] / c_values[max(step - 1, 0)]
                slopes = _rescale(own, wanted, found, epsilon, growth)
                is_bounded = _optimise(own, slopes, found, lowest, highest, c_values[step], epsilon)
            for i in range(size):
                paths[step, problem, rows[i]] = found[i]
    return paths


@compiled
def _rescale(gram: Floats, targets: Floats, found: Floats, epsilon: float, most: float) -> Floats:
    """Multiply `found` by the best factor up to `most`. Return the slopes, which are the targets less the outputs."""
    slopes, gain, curvature = np.zeros(len(found), np.float32), 0.0, 0.0
    for i in range(len(found)):
        output = 0.0
        for j in range(len(found)):
            output += gram[i, j] * found[j]
        slopes[i] = output
        gain += targets[i] * found[i] - epsilon * abs(found[i])
        curvature += found[i] * output
    factor = min(max(gain, 0.0) / max(curvature, 1e-300), most)
    for i in range(len(found)):
        found[i] *= factor
        slopes[i] = targets[i] - factor * slopes[i]
    return slopes


@compiled
def _optimise(gram: Floats, slopes: Floats, found: Floats, low: Floats, high: Floats, c: float, epsilon: float) -> bool:
    """Change `found` in place, and say whether a coefficient ends at the bound that C sets."""
    size, zero = len(found), np.float32(0)
    # `up` and `down` are what raising or lowering a coefficient adds to its slope, so the long loops have no branches.
    diagonal, up, down = np.zeros(size, np.float32), np.zeros(size, np.float32), np.zeros(size, np.float32)
    for k in range(size):
        diagonal[k] = gram[k, k]
        up[k], down[k] = _offsets(found[k], c * low[k], c * high[k], epsilon)
    i, j, shift = np.uintp(0), np.uintp(0), zero
    for _ in range(_STEPS_PER_ROW * max(size, _FEWEST_ROWS)):
        steepest = _LOWEST_RANK
        for k in range(size):
            slopes[k] -= shift * (gram[i, k] - gram[j, k])
            steepest = max(steepest, _rank(slopes[k] + up[k], k))
        i = np.uintp(steepest & _POSITION)
        best, own, partner, violations = slopes[i] + up[i], diagonal[i], _LOWEST_RANK, 0
        for k in range(size):
            lead = max(best - slopes[k] - down[k], zero)
            violations += int(lead >= _TOLERANCE)
            partner = max(partner, _rank(lead * lead / max(own + diagonal[k] - gram[i, k] - gram[i, k], _FLAT), k))
        if not violations:
            break
        j = np.uintp(partner & _POSITION)
        # A step ends at a bound, and also at zero, where the slope of epsilon's term changes.
        room = min((0.0 if found[i] < 0 else c * high[i]) - found[i], found[j] - (0.0 if found[j] > 0 else c * low[j]))
        change = min((best - slopes[j] - down[j]) / max(own + diagonal[j] - gram[i, j] - gram[i, j], _FLAT), room)
        found[i], found[j], shift = found[i] + change, found[j] - change, np.float32(change)
        up[i], down[i] = _offsets(found[i], c * low[i], c * high[i], epsilon)
        up[j], down[j] = _offsets(found[j], c * low[j], c * high[j], epsilon)
    is_bounded = False
    for k in range(size):
        is_bounded |= abs(found[k]) > 0.999 * c * max(high[k], -low[k])
    return is_bounded


@compiled
def _offsets(value: float, low: float, high: float, epsilon: float) -> tuple[float, float]:
    rounding = 1e-12 * (high - low)
    up = -_AT_BOUND if value >= high - rounding else epsilon if value < 0 else -epsilon
    return up, _AT_BOUND if value <= low + rounding else -epsilon if value > 0 else epsilon


@compiled
def _rank(value: np.float32, position: int) -> int:
    """An integer that sorts as `value` does, with `position` in its low bits. A search for the largest vectorises."""
    bits = np.int64(np.float32(value).view(np.int32))
    return int((bits ^ ((bits >> 63) & 0x7FFFFFFF)) << 32 | position)  # the bits of negative floats sort in reverse
