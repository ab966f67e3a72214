"""The protocol, against scikit-learn and scipy. All vectors here are synthetic."""

import numpy as np
import pytest
import scipy.stats
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from support import blobs, fit_head, kinds, read_json, read_rows, write_blocks, write_scored

from pyparaling.embed.blocks import AGGREGATIONS, block_names
from pyparaling.scoring.head import C_VALUES, LinearSvm, loss_for
from pyparaling.scoring.model import vote


def svm(cost):
    return make_pipeline(StandardScaler(), SVC(C=cost, kernel="linear", class_weight="balanced", break_ties=True))


def voted(cost, vectors, labels, new):
    """scikit-learn's SVMs, each with its intercept midway between the mean outputs of its two classes."""
    model = svm(cost).set_params(svc__break_ties=False, svc__decision_function_shape="ovo").fit(vectors, labels)
    trained, outputs = model.decision_function(vectors), model.decision_function(new)
    votes, margins = np.zeros((2, len(new), 3))
    for pair, classes in enumerate([[0, 1], [0, 2], [1, 2]]):
        centred = outputs[:, pair] - np.mean([trained[labels == label, pair].mean() for label in classes])
        votes[:, classes] += np.c_[centred > 0, centred <= 0]
        margins[:, classes] += np.c_[centred, -centred]
    return np.lexsort((margins, votes))[:, -1]


def test_the_papers_protocol_equals_scikit_learns(evaluate):
    vectors, labels, who = blobs(each=30)
    labels[::4] = 0
    train, dev, test = who < 3, who == 3, who > 3
    split = np.select([train, dev], ["train", "dev"], "test")
    results = evaluate(vectors, labels, who, split=split, options=["--decision", "svm"])
    on_dev = {
        c: recall_score(labels[dev], voted(c, vectors[train], labels[train], vectors[dev]), average="macro")
        for c in C_VALUES
    }
    cost = max(C_VALUES, key=lambda c: (round(on_dev[c], 9), c))
    expected = voted(cost, vectors[~test], labels[~test], vectors[test])
    assert results["choices"][0]["C"] == cost
    assert [int(row["prediction"]) for row in evaluate.rows] == expected.tolist()
    assert results["uar"] == pytest.approx(100 * recall_score(labels[test], expected, average="macro"))
    assert results["interval"][0] <= results["uar"] <= results["interval"][1]


def test_each_speaker_is_predicted_by_the_others(evaluate):
    vectors, labels, who = blobs()
    results = evaluate(vectors, labels, who, options=["--decision", "svm"])
    for speaker, choice in enumerate(results["choices"]):
        expected = voted(choice["C"], vectors[who != speaker], labels[who != speaker], vectors[who == speaker])
        assert [int(row["prediction"]) for row in evaluate.rows if row["speaker"] == str(speaker)] == expected.tolist()
    assert "recall" in evaluate.said


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_added_gram_matrices_equal_joined_blocks(classes):
    vectors, labels, _ = blobs(classes=classes or 5)
    vectors = StandardScaler().fit_transform(vectors)
    blocks, targets = {"a": vectors[:, :3], "b": vectors[:, 3:]}, labels if classes else scipy.stats.zscore(labels)
    (weights,), _ = fit_head(LinearSvm(classes), blocks, targets, [0.1])
    oracle = SVC(C=0.1, kernel="linear", class_weight="balanced") if classes else SVR(C=0.1, kernel="linear")
    expected = oracle.fit(vectors, targets).coef_ * (-1 if classes == 2 else 1)  # scikit-learn reverses that sign
    np.testing.assert_allclose(vectors @ weights.T, vectors @ expected.T, atol=5e-3)


def test_where_classes_belong_to_speakers_the_intercept_discounts_each_speakers_own_pull():
    random, who = np.random.default_rng(0), np.repeat(np.arange(7), [2, 9, 3, 4, 4, 1, 6])
    labels = (who > 1) * 1
    vectors = np.float32(random.normal(size=(7, 30))[who] + random.normal(size=(len(who), 30)))
    (weights,), (intercept,) = fit_head(LinearSvm(2), {"all": vectors}, labels, [0.01], who)
    oracle, duals = SVC(C=0.01, kernel="linear", class_weight="balanced").fit(vectors, labels), np.zeros(len(who))
    duals[oracle.support_] = -oracle.dual_coef_[0]
    outputs = []
    for speaker in range(7):
        own, moved = who == speaker, duals.copy()
        others = (labels == labels[own][0]) & ~own
        moved[own], moved[others] = 0, duals[others] + duals[own].sum() / others.sum()
        outputs.append(vectors[own].mean(axis=0) @ vectors.T @ (duals + moved) / 2)
    assert intercept[0] == pytest.approx(-(np.mean(outputs[:2]) + np.mean(outputs[2:])) / 2, abs=1e-3)
    np.testing.assert_allclose(weights[0], duals @ vectors, atol=1e-3)


