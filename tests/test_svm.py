"""The primal solver for few columns, against liblinear. All vectors here are synthetic."""

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from pyparaling.scoring.head import BlockMatrix, LinearSvm


@pytest.mark.parametrize("c", [1e-5, 0.01, 1])
@pytest.mark.parametrize("shift", [0.3, 5])
def test_correlated_columns_get_liblinears_solution(c, shift):
    random = np.random.default_rng(0)
    targets = (random.random(400) < 0.3).astype(float)
    factors = random.normal(shift * targets[:, None], 1, (400, 3))
    vectors = (factors @ random.normal(size=(3, 12)) + random.normal(0, 0.1, (400, 12))).astype(np.float32)
    (weights,), (intercepts,) = LinearSvm(2, "squared_hinge").fit_path(BlockMatrix({"all": vectors}), targets, [c])
    theirs = LinearSVC(C=c, dual=False, tol=1e-9, class_weight="balanced", intercept_scaling=10)
    theirs.fit(vectors, targets == 0)
    np.testing.assert_allclose(weights, theirs.coef_, rtol=0.01, atol=1e-3)
    midpoint = (vectors[targets == 0].mean(axis=0) + vectors[targets == 1].mean(axis=0)) / 2
    np.testing.assert_allclose(intercepts, -theirs.coef_ @ midpoint, rtol=0.01, atol=1e-3)
