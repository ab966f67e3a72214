"""From a challenge's package to its submissions, and their scores once the test labels are released."""

import shutil

import numpy as np
import pytest
import scipy.stats
from sklearn import metrics
from support import ROOT, blobs, read_json, read_rows, shell, write_scored, write_table, write_tones, write_wav

SCORES = {
    "uar": lambda truth, said: 100 * metrics.balanced_accuracy_score(truth, said),
    "accuracy": lambda truth, said: 100 * metrics.accuracy_score(truth, said),
    "f1": lambda truth, said: 100 * metrics.f1_score(truth, said, average="macro"),
    "spearman": lambda truth, said: scipy.stats.spearmanr(np.float64(truth), np.float64(said)).statistic,
    "pearson": lambda truth, said: scipy.stats.pearsonr(np.float64(truth), np.float64(said)).statistic,
    "mae": lambda truth, said: metrics.mean_absolute_error(np.float64(truth), np.float64(said)),
}


def write_package(folder):
    """For the manual's examples: synthetic tones as a package, and its test labels."""
    rows, splits = write_tones(folder / "package/wav"), {"s0": "train", "s1": "train", "s2": "devel", "s3": "test"}
    for number, row in enumerate(rows):
        path, row["file"] = folder / "package/wav" / row["file"], f"{splits[row['speaker']]}_{number:04d}.wav"
        path.rename(path.with_name(row["file"]))
    write_table(folder / "test_labels.csv", [row for row in rows if row["speaker"] == "s3"])
    hidden = [{"filename": row["file"], "label": "?" if row["speaker"] == "s3" else row["label"]} for row in rows]
    write_table(folder / "package/lab/labels.csv", hidden)


def column(path, name, key="filename"):
    return {row[key]: row[name] for row in read_rows(path)}


def check_released_scores(scores, labels):
    """Every figure of scores.csv that scikit-learn or scipy has, from the file that its row names."""
    truth, rows = column(labels, "label"), [row for row in read_rows(scores) if row["metric"] in SCORES]
    for row in rows:
        said = column(ROOT / row["file"], "prediction")
        expected = SCORES[row["metric"]](list(truth.values()), [said[name] for name in truth])
        assert float(row["low"]) <= float(row["score"]) == pytest.approx(expected) and expected <= float(row["high"])
    return {row["system"]: row for row in rows if row["metric"] == rows[0]["metric"]}


def check_entry(run, scored, labels, predicted):
    """`predicted` is what `predict` printed for the test clips."""
    results, released = read_json(run / "results.json"), check_released_scores(scored / "scores.csv", labels)
    dev = {own["name"]: own["score"] for own in results["systems"]} | {"fusion": results["fusion"]["score"]}
    tuned = {own["system"]: own["dev"] for own in results["submission"]["systems"]}
    table = (scored / "scores.md").read_text().replace("*", "")
    assert results["scored_on"] == "dev" and set(released) == {path.name for path in run.glob("systems/*")}
    for name, row in released.items():
        rows = [row for row in read_rows(run / "systems" / name / "predictions.csv") if row["fold"] == "dev"]
        assert dev[name] == pytest.approx(
            SCORES["uar"](*zip(*((r["label"], r["prediction"]) for r in rows), strict=True))
        )
        assert f"| {tuned[name]:.1f} | {float(row['score']):.1f} |" in table
    assert [name for name, row in released.items() if row["chosen"] == "True"] == [results["submission"]["system"]]
    submission = column(run / "submission.csv", "prediction")
    assert {row["file"].rpartition("/")[2]: row["label"] for row in read_rows(predicted)} == submission

    posteriors = []
    for name in ["fusion", *results["fusion"]["members"]]:
        rows = [row for row in read_rows(run / "systems" / name / "predictions.csv") if row["fold"] == "test"]
        posteriors.append([[float(row[f"p_{own}"]) for own in results["classes"]] for row in rows])
    assert np.array(posteriors[0]) == pytest.approx(np.mean(posteriors[1:], axis=0), abs=2e-6)
    return released


