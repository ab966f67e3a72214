"""The benchmark of extractors, on two corpora cut from EmoDB."""

import json

import numpy as np
import pytest
from support import read_json, read_rows, write_table

EMOTIONS = {"W": "anger", "F": "happy", "T": "sad", "N": "neutral"}


@pytest.fixture
def corpora(emodb, tmp_path):
    def corpus(name, speakers, **splits):
        paths = [path for path in emodb if path.name[5] in EMOTIONS and path.name[:2] in speakers][::3]
        rows = [{"file": path, "speaker": path.name[:2], "label": EMOTIONS[path.name[5]]} for path in paths]
        rows = [row | {"split": splits.get(f"s{row['speaker']}", "test")} for row in rows] if splits else rows
        return write_table(tmp_path / f"{name}.csv", rows)

    return corpus("emodb", ["03", "08", "14"]), corpus("other", ["11", "13", "16"], s11="train", s13="train")


def test_its_protocols_agree_with_evaluate_and_never_test_a_training_split(cli, corpora, tmp_path):
    names = [row["file"] for row in read_rows(corpora[0])]
    (fold := tmp_path / "emobox/data/emodb/fold_1").mkdir(parents=True)
    for side, files in (("train", names[::2]), ("test", names[1::2])):
        (fold / f"emodb_{side}_fold_1.jsonl").write_text("".join(json.dumps({"wav": file}) + "\n" for file in files))
    said = cli("benchmark", "--model", "fbank", "--emobox", tmp_path / "emobox", *corpora, tmp_path / "out").out
    scores = {(row["protocol"], row["corpus"], row["condition"]): row for row in read_rows(tmp_path / "out/scores.csv")}
    cli("embed", "--model", "fbank", corpora[0], tmp_path / "vectors")
    cli("evaluate", "--no-audit", corpora[0], tmp_path / "vectors", tmp_path / "alone")
    expected = read_json(tmp_path / "alone/results.json")["uar"]
    assert float(scores["unseen speakers", "emodb", "clean"]["score"]) == pytest.approx(expected, abs=0.01)
    degraded = [float(row["score"]) for key, row in scores.items() if key[0] == "degraded"]
    assert len(degraded) == 5
    assert np.mean(degraded) < expected
    tested = sum(row["split"] == "test" for row in read_rows(corpora[1]))
    assert int(scores["across corpora", "other", "clean"]["clips"]) == tested
    assert "The folds of emodb have the same speakers" in said
    assert "Whisper large v3 (published)" in said


def test_unsound_requests_are_refused_before_any_work(refused, corpora, tmp_path):
    command = ["benchmark", "--model", "fbank"]
    assert "no corpus nothing" in refused(*command, "--degrade", "nothing", *corpora, tmp_path / "out")
    assert "holds no folds" in refused(*command, "--emobox", tmp_path, *corpora, tmp_path / "out")
    nameless = [{"file": row["file"], "label": row["label"]} for row in read_rows(corpora[0])]
    assert "needs a speaker" in refused(*command, write_table(tmp_path / "t.csv", nameless), tmp_path / "out")
