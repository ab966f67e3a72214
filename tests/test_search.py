"""Viterbi and forward-backward against brute force."""

from itertools import product

import numpy as np
import pytest
from scipy.special import softmax
from support import random_graph

from pyparaling.hmm.search import state_posteriors, viterbi


def every_path(graph, scores):
    states = len(graph.column)
    steps = np.full((states, states), -np.inf)
    steps[graph.arc_source, graph.arc_target] = graph.arc_weight
    paths = np.array(list(product(range(states), repeat=len(scores))))
    emitted = scores[np.arange(len(scores)), graph.column[paths]].sum(axis=1)
    moved = steps[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, graph.initial[paths[:, 0]] + emitted + moved + graph.final[paths[:, -1]]


@pytest.mark.parametrize("seed", range(4))
def test_viterbi_and_posteriors_equal_brute_force(seed):
    random, solved = np.random.default_rng(seed), 0
    for _ in range(50):
        graph = random_graph(random, random.integers(1, 5), 3)
        scores = random.normal(0, 2, (random.integers(1, 7), 3)).astype(np.float32)
        paths, totals = every_path(graph, scores)
        (found,) = viterbi([graph], [scores])
        if totals.max() == -np.inf:
            assert found is None
            continue
        solved += 1
        assert totals[(paths == found).all(axis=1)][0] == pytest.approx(totals.max(), abs=1e-4)
        expected = np.tensordot(softmax(totals), np.eye(len(graph.column))[paths], 1)
        np.testing.assert_allclose(state_posteriors(graph, scores), expected, atol=1e-5)
    assert solved > 20
