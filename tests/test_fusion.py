"""Fusion, blind tests and submissions. The vectors and tones here are synthetic."""

import itertools
import shutil
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import soundfile
from in_memory import run_study, trial_of
from sklearn.metrics import balanced_accuracy_score
from studies import study_of
from support import ROOT, blobs, read_json, read_rows, write_blocks, write_scored, write_table, write_wav

from pyparaling import load_classifier

RIVALS = {"roles": ["candidate"] * 3, "models": [{}] * 3, "measurements": None}
QUICK = ["--no-controls", "--no-augment", "--no-audit"]


def views(seed=0, speakers=9, each=30, regression=False):
    """Two weak views of the labels with their own noise, and one of noise alone."""
    random, who = np.random.default_rng(seed), np.repeat(np.arange(speakers), each)
    labels = random.normal(size=len(who)).round(2) if regression else np.arange(len(who)) % 3
    signal = labels[:, None] * np.ones(3) / 2 if regression else 1.3 * np.eye(3)[labels]
    return [share * signal + random.normal(size=signal.shape) for share in (1, 1, 0)], labels, who


def posteriors(rows):
    return np.array([[float(cell) for name, cell in row.items() if name.startswith("p_")] for row in rows])


@pytest.mark.parametrize("regression", [False, True])
def test_useful_members_gain_and_a_useless_one_stays_out(regression):
    matrices, labels, who = views(regression=regression)
    results = run_study(study_of(*matrices, labels=labels, who=who, regression=regression, **RIVALS), 1).results
    assert results.system == "fusion" and results.fusion.members == ["system0", "system1"]
    assert results.score == results.fusion.score > 1.08 * max(system.score for system in results.systems)
    assert not any("system2" in choice.members for choice in results.choices)


def test_beside_a_useless_system_the_good_one_is_the_result():
    (good, _, noise), labels, who = views()
    results = run_study(study_of(noise, good, labels=labels, who=who, **RIVALS), 1).results
    assert results.system == "system1" and results.fusion.members == ["system1"]
    assert results.score == results.systems[1].score


def test_a_folds_test_labels_change_none_of_its_choices():
    matrices, labels, who = views(seed=1, speakers=5, each=12)
    changed = np.where(who == 0, (labels + 1) % 3, labels)
    first, second = (
        trial_of(study_of(*matrices, labels=own, who=who, **RIVALS), 1).outcomes[0] for own in (labels, changed)
    )
    assert first.members and np.array_equal(first.prediction.posteriors, second.prediction.posteriors)


def test_a_fusion_with_the_baseline_is_scored_but_is_not_the_result():
    matrices, labels, who = views()
    study = study_of(*matrices[:2], labels=labels, who=who, roles=["candidate", "baseline"], measurements=None)
    results = run_study(replace(study, choose_blocks=True), 1).results
    assert results.system == "system0" and results.fusion.members == ["system0", "system1"]
    assert results.fusion.score > results.score == results.systems[0].score
    assert results.baseline.paired.difference == pytest.approx(results.score - results.systems[1].score)
    assert run_study(study, 1).results.fusion is None  # `fit` could not store its --baseline


