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
    diagonal, merits = np.zeros(size, np.float32), np.zeros(size, np.float32)
    # What raising or lowering a coefficient adds to its slope. With these, the loops over all clips have no branches.
    up, down = np.zeros(size, np.float32), np.zeros(size, np.float32)
    for k in range(size):
        diagonal[k] = gram[k, k]
        up[k], down[k] = _offsets(found[k], c * low[k], c * high[k], epsilon)
    for _ in range(_STEPS_PER_ROW * max(size, _FEWEST_ROWS)):
        for k in range(size):
            merits[k] = slopes[k] + up[k]
        i = _argmax(merits)
        best, violations = merits[i], 0
        for k in range(size):
            lead = max(best - slopes[k] - down[k], zero)
            violations += int(lead >= _TOLERANCE)
            merits[k] = lead * lead / max(diagonal[i] + diagonal[k] - gram[i, k] - gram[i, k], _FLAT)
        if not violations:
            break
        j = _argmax(merits)
        # A step ends at a bound, and also at zero, where the slope of epsilon's term changes.
        room = min((0.0 if found[i] < 0 else c * high[i]) - found[i], found[j] - (0.0 if found[j] > 0 else c * low[j]))
        change = min(
            (best - slopes[j] - down[j]) / max(diagonal[i] + diagonal[j] - gram[i, j] - gram[i, j], _FLAT), room
        )
        found[i] += change
        found[j] -= change
        up[i], down[i] = _offsets(found[i], c * low[i], c * high[i], epsilon)
        up[j], down[j] = _offsets(found[j], c * low[j], c * high[j], epsilon)
        for k in range(size):
            slopes[k] -= np.float32(change) * (gram[i, k] - gram[j, k])
    share = 0.0
    for k in range(size):
        share = max(share, abs(found[k]) / (c * max(high[k], -low[k])))
    return share > 0.999


@compiled
def _offsets(value: float, low: float, high: float, epsilon: float) -> tuple[float, float]:
    rounding = 1e-12 * (high - low)
    up = -_AT_BOUND if value >= high - rounding else epsilon if value < 0 else -epsilon
    return up, _AT_BOUND if value <= low + rounding else -epsilon if value > 0 else epsilon


@compiled
def _argmax(values: Floats) -> int:
    """Far quicker than NumPy's in numba, because comparisons of the floats' bits as integers vectorise."""
    bits, largest = values.view(np.int32), np.int64(-(2**63))
    for k in range(len(bits)):
        ordered = np.int64(bits[k] ^ ((bits[k] >> 31) & 0x7FFFFFFF))  # negative floats sort in reverse
        largest = max(largest, (ordered << 32) | k)
    return int(largest & 0xFFFFFFFF)
