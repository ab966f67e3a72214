"""The k2 back end. .ci/k2 runs these in an environment of their own."""

import numpy as np
import pytest
from support import random_graph, read_json, write_table

pytestmark = [pytest.mark.slow, pytest.mark.k2]


def test_k2_finds_the_paths_of_the_default_back_end():
    from pyparaling.hmm.k2_search import K2Search
    from pyparaling.hmm.search import viterbi

    random = np.random.default_rng(0)
    graphs = [random_graph(random, states, states) for states in random.integers(1, 9, 200)]
    scores = [random.normal(0, 3, (random.integers(1, 60), len(graph.column))).astype(np.float32) for graph in graphs]
    for graph in graphs:
        graph.column[:] = np.arange(len(graph.column))  # states that share a column may tie
    expected = viterbi(graphs, scores)
    assert 0 < sum(path is None for path in expected) < 100
    np.testing.assert_equal(K2Search("cpu")(graphs, scores, np.inf), expected)
    alone = [K2Search("cpu")([graph], [matrix], np.inf)[0] for graph, matrix in zip(graphs, scores, strict=True)]
    np.testing.assert_equal(alone, expected)


def test_k2_aligns_and_decodes_real_speech_alike(cli, emodb, tmp_path):
    from pyparaling.corpora.emodb import read_emodb
    from pyparaling.settings.common import DataOptions

    clips = read_emodb(emodb[0].parent, DataOptions())[:58]
    rows = [{"file": clip.audio.source, "speaker": clip.speaker, "text": clip.text} for clip in clips]
    table, lexicon = write_table(tmp_path / "t.csv", rows), tmp_path / "lexicon.txt"
    words = {word for clip in clips for word in clip.text.split()}
    lexicon.write_text("".join(f"{word} {' '.join(word)}\n" for word in words), "utf-8")
    cli("align", "--lexicon", lexicon, "--states", 120, "--held-out", "08", table, tmp_path / "gmm")
    for backend in ("numba", "k2"):
        cli("align", "--backend", backend, "--model", tmp_path / "gmm", table, tmp_path / backend)
        cli("decode", "--backend", backend, tmp_path / "gmm", table, tmp_path / "gmm", tmp_path / backend)
    ours, theirs = (set((tmp_path / name / "phones.ctm").read_text("utf-8").splitlines()) for name in ("numba", "k2"))
    assert len(ours & theirs) > 0.995 * len(ours)  # k2 sums in float32, so near ties may fall otherwise
    rates = [read_json(tmp_path / name / "decoding.json")["phone_error_rate"] for name in ("numba", "k2")]
    assert rates[0] == pytest.approx(rates[1], abs=1.5)
