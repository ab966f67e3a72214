"""What a release stored opens in every later one."""

import json
import shutil

import kaldiio
import numpy as np
import pytest
from stored_formats import behaviour, write_inputs
from support import RATE, ROOT, distance, read_json, read_rows, voice

from pyparaling import load_model, read_ark
from pyparaling.data.loading import load_data
from pyparaling.io.stored import SHIPPED
from pyparaling.nnet.stored import open_network, shipped_names

RELEASES = sorted((ROOT / "tests" / "fixtures").glob("v*"))
# The weights and front end behind a released name never change.
FINGERPRINTS = {
    "compact-v3": "293f29c14f615791",
    "compact-v2": "04595f3e26febeff",
    "compact-v1": "f32cf7f7f1f7c7d1",
    "hybrid-v1": "18075149ab0a4c2d",
    "xvector-v1": "ff43da9c50f0e547",
}


@pytest.mark.parametrize("stored", RELEASES, ids=lambda path: path.name)
def test_stored_things_still_compute_the_same(cli, stored, tmp_path):
    write_inputs(tmp_path)
    found = behaviour(stored, tmp_path)
    for name, expected in np.load(stored / "expected.npz").items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-2, atol=2e-3, err_msg=name)
    assert [clip.key for clip in load_data(stored / "manifests")] == list(read_ark(stored / "vectors"))
    table = tmp_path / "t.csv"
    heard, read = (
        cli("predict", *how, stored / "classifier", table).out for how in ([], ["--vectors", stored / "vectors"])
    )
    assert [row["label"] for row in read_rows(heard)] == [row["label"] for row in read_rows(read)]
    cli("train", "hybrid", "--layers", 2, "--width", 4, table, stored / "aligner", tmp_path / "again")
    frames = np.bincount(np.concatenate(list(dict(kaldiio.load_ark(str(stored / "aligner/ali.ark"))).values())))
    hybrid = open_network(tmp_path / "again")
    np.testing.assert_allclose(np.exp(hybrid.weights()["log_priors"]), frames / frames.sum(), atol=0.03)
    cli("train", "compact", "--layers", 2, "--width", 8, stored / "lessons", tmp_path / "compact")
    training = read_json(tmp_path / "compact/model.json")["training"]
    assert training["lessons"] == [read_json(stored / "lessons/lessons.json")]
    assert 3600 * training["hours"] == pytest.approx(np.load(stored / "lessons/samples.npy").size / RATE, rel=0.01)
    assert "12 sentences" in cli("summarize", "score", tmp_path / "s.csv", stored / "summary").out


def test_a_version_2_classifier_still_predicts_the_same(cli, tmp_path):
    """It is `fit --no-controls --positive high` with the first fixture's hybrid, and what `predict` then printed."""
    stored = ROOT / "tests" / "fixtures" / "classifier_v2"
    assert read_json(stored / "classifier.json")["format_version"] == 2
    write_inputs(tmp_path)
    found = read_rows(cli("predict", "--precision", "float32", stored, tmp_path / "t.csv").out)
    for row, expected in zip(found, read_rows(stored / "expected.csv"), strict=True):
        assert row["label"] == expected["label"]
        assert float(row["p_high"]) == pytest.approx(float(expected["p_high"]), abs=0.005)


def test_a_robust_network_and_its_version_2_distillation_data_still_open(cli, tmp_path):
    """They are `teach --teacher v1/hybrid --layer 1,2`, and `train compact --layers 2 --width 8` on that."""
    stored = ROOT / "tests" / "fixtures" / "robust"
    assert read_json(stored / "lessons" / "lessons.json")["format_version"] == 2
    vector = load_model(stored / "network", precision="float32").embed(voice(), RATE)
    assert distance(vector, np.load(stored / "expected.npy")) < 0.01
    start = ["--layers", 2, "--width", 8, "--learning-rate", 1e-9, "--init", stored / "network"]
    cli("train", "compact", *start, stored / "lessons", tmp_path)
    before, after = (
        load_model(own, precision="float32").frames(voice(), RATE) for own in (stored / "network", tmp_path)
    )
    assert distance(after, before) < 0.01
    seconds = np.load(stored / "lessons/lengths.npy")[:, 0].sum() / RATE
    assert 3600 * read_json(tmp_path / "model.json")["training"]["hours"] == pytest.approx(seconds)


def test_a_newer_or_damaged_model_is_refused(refused, tones, tmp_path):
    model = shutil.copytree(RELEASES[0] / "hybrid", tmp_path / "m")
    (model / "model.safetensors").write_bytes(b"\0" * 9)
    assert "damaged" in refused("embed", "--model", model, tones, tmp_path / "out")
    (model / "model.json").write_text(json.dumps(read_json(model / "model.json") | {"format_version": 999}))
    assert "newer" in refused("embed", "--model", model, tones, tmp_path / "out")


def test_shipped_models_are_unchanged_small_and_described():
    assert {name: open_network(name).fingerprint() for name in shipped_names()} == FINGERPRINTS
    assert sum(path.stat().st_size for path in SHIPPED.glob("*/*")) < 80e6
    assert all((folder / "README.md").is_file() for folder in SHIPPED.iterdir())