@pytest.mark.parametrize("options", [[], ["--positive", "1", "--metric", "f1"], ["--regression"]])
def test_a_blind_test_is_submitted_by_the_stored_fusion(cli, refused, tmp_path, options):
    matrices, labels, who = views(regression="--regression" in options)
    splits, out = np.array(["train", "devel", "test"])[who // 3], tmp_path / "out"
    blind = np.where(splits == "test", "?", labels.astype(str))
    sources = [
        write_scored(tmp_path / name, own, blind, who, split=splits) for name, own in zip("abc", matrices, strict=True)
    ]
    table, given = sources[0][0], [word for _, scp in sources for word in ("--vectors", scp)]
    said = cli("fit", *QUICK, *options, *given, table, out).out
    results, submitted = read_json(out / "results.json"), read_rows(out / "submission.csv")
    assert (results["scored_on"], results["chosen_on"]) == ("dev", "inner folds")
    assert results["fusion"]["members"] == results["submission"]["members"] == ["a", "b"]
    assert results["submission"]["trained_on"] == ["train", "devel"] and "The submission: " in said
    assert read_rows(out / "systems/fusion/submission.csv") == submitted != read_rows(out / "systems/a/submission.csv")
    for order in (given, given[:4]):  # as for fit, or one for each member
        predicted = read_rows(cli("predict", *order, out, table).out)[180:]
        assert [row["label"] for row in predicted] == [row["prediction"] for row in submitted]
    assert "one --vectors for each" in refused("predict", *given[:2], out, table)
    a, b, fused = (read_rows(out / "systems" / name / "predictions.csv")[90:] for name in ("a", "b", "fusion"))
    np.testing.assert_allclose(posteriors(fused), (posteriors(a) + posteriors(b)) / 2, atol=2e-6)
    for path in (out / "tables").glob("*.tex"):
        assert path.stem == "submissions" or "test" not in path.read_text(), path.name
    bold = [line for line in (out / "tables/submissions.tex").read_text().splitlines() if "textbf" in line]
    assert len(bold) == 1 and "fusion" in bold[0]
    for system in [] if options else results["systems"]:
        rows = read_rows(out / "systems" / system["name"] / "predictions.csv")[:90]
        truth, answers = ([row[name] for row in rows] for name in ("label", "prediction"))
        assert system["score"] == pytest.approx(100 * balanced_accuracy_score(truth, answers))


def test_the_report_describes_the_layer_of_the_submission(cli, tmp_path):
    """Layer 1 is the better one in train, and layer 2 in dev."""
    random, who = np.random.default_rng(0), np.repeat(np.arange(9), 30)
    labels, splits = np.arange(len(who)) % 2, np.array(["train", "devel", "test"])[who // 3]
    strength = np.column_stack([np.where(splits == "train", 4, 0), np.where(splits == "train", 1.5, 4)])
    vectors = random.normal(size=strength.shape) + strength * (labels[:, None] - 0.5)
    table, _ = write_scored(tmp_path, vectors, np.where(splits == "test", "?", labels), who, split=splits)
    folder = write_blocks(tmp_path / "folder", vectors, ["layer1_mean", "layer2_mean"], fingerprint="1")
    said = cli("study", "--no-audit", table, folder, tmp_path / "out").out
    results = read_json(tmp_path / "out" / "results.json")
    assert (results["blocks"], results["submission"]["blocks"]) == (["layer1_mean"], ["layer2_mean"])
    assert "from folder (layer 2: mean), trained on the 180 clips of train and devel" in said


def test_bold_marks_the_choice_of_validation_and_not_the_best_test_score(cli, tmp_path):
    vectors, labels, who = blobs(each=30)
    splits = np.array(["train", "dev", "test"])[who // 2]
    for name, useless in ("chosen", "test"), ("lucky", "dev"):
        table, _ = write_scored(
            tmp_path / name, np.where((splits == useless)[:, None], 0, vectors), labels, who, split=splits
        )
    cli("study", "--no-audit", table, tmp_path / "lucky/vectors.scp", tmp_path / "chosen/vectors.scp", tmp_path / "out")
    lines = (tmp_path / "out/tables/systems.tex").read_text().splitlines()
    (bold,) = (line for line in lines if "textbf" in line)
    assert read_json(tmp_path / "out/results.json")["system"] in bold and "lucky" not in bold
    assert any("& dev & test &" in line for line in lines)


@pytest.mark.slow
def test_a_fusion_of_networks_is_a_classifier_like_any_other(cli, refused, emodb, tmp_path, monkeypatch):
    # On so few clips, validation would choose one member. Here each further one seems to help.
    errors = itertools.count()
    monkeypatch.setattr("pyparaling.scoring.fusion._squared_error", lambda *_: next(errors))
    monkeypatch.setattr("pyparaling.scoring.selection.Outcome.merit", property(lambda own: (len(own.members), 0)))
    clips = [path for path in emodb if path.name[5] in "WTN" and path.name[:2] in ("03", "08", "09")][::4]
    rows = [{"file": path, "speaker": path.name[:2], "label": path.name[5]} for path in clips]
    own = shutil.copytree(ROOT / "tests/fixtures/v1/hybrid", tmp_path / "own")
    options = [*QUICK, "--precision", "float32", "--positive", "W", "--model", own, "--model", "compact-v2"]
    cli("fit", *options, write_table(tmp_path / "t.csv", rows[:-6]), tmp_path / "out")
    shutil.rmtree(own)
    (deployed := tmp_path / "deployed").mkdir()
    for name in ("classifier.json", "classifier.npz", "extractor"):
        shutil.move(tmp_path / "out" / name, deployed)
    assert len(read_json(deployed / "classifier.json")["members"]) == 2
    expected = load_classifier(deployed, precision="float32").predict_proba(clips[-6:])
    cli(
        "score",
        "--no-audit",
        "--precision",
        "float32",
        deployed,
        write_table(tmp_path / "n.csv", rows[-6:]),
        tmp_path / "s",
    )
    np.testing.assert_allclose(posteriors(read_rows(tmp_path / "s/predictions.csv")), expected, atol=1e-4)
    cli("export", deployed, tmp_path / "c.onnx")
    samples = soundfile.read(clips[-1], dtype="float32")[0][None]
    exported = onnxruntime.InferenceSession(tmp_path / "c.onnx").run(None, {"samples": samples})[0][0]
    np.testing.assert_allclose(exported, expected[-1], atol=0.005)
    assert "is a fusion" in refused("fit", "--init", deployed, tmp_path / "t.csv", tmp_path / "adapted")
    cli("fit", *QUICK, "--model", "compact-v2", "--model", "fbank", tmp_path / "t.csv", tmp_path / "other")
    assert refused("export", tmp_path / "other", tmp_path / "o.onnx").startswith("error: fbank: only")


def test_segments_and_windows_have_unique_ids_that_can_be_read_back(cli, emodb, tmp_path):
    speech = [np.pad(soundfile.read(path, dtype="float32")[0][:24000], 12000)[:45000] for path in emodb[2:6]]
    call = write_wav(tmp_path / "call.wav", np.column_stack([np.concatenate(speech[:2]), np.concatenate(speech[2:])]))
    for option in ("--each-channel", "--timeline"):
        rows = read_rows(cli("predict", option, "sex-v1", call).out)
        assert len({row["id"] for row in rows}) == len(rows) >= 2
        again = {
            row["id"]: row for row in read_rows(cli("predict", "sex-v1", write_table(tmp_path / "t.csv", rows)).out)
        }
        np.testing.assert_allclose(posteriors(again[row["id"]] for row in rows), posteriors(rows), atol=0.02)


def test_a_single_system_is_judged_after_calibration_as_the_fusion_is():
    (vectors, _, _), labels, who = views(speakers=4, each=20)
    study = trial_of(study_of(vectors, vectors + 0, labels=labels, who=who, **RIVALS), 1)
    for fold, outcome in zip(study.scorer.plan.folds, study.outcomes, strict=True):
        expected = 100 * balanced_accuracy_score(labels[fold.inner_test_rows], outcome.held_out.values)
        assert outcome.inner_score == pytest.approx(expected) and not outcome.members


def test_predict_labels_a_test_clip_without_speech_as_the_submission_does(cli, emodb, tmp_path):
    splits = {"03": "train", "08": "train", "09": "devel", "10": "test"}
    clips = [path for path in emodb if path.name[5] in "WT" and path.name[:2] in splits][::3]
    rows = [{"file": p, "speaker": p.name[:2], "split": splits[p.name[:2]], "label": p.name[5]} for p in clips]
    rows = [row | {"label": "?"} if row["split"] == "test" else row for row in rows]
    silent = rows[-1] | {"file": write_wav(tmp_path / "silent.wav", np.zeros(16000, np.float32))}
    for name, listed in ("speech", rows), ("some", [*rows, silent]):
        cli("fit", *QUICK, "--model", "fbank", write_table(tmp_path / "t.csv", listed), tmp_path / name)
        assert read_json(tmp_path / name / "classifier.json")["vad"] == (name == "speech")
    (row,) = read_rows(cli("predict", tmp_path / "some", silent["file"]).out)
    assert {"filename": "silent.wav", "prediction": row["label"]} in read_rows(tmp_path / "some/submission.csv")
