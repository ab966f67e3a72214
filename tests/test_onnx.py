"""Exported ONNX files, against the product's own predictions."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from support import RATE, ROOT, distance, voice, write_scored, write_table, write_tones
from support import blobs as synthetic_vectors

from pyparaling import load_classifier, load_model
from pyparaling.audio.loader import read_samples
from pyparaling.audio.types import Audio
from pyparaling.classifier.export import coupled
from pyparaling.scoring.model import class_pairs, posteriors

SHIPPED = ["compact-v2", "compact-v1", "hybrid-v1"]
QUICK = ["--no-controls", "--no-augment", "--no-audit"]


def run(session, samples):
    return session.run(None, {"samples": np.float32(samples)[None]})[0][0]


def metadata(session):
    return {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}


@pytest.mark.parametrize("model", SHIPPED)
def test_posteriors_equal_those_of_predict_on_speech_of_any_length(cli, emodb, tmp_path, model):
    chosen = [path for path in emodb if path.name[5] in "WTN" and path.name[:2] in ("03", "08")][::3]
    rows = [{"file": path, "speaker": path.name[:2], "label": f"é{path.name[5]}"} for path in chosen]
    cli("fit", *QUICK, "--model", model, write_table(tmp_path / "t.csv", rows), tmp_path / "c")
    cli("export", tmp_path / "c", tmp_path / "c.onnx")
    onnx.checker.check_model(tmp_path / "c.onnx")
    assert str(ROOT).encode() not in (tmp_path / "c.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "c.onnx")
    classifier = load_classifier(tmp_path / "c", precision="float32", vad=False)
    assert metadata(session)["classes"] == classifier.classes_.tolist()
    assert [output.name for output in session.get_outputs()] == ["posteriors", "speech"]
    speech = np.concatenate([read_samples(Audio(str(path))) for path in emodb[200:215]])
    # At 12 s and at 20 s, one more sample makes one more window.
    clips = [speech[5000:][:length] for length in (1, 1600, 30001, 12 * RATE, 12 * RATE + 1, 20 * RATE + 1)]
    clips += [np.zeros(RATE, np.float32), np.pad(speech[:RATE], RATE)]
    with pytest.warns(UserWarning):
        expected = classifier.predict_proba(clips, RATE)
    np.testing.assert_allclose([run(session, clip) for clip in clips], expected, atol=0.005)


@pytest.mark.parametrize("model", [ROOT / "tests/fixtures/v1/hybrid", ROOT / "tests/fixtures/v1/compact", "compact-v2"])
def test_an_extractor_exports_with_any_pooling(cli, emodb, tmp_path, model):
    cli("export", "--layers", 1, "--pool", "all", model, tmp_path / "m.onnx")
    session, samples = onnxruntime.InferenceSession(tmp_path / "m.onnx"), read_samples(Audio(str(emodb[7])))
    expected = load_model(model, precision="float32").embed(samples, RATE, layers=[1], pool="all")
    assert session.get_outputs()[0].name == "embedding"
    assert distance(run(session, samples), expected) < 0.005


def test_a_regressor_gives_its_value(cli, tmp_path):
    rows = [row | {"label": 110 if row["label"] == "low" else 260} for row in write_tones(tmp_path)]
    model = ROOT / "tests/fixtures/v1/compact"
    cli("fit", *QUICK, "--regression", "--model", model, write_table(tmp_path / "t.csv", rows), tmp_path / "c")
    cli("export", tmp_path / "c", tmp_path / "c.onnx")
    session, samples = onnxruntime.InferenceSession(tmp_path / "c.onnx"), voice(0.4, 200)
    expected = load_classifier(tmp_path / "c", precision="float32", vad=False).predict([samples], RATE)
    np.testing.assert_allclose(session.run(["value"], {"samples": samples[None]})[0][0], expected, rtol=1e-3)


@pytest.mark.parametrize("classes", [2, 3, 7, 40])
def test_coupling_by_elimination_equals_numpys_solver(classes):
    random, pairs = np.random.default_rng(classes), class_pairs(classes)
    sigmoids = random.normal([2, 0], 0.2, (len(pairs), 2))
    for scale in (0.1, 1, 100):
        strengths = random.normal(0, scale, classes)
        for outputs in (random.normal(0, scale, len(pairs)), strengths[pairs[:, 0]] - strengths[pairs[:, 1]]):
            found = coupled(torch.tensor(outputs[None]).float(), sigmoids, classes)
            np.testing.assert_allclose(found, posteriors(outputs[None], sigmoids, classes), atol=1e-4)


def test_what_cannot_be_exported_is_refused_with_the_reason(cli, refused, tones, tmp_path):
    out, small = tmp_path / "m.onnx", ROOT / "tests/fixtures/v1/compact"
    for model in ("fbank", "hf:some/model", "opensmile:eGeMAPSv02", ROOT / "tests/fixtures/v1/xvector"):
        assert "only compact networks and hybrids" in refused("export", model, out)
    cli("fit", *QUICK, "--model", small, "--scale", "speaker", tones, tmp_path / "scaled")
    assert "one clip at a time" in refused("export", tmp_path / "scaled", out)
    table, vectors = write_scored(tmp_path, *synthetic_vectors())
    cli("fit", "--no-audit", "--vectors", vectors, table, tmp_path / "foreign")
    assert "vectors from another tool" in refused("export", tmp_path / "foreign", out)
    assert not out.exists()
    out.write_text("mine")
    assert "--force" in refused("export", small, out)
    assert out.read_text() == "mine"
