"""Thresholds, decisions for speakers, and subgroups. All vectors here are synthetic."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
from in_memory import run_study
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score
from studies import study_of
from support import blobs, kinds, read_json, read_rows, write_scored, write_table

from pyparaling.diagnostics.breakdown import grouped
from pyparaling.report.verdict import verdict
from pyparaling.scoring.metrics import UAR, auc_of
from pyparaling.scoring.selection import choose_threshold
from pyparaling.scoring.statistics import Statistics
from pyparaling.settings.scoring import ScoreSettings


def patients(speakers=40, each=4, shift=1.2, seed=0):
    """A third of the speakers are ill."""
    random, who = np.random.default_rng(seed), np.repeat(np.arange(speakers), each)
    ill = who % 3 == 0
    vectors = random.normal(0, 1, (len(who), 8)) + random.normal(0, 0.5, (speakers, 8))[who]
    vectors[:, :2] += shift * ill[:, None]
    return vectors, np.where(ill, "ill", "well"), who


def assert_equal_to_scikit_learn(figures, rows, positive="ill"):
    truth, flagged = ([row[name] == positive for row in rows] for name in ("label", "prediction"))
    scores = [float(row.get("roc_score") or row[f"p_{positive}"]) for row in rows]
    assert figures["auc"] == pytest.approx(roc_auc_score(truth, scores))
    assert figures["auc"] == pytest.approx(roc_auc_score(truth, [float(r[f"p_{positive}"]) for r in rows]), abs=0.03)
    assert figures["sensitivity"] == pytest.approx(100 * recall_score(truth, flagged))
    assert figures["specificity"] == pytest.approx(100 * recall_score(truth, flagged, pos_label=False))
    labels, predictions = ([row[name] for row in rows] for name in ("label", "prediction"))
    assert figures["uar"] == pytest.approx(100 * balanced_accuracy_score(labels, predictions))
    assert all(low <= figures[name] <= high for name, (low, high) in figures["intervals"].items())


def test_detection_figures_equal_scikit_learns_for_clips_speakers_and_subgroups(evaluate, tmp_path):
    vectors, labels, who = patients()
    columns = {"sex": np.where(who % 2, "f", "m"), "age": 20 + who}
    options = ["--positive", "ill", "--by", "sex,age", "--keep-columns", "sex"]
    results = evaluate(vectors, labels, who, options=options, **columns)
    assert_equal_to_scikit_learn(results, evaluate.rows)
    speakers = read_rows(tmp_path / "out/speaker_predictions.csv")
    assert_equal_to_scikit_learn(results["speaker_level"], speakers)
    assert results["speaker_level"]["auc"] > results["auc"] > 0.7
    own = [float(row["p_ill"]) for row in evaluate.rows if row["speaker"] == speakers[5]["speaker"]]
    assert (len(speakers), float(speakers[5]["p_ill"])) == (40, pytest.approx(np.mean(own), abs=2e-6))
    groups = {group["group"]: group for group in results["subgroups"]}
    assert list(groups) == ["f", "m", "20 to 33", "34 to 46", "47 to 59"]
    assert_equal_to_scikit_learn(groups["f"], [row for row in speakers if int(row["speaker"]) % 2])
    assert (groups["f"]["unit"], groups["f"]["classes"]) == ("speakers", {"ill": 7, "well": 13})
    assert "one decision for each speaker" in (tmp_path / "out/tables/subgroups.md").read_text()
    assert "Each clip counts once" in (tmp_path / "out/tables/systems.md").read_text()
    thresholds = {choice["fold"]: choice["threshold"] for choice in results["choices"]}
    assert all((float(r["p_ill"]) >= thresholds[r["fold"]]) == (r["prediction"] == "ill") for r in evaluate.rows)
    assert {"roc.pdf", "calibration.pdf"} <= {path.name for path in (tmp_path / "out/figures").iterdir()}


def test_one_of_several_classes_can_be_positive(evaluate):
    results = evaluate(*blobs(), options=["--positive", "1"])
    assert_equal_to_scikit_learn(results, evaluate.rows, "1")
    assert "speaker_level" not in results


@pytest.mark.parametrize("regression", [False, True])
def test_speakers_are_decided_without_a_positive_class(regression):
    vectors, labels, who = patients(shift=3)
    labels = (labels == "ill") * 30 + who / 10 if regression else labels
    results = run_study(study_of(vectors, labels=labels, who=who, regression=regression), 1).results
    assert results.speaker_level.speakers == 40
    assert results.speaker_level.score >= results.score > 0.8 * (1 if regression else 100)


def test_a_required_sensitivity_holds_for_new_cases():
    random, reached = np.random.default_rng(0), []
    for _ in range(300):
        scores, is_positive = random.random(90), np.arange(90) < 30
        reached.append(1 - choose_threshold(scores, is_positive, 0.9))  # new positives are uniform too
    assert 0.9 <= np.mean(reached) < 0.94


def test_a_required_sensitivity_moves_the_decisions():
    vectors, labels, who = patients(90)
    study = study_of(vectors, labels=labels, who=who)
    balanced, sensitive = (
        run_study(replace(study, settings=ScoreSettings(positive="ill", sensitivity=share)), 1).results.metrics
        for share in (None, 0.95)
    )
    assert abs(balanced["sensitivity"] - balanced["specificity"]) < 12
    assert sensitive["sensitivity"] >= 90 > balanced["sensitivity"]


@pytest.mark.parametrize("cross_corpus", [False, True])
@pytest.mark.parametrize("sensitivity", [None, 0.8])
def test_no_test_speaker_or_corpus_reaches_any_choice(cross_corpus, sensitivity):
    """Whatever happens to one fold's test clips, that fold's model and thresholds stay the same."""
    vectors, labels, who = patients(36)
    parts, settings = who // 12, ScoreSettings(positive="ill", sensitivity=sensitivity, cross_corpus=cross_corpus)
    changed_vectors = np.where(parts[:, None] == 0, 5 - 3 * vectors, vectors)
    changed_labels = np.where(parts == 0, np.where(labels == "ill", "well", "ill"), labels)
    outcomes = []
    for matrix, names in ((vectors, labels), (changed_vectors, changed_labels)):
        study = study_of(matrix, matrix[:, 1:], labels=names, who=who, roles=["candidate"] * 2)
        place = "corpus" if cross_corpus else "fold"
        clips = [replace(clip, **{place: str(part)}) for clip, part in zip(study.dataset.clips, parts, strict=True)]
        outcomes.append(
            run_study(replace(study, dataset=replace(study.dataset, clips=clips), settings=settings), 1).outcomes
        )
    (first, other, _), (second, changed_other, _) = outcomes
    assert (first.C, first.inner_score, first.threshold) == (second.C, second.inner_score, second.threshold)
    for part in (lambda m: m.weights, lambda m: m.bias, lambda m: m.scaler, lambda m: m.rule.sigmoids):
        np.testing.assert_array_equal(part(first.model), part(second.model))
    assert other.threshold != changed_other.threshold  # there, those clips train


@pytest.mark.parametrize("speakers", [6, 20, 60])
def test_intervals_of_auc_and_sensitivity_cover_the_truth(speakers):
    random, who = np.random.default_rng(0), np.repeat(np.arange(speakers), 5)
    is_positive, covered = who % 2 == 0, []
    statistics = Statistics(is_positive.astype(float), who, 2)
    for _ in range(1000):
        scores = 1.5 * is_positive + 0.8 * random.normal(size=speakers)[who] + 0.6 * random.normal(size=len(who))
        auc = statistics.interval(auc_of(1), scores)
        _, sensitivity = statistics.share(scores > 0.5, is_positive)
        covered.append([auc[0] <= 0.8556 <= auc[1], sensitivity[0] <= 84.13 <= sensitivity[1]])
    assert (np.mean(covered, axis=0) >= 0.92).all()


@pytest.mark.parametrize("hits", [0, 7, 50, 93, 100])
def test_the_sensitivity_of_one_clip_a_speaker_has_the_exact_interval(hits):
    is_hit = np.arange(100) < hits
    _, found = Statistics(np.ones(100), np.arange(100), 2).share(is_hit, np.ones(100, bool))
    assert found == pytest.approx(100 * np.array(scipy.stats.binomtest(hits, 100).proportion_ci()), abs=0.1)


@pytest.mark.parametrize("errors", [0, 1])
def test_ten_speakers_who_are_all_right_are_clearly_above_chance(errors):
    who = np.repeat(np.arange(10), 20)
    targets = (who % 2).astype(float)
    predicted = np.where(np.arange(200) < errors, 1 - targets, targets)
    assert Statistics(targets, who, 2).interval(UAR, predicted)[0] > 55


def test_subgroups_take_missing_values_codes_and_many_names():
    assert grouped(["2", "10", "", "2"])[0] == ["2", "10", "unknown"]
    assert grouped([*map(str, range(9)), "NA"])[0] == ["0 to 2", "3 to 5", "6 to 8", "unknown"]
    assert grouped([f"town{n}" for n in range(25)])[0][-1] == "5 rarer values"


def test_a_column_that_gives_the_label_away_is_named_without_audio(evaluate):
    vectors, labels, who = patients()
    columns = {"sex": np.where((labels == "ill") ^ (who == 1), "m", "f"), "hand": who % 2}
    results = evaluate(vectors, labels, who, options=["--by", "sex,hand"], **columns)
    assert [fact["name"] for fact in results["audit"]["facts"] if fact.get("finding")] == ["sex"]
    assert "confound" in kinds(results) and "confounded with sex" in evaluate.said


def test_classes_of_few_speakers_are_named(evaluate):
    vectors, _, who = patients(20)
    evaluate(vectors, np.where(who < 3, "rare", "common"), who)
    assert "fewer than 5 scored speakers have the class rare (3)" in evaluate.said


def test_a_useless_classifier_casts_no_doubt_on_a_rare_class(evaluate):
    who = np.repeat(np.arange(100), 4)
    labels = np.where(who % 14 == 0, "healthy", "ill")
    results = evaluate(np.random.default_rng(0).normal(size=(400, 8)), labels, who, options=["--positive", "ill"])
    assert results["errors"] and not any(error["doubtful_label"] for error in results["errors"])


def test_a_planted_wrong_label_is_listed_as_doubtful(evaluate):
    vectors, labels, who = patients(shift=5)
    clearest = int(vectors[:, :2].sum(axis=1).argmax())
    labels[clearest] = "well"
    results = evaluate(vectors, labels, who, options=["--decision", "posterior"])
    assert [error["id"] for error in results["errors"] if error["doubtful_label"]] == [f"u{clearest:05d}"]


def test_unusable_settings_are_refused(refused, tmp_path):
    command = ["evaluate", *write_scored(tmp_path, *patients()), tmp_path / "out"]
    assert "choose from ill, well" in refused(*command, "--positive", "sick")
    assert "--positive" in refused(*command, "--sensitivity", 0.9)
    assert "--by: the data has no column sex" in refused(*command, "--by", "sex")
    assert "at least two corpora" in refused(*command, "--cross-corpus")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", [["--positive", "ill", "--sensitivity", "90"], ["--decision", "svm"], []])
@pytest.mark.slow
def test_with_a_test_split_the_model_that_was_scored_is_stored(options, cli, tmp_path):
    vectors, labels, who = patients(60)
    table, scp = write_scored(tmp_path, vectors, labels, who, split=np.where(who < 20, "test", "train"))
    said = cli("fit", "--vectors", scp, *options, table, tmp_path / "c").out
    assert "also learned from the test split" not in said
    scored = read_rows(tmp_path / "c/predictions.csv")
    predicted = read_rows(cli("predict", "--vectors", scp, tmp_path / "c", table).out)[: len(scored)]
    assert [row["label"] for row in predicted] == [row["prediction"] for row in scored]
    np.testing.assert_allclose(*([float(row["p_ill"]) for row in rows] for rows in (predicted, scored)), atol=1e-5)

    test = write_table(tmp_path / "test.csv", [row for row in read_rows(table) if row["split"] == "test"])
    cli("score", "--vectors", scp, tmp_path / "c", test, tmp_path / "s")
    fitted, tested = (read_json(tmp_path / name / "results.json") for name in "cs")
    assert (tested["uar"], tested["speaker_level"]["uar"]) == (fitted["uar"], fitted["speaker_level"]["uar"])
    assert tested["speaker_independent"] and not kinds(tested) & {"seen_clips", "seen_speakers"}
    assert "no_augmentation" in kinds(fitted)


def test_only_refit_learns_from_the_test_split_and_score_leaves_out_what_was_learned(cli, refused, tmp_path):
    vectors, labels, who = patients()
    table, scp = write_scored(tmp_path, vectors, labels, who, split=np.where(who < 12, "test", "train"))
    assert "also learned from the test split" in cli("fit", "--refit", "--vectors", scp, table, tmp_path / "c").out
    assert "trained on all 160" in refused("score", "--vectors", scp, tmp_path / "c", table, tmp_path / "s")
    cli("fit", "--vectors", scp, table, tmp_path / "c")
    assert read_json(tmp_path / "c/results.json")["stored_model"] == "scored"
    said = cli("score", "--vectors", scp, "--positive", "ill", tmp_path / "c", table, tmp_path / "s")
    results = read_json(tmp_path / "s/results.json")
    assert "trained on 112 of the clips" in said.err and (results["data"]["left_out"], results["data"]["scored"]) == (
        112,
        48,
    )
    assert results["uar"] == read_json(tmp_path / "c/results.json")["uar"] and results["speaker_independent"]
    assert_equal_to_scikit_learn(results, read_rows(tmp_path / "s/predictions.csv"))
    assert "pass --vectors" in refused("predict", tmp_path / "c", table)
    assert "cross-validation" in refused("fit", "--no-refit", "--folds", 3, "--vectors", scp, table, tmp_path / "d")
    assert "--classes ill,well" in refused(
        "score", "--map", "ill=sick", "--vectors", scp, tmp_path / "c", table, tmp_path / "t"
    )


def by_age(voice_hears, seed, speakers=120, regression=False):
    """Illness follows age and a hidden cause. The voice tells one of the two, or nothing."""
    random, who = np.random.default_rng(seed), np.repeat(np.arange(speakers), 2)
    causes = dict(zip(("age", "cause", "nothing"), random.normal(size=(3, speakers))[:, who], strict=True))
    risk, vectors = causes["age"] + causes["cause"], random.normal(size=(len(who), 8))
    vectors[:, :4] += 2 * causes[voice_hears][:, None]
    study = study_of(vectors, labels=risk if regression else risk > 0, who=who, regression=regression)
    ages = (50 + 10 * causes["age"]).round()
    clips = [replace(clip, columns={"age": str(age)}) for clip, age in zip(study.dataset.clips, ages, strict=True)]
    settings = ScoreSettings(regression, by=("age",), folds=5)
    return replace(study, dataset=replace(study.dataset, clips=clips), settings=settings)


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("voice_hears", ["cause", "age", "nothing"])
def test_the_voice_adds_to_age_only_if_it_tells_something_else(voice_hears, regression):
    results = run_study(by_age(voice_hears, 0, regression=regression), 1).results
    added, adds = results.added_value, voice_hears == "cause"
    assert results.voice_adds == adds and results.is_above_chance == (voice_hears != "nothing")
    assert added.unit == "speakers" and added.alone_interval[0] > results.chance
    assert added.interval[0] <= added.difference == added.with_voice - added.alone <= added.interval[1]
    assert ("The voice adds to age" if adds else "The voice adds nothing clear to age") in " ".join(verdict(results))


@pytest.mark.slow
def test_the_voice_seldom_seems_to_add_by_luck():
    studies = [by_age(hears, seed, size) for hears in ("age", "nothing") for size in (12, 40) for seed in range(25)]
    assert sum(run_study(replace(study, measurements=None), 1).results.voice_adds for study in studies) <= 5


def by_site(seed, with_sex, hears_more=False):
    """The label follows the site, or sex and site together. The vectors know those, and with `hears_more` the label."""
    random, who = np.random.default_rng(seed), np.repeat(np.arange(120), 2)
    site, sex = random.integers(10, size=120), random.integers(2, size=120) * with_sex
    is_ill = (site + sex) % 2 ^ (random.random(120) < (0.2 if hears_more else 0.1))
    vectors = random.normal(size=(20, 16))[2 * site + sex] + 3 * hears_more * is_ill[:, None]
    study = study_of(vectors[who] + random.normal(0, 0.3, (240, 16)), labels=is_ill[who], who=who, measurements=None)
    cells = [{"site": str(site[n] + 1), "sex": "fm"[sex[n]]} for n in who]
    clips = [replace(clip, columns=own) for clip, own in zip(study.dataset.clips, cells, strict=True)]
    settings = ScoreSettings(by=("site", "sex")[: 1 + with_sex], folds=4)
    return run_study(replace(study, dataset=replace(study.dataset, clips=clips), settings=settings), 1).results


@pytest.mark.parametrize("with_sex", [False, True])
def test_a_voice_that_tells_only_the_site_adds_nothing_to_it(with_sex):
    found = [by_site(seed, with_sex) for seed in range(4)]
    assert all(own.is_above_chance and not own.voice_adds for own in found)
    assert by_site(0, with_sex, hears_more=True).voice_adds


def test_a_subgroup_of_one_class_has_a_recall_and_no_uar(evaluate, tmp_path):
    vectors, labels, who = patients()
    ward = np.where((labels == "ill") & (who < 20), "a", "b")
    first, second = evaluate(vectors, labels, who, options=["--by", "ward"], ward=ward)["subgroups"]
    assert "uar" not in first and first["recall"] == first["score"] and second["uar"] == second["score"]
    assert "recall of ill: " in evaluate.said
    assert [bool(row["UAR"]) for row in read_rows(tmp_path / "out/tables/subgroups.csv")] == [False, True]


def test_the_verdict_leads_with_the_speakers_where_one_has_most_clips():
    leads = []
    for seed in range(12):
        random, who = np.random.default_rng(seed), np.repeat(np.arange(30), [200] + [2] * 29)
        vectors = random.normal(size=(30, 40))[who] + random.normal(size=(len(who), 40))
        results = run_study(study_of(vectors, labels=who % 2, who=who, measurements=None), 1).results
        assert f"UAR of {results.speaker_level.score:.1f} " in verdict(results)[0]
        leads.append(results.speaker_level.score)
    assert "one decision for each of 30 speakers" in verdict(results)[0] and abs(np.mean(leads) - 50) < 6


def test_a_few_names_in_both_classes_are_named(evaluate):
    vectors, labels, who = patients()
    results = evaluate(vectors, labels, np.select([who == 1, who == 4, who == 7], [0, 3, 6], who))
    assert "mixed_speakers" in kinds(results) and "the speaker(s) 0, 3, 6 have several labels" in evaluate.said


@pytest.mark.parametrize("regression", [False, True])
def test_scaling_by_speaker_is_refused_where_it_would_remove_the_label(regression, refused, tmp_path):
    vectors, labels, who = patients()
    data = write_scored(tmp_path, vectors, who + vectors[:, 3] / 100 if regression else labels, who)
    options = ["--regression"] * regression
    assert "that is the label" in refused("evaluate", "--scale", "speaker", *options, *data, tmp_path / "out")


@pytest.mark.parametrize("decision", ["posterior", "svm"])
def test_wrong_labels_are_found_whichever_rule_decides(decision):
    random, labels = np.random.default_rng(0), np.arange(400) % 4
    vectors, planted = random.normal(size=(400, 16)) + 3.2 * np.eye(16)[labels], np.arange(10) * 39
    labels[planted] = (labels[planted] + 1) % 4
    study = replace(
        study_of(vectors, labels=labels, who=np.arange(400) // 40), settings=ScoreSettings(decision=decision)
    )
    doubted = [int(error.id) for error in run_study(study, 1).results.errors if error.doubtful_label]
    assert len(doubted) >= 4 and set(doubted) <= set(planted)