def test_many_clips_take_the_primal_solver_and_score_alike():
    vectors, labels, _ = blobs(each=400)
    head, scaled = LinearSvm(3, loss_for(*vectors.shape)), StandardScaler().fit_transform(vectors)
    assert head.loss == "squared_hinge"
    (weights,), (intercepts,) = fit_head(head, {"all": scaled}, labels, [0.1])
    predicted = vote(scaled @ weights.T + intercepts, 3)
    assert (predicted == svm(0.1).fit(vectors, labels).predict(vectors)).mean() > 0.97


def test_regression_scores_equal_scipys(evaluate):
    vectors, _, who = blobs()
    ages = (40 + vectors[:, 0] / vectors[:, 0].std() * 9 + np.random.default_rng(1).normal(0, 4, len(who))).round(1)
    results = evaluate(vectors, ages, who, options=["--regression"])
    predicted = np.array([float(row["prediction"]) for row in evaluate.rows])
    assert results["mae"] == pytest.approx(np.abs(ages - predicted).mean(), abs=1e-4)
    means = np.array([ages[who != speaker].mean() for speaker in who])
    np.testing.assert_allclose([float(row["training_mean"]) for row in evaluate.rows], means)
    predicted += means.mean() - means
    assert results["spearman"] == pytest.approx(scipy.stats.spearmanr(ages, predicted)[0], abs=1e-4)
    assert results["pearson"] == pytest.approx(scipy.stats.pearsonr(ages, predicted)[0], abs=1e-4)
    joint = np.cov(ages, predicted, bias=True)
    assert results["ccc"] == pytest.approx(2 * joint[0, 1] / (joint.trace() + (ages - predicted).mean() ** 2), abs=1e-4)
    assert results["ccc"] > 0.8


@pytest.mark.parametrize("knows", ["nothing", "the speaker"])
@pytest.mark.slow
def test_the_whole_selection_leaves_useless_vectors_at_chance(cli, tmp_path, knows):
    random, who = np.random.default_rng(0), np.repeat(np.arange(120), 4)
    # Speakers lean to one label, so that any leak of a speaker into training would pay.
    labels = (who + (random.random(len(who)) < 0.1)) % 2
    vectors = random.normal(0, 1, (len(who), 15 * 20))
    vectors = vectors if knows == "nothing" else vectors[who] + 0.05 * vectors
    table, _ = write_scored(tmp_path, vectors, labels, who)
    blocks = write_blocks(tmp_path / "blocks", vectors, block_names([1, 2, 3], AGGREGATIONS))
    cli("study", "--folds", 3, table, blocks, tmp_path / "out")
    results = read_json(tmp_path / "out" / "results.json")
    assert len(results["systems"][0]["cells"]) == 3 * 31
    assert results["dev"] > 53  # the selection did find something to overfit
    assert results["interval"][0] < 50
    assert results["uar"] < 58


def test_the_study_finds_the_block_and_ignores_test_labels(cli, tmp_path):
    signal, labels, who = blobs(speakers=9, classes=2, width=4)
    vectors = np.random.default_rng(1).normal(0, 1, (len(who), 16))
    vectors[:, 12:] = signal + 3 * labels[:, None] * signal.std(axis=0)
    names, split = block_names([1, 2], ["mean", "std"]), np.array(["train", "dev", "test"])[who % 3]
    systems = [write_blocks(tmp_path / f"seed{seed}", vectors, names, seed=seed) for seed in (0, 1)]
    systems.append(write_blocks(tmp_path / "x", vectors[:, :4], ["xvector"], "xvector"))
    found = []
    for own in (labels, np.where(split == "test", 1 - labels, labels)):
        cli("study", write_scored(tmp_path, vectors, own, who, split=split)[0], *systems, tmp_path / "out")
        found.append(read_json(tmp_path / "out" / "results.json"))
    assert found[0]["choices"] == found[1]["choices"]
    assert found[0]["blocks"] == ["layer2_std"]
    assert found[0]["uar"] > 95 > 5 > found[1]["uar"]
    assert found[0]["baseline"]["paired"]["difference"] > 25
    assert found[0]["fusion"]["score"] > 90
    assert found[0]["seeds"][0]["systems"] == ["seed0", "seed1"]
    written = {path.name for path in (tmp_path / "out").rglob("*")}
    assert {"aggregations.tex", "forward_selection.md", "combinations.csv", "submission.csv", "layers.pdf"} <= written


