"""The solvers, against libsvm, liblinear and scipy. All vectors here are synthetic."""

import numpy as np
import pytest
import scipy.optimize
from sklearn.svm import SVC, SVR, LinearSVC
from support import fit_head

from pyparaling.scoring.head import C_VALUES, LinearSvm
from pyparaling.scoring.selection import fit_sigmoids


@pytest.mark.parametrize("c", [1e-5, 0.01, 1])
@pytest.mark.parametrize("shift", [0.3, 5])
def test_correlated_columns_get_liblinears_solution(c, shift):
    random = np.random.default_rng(0)
    targets = (random.random(400) < 0.3).astype(float)
    factors = random.normal(shift * targets[:, None], 1, (400, 3))
    vectors = (factors @ random.normal(size=(3, 12)) + random.normal(0, 0.1, (400, 12))).astype(np.float32)
    (weights,), (intercepts,) = fit_head(LinearSvm(2, "squared_hinge"), {"all": vectors}, targets, [c])
    theirs = LinearSVC(C=c, dual=False, tol=1e-9, class_weight="balanced", intercept_scaling=10)
    theirs.fit(vectors, targets == 0)
    np.testing.assert_allclose(weights, theirs.coef_, rtol=0.01, atol=1e-3)
    midpoint = (vectors[targets == 0].mean(axis=0) + vectors[targets == 1].mean(axis=0)) / 2
    np.testing.assert_allclose(intercepts, -theirs.coef_ @ midpoint, rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("seed", range(24))
def test_every_c_and_choice_of_blocks_gets_libsvms_solution(seed):
    random, classes = np.random.default_rng(seed), [0, 2, 3, 5][seed % 4]
    clips, width = random.choice([12, 60, 150]), random.choice([1, 5, 300])
    labels = np.r_[np.arange(5), random.geometric(0.4, clips)] % (classes or 5)
    vectors = random.normal(size=(len(labels), 2 * width)) + random.normal(0, 0.5, (5, 2 * width))[labels]
    vectors[-1] = vectors[0]  # a duplicate, which may have another label
    blocks = dict(zip("ab", np.split(np.float32(vectors), 2, axis=1), strict=True))
    targets = labels if classes else (labels - labels.mean()) / labels.std() + random.normal(0, 0.3, len(labels))
    requests = {("a",): C_VALUES, ("b",): [0.01], ("a", "b"): C_VALUES}
    solutions = LinearSvm(classes).fit(blocks, targets, requests)
    for (names, c_values), outputs in zip(requests.items(), solutions.outputs(blocks), strict=True):
        joined = np.hstack([blocks[name] for name in names])
        for c, own, intercepts in zip(c_values, outputs.swapaxes(0, 1), solutions.intercepts[names], strict=True):
            oracle = (SVC(class_weight="balanced") if classes else SVR()).set_params(C=c, kernel="linear")
            usual, exact = (joined @ oracle.set_params(tol=tol).fit(joined, targets).coef_.T for tol in (1e-3, 1e-6))
            # Both solvers stop at a tolerance of 1e-3, which leaves libsvm this far from the exact solution too.
            error = np.abs(usual - exact).max()
            np.testing.assert_allclose(own - intercepts, exact * (-1 if classes == 2 else 1), atol=0.02 + error)


@pytest.mark.parametrize("effect", [-1, 0, 0.5, 20])
def test_the_sigmoid_has_scipys_minimum(effect):
    random = np.random.default_rng(0)
    is_first = np.arange(40) < 10
    outputs = effect * is_first + random.normal(0.3, 1, 40)
    wanted, weights = np.where(is_first, 11 / 12, 1 / 12), np.where(is_first, 10 / 10, 10 / 30)

    def loss(parameters):
        logits = parameters[0] * outputs + parameters[1]
        return weights @ (np.logaddexp(0, logits) - wanted * logits) + parameters[1] ** 2 / 4

    expected = scipy.optimize.minimize(loss, [1, 0], bounds=[(0.01 / outputs.std(), None), (None, None)], tol=1e-12).x
    np.testing.assert_allclose(fit_sigmoids(outputs[:, None], 1.0 - is_first, np.arange(40), 2), [expected], atol=1e-4)
