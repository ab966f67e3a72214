"""Several raters: reading their ratings, their agreement, and the classifier beside one of them."""

import itertools
import runpy
from collections import Counter

import numpy as np
import pytest
import scipy.stats
from in_memory import trial_of
from sklearn.metrics import balanced_accuracy_score
from studies import Study, study_of
from support import ROOT, read_json, read_rows, write_scored, write_table

import pyparaling
from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.data.corpora import load_corpora
from pyparaling.data.loading import load_data, load_several
from pyparaling.data.ratings import answers_by_rater, with_ratings
from pyparaling.data.selection import select_labels
from pyparaling.diagnostics.findings import diagnose
from pyparaling.report.verdict import verdict
from pyparaling.scoring.agreement import Trials, krippendorff_alpha, mean_scores
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import UAR
from pyparaling.settings.common import DataOptions
from pyparaling.settings.scoring import ScoreSettings

BY_ROW = {"rater": "rater"}


def labels_of(folder, text, **options):
    (folder / "t.csv").write_text(text)
    return [clip.label for clip in load_data(folder / "t.csv", DataOptions(**options))]


def test_columns_and_rows_give_the_same_majority_with_gaps_ties_and_renamed_votes(tmp_path):
    votes = {"1.wav": "x,x,y", "2.wav": "x,y,", "3.wav": "NA,?,y", "4.wav": ",,", "5.wav": "x,y,z"}
    wide = "file,A,B,C\n" + "".join(f"{file},{own}\n" for file, own in votes.items())
    long = "file,rater,label\n"
    long += "".join(f"{file},{'ABC'[n]},{own.split(',')[n]}\n" for n in range(3) for file, own in votes.items())
    for text, options in ((wide, {"raters": ("a", "B", "C")}), (long, {"columns": BY_ROW})):
        assert labels_of(tmp_path, text, **options) == ["x", None, "y", None, None]
        assert labels_of(tmp_path, text, label_map={"z": "y"}, **options) == ["x", None, "y", None, "y"]
        assert labels_of(tmp_path, text, classes=("x",), **options) == ["x", None, None, None]


def test_a_rater_counts_once_however_often_she_rated(tmp_path):
    long = "id,file,rater,label\n1,a.wav,Ann,1\n2,./a.wav,ann,2\n3,a.wav,ann,3\n4,a.wav,ben,6\n"
    assert labels_of(tmp_path, long, columns=BY_ROW, regression=True) == ["4"]
    wide = 'file,a1,a2,b\na.wav,1,"2,0",6\n'
    assert labels_of(tmp_path, wide, raters=("a1+a2", "b"), regression=True) == ["3.75"]
    assert labels_of(tmp_path, "file,a,b\na.wav,1,6\na.wav,2,\n", raters=("a", "b"), regression=True) == ["3.75"]
    assert labels_of(tmp_path, "file,a1,a2,b\na.wav,x,x,y\n", raters=("a1+a2", "b")) == [None]


def test_numbers_are_classes_without_regression_even_where_pandas_wrote_floats(tmp_path):
    assert labels_of(tmp_path, "file,a,b,c\na.wav,3,3.0,1\n", raters=("a", "b", "c"), regression=False) == ["3"]


