"""The ranking of named features, on synthetic vectors, against scikit-learn and scipy."""

from dataclasses import replace

import numpy as np
import pytest
from in_memory import trial_of
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from studies import study_of
from support import read_json, read_rows, write_scored, write_table, write_tones

from pyparaling.diagnostics.ranking import rank_features
from pyparaling.embed.vectors import write_vectors

NAMES, WHO = [f"<f{number}>" for number in range(30)], np.arange(120) // 3


def trial(vectors, labels, regression=False):
    return trial_of(study_of(vectors, labels=labels, who=WHO, regression=regression), 1)


def ranking(study, vectors):
    """Of these vectors, beside the study's classifier."""
    (scored,) = study.scored
    system = replace(scored.system, columns=NAMES, read=lambda keys, blocks: vectors[list(map(int, keys))])
    return rank_features(study.scorer, [replace(scored, system=system)])


def with_effects(signal, seed=0):
    """Column 7 falls strongly with the signal, 3 rises weakly, and 0 is constant. Speakers differ in all."""
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(40, 30))[WHO] + 0.5 * random.normal(size=(120, 30))
    vectors[:, [7, 3]] += np.outer(signal, [-4, 2.5])
    vectors[:, 0] = 1
    return vectors


@pytest.mark.parametrize("classes", [2, 3])
def test_features_are_ranked_by_their_auc(classes):
    labels = WHO % classes
    vectors = with_effects(labels == 1)
    study = trial(vectors, labels)
    features = ranking(study, vectors).features
    assert [(own.name, own.label) for own in features[:2]] == [("<f7>", "1"), ("<f3>", "1")] and len(features) == 20
    aucs = np.array([[roc_auc_score(labels == label, column) for label in range(classes)] for column in vectors.T])
    assert [abs(own.score - 0.5) for own in features] == pytest.approx(sorted(abs(aucs - 0.5).max(axis=1))[:-21:-1])
    assert features[0].score == pytest.approx(aucs[7, 1]) and features[0].interval[1] < 0.5
    assert features[0].with_score < -0.4 and features[1].with_score > 0.3
    assert rank_features(study.scorer, study.scored) is None


def test_features_are_ranked_by_their_correlation_with_a_number():
    labels = WHO / 40
    vectors = with_effects(2 * labels)
    first, second, *_ = ranking(trial(vectors, labels, regression=True), vectors).features
    assert (first.name, second.name, first.label) == ("<f7>", "<f3>", None) and first.interval[1] < 0
    assert first.score == pytest.approx(spearmanr(vectors[:, 7], labels)[0])


@pytest.mark.parametrize("regression", [False, True])
def test_among_random_features_hardly_any_ranking_has_a_clear_one(regression):
    labels, chance = (WHO / 40, 0) if regression else (WHO % 2, 0.5)
    study = trial(with_effects(0 * WHO), labels, regression)
    rankings = (ranking(study, with_effects(0 * WHO, seed)).features for seed in range(40))
    clear = [any(not own.interval[0] <= chance <= own.interval[1] for own in features) for features in rankings]
    assert sum(clear) <= 4  # 2 are expected at most


def test_the_report_ranks_stored_columns_and_keeps_their_names_as_text(cli, tmp_path):
    vectors = np.float32(with_effects(WHO % 2))
    table, _ = write_scored(tmp_path, vectors, WHO % 2, WHO)
    (folder := tmp_path / "named").mkdir()
    record = {"model": {"name": "named", "kind": "other"}, "columns": {"all": NAMES}}
    write_vectors(folder, folder, ((f"u{n:05d}", own) for n, own in enumerate(vectors)), {"all": 30}, record)
    cli("evaluate", "--no-audit", "--positive", "0", table, folder, tmp_path / "out")
    first = read_rows(tmp_path / "out/tables/features.csv")[0]
    assert (first["feature"], first["class"]) == ("<f7>", "0") and float(first["AUC"]) > 0.95
    assert "&lt;f7&gt;" in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
def test_a_classifier_on_praat_finds_the_pitch_and_predicts(cli, tmp_path):
    table = write_table(tmp_path / "t.csv", write_tones(tmp_path, speakers=3, takes=1))
    cli("fit", "--model", "praat", "--no-controls", table, tmp_path / "out")
    results = read_json(tmp_path / "out/results.json")
    assert results["features"]["features"][0]["name"] == "f0_mean" and results["features"]["count"] == 11
    assert ",high," in cli("predict", tmp_path / "out", tmp_path / "s0_high0.wav").out