@pytest.mark.parametrize("options", [["--balance", "downsample"], ["--decision", "posterior"], []])
def test_a_rare_class_keeps_its_recall(evaluate, options):
    who = np.repeat(np.arange(5), 100)
    labels = np.arange(500) % 10 == 0
    results = evaluate(np.random.default_rng(0).normal(labels[:, None], 1, (500, 4)), labels, who, options=options)
    assert min(results["recall"].values()) > 70


def test_speaker_scaling_removes_offsets_and_is_declared(evaluate):
    vectors, labels, who = blobs()
    plain = evaluate(vectors, labels, who, options=["--scale", "speaker"])["uar"]
    assert (
        evaluate(vectors * (1 + who[:, None]) + 99 * who[:, None], labels, who, options=["--scale", "speaker"])["uar"]
        == plain
    )
    assert "standardised per speaker" in evaluate.said


def test_without_speakers_the_score_says_so_and_unlabelled_clips_are_predicted(evaluate):
    vectors, labels, _ = blobs()
    results = evaluate(vectors, ["?", "", *labels[2:]], options=["--same-speakers"])
    assert not results["speaker_independent"]
    assert "on unseen clips, whose speakers may be in training" in evaluate.said
    assert results["bootstrap"]["over"] == "clips"
    assert (results["data"]["scored"], len(evaluate.rows)) == (106, 108)


def test_a_class_only_in_test_is_named_and_counts(evaluate):
    vectors, labels, who = blobs()
    results = evaluate(vectors, ["rare", *labels[1:]], who)
    assert "the class rare is not in the training clips" in evaluate.said
    assert "missing_class" in kinds(results)
    assert results["recall"]["rare"] == 0
    assert results["uar"] == pytest.approx(np.mean(list(results["recall"].values())))


def test_folds_follow_the_data_or_the_number_of_speakers(evaluate):
    vectors, labels, who = blobs(speakers=21, each=6)
    assert evaluate(vectors, labels, who)["protocol"].startswith("10 folds of speakers")
    assert evaluate(vectors, labels, who, fold=who % 2)["protocol"].startswith("the data's 2 folds")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"split": ["test"] + ["train"] * 107}, "the speaker 0 is in both"),
        ({"fold": [1, 2] * 54}, "is in both"),
        ({"labels": ["Angry", "angry", "sad"] * 36}, "'Angry' and 'angry'"),
        ({"labels": ["sad"] * 108}, "at least two"),
        ({"labels": range(108)}, "--regression"),
        ({"vectors": np.full((108, 3), np.nan)}, "NaN"),
    ],
)
def test_unsound_tasks_are_refused(refused, tmp_path, change, cause):
    data = dict(zip(("vectors", "labels", "speakers"), blobs(), strict=True)) | change
    assert cause in refused("evaluate", *write_scored(tmp_path, **data), tmp_path / "out")


def test_a_clip_without_a_vector_is_never_dropped_silently(cli, refused, tmp_path):
    table, scp = write_scored(tmp_path, *blobs())
    scp.write_text("".join(scp.read_text().splitlines(keepends=True)[1:]))
    assert "u00000" in refused("evaluate", table, scp, tmp_path / "out")
    cli("evaluate", "--skip-bad", table, scp, tmp_path / "out")
    assert read_json(tmp_path / "out" / "results.json")["skipped"] == ["u00000"]


def test_the_report_in_a_browser_keeps_users_text_as_text(evaluate, browser, tmp_path):
    vectors, labels, who = blobs()
    names = np.array(["<script>alert(1)</script>", "=SUM(A1)", r"$\frac$ & 悲"])
    evaluate(vectors, names[labels], [f"<img src=x onerror=alert({n})>" for n in who])
    page, events = browser.new_page(viewport={"width": 400, "height": 800}), []
    for event in ("dialog", "pageerror", "requestfailed"):
        page.on(event, lambda happened: events.append(happened))
    page.goto((tmp_path / "out" / "report.html").as_uri())
    assert "scores a UAR of" in page.inner_text("#verdict")
    assert all(name in page.text_content("body") for name in names)
    assert page.evaluate(
        "document.images.length && [...document.images].every(i => i.naturalWidth && i.src.startsWith('data:'))"
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not events
    for path in (tmp_path / "out").rglob("*.csv"):
        assert not any(cell.startswith("=") for row in read_rows(path) for pair in row.items() for cell in pair)
