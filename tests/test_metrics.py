"""--metric. All vectors here are synthetic."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
from in_memory import run_study, trial_of
from sklearn import metrics
from studies import study_of
from support import blobs, write_scored

from pyparaling.report.verdict import verdict
from pyparaling.scoring.metrics import ACCURACY, F1, METRICS, auc_of
from pyparaling.scoring.statistics import Statistics
from pyparaling.settings.scoring import ScoreSettings

PEERS = {
    "accuracy": lambda truth, answers: 100 * metrics.accuracy_score(truth, answers),
    "f1": lambda truth, answers: 100 * metrics.f1_score(truth, answers, average="macro"),
    "auc": metrics.roc_auc_score,
    "spearman": lambda truth, answers: scipy.stats.spearmanr(truth, answers).statistic,
    "mae": metrics.mean_absolute_error,
}


def test_the_metrics_equal_those_of_scikit_learn_with_ties_and_absent_classes():
    for random in map(np.random.default_rng, range(30)):
        truth, answers = 1.0 * random.integers(3, size=12), 1.0 * random.integers(4, size=12)
        assert ACCURACY(truth, answers, 5) == pytest.approx(PEERS["accuracy"](truth, answers))
        assert F1(truth, answers, 5) == pytest.approx(PEERS["f1"](truth, answers))
        assert auc_of(int(truth[0]))(truth, answers, 5) == pytest.approx(PEERS["auc"](truth == truth[0], answers))


@pytest.mark.parametrize("name", PEERS)
def test_the_verdict_leads_with_the_metric_that_the_predictions_give(evaluate, name):
    vectors, labels, who = blobs(speakers=12, classes=2)
    options = ["--metric", name, "--no-audit", *["--regression"] * (name in ("spearman", "mae"))]
    results = evaluate(vectors, labels, who, split=np.array(["train", "dev", "test"])[who % 3], options=options)
    truth, answers = (
        [float(row[key]) for row in evaluate.rows] for key in ("label", "p_1" if name == "auc" else "prediction")
    )
    assert results["metric"] == name and results["score"] == results[name] == results["systems"][0]["score"]
    assert results["score"] == pytest.approx(PEERS[name](truth, answers), abs=1e-4)
    assert f"{METRICS[name].title} of" in evaluate.said and "not clearly" not in evaluate.said


@pytest.mark.parametrize("settings", [{}, {"positive": "1"}])
def test_with_unequal_classes_each_metric_is_best_served_by_its_own_choices(settings):
    """Judged on many new clips, since the luck of one small test set outweighs these differences."""
    random, who = np.random.default_rng(0), np.repeat(np.arange(6), 200)
    labels = 1 * (random.random(100_000) < 0.12)
    vectors = random.normal(size=(len(labels), 3)) + 0.8 * labels[:, None]
    study, answers = study_of(vectors[: len(who)], labels=labels[: len(who)], who=who, refit=True), {}
    for name in ("uar", "accuracy", "f1"):
        trial = trial_of(replace(study, settings=ScoreSettings(metric=name, folds=2, **settings)), 1)
        answers[name] = trial.refitted.model.predict(vectors[len(who) :]).values
    for name in answers:
        scores = {by: METRICS[name](1.0 * labels[len(who) :], own, 2) for by, own in answers.items()}
        assert max(scores, key=scores.get) == name
    assert trial.scorer.statistics.chance(ACCURACY) == pytest.approx(100 - 100 * labels[: len(who)].mean())


def test_of_errors_the_smaller_wins():
    random, who = np.random.default_rng(0), np.repeat(np.arange(10), 12)
    values = random.normal(size=len(who)).round(2)
    noise = random.normal(size=(2, len(who), 3))
    rivals = {"roles": ["candidate", "candidate", "control"], "models": [{}] * 3, "measurements": None}
    study = study_of(
        noise[0], values[:, None] + 0.3 * noise[1], noise[1], labels=values, who=who, regression=True, **rivals
    )
    results = run_study(replace(study, settings=ScoreSettings(True, metric="mae")), 1).results
    assert results.system == "system1" and results.is_above_chance and not results.winning_control()
    assert "better than the control" in verdict(results)[1]


@pytest.mark.parametrize("metric", [ACCURACY, F1])
def test_intervals_cover_the_truth(metric):
    def draw(speakers):
        who = np.repeat(np.arange(speakers), 20)
        truth = random.choice(3, len(who), p=[0.6, 0.3, 0.1])
        is_right = random.random(len(who)) < random.beta(6, 3, speakers)[who]
        return 1.0 * truth, 1.0 * np.where(is_right, truth, random.integers(3, size=len(who))), who

    random = np.random.default_rng(0)
    true = metric(*draw(10_000)[:2], 3)
    intervals = [Statistics(truth, who, 3).interval(metric, answers) for truth, answers, who in map(draw, [8] * 400)]
    assert 0.92 <= np.mean([low <= true <= high for low, high in intervals]) < 0.995


@pytest.mark.parametrize(
    ("options", "words"),
    [("--metric mae", "add --regression"), ("--metric f1 --regression", "for classes"), ("--metric auc", "--positive")],
)
def test_a_metric_that_does_not_suit_the_labels_is_refused(refused, tmp_path, options, words):
    assert words in refused("evaluate", *options.split(), *write_scored(tmp_path, *blobs()), tmp_path / "out")