def test_tables_that_share_clips_are_one_corpus_and_splits_stay_splits(tmp_path):
    def table(name, *ratings):
        rows = [{"file": f, "speaker": f[-5], "start": s, "end": s + 1, "label": x, "rater": ""} for f, s, x in ratings]
        return write_table(tmp_path / name, rows)

    tables = [
        table("ann.csv", ("a.wav", 0, "x"), ("a.wav", 1, "x")),
        table("far/ben.csv", ("../b.wav", 0, "y"), ("../a.wav", 2, "y")),
        table("cy.csv", ("a.wav", 1, "y"), ("b.wav", 0, "y")),
    ]
    clips = load_corpora(tables, DataOptions(columns=BY_ROW))
    found = [(c.speaker, c.audio.start, c.label, len(c.ratings), c.corpus) for c in clips]
    assert sorted(found, key=str) == [
        *[("a", 0, "x", 1, None), ("a", 1, None, 2, None), ("a", 2, "y", 1, None), ("b", 0, "y", 2, None)]
    ]
    assert load_several(tables, DataOptions(columns=BY_ROW)) == clips
    clips = load_corpora([*tables, table("test.csv", ("c.wav", 0, "x"))], DataOptions(columns=BY_ROW))
    assert [clip.speaker for clip in clips if clip.split == "test"] == ["c"]


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        ("file,a,b\n1.wav,x,y\n", "--raters a,c", "no column c"),
        ("file,a,b\n1.wav,x,y\n", "--raters a,a+b", "named twice"),
        ("file,a,b\n1.wav,x,y\n", "--raters a,b --label-column a", "drop --label-column"),
        ("file,a,b\n1.wav,1,2\n", "--raters a,b", "tied on every clip"),
        ("file,a,b,c\n1.wav,1,2,-\n", "--raters a,b,c --regression", "'-' is not a number"),
        ("file,a,b\n1.wav,1,-99\n2.wav,2,3\n", "--raters a,b --regression", "may mean that a label is missing"),
        ("file,a,b,c\n1.wav,sad,sad,Sad\n", "--raters a,b,c", "differ only in case"),
        ("file,rater,label\n1.wav,ann,x\n2.wav,,y\n", "--rater-column rater", "has no rater"),
        ("file,rater,label\n1.wav,ann,x\n1.wav,ben,y\n", "", "pass --rater-column"),
        ("file,speaker,rater,label\n1.wav,p,ann,x\n1.wav,q,ben,y\n", "--rater-column rater", "speaker 'p' and 'q'"),
    ],
)
def test_unclear_ratings_are_refused(text, options, said, refused, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    assert said in refused("fit", "--model=fbank", *options.split(), tmp_path / "t.csv", tmp_path / "out")


def alpha_by_pairs(by_clip, nominal):
    def distances(values):
        return sum(a != b if nominal else (a - b) ** 2 for a, b in itertools.permutations(values, 2))

    every = [value for own in by_clip for value in own]
    return 1 - sum(distances(own) / (len(own) - 1) for own in by_clip) / (distances(every) / (len(every) - 1))


@pytest.mark.parametrize("nominal", [True, False])
def test_alpha_and_its_jackknife_equal_a_count_of_all_pairs(nominal):
    random = np.random.default_rng(0)
    by_clip = [(n % 3 + random.integers(3, size=random.integers(2, 6))).tolist() for n in range(30)]
    clips = np.repeat(np.arange(30), list(map(len, by_clip)))
    alpha, (low, high) = krippendorff_alpha(np.concatenate(by_clip).astype(float), clips, clips // 5, nominal)
    assert alpha == pytest.approx(alpha_by_pairs(by_clip, nominal))
    without = [alpha_by_pairs(by_clip[:n] + by_clip[n + 5 :], nominal) for n in range(0, 30, 5)]
    assert (high - low) / 2 == pytest.approx(max(np.sqrt(5 * np.var(without)) * scipy.stats.t.ppf(0.975, 5), 0.1))


def test_the_scores_without_each_speaker_equal_those_computed_afresh():
    random = np.random.default_rng(0)
    raters, units, others, human = (random.integers(count, size=300) for count in (4, 40, 3, 3))
    trials = Trials(raters, units, others, human, human)
    expected = [
        np.mean(
            [
                100 * balanced_accuracy_score(*(own[(raters == r) & (units != u)] for own in (others, human)))
                for r in range(4)
            ]
        )
        for u in range(-1, 5)
    ]
    assert mean_scores(trials, human, UAR, 3)[:6] == pytest.approx(expected)


def majority(votes):
    counts = Counter(votes).most_common()
    return None if not counts or (len(counts) > 1 and counts[0][1] == counts[1][1]) else counts[0][0]


def study(raters, rater_noise, vector_noise, classes=0, seed=0, speakers=20, each=6):
    """Synthetic arguments for `evaluate`: every rater and the vectors hear one truth, each in its own noise."""
    random, count = np.random.default_rng(seed), speakers * each
    truth = random.normal(size=count)
    vectors = truth[:, None] + random.normal(0, vector_noise, (count, 3))
    columns = {}
    for name in raters:
        heard = truth + random.normal(0, rater_noise, count)
        cells = np.digitize(heard, np.quantile(heard, np.arange(1, classes) / classes)) if classes else heard.round(2)
        columns[name] = np.where(random.random(count) < 0.1, "", cells.astype(str))
    options = ["--raters", ",".join(raters), "--folds=4", "--no-audit", *["--regression"] * (not classes)]
    return (vectors, [""] * count, np.arange(count) // each), {"options": options, **columns}


def findings_of(data, columns, **settings):
    """Such a study in memory, which saves writing its report."""
    (vectors, _, speakers), columns = data, dict(columns)
    options = columns.pop("options")
    reading = DataOptions(raters=tuple(options[1].split(",")), regression="--regression" in options)
    cells = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    clips = [
        Clip(str(n), Audio(f"{n}.wav"), f"s{speakers[n]}", None, own.get("split"), own.get("fold"), columns=own)
        for n, own in enumerate(cells)
    ]
    dataset = Dataset.of(select_labels(with_ratings(clips, reading, ""), reading, ""), reading.regression)
    systems = study_of(vectors, labels=speakers, who=speakers).systems
    return diagnose(trial_of(Study(dataset, systems, ScoreSettings(reading.regression, **settings)), 1), None)


@pytest.mark.parametrize("raters", ["ab", "abcd"])
def test_votes_are_scored_against_the_others_also_on_tied_clips(raters):
    data, columns = study(raters, 0.8, 0.1, classes=3)
    findings = findings_of(data, columns, folds=4)
    found, predicted = findings.results.raters, [str(int(value)) for value in findings.predictions.values]
    votes = [{name: columns[name][n] for name in raters if columns[name][n]} for n in range(120)]
    scores = []
    for rater in raters:
        trials = [
            (majority(v for name, v in own.items() if name != rater), own.get(rater), guess)
            for own, guess in zip(votes, predicted, strict=True)
        ]
        others, *sides = zip(*filter(all, trials), strict=True)
        scores.append([100 * balanced_accuracy_score(others, side) for side in sides])
    assert [found.human, found.model] == pytest.approx(np.mean(scores, axis=0))
    assert found.alpha == pytest.approx(alpha_by_pairs([[*own.values()] for own in votes if len(own) > 1], True))
    assert found.ties == sum(bool(own) and not majority(own.values()) for own in votes) > 0


@pytest.mark.parametrize(
    ("column", "parts"), [("split", "train dev"), ("split", "train test"), ("fold", "1 2"), ("other", "1 2")]
)
def test_a_tied_clip_is_tested_with_its_speaker(column, parts):
    data, columns = study("ab", 0.8, 0.1, classes=2)
    findings = findings_of(data, columns | {column: np.repeat(parts.split(), 60)}, positive="1", metric="auc")
    first, speakers = 60 * (column == "split"), data[2]
    compared = [row for row in range(first, 120) if columns["a"][row] and columns["b"][row]]
    assert not findings.dataset.labelled[compared].all()
    for train, test in (fold.outer for fold in findings.plan.folds):
        assert not set(speakers[train]) & set(speakers[np.intersect1d(test, compared)])
    a, b = columns["a"][compared], columns["b"][compared]
    expected = 50 * (balanced_accuracy_score(a, b) + balanced_accuracy_score(b, a))
    assert (findings.results.raters.metric, findings.results.raters.human) == ("uar", pytest.approx(expected))


@pytest.mark.parametrize(
    ("rater_noise", "vector_noise", "metric", "said"),
    [
        (1, 0.1, "mae", "It is above a single rater"),
        (0.2, 1.5, "ccc", "It is below a single rater"),
        (0.5, 0.9, "spearman", "It is level with a single rater"),
        (1000, 1, "mae", "Neither the classifier nor a single rater"),
    ],
)
def test_the_verdict_ranks_the_classifier_and_a_rater(rater_noise, vector_noise, metric, said):
    results = findings_of(*study("abc", rater_noise, vector_noise), folds=4, metric=metric).results
    assert results.raters.metric == metric
    assert said in " ".join(verdict(results))


def null_claims(classes, seeds, raters="abc", **sizes):
    claims = Counter()
    for seed in seeds:
        results = findings_of(*study(raters, 1000, 1, classes, seed, **sizes), folds=3).results
        claims.update([*results.raters.above_chance, *["ranked"] * ("a single rater." in " ".join(verdict(results)))])
        claims["differ"] += not results.raters.interval[0] <= 0 <= results.raters.interval[1]
    return claims


@pytest.mark.parametrize("classes", [0, 3])
def test_with_random_ratings_neither_side_is_above_chance_or_ahead(classes):
    assert max(null_claims(classes, range(20)).values()) <= scipy.stats.binom.ppf(0.99, 20, 0.025)


def test_pvqd_is_listed_and_its_alpha_equals_a_count_of_all_pairs(real_data, tmp_path):
    runpy.run_path(ROOT / "egs/pvqd/list_ratings.py")["list_ratings"](real_data / "pvqd", tmp_path / "t.csv")
    clips = load_data(tmp_path / "t.csv", DataOptions(columns=BY_ROW | {"label": "severity"}, regression=True))
    assert (len(clips), clips[0].key, clips[0].label) == (292, "BL01", "14.5")  # the sheet's own average
    by_clip = [[float(answer) for answer in answers_by_rater(clip.ratings, True).values()] for clip in clips]
    rows = np.repeat(np.arange(292), list(map(len, by_clip)))
    alpha = krippendorff_alpha(np.concatenate(by_clip), rows, rows, False)[0]
    assert alpha == pytest.approx(alpha_by_pairs(by_clip, False))


def test_people_who_were_rated_once_are_decided_once_and_new_ratings_make_the_output_stale(evaluate):
    (vectors, _, _), columns = study("abc", 0.5, 0.5, speakers=30, each=1)
    columns |= {name: np.repeat(columns[name], 3) for name in "abc"}
    data = np.repeat(vectors, 3, axis=0), [""] * 90, np.arange(90) // 3
    first = evaluate(*data, **columns)["raters"]
    assert first["unit"] == "speakers"
    assert first["rated"] <= 30
    columns["a"][:45], columns["b"][:45] = columns["b"][:45].copy(), columns["a"][:45].copy()  # the same labels
    assert evaluate(*data, **columns)["raters"]["human"] != first["human"]


def test_several_peoples_tables_work_in_fit_score_and_python(tones, cli, tmp_path):
    rows, folder = read_rows(tones), tones.parent
    tables = [
        write_table(
            folder / f"{name}.csv",
            [row | {"label": n + 3 * ("high" in row["file"]), "rater": name} for row in rows[12:]],
        )
        for n, name in enumerate(["ann", "ben"])
    ]
    frame = [row | {"file": folder / row["file"], "a": 3 * ("high" in row["file"]), "b": 1} for row in rows[:12]]
    pyparaling.fit(frame, tmp_path / "c", raters=["a", "b"], regression=True, model="fbank", augment=False, audit=False)
    assert read_json(tmp_path / "c/results.json")["label_range"] == [0.5, 2]
    cli("score", "--no-audit", "--rater-column=rater", tmp_path / "c", *tables, tmp_path / "s")
    found = read_json(tmp_path / "s/results.json")
    assert (found["label_range"], found["data"]["clips"], found["raters"]["count"]) == ([0.5, 3.5], 12, 2)


def test_several_peoples_tables_share_stored_vectors(cli, tmp_path):
    (vectors, _, speakers), columns = study("ab", 0.5, 0.5)
    tables = []
    for name in "ab":
        table, scp = write_scored(tmp_path, vectors, columns[name], speakers, rater=[name] * 120)
        tables += [table.rename(tmp_path / f"{name}.csv"), scp]
    cli("evaluate", "--rater-column=rater", *columns["options"][2:], *tables, tmp_path / "out")
    assert read_json(tmp_path / "out/results.json")["raters"]["above_chance"] == ["human", "model"]
    assert "Krippendorff" in (tmp_path / "out/tables/raters.csv").read_text()
