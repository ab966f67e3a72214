"""The scores of summaries."""

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score
from summaries import scored, timed_rows
from support import read_json, read_rows, write_table

from pyparaling.summarize.scores import words_of


@pytest.mark.slow
def test_scores_equal_scikit_learns_and_rows_keep_their_order(cli, tmp_path):
    training = write_table(tmp_path / "train.csv", timed_rows())
    assert (
        "the budget recovers" in cli("summarize", "fit", "--bins", "1,4", "--budget", 0.2, training, tmp_path / "m").out
    )
    rows = [row | {"note": "=A1"} for row in np.random.default_rng(0).permutation(timed_rows(seed=1))]
    cli(
        "summarize",
        "run",
        "--budget",
        "model",
        tmp_path / "m",
        write_table(tmp_path / "test.csv", rows),
        tmp_path / "run",
    )
    found = read_rows(tmp_path / "run" / "sentences.csv")
    assert [(row["start"], row["note"]) for row in found] == [(str(row["start"]), "'=A1") for row in rows]
    systems = scored(cli, tmp_path / "test.csv", tmp_path / "run")["systems"]
    labels, selected, scores = ([float(row[name]) for row in found] for name in ("label", "selected", "score"))
    expected = [*precision_recall_fscore_support(labels, selected, average="binary")[:3], roc_auc_score(labels, scores)]
    assert [systems["summary"][name]["score"] for name in ("precision", "recall", "f", "auc")] == pytest.approx(
        expected
    )
    assert systems["summary"]["f"]["score"] > 0.7 > systems["random"]["f"]["interval"][1]
    assert systems["every sentence"]["recall"]["score"] == 1
    cli("summarize", "run", "--budget", "20s", tmp_path / "m", tmp_path / "test.csv", tmp_path / "run")
    assert 76 < read_json(tmp_path / "run" / "summary.json")["seconds"] < 80.001


def test_time_recall_and_rouge_equal_brute_force(cli, tmp_path):
    random = np.random.default_rng(0)
    rows = [row | {"said": " ".join(random.choice(list("abcdefghij"), random.integers(6)))} for row in timed_rows()]
    rows[3]["label"] = ""
    table = write_table(tmp_path / "t.csv", rows)
    cli("summarize", "run", "--budget", 0.3, "default", table, tmp_path / "run")
    found = [row for row in read_rows(tmp_path / "run" / "sentences.csv") if row["label"]]
    reference, chosen = ([row for row in found if row[name] == "1"] for name in ("label", "selected"))

    def seconds(rows):
        return sum(float(row["end"]) - float(row["start"]) for row in rows)

    def ngrams(rows, n):
        texts = [" ".join(row["said"] for row in rows if row["document"] == f"d{d}").split() for d in range(4)]
        return [(d, *words[i : i + n]) for d, words in enumerate(texts) for i in range(len(words) - n + 1)]

    expected = {"time_recall": seconds(row for row in chosen if row in reference) / seconds(reference)}
    for n in (1, 2):
        wanted, given = ngrams(reference, n), ngrams(chosen, n)
        expected[f"rouge{n}"] = sum(min(wanted.count(gram), given.count(gram)) for gram in set(wanted)) / len(wanted)
    result = scored(cli, table, tmp_path / "run", "--text-column", "said")
    for name, value in expected.items():
        assert 0 < value < 1
        assert result["systems"]["summary"][name]["score"] == pytest.approx(value)
        assert result["systems"]["every sentence"]["time_recall"]["score"] == pytest.approx(1)
        assert result["lead"][name]["score"] == pytest.approx(value - result["systems"]["the longest"][name]["score"])
    assert "ROUGE" not in cli("summarize", "score", table, tmp_path / "run").out
    assert words_of("Cafe\u0301, CAFÉ; नमस्ते!") == ["café", "café", "नमस्ते"]


def test_only_the_test_split_is_scored(cli, tmp_path):
    rows = [
        row | {"split": {"d0": "train", "d1": "", "d2": "dev", "d3": "Test"}[row["document"]]} for row in timed_rows()
    ]
    table, test_only = write_table(tmp_path / "t.csv", rows), write_table(tmp_path / "test.csv", rows[180:])
    cli("summarize", "run", "--budget", "model", "default", table, tmp_path / "run")
    result = scored(cli, table, tmp_path / "run")
    assert (result["documents"], result["sentences"]) == (1, 60)
    assert result == scored(cli, test_only, tmp_path / "run")
    printed = cli("summarize", "score", write_table(tmp_path / "train.csv", rows[:60]), tmp_path / "run")
    assert "60 sentences" in printed.out
    assert "warning: the run has no labelled sentence of a test split" in printed.err
