"""Summarisers: their features and models, their training, and their stored files."""

import json
import shutil
from itertools import product

import numpy as np
import pytest
import soundfile
from sklearn.mixture import GaussianMixture
from summaries import scored, timed_rows, write_planted
from support import RATE, ROOT, read_json, read_rows, voice, write_table, write_wav

from pyparaling.io.stored import SHIPPED
from pyparaling.summarize.features import NAMES, prosody
from pyparaling.summarize.model import Chain, fit_mixtures, mixture_scores, states_of


@pytest.fixture(scope="module")
def planted(emodb, tmp_path_factory):
    return write_planted(emodb, tmp_path_factory.mktemp("planted"))


def test_features_of_a_known_signal():
    times = np.arange(2 * RATE) / RATE
    glide = (0.1 + 0.1 * times) * np.sin(2 * np.pi * (120 * times + 20 * times**2))  # 120 to 200 Hz
    rms = np.array([0.1, 0.3, 0.2, 0.1]) / np.sqrt(2)
    np.testing.assert_allclose(prosody(glide), [1, 120, 200, 160, 80, 40, 80 / np.sqrt(12), *rms, 2], rtol=0.06)
    half = dict(zip(NAMES, prosody(np.concatenate([voice(1, 150), np.zeros(RATE)])), strict=True))
    assert half["voiced_ratio"] == pytest.approx(0.5, abs=0.03)
    assert half["f0_mean"] == pytest.approx(150, abs=1)
    assert np.isnan(prosody(np.zeros(RATE))[1:7]).all()


@pytest.mark.parametrize("count", [1, 2, 6])
def test_the_chain_equals_brute_force(count):
    random = np.random.default_rng(count)
    chain = Chain.estimate([states_of(random.integers(2, size=size).astype(float), 3) for size in (1, 2, 9, 14)], 3)
    assert not chain.transitions[:2, 4:].any()
    assert not chain.transitions[2:, :2].any()
    scores, paths = random.normal(0, 1, (count, 6)), np.array(list(product(range(6), repeat=count)))
    chances = chain.initial[paths[:, 0]] * chain.transitions[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    chances *= np.exp(scores[np.arange(count), paths].sum(axis=1))
    np.testing.assert_array_equal(chain.best_path(scores), paths[chances.argmax()] % 2)
    np.testing.assert_allclose(chain.inclusion(scores), chances @ (paths % 2) / chances.sum(), atol=1e-6)


def test_mixtures_equal_scikit_learns():
    features, states = np.random.default_rng(0).normal(0, 1, (1000, 3)), np.arange(1000) % 2
    expected = GaussianMixture(12, reg_covar=12 / 500, random_state=0).fit(features[1::2]).score_samples(features)
    np.testing.assert_allclose(mixture_scores(fit_mixtures(features, states, 2), features)[:, 1], expected)


@pytest.mark.parametrize("options", [["--kind", "paper"], ["--kind", "hybrid", "--embeddings", "fbank"]])
@pytest.mark.slow
def test_a_planted_prosodic_rule_is_recovered_on_unseen_speakers(cli, planted, tmp_path, options):
    cli("summarize", "fit", "--bins", 1, *options, planted[0], tmp_path / "m")
    figures = {}
    for flag in ("--audio", "--no-audio"):
        cli("summarize", "run", "--budget", "model", flag, tmp_path / "m", planted[1], tmp_path / "run")
        figures[flag] = scored(cli, planted[1], tmp_path / "run")["systems"]["summary"]
    assert figures["--audio"]["f"]["score"] > 0.85
    assert figures["--no-audio"]["auc"]["score"] < 0.7
    write_wav(tmp_path / "odd.wav", np.concatenate([voice(1), np.zeros(RATE), voice(1)]))
    spans = [("one", 0, 1), ("odd", 0, 1), ("odd", 1.1, 1.9), ("odd", 0.5, 2.5), ("odd", 2, 2), ("odd", 2, 2.01)]
    rows = [{"document": name, "start": a, "end": b, "speaker": "", "file": "odd.wav"} for name, a, b in spans]
    cli("summarize", "run", "--budget", 1, tmp_path / "m", write_table(tmp_path / "odd.csv", rows), tmp_path / "odd")
    assert all(0 <= float(row["score"]) <= 1 for row in read_rows(tmp_path / "odd" / "sentences.csv"))
    assert soundfile.info(tmp_path / "odd" / "odd.summary.wav").duration == pytest.approx(
        2.5
    )  # an overlap is written once


@pytest.mark.slow
def test_the_shipped_model_on_amis_test_series(cli, real_data, tmp_path):
    table = tmp_path / "ami" / "test.csv"
    cli("summarize", "import-ami", "--text", real_data / "ami_annotations.tar.xz", table.parent)
    assert (
        read_rows(table.with_name("train.csv"))[2]["text"]
        == "Um well this is the kick-off meeting for our our project."
    )
    cli("summarize", "run", "--budget", "model", "default", table, tmp_path / "run")
    result = scored(cli, table, tmp_path / "run")
    assert result["documents"] == 20
    assert result["systems"]["every sentence"]["f"]["score"] == pytest.approx(0.297, abs=0.002)
    assert result["systems"]["summary"]["f"]["score"] >= 0.53
    assert result["systems"]["summary"]["auc"]["score"] >= 0.85
    cli("summarize", "run", "--budget", "20%", "default", table, tmp_path / "run")
    lead = scored(cli, table, tmp_path / "run")["lead"]
    assert all(lead[name]["score"] > 0 for name in ("time_recall", "rouge1", "rouge2"))


def test_a_damaged_or_mixed_summariser_gets_one_line(cli, refused, tmp_path):
    table, model = write_table(tmp_path / "t.csv", timed_rows(2, 30)), tmp_path / "m"
    for seed in (1, 2):
        training = write_table(tmp_path / "train.csv", timed_rows(2, 30, seed))
        cli("summarize", "fit", "--kind", "paper", "--bins", 1, training, tmp_path / f"m{seed}")

    def assert_refused(original, name, content):
        shutil.copytree(original, model, dirs_exist_ok=True)
        (model / name).write_bytes(content)
        assert str(model) in refused("summarize", "run", model, table, tmp_path / "run")

    released = [ROOT / "tests/fixtures/v1" / name for name in ("paper_summariser", "hybrid_summariser")]
    folders = [tmp_path / "m1", tmp_path / "m2", SHIPPED / "default", *released]
    for one, other in product(folders, repeat=2):
        if one != other:
            assert_refused(one, "summariser.npz", (other / "summariser.npz").read_bytes())
    for folder in (folders[0], folders[2]):
        arrays, record = (folder / "summariser.npz").read_bytes(), read_json(folder / "summariser.json")
        for damaged in (b"", arrays[: len(arrays) // 2], arrays[:200] + bytes(200) + arrays[400:]):
            assert_refused(folder, "summariser.npz", damaged)
        changes = [{"bins": 7}, {"kind": "other"}, {"threshold": "high"}, {"memory": None}]
        for designs in [None, {}, {"timing": {}}, *({"timing": record["designs"]["timing"] | c} for c in changes)]:
            assert_refused(folder, "summariser.json", json.dumps(record | {"designs": designs}).encode())
