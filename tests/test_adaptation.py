"""`fit --init` and `--learning-curve`, on synthetic vectors and tones."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from in_memory import run_study
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler
from studies import study_of
from support import kinds, read_json, read_rows, write_scored, write_table, write_tones

from pyparaling.classifier.stored import StoredClassifier
from pyparaling.scoring.adaptation import Start
from pyparaling.scoring.model import DecisionRule, LinearModel, Scaler, pair_signs
from pyparaling.settings.scoring import ScoreSettings

QUICK = "--no-augment", "--no-controls", "--no-audit"


def corpus(speakers, each, seed, centres=0, classes="abc"):
    """Corpora with the same `centres` have the same classes, but each has an offset of its own."""
    random, means = np.random.default_rng(seed), np.random.default_rng(centres).normal(0, 0.22, (4, 100))
    who, labels = np.repeat(np.arange(speakers), each), np.arange(speakers * each) % len(classes)
    vectors = random.normal(0, 1, (len(who), 100)) + means[labels] + random.normal(0, 1, 100)
    return vectors.astype(np.float32), np.array(list(classes))[labels], [f"s{seed}_{number}" for number in who]


@pytest.fixture
def fit(cli, tmp_path):
    def run(name, data, *options):
        table, scp = write_scored(tmp_path / f"{name}_data", *data)
        table.write_text(table.read_text().replace(".wav", f".{name}"))  # other files than those of other corpora
        run.said = cli("fit", *QUICK, "--vectors", scp, *options, table, tmp_path / name).out
        return read_json(tmp_path / name / "results.json")

    run.cli = cli
    return run


def test_a_start_helps_few_labels_and_the_stored_classifier_is_the_adapted_one(fit, tmp_path):
    fit("start", corpus(10, 60, 1))
    vectors, labels, speakers = corpus(40, 6, 2)
    few = vectors[:24], labels[:24], speakers[:24]
    results, alone = fit("adapted", few, "--init", tmp_path / "start"), fit("alone", few)
    found = results["adaptation"]
    assert (found["adapted"], found["alone"]) == (results["uar"], alone["uar"]) and results["speaker_independent"]
    start, adapted, plain = (StoredClassifier.load(tmp_path / name) for name in ("start", "adapted", "alone"))
    assert found["start"] == pytest.approx(100 * balanced_accuracy_score(few[1], start.predict(few[0])[0]))
    scores = [balanced_accuracy_score(labels[24:], own.predict(vectors[24:])[0]) for own in (adapted, start, plain)]
    assert scores[0] > scores[1] and scores[0] > scores[2] + 0.08
    page, gain = (tmp_path / "adapted/report.html").read_text("utf-8"), found["gain_over_start"]["difference"]
    assert gain == pytest.approx(found["adapted"] - found["start"]) and "Did adapting help" in page
    assert f"start alone ({found['start']:.1f})" in page and f"your labels alone ({found['alone']:.1f})" in page


def test_the_adapted_scores_are_the_starts_plus_a_ridge_regression_of_its_errors(fit, tmp_path):
    vectors, _, speakers = corpus(12, 10, 3)
    values = vectors[:, :20].sum(axis=1)
    fit("start", (vectors[:90], values[:90], speakers[:90]), "--regression")
    options = "--regression", "--init", tmp_path / "start", "--no-refit"
    table = {"split": ["train"] * 20 + ["test"] * 10}
    scored = write_scored(tmp_path / "new", vectors[90:], 50 + 10 * values[90:], speakers[90:], **table)
    fit.cli("fit", *QUICK, *options, "--vectors", scored[1], scored[0], tmp_path / "adapted")
    (choice,) = read_json(tmp_path / "adapted/results.json")["choices"]
    start, adapted = (StoredClassifier.load(tmp_path / name).model for name in ("start", "adapted"))
    scaled, scores = StandardScaler().fit(vectors[90:110]).transform(vectors), start.predict(vectors).values
    labels, added = (
        Ridge(1 / choice["C"]).fit(scaled[90:110], y[90:110]).predict(scaled) for y in (50 + 10 * values, scores)
    )
    gained, expected = adapted.predict(vectors).values - labels, scores - added
    assert choice["trust"] > 0 and np.corrcoef(gained, expected)[0, 1] > 0.9999
    assert abs(gained.mean() - expected.mean() * gained.std() / expected.std()) < 0.01


def test_an_irrelevant_start_costs_little_over_repeated_draws():
    losses, trusts = [], []
    for seed in range(12):
        vectors, labels, speakers = corpus(6, 27, seed)
        study = study_of(vectors, labels=labels, who=np.unique(speakers, return_inverse=True)[1], measurements=None)
        weights = np.random.default_rng(seed + 99).normal(size=(100, 3)) @ pair_signs(3)
        model = LinearModel(Scaler.of(vectors), weights, np.zeros(3), DecisionRule(3, np.tile([1.0, 0], (3, 1))))
        results = run_study(
            replace(study, systems=[replace(study.systems[0], start=Start("", model, list("abc")))]), 1
        ).results
        losses.append(results.adaptation.alone - results.adaptation.adapted)
        trusts += [choice.trust for choice in results.choices]
    assert np.mean(losses) <= 1 and np.mean(np.array(trusts) > 0) < 0.3


def test_classes_are_matched_by_name(fit, tmp_path):
    fit("start", corpus(10, 60, 1))
    more = fit("more", corpus(6, 12, 2, classes="abcA"), "--init", tmp_path / "start")  # the new class sorts first
    assert more["classes"] == list("Aabc") and all(choice["trust"] for choice in more["choices"])
    assert "unmatched_classes" not in kinds(more)
    other = fit("other", corpus(6, 6, 2, classes="xyz"), "--init", tmp_path / "start")
    assert other["adaptation"]["adapted"] == other["adaptation"]["alone"] and other["adaptation"]["start"] == 0
    assert "unmatched_classes" in kinds(other)


def test_clips_that_the_start_learned_from_are_left_out_even_after_another_adaptation(cli, refused, tones, tmp_path):
    cli("fit", *QUICK, "--model", "fbank", tones, tmp_path / "start")
    assert "trained on all 24" in refused("fit", "--init", tmp_path / "start", tones, tmp_path / "again")
    rows = [row | {"speaker": "x" + row["speaker"]} for row in write_tones(tmp_path / "more", speakers=8)]
    cli(
        "fit", *QUICK, "--init", tmp_path / "start", write_table(tmp_path / "more/t.csv", rows[20:]), tmp_path / "again"
    )
    results = read_json(tmp_path / "again/results.json")
    assert (results["data"]["left_out"], results["data"]["scored"]) == (4, 24) and results["speaker_independent"]
    assert "s3_high0" in results["warnings"][0]["message"]
    rows = rows[24:]
    cli("fit", *QUICK, "--init", tmp_path / "start", write_table(tmp_path / "more/t.csv", rows), tmp_path / "more/c")
    for option, cause in (("--regression", "drop --regression"), ("--scale=speaker", "--scale train")):
        numbers = "--map", "low=1,high=2"
        assert cause in refused("fit", "--init", tmp_path / "start", option, *numbers, tones, tmp_path / "no")
    assert "another model" in refused("fit", "--init", tmp_path / "start", "--model=hybrid-v1", tones, tmp_path / "no")
    assert "is the start" in refused("fit", "--init", tmp_path / "start", tones, tmp_path / "start")
    shutil.rmtree(tmp_path / "start")
    assert "trained on all 24" in refused("score", tmp_path / "more/c", tones, tmp_path / "scored")


def test_a_regressor_of_another_scale_is_judged_by_its_correlation(fit, tmp_path):
    vectors, _, speakers = corpus(40, 10, 3)
    values = vectors[:, :5].sum(axis=1)
    values = (values - values.min()) / np.ptp(values)
    fit("start", (vectors[:300], values[:300], speakers[:300]), "--regression")
    new = vectors[300:], 1 + 4 * values[300:], speakers[300:]
    assert fit("adapted", new, "--regression", "--init", tmp_path / "start")["adaptation"]["start"] > 0.9
    for name, labels, metric in (("other", new[1], "spearman"), ("same", values[300:], "ccc")):
        table, scp = write_scored(tmp_path / name, new[0], labels, new[2])
        said = fit.cli("score", "--vectors", scp, tmp_path / "start", table, tmp_path / name / "out").out
        results = read_json(tmp_path / name / "out/results.json")
        assert (results["metric"], "The scales differ" in said) == (metric, name == "other") and results["score"] > 0.9


@pytest.mark.parametrize("lacking", ["speakers", "clips"])
def test_the_learning_curve_shows_what_is_lacking(fit, tmp_path, lacking):
    vectors, labels, speakers = corpus(16, 12, 4)
    if lacking == "speakers":  # each speaker has one label, and says nearly the same in every clip
        vectors, labels, speakers = corpus(72, 1, 4)
        vectors, labels, speakers = (np.repeat(own, 4, axis=0) for own in (vectors, labels, speakers))
        vectors = vectors + np.random.default_rng(0).normal(0, 0.2, vectors.shape)
    results = fit("curve", (vectors, labels, speakers), "--learning-curve", "--folds", 4)
    points = {(point["fewer"], point["share"]): point for point in results["learning_curve"]}
    assert points["clips", 1]["score"] == points["speakers", 1]["score"] == results["uar"]
    assert (
        points["clips", 0.25]["speakers"] == points["clips", 1]["speakers"] > 3 * points["speakers", 0.25]["speakers"]
    )
    assert points["clips", 0.25]["clips"] == pytest.approx(points["clips", 1]["clips"] / 4, abs=3)
    assert points["speakers", 0.25]["score"] < results["uar"] - 8
    assert (points["clips", 0.25]["score"] < results["uar"] - 8) == (lacking == "clips")
    assert len(read_rows(tmp_path / "curve/tables/learning_curve.csv")) == len(points)
    assert "More speakers " in fit.said and "the last doubling gained" in fit.said


def test_the_learning_curve_of_random_labels_stays_at_chance():
    scores, settings = [], ScoreSettings(folds=4, learning_curve=True)
    for seed in range(8):
        random, who = np.random.default_rng(seed), np.repeat(np.arange(20), 4)
        vectors = random.normal(size=(20, 30))[who] + random.normal(size=(80, 30))
        study = replace(study_of(vectors, labels=who % 2, who=who, measurements=None), settings=settings)
        scores += [point.score for point in run_study(study, 1).results.learning_curve]
    assert len(scores) >= 8 * 5 and abs(np.mean(scores) - 50) < 5


def test_too_few_clips_for_a_learning_curve_are_no_error(fit):
    assert fit("tiny", corpus(2, 3, 0), "--learning-curve")["learning_curve"] == []
    assert "too few training clips" in fit.said
