"""Several corpora and several targets in one study. All audio and vectors here are synthetic."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score
from support import blobs, kinds, read_json, read_rows, write_scored, write_table, write_tones

import pyparaling
from pyparaling.data.corpora import corpus_names
from pyparaling.embed.baselines import FbankExtractor
from pyparaling.settings.common import DataOptions
from pyparaling.settings.scoring import ScoreSettings
from pyparaling.stages.experiment import load_targets

QUICK = ["--model", "fbank", "--no-augment"]


def corpora(folder, offset=0.0, renamed=None):
    """Three corpora with the same keys and speakers, and each with an offset of its own."""
    vectors, labels, who = blobs(speakers=12, width=12)
    arguments = []
    for number, name in enumerate("abc"):
        (folder / name).mkdir()
        own, names = who // 4 == number, np.array(renamed if renamed and name == "c" else list("xyz"))
        shift = offset * vectors.std(axis=0) * np.random.default_rng(number).normal(size=12)
        table, scp = write_scored(folder / name, vectors[own] + shift, names[labels[own]], who[own] % 4)
        arguments += [table.rename(folder / name / f"{name}.csv"), scp]
    return arguments


@pytest.mark.slow
def test_each_corpus_is_scored_by_the_others_and_by_each_one(cli, tmp_path):
    arguments = corpora(tmp_path)
    assert "on unseen corpora" in cli("evaluate", "--cross-corpus", *arguments, tmp_path / "out").out
    results, rows = read_json(tmp_path / "out/results.json"), read_rows(tmp_path / "out/predictions.csv")
    assert (results["data"]["speakers"], len({row["id"] for row in rows})) == (12, 216)
    for name, score in results["by_corpus"].items():
        own = [(row["label"], row["prediction"]) for row in rows if row["id"].startswith(f"{name}/")]
        assert score == pytest.approx(100 * balanced_accuracy_score(*zip(*own, strict=True)))
    cli("evaluate", "--cross-corpus", *arguments[:4], tmp_path / "two")
    assert results["corpus_pairs"]["a"]["b"] == pytest.approx(
        read_json(tmp_path / "two/results.json")["by_corpus"]["b"]
    )
    assert {name: sorted(own) for name, own in results["corpus_pairs"].items()} == {
        "a": ["b", "c"],
        "b": ["a", "c"],
        "c": ["a", "b"],
    }


@pytest.mark.slow
def test_scaling_by_corpus_removes_offsets_and_is_declared(cli, tmp_path):
    arguments = corpora(tmp_path, offset=5)
    cli("evaluate", "--cross-corpus", *arguments, tmp_path / "plain")
    assert (
        "standardised per corpus"
        in cli("evaluate", "--cross-corpus", "--scale", "corpus", *arguments, tmp_path / "out").out
    )
    assert read_json(tmp_path / "out/results.json")["uar"] > read_json(tmp_path / "plain/results.json")["uar"] + 20
    assert "Standardised per corpus" in (tmp_path / "out/tables/corpus_pairs.tex").read_text()


def test_labels_that_do_not_meet_are_refused_with_a_remedy_that_works(cli, refused, tmp_path):
    command = ["evaluate", "--cross-corpus", *corpora(tmp_path, renamed=["x", "y", "Z!"]), tmp_path / "out"]
    assert "(only c has Z!); give equal classes one name with --map OLD=NEW" in refused(*command)
    assert refused(*command).endswith("--classes x,y")
    cli(*command, "--map", "Z!=z")
    assert "its VECTORS" in refused(*command[:-2], tmp_path / "out")


def test_a_corpus_that_gives_the_label_away_is_a_confound(cli, tmp_path):
    arguments = []
    for name, labels in (("clinic", ["ill"] * 9 + ["well"]), ("campus", ["well"] * 9 + ["ill"])):
        (tmp_path / name).mkdir()
        vectors = np.random.default_rng(len(arguments)).normal(len(arguments), 1, (40, 8))
        arguments += write_scored(tmp_path / name, vectors, np.repeat(labels, 4), np.repeat(np.arange(10), 4))
    assert "confounded with corpus" in cli("evaluate", *arguments, tmp_path / "out").out
    assert list(read_json(tmp_path / "out/results.json")["by_corpus"]) == ["campus/table", "clinic/table"]


def test_corpora_are_named_apart():
    paths = ["/d/emodb.csv", "/d/x/t.csv.gz", "/d/y/t.tsv", "/d/y/t.csv"]
    names = corpus_names(list(map(Path, paths)))
    assert (names[:2], len(set(names))) == (["emodb", "x/t"], 4)


@pytest.mark.parametrize("scale", ["speaker", "corpus"])
@pytest.mark.slow
def test_a_scaled_classifier_standardises_the_data_that_it_is_given(scale, cli, refused, tones, tmp_path):
    cli("fit", "--model", "fbank", "--scale", scale, tones, tmp_path / "c")
    rows = read_rows(cli("predict", tmp_path / "c", tones).out)
    assert all(row["label"] in row["id"] for row in rows)
    cli("embed", "--model", "fbank", tones, tmp_path / "v")
    assert read_rows(cli("predict", "--vectors", tmp_path / "v", tmp_path / "c", tones).out) == rows
    files = [row["file"] for row in rows if scale == "corpus" or row["id"].startswith("s0")]
    classifier = pyparaling.load_classifier(tmp_path / "c")
    np.testing.assert_allclose(classifier.predict_proba(files)[0, 0], float(rows[0]["p_high"]), atol=1e-5)
    assert "needs at least" in refused("predict", tmp_path / "c", files[0])
    assert "cannot label segments or windows" in refused("predict", "--timeline", tmp_path / "c", files[0])
    (tmp_path / "c/trained_on.npz").unlink()  # so that it scores its own training clips
    assert "on these clips" in cli("score", tmp_path / "c", tones, tmp_path / "s").out
    assert [row["p_high"] for row in read_rows(tmp_path / "s/predictions.csv")] == [row["p_high"] for row in rows]


@pytest.mark.slow
def test_several_targets_come_from_one_extraction(cli, tmp_path, monkeypatch):
    rows = write_tones(tmp_path, speakers=6)
    for number, row in enumerate(rows):
        row |= {"pitch": row.pop("label"), "group": "ab"[number // 6 % 2], "../age": 20 + number // 6}
    table, embedded, vectors = write_table(tmp_path / "t.csv", rows), [], FbankExtractor.vectors
    monkeypatch.setattr(FbankExtractor, "vectors", lambda self, s, b: embedded.append(len(s)) or vectors(self, s, b))
    cli("fit", "--model", "fbank", "--label-column", "pitch", table, tmp_path / "one")
    for_one = sum(embedded)
    options = ["--label-column", "pitch,group,../age", "--regression", "--positive", "b", "--by", "group"]
    cli("fit", "--model", "fbank", *options, table, tmp_path / "out")
    assert sum(embedded) == 2 * for_one
    assert (tmp_path / "out/pitch/predictions.csv").read_text() == (tmp_path / "one/predictions.csv").read_text()
    pitch, group, age = (read_json(tmp_path / "out" / name / "results.json") for name in ("pitch", "group", "..%2Fage"))
    assert "auc" in group and "subgroups" not in group and "subgroups" in pitch and age["metric"] == "ccc"
    assert read_rows(cli("predict", tmp_path / "out/pitch", tmp_path / "s0_low0.wav").out)[0]["label"] == "low"


def test_one_column_may_have_a_comma_in_its_name(cli, tmp_path):
    rows = [
        {"file": row["file"], "speaker": row["speaker"], "low, high": row["label"]} for row in write_tones(tmp_path)
    ]
    cli("fit", *QUICK, "--label-column", "low, high", write_table(tmp_path / "t.csv", rows), tmp_path / "c")
    assert (tmp_path / "c/classifier.json").is_file()


@pytest.mark.slow
def test_fit_from_stored_vectors_gives_the_same_classifier(cli, refused, tones, tmp_path):
    cli("embed", "--model", "fbank", tones, tmp_path / "v")
    cli("fit", "--model", "fbank", tones, tmp_path / "heard")
    cli("fit", "--vectors", tmp_path / "v/embeddings.scp", tones, tmp_path / "read")
    assert cli("predict", tmp_path / "heard", tones).out == cli("predict", tmp_path / "read", tones).out
    assert "not compact-v1" in refused(
        "fit", "--vectors", tmp_path / "v", "--model", "compact-v1", tones, tmp_path / "x"
    )
    audio = shutil.copytree(tones.parent, tmp_path / "elsewhere")
    for path in tones.parent.glob("*.wav"):
        path.unlink()
    cli("fit", "--no-augment", "--vectors", tmp_path / "v", "--pool", "mean", tones, tmp_path / "bare")
    assert read_json(tmp_path / "bare/classifier.json")["blocks"] == ["layer0_mean"]
    assert read_rows(cli("predict", "--timeline", tmp_path / "bare", audio / "s1_high0.wav").out)[0]["label"] == "high"


@pytest.mark.slow
def test_score_knows_moved_clips_and_speakers_of_any_training_corpus(cli, tmp_path):
    rows = write_tones(tmp_path / "all", speakers=6)
    first, second = (
        write_table(tmp_path / f"all/{name}.csv", own) for name, own in (("a", rows[:12]), ("b", rows[12:24]))
    )
    cli("fit", *QUICK, "--cross-corpus", first, second, tmp_path / "c")
    shutil.copy(tmp_path / "all" / rows[0]["file"], tmp_path / "all/renamed.wav")
    for extra, expected in (
        ([], set()),
        ([rows[-1] | {"file": "renamed.wav"}], {"seen_clips", "seen_speakers"}),
        ([rows[24] | {"speaker": "s2"}], {"seen_speakers"}),
    ):
        cli("score", tmp_path / "c", write_table(tmp_path / "all/new.csv", rows[25:] + extra), tmp_path / "s")
        results = read_json(tmp_path / "s/results.json")
        assert kinds(results) & {"seen_clips", "seen_speakers"} == expected
        assert results["speaker_independent"] == (not expected)
    cli("score", "--classes", "low", tmp_path / "c", tmp_path / "all/new.csv", tmp_path / "low")
    assert read_json(tmp_path / "low/results.json")["recall"] == {"low": 100}


def test_several_targets_of_manifests_give_no_warning(cli, tmp_path, caplog, capsys):
    rows = [row | {"side": row["speaker"] < "s2"} for row in write_tones(tmp_path, takes=1)]
    cli("prepare", "table", write_table(tmp_path / "t.csv", rows), tmp_path / "data")
    targets = load_targets([tmp_path / "data"], DataOptions(columns={"label": "label,side"}), ScoreSettings())
    assert [target.folder for target in targets] == ["label", "side"]
    assert "no clip has" not in caplog.text + capsys.readouterr().err