@pytest.mark.slow
def test_a_copied_template_goes_from_a_package_to_submissions_that_can_be_scored(script, cli, emodb, tmp_path):
    """EmoDB's clips get the names of CREMA-D's."""
    actors = dict(zip(sorted({path.name[:2] for path in emodb}), range(1025, 1100, 7), strict=False))
    (tmp_path / "clips").mkdir()
    for number, path in enumerate([path for path in emodb if path.name[5] in "WFAN"][::3]):
        (tmp_path / "clips" / f"{actors[path.name[:2]]}_{number}_{path.name[5]}_XX.wav").symlink_to(path)
    write_wav(tmp_path / "clips/1091_silent_N_XX.wav", np.zeros(16000))
    shell(ROOT / "local/cremad_as_challenge.sh", tmp_path / "clips", tmp_path / "new")
    project = shutil.copytree(ROOT / "egs/template", tmp_path / "entry", ignore=shutil.ignore_patterns("data", "exp"))
    (project / "conf/fit.conf").write_text("--no-controls\n--no-audit\n--no-augment\n")
    options = ["--table", tmp_path / "new/package", "--model", "compact-v2", "--model", "fbank"]
    script("bash", "-c", 'source "$0/path.sh" && exec ./run.sh "$@"', ROOT, *options, cwd=project)

    run, labels = project / "exp/classifier", tmp_path / "new/test_labels.csv"
    predicted = cli("predict", run, *sorted(tmp_path.glob("new/package/wav/test_*"))).out
    shutil.rmtree(tmp_path / "new/package")  # so that nothing can be predicted again
    assert "intervals over speakers" in cli("score-submissions", run, labels, tmp_path / "scored").out
    released = check_entry(run, tmp_path / "scored", labels, predicted)
    assert float(released["fusion"]["score"]) > 50  # chance is 25


