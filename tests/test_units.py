"""--unit: one decision for each patient or visit. All vectors here are synthetic."""

import numpy as np
import pytest
from support import kinds, read_json, read_rows, write_scored

QUICK = ["--no-controls", "--no-augment", "--no-audit"]


def visits(people=16, regression=False):
    """Two visits of three clips each. Half of the people change between them."""
    random = np.random.default_rng(0)
    who, visit = np.repeat(np.arange(people), 6), np.tile(np.repeat([1, 2], 3), people)
    changed = (who % 4 < 2) & (visit == 2)
    state = (
        random.integers(60, size=people)[who] + changed * random.integers(5, 40, people)[who]
        if regression
        else (who % 2) ^ changed
    )
    vectors = random.normal(size=(len(who), 4)) + state[:, None] / (8 if regression else 0.9)
    return vectors, state if regression else np.array(["well", "ill"])[state], [f"p{n}" for n in who], visit


def test_each_visit_is_decided_by_the_threshold_that_the_report_names(cli, tmp_path):
    *data, visit = visits()
    (table, scp), out = write_scored(tmp_path, *data, visit=visit), tmp_path / "out"
    options = ["--unit", "speaker,visit", "--vectors", scp]
    said = cli("fit", *QUICK, "--positive", "ill", "--sensitivity", 0.9, *options, table, out).out
    results, decided = read_json(out / "results.json"), read_rows(out / "speaker_predictions.csv")
    assert len({(row["speaker"], row["fold"]) for row in read_rows(out / "predictions.csv")}) == 16
    assert len({(row["speaker"], row["visit"]) for row in decided}) == results["speaker_level"]["speakers"] == 32
    assert "each of 32 visits" in said and "mixed_speakers" not in kinds(results)
    threshold = results["stored"]["speaker_threshold"]
    assert f"{threshold:.3f} for the mean of a visit's clips" in (out / "report.html").read_text().replace("&#39;", "'")
    clips = [float(row["p_ill"]) for row in read_rows(cli("predict", "--vectors", scp, out, table).out)]
    rows = read_rows(cli("predict", *options, "--keep-columns", "label", out, table).out)
    assert list(rows[0]) == ["speaker", "visit", "clips", "label", "p_ill", "p_well", "true_label"]
    means = np.reshape(clips, (32, 3)).mean(axis=1)
    np.testing.assert_allclose([float(row["p_ill"]) for row in rows], means, atol=2e-6)
    assert [row["label"] == "ill" for row in rows] == list(means >= threshold)
    assert any((means >= threshold) != (means >= results["stored"]["threshold"]))
    assert read_rows(cli("predict", "--unit", "visit", "--vectors", scp, out, table).out)[3]["speaker"] == "p1"
    (out / "trained_on.npz").unlink()
    cli("score", "--no-audit", *options, out, table, tmp_path / "again")
    scored = {
        (row["speaker"], row["visit"]): row["prediction"]
        for row in read_rows(tmp_path / "again/speaker_predictions.csv")
    }
    assert scored == {(row["speaker"], row["visit"]): row["label"] for row in rows}


def test_with_the_same_speakers_a_visit_stays_whole(evaluate):
    *data, visit = visits()
    evaluate(
        *data,
        visit=visit,
        options=["--no-audit", "--same-speakers", "--unit", "speaker,visit", "--keep-columns", "visit"],
    )
    assert len({(row["speaker"], row["visit"], row["fold"]) for row in evaluate.rows}) == 32


def test_a_regressor_is_followed_within_people(evaluate, tmp_path):
    *data, visit = visits(regression=True)
    found = evaluate(*data, visit=visit, options=["--no-audit", "--regression", "--unit", "speaker,visit"])["visits"]
    rows = read_rows(tmp_path / "out/speaker_predictions.csv")
    labels, values, means = (
        np.array([float(row[n]) for row in rows]).reshape(16, 2) for n in ("label", "prediction", "training_mean")
    )
    changes, steps, stable = (
        np.diff(labels)[:, 0],
        np.diff(values)[:, 0],
        (values - means)[labels[:, 0] == labels[:, 1]],
    )
    moved = changes != 0
    assert found["change"]["value"] == pytest.approx(
        changes @ steps / np.linalg.norm(changes) / np.linalg.norm(steps[moved]), abs=1e-4
    )
    assert found["agreement"]["value"] == pytest.approx(
        np.corrcoef(stable.ravel(), stable[:, ::-1].ravel())[0, 1], abs=1e-4
    )
    assert found["difference"]["value"] == pytest.approx(np.abs(steps[~moved]).mean(), abs=1e-3)
    assert found["change"]["people"] == 8 and "It follows changes within a person" in evaluate.said


def test_groups_that_cannot_be_decided_are_refused(cli, refused, tmp_path):
    *data, visit = visits()
    (table, scp), out = write_scored(tmp_path, *data, visit=visit, gaps=["", *visit[1:]]), tmp_path / "out"
    assert "--unit speaker,visit" in refused("evaluate", "--unit", "speaker", table, scp, out)
    assert "have no gaps" in refused("evaluate", "--unit", "gaps", table, scp, out)
    assert "session" in refused("evaluate", "--unit", "session", table, scp, out)
    cli("fit", *QUICK, "--positive", "ill", "--vectors", scp, table, out)
    assert "only for single clips" in refused("predict", "--unit", "speaker,visit", "--vectors", scp, out, table)