@pytest.fixture
def blind(cli, tmp_path):
    """Score synthetic vectors whose test labels are hidden. Gives the run, and the table of those labels."""

    def run(*options, classes=2):
        vectors, labels, speakers = blobs(speakers=9, each=12, classes=classes)
        splits = np.array(["train", "dev", "test"])[speakers // 3]
        hidden = np.where(splits == "test", "?", labels)
        cli("evaluate", *write_scored(tmp_path, vectors, hidden, speakers, split=splits), tmp_path / "run", *options)
        rows = [{"filename": f"u{n:05d}.wav", "label": labels[n]} for n in np.flatnonzero(splits == "test")]
        return tmp_path / "run", write_table(tmp_path / "labels.csv", rows)

    return run


def test_a_regression_is_scored_by_the_metric_of_its_run_and_over_its_speakers(blind, cli, refused, tmp_path):
    run, labels = blind("--regression", "--metric", "spearman", "--no-audit", classes=4)
    assert "Submissions, by Spearman" in cli("score-submissions", run, labels, tmp_path / "out").out
    (row,) = check_released_scores(tmp_path / "out/scores.csv", labels).values()
    assert (row["metric"], row["over"], row["clips"]) == ("spearman", "speakers", "36")
    assert "uar is for classes" in refused("score-submissions", "--metric=uar", run, labels, tmp_path / "out")


def test_the_auc_is_that_of_the_posteriors_that_were_written(blind, cli, refused, tmp_path):
    run, labels = blind("--metric", "auc", "--positive", "0", "--no-audit")
    cli("score-submissions", run, labels, tmp_path / "out")
    truth, posteriors = column(labels, "label"), column(run / "predictions.csv", "p_0", "id")
    expected = metrics.roc_auc_score([own == "0" for own in truth.values()], [float(posteriors[n[:-4]]) for n in truth])
    assert float(read_rows(tmp_path / "out/scores.csv")[0]["score"]) == pytest.approx(expected)
    command = ["score-submissions", "--metric=auc", run / "submission.csv", labels, tmp_path / "out"]
    assert "the AUC needs the posteriors" in refused(*command)
    write_table(labels, [{"filename": name, "label": f"{label}.0"} for name, label in truth.items()])
    assert "--map" in refused("score-submissions", run, labels, tmp_path / "out")
    cli("score-submissions", "--map", "0.0=0,1.0=1", run, labels, tmp_path / "out")


def write_pairs(path, name, values, names=None):
    names = names or [f"test_{number}.wav" for number in range(len(values))]
    return write_table(path, [{"filename": own, name: value} for own, value in zip(names, values, strict=True)])


def test_submitted_files_are_matched_by_name_and_follow_their_changes(cli, tmp_path):
    random, names = np.random.default_rng(0), [f"test_{number}.wav" for number in range(60)]
    truth = random.choice(["-a", "b", "c"], 60)
    labels = write_pairs(tmp_path / "package/lab/test.csv", "label", truth)
    write_pairs(tmp_path / "package/lab/train.csv", "label", "xy", ["train_1.wav", "train_2.wav"])
    files = [write_pairs(tmp_path / "chance.csv", "prediction", random.choice(["b", "c"], 60)), tmp_path / "good.csv"]
    for right in (50, 60):
        write_pairs(files[1], "prediction", np.where(np.arange(60) < right, truth, "b")[::-1], names[::-1])
        said = cli("score-submissions", *files, tmp_path / "package", tmp_path / "out")
        rows = check_released_scores(tmp_path / "out/scores.csv", labels)
    assert float(rows["chance"]["low"]) < 100 / 3 < float(rows["chance"]["high"]) and rows["good"]["score"] == "100.0"
    assert "over clips, so they may be too narrow" in said.out and not said.err
    assert "no file predicts the label -a" in cli("score-submissions", files[0], labels, tmp_path / "alone").err
    assert "textbf" not in (tmp_path / "out/scores.tex").read_text()


@pytest.mark.parametrize(
    ("said", "truth", "cause"),
    [
        ("abab", "????", "has no label for a submitted file"),
        ("abab", "aaaa", "every submitted file has the label a"),
        ("abab", "ABAB", "knows no class A, B"),
        ("ab?b", "abab", "row 4: has no prediction"),
    ],
)
def test_labels_or_predictions_that_would_give_a_false_score_are_refused(refused, tmp_path, said, truth, cause):
    files = write_pairs(tmp_path / "s.csv", "prediction", said), write_pairs(tmp_path / "l.csv", "label", truth)
    assert cause in refused("score-submissions", *files, tmp_path / "out")


def test_files_on_one_side_only_are_named(cli, refused, tmp_path):
    whole, part = (write_pairs(tmp_path / f"{said}.csv", "prediction", said) for said in ("ababa", "abab"))
    labels = write_pairs(tmp_path / "l.csv", "label", "aba?a")
    said = cli("score-submissions", part, labels, tmp_path / "out").err
    assert "no label, and are not scored: test_3" in said and "submitted, and are not scored: test_4" in said
    assert "do not both predict test_4" in refused("score-submissions", whole, part, labels, tmp_path / "out")
    write_pairs(part, "prediction", "ab", ["a/test_1.wav", "b/test_1.wav"])
    assert "predicts test_1 more than once" in refused("score-submissions", part, labels, tmp_path / "out")


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/fixtures/*/*/submission.csv")), ids=lambda p: p.parts[-3])
def test_the_submission_of_an_earlier_release_is_scored(cli, tmp_path, path):
    said = column(path, "prediction")
    labels = write_pairs(tmp_path / "labels.csv", "label", sorted(said.values()), list(said))
    cli("score-submissions", path.parent, labels, tmp_path / "out")
    assert len(check_released_scores(tmp_path / "out/scores.csv", labels)) == 1
