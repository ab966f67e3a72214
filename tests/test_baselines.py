"""The comparison with x-vectors, vectors from other tools, and the paper's tables."""

import shutil

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from support import RATE, read_json, read_rows, shell, voice, write_table, write_tones

import pyparaling
from pyparaling.cli import main
from pyparaling.data.loading import load_data
from pyparaling.embed.vectors import open_vectors, write_vectors
from pyparaling.features.spectra import speaker_features
from pyparaling.io.ark import ArkWriter
from pyparaling.nnet.modules import module_of
from pyparaling.nnet.stored import open_network
from pyparaling.nnet.xvector import equal_error_rate
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.head import C_VALUES
from pyparaling.scoring.plan import make_plan
from pyparaling.settings.scoring import ScoreSettings

POOLS, LAYERS, CLIPS, WIDTH = ("mean", "std", "zero_ratio"), (1, 2), 96, 6
LABELS, SPEAKERS = np.arange(CLIPS) % 2, np.arange(CLIPS) // 16
KEYS = [f"clip{number:02}" for number in range(CLIPS)]


def store(folder, kind, strengths, seed):
    """Synthetic vectors, in which each block holds the label with its own strength."""
    random = np.random.default_rng(seed)
    blocks = [random.normal(0, 1, (CLIPS, WIDTH)) + strength * LABELS[:, None] for strength in strengths.values()]
    folder.mkdir()
    vectors = zip(KEYS, np.float32(np.concatenate(blocks, axis=1)), strict=True)
    write_vectors(folder, folder, vectors, dict.fromkeys(strengths, WIDTH), {"model": {"name": kind, "kind": kind}})
    return folder


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    names = [f"layer{layer}_{pool}" for layer in LAYERS for pool in POOLS]
    rows = [
        {"id": k, "file": f"{k}.wav", "speaker": s, "label": n} for k, s, n in zip(KEYS, SPEAKERS, LABELS, strict=True)
    ]
    ours = store(folder / "hybrid_50%", "hybrid", dict.fromkeys(names, 0.5), 0)
    theirs = store(folder / "x", "xvector", dict.fromkeys(names, 0.6) | {"xvector": 0.1}, 1)
    table = write_table(folder / "t.csv", rows)
    assert not main(list(map(str, ["study", "--no-audit", "--decision=svm", table, ours, theirs, folder / "out"])))
    return folder


def test_x_vectors_are_compared_as_in_the_paper_and_with_the_same_choices(study):
    results = read_json(study / "out/results.json")
    ours, theirs = results["systems"]
    assert len(theirs["cells"]) == len(ours["cells"]) + 1
    assert results["baseline"]["blocks"] == ["xvector"] and results["fair_baseline"]["score"] == theirs["score"]
    assert results["baseline"]["paired"]["difference"] > 15 > results["fair_baseline"]["paired"]["difference"]
    page = (study / "out/report.html").read_text()
    assert "the baseline x without frame layers (" in page and "the baseline x with frame layers (" in page


def nested_svm(matrix, fold):
    """The inner score of the best C, and the predictions of the fold's test clips."""

    def predictions(c, train, test):
        svm = make_pipeline(StandardScaler(), SVC(C=c, kernel="linear", class_weight="balanced"))
        outputs = svm.fit(matrix[train], LABELS[train]).decision_function(matrix)
        midpoint = np.mean([outputs[train][LABELS[train] == label].mean() for label in (0, 1)])  # docs/methods.md
        return np.int64(outputs[test] > midpoint)

    truth = np.concatenate([LABELS[test] for _, test in fold.inner])
    inner = {c: np.concatenate([predictions(c, *split) for split in fold.inner]) for c in C_VALUES}
    score, c = max((round(balanced_accuracy_score(truth, own), 9), c) for c, own in inner.items())
    return score, predictions(c, *fold.outer)


def test_the_cells_of_the_tables_are_those_of_plain_scikit_learn(study):
    vectors = open_vectors(study / "hybrid_50%")
    folds = make_plan(Dataset.of(load_data(study / "t.csv"), False), ScoreSettings()).folds
    truth = np.concatenate([LABELS[fold.outer.test] for fold in folds])
    assert not any(
        set(SPEAKERS[train]) & set(SPEAKERS[test]) for fold in folds for train, test in [fold.outer, *fold.inner]
    )
    best_layers = {row["aggregation"]: row["test"] for row in read_rows(study / "out/tables/aggregations.csv")}
    for row in read_rows(study / "out/tables/layers_by_pooling.csv")[::3]:
        pools, by_layer = POOLS if row["aggregation"] == "all" else [row["aggregation"]], {}
        for layer in LAYERS:
            matrix = vectors.matrix(KEYS, [f"layer{layer}_{pool}" for pool in pools])
            by_layer[f"layer {layer}"] = [nested_svm(matrix, fold) for fold in folds]
        by_layer["selected layer"] = [
            max(own, key=lambda pair: pair[0]) for own in zip(*by_layer.values(), strict=True)
        ]
        for column, own in by_layer.items():
            expected = 100 * balanced_accuracy_score(truth, np.concatenate([predicted for _, predicted in own]))
            assert float(row[column]) == pytest.approx(expected, abs=0.051), (row, column)
        assert best_layers[row["aggregation"]] == row["selected layer"]


def test_one_name_means_one_system_and_the_steps_are_nested(study):
    scores = {}
    for name in ("systems", "aggregations", "forward_selection", "combinations"):
        for row in read_rows(study / f"out/tables/{name}.csv"):
            if row["interval low"]:  # an interval is cut to hold its score, so only a margin shows that it is right
                low, score, high = (float(row[column]) for column in ("interval low", "test", "interval high"))
                assert low + 1 < score < high - 1, row
            if row["blocks"].startswith("layer") and row.get("role", row.get("aggregation")) != "baseline":
                scores.setdefault(row["blocks"], set()).add(row["test"])
    assert len(scores) == 14 and all(len(own) == 1 for own in scores.values())
    steps = read_rows(study / "out/tables/forward_selection.csv")
    assert any(row["blocks"].startswith("a selection") for row in steps)
    for layer in LAYERS:
        pools = [set(row["blocks"].partition(": ")[2].split(", ")) for row in steps if row["layer"] == str(layer)]
        assert len(pools) == 3 and pools[0] < pools[1] < pools[2]


def test_the_tables_of_results_compile(study, program, tmp_path):
    tables = sorted(shutil.copy(path, tmp_path) for path in (study / "out/tables").glob("*.tex"))
    assert not {"errors", "speakers", "combinations", "data"} & {path.stem for path in tmp_path.iterdir()}
    inputs = "".join(rf"\input{{{path}}}\clearpage" for path in tables)
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{inputs}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    shell(program("pdflatex"), "-halt-on-error", "paper.tex", cwd=tmp_path)
    assert "Overfull \\hbox" not in (tmp_path / "paper.log").read_text("latin-1")
    assert "tab:layers_by_pooling" in (tmp_path / "paper.aux").read_text()
    assert r"\textbf" not in (tmp_path / "systems.tex").read_text()  # with one candidate, nothing was chosen


def test_frame_layers_of_an_x_vector_network_are_pooled_beside_its_x_vector(cli, tones, tmp_path):
    cli("train", "xvector", "--width=8", "--epochs=1", tones, tmp_path / "trained")
    cli("pack", tmp_path / "trained", tmp_path / "packed")
    model, sound = pyparaling.load_model(tmp_path / "trained"), voice(2)
    network = open_network(tmp_path / "trained").network()
    (features,) = speaker_features(network.front_end, [sound])
    frames = module_of(network).outputs(features, [1, 5])[1:]
    assert len(frames[0]) == len(frames[1]) == len(features) and frames[1].min() == 0
    np.testing.assert_allclose(model.embed(sound, RATE, layers=[5], pool=["mean"]), frames[1].mean(axis=0), atol=1e-4)
    vector = model.embed(sound, RATE)
    np.testing.assert_allclose(pyparaling.load_model(tmp_path / "packed").embed(sound, RATE), vector, atol=0.02)
    assert not np.allclose(pyparaling.load_model(f"untrained:{tmp_path / 'trained'}").embed(sound, RATE), vector)


@pytest.mark.parametrize("form", ["export.npz", "export.csv", "arrays.npz", "pandas.csv", "bare.csv", "names.scp"])
def test_a_baseline_may_come_from_other_tools(cli, tmp_path, form):
    table = write_table(tmp_path / "t.csv", [row | {"id": n} for n, row in enumerate(write_tones(tmp_path))])
    cli("embed", "--model=fbank", table, tmp_path / "ours")
    ours, path, files = (
        pyparaling.read_ark(tmp_path / "ours"),
        tmp_path / form,
        {r["id"]: r["file"] for r in read_rows(table)},
    )
    by_file = {f"wavs/{files[key].rpartition('/')[2]}": np.asarray(vector) for key, vector in ours.items()}
    lines = [",".join([key, *map(str, vector)]) for key, vector in by_file.items()]
    if form.startswith("export"):
        cli("export", tmp_path / "ours", path)
    elif form == "arrays.npz":
        np.savez(path, **{key: vector[None, None] for key, vector in by_file.items()})
    elif form == "names.scp":
        with ArkWriter(tmp_path / "names.ark") as ark:
            for key, vector in by_file.items():
                ark.write(key.removeprefix("wavs/").removesuffix(".wav"), vector)
    else:
        header = ["," + ",".join(map(str, range(lines[0].count(","))))] * (form == "pandas.csv")
        path.write_text("\r\n".join(header + lines), "utf-8-sig")
    cli("evaluate", "--no-audit", "--baseline", path, table, tmp_path / "ours", tmp_path / "out")
    results = read_json(tmp_path / "out/results.json")
    assert results["baseline"]["dev"] == results["dev"] and results["baseline"]["paired"]["difference"] == 0


def test_vectors_that_cannot_be_matched_or_read_get_one_clear_line(refused, tones, tmp_path):
    name = read_rows(tones)[0]["file"].rpartition("/")[2]
    np.savez(tmp_path / "twice.npz", **{f"a/{name}": np.ones(3), f"b/{name}": np.ones(3)})
    said = refused("evaluate", tones, tmp_path / "twice.npz", tmp_path / "out")
    assert f"such as 'a/{name}'" in said and "the clips' such as" in said
    for file, content in (("junk.npz", b"PK\3\4junk"), ("pickle.npz", b"\x80\4junk"), ("words.csv", b"id,a\nx,y\n")):
        (tmp_path / file).write_bytes(content)
        assert "cannot be read as vectors" in refused("evaluate", tones, tmp_path / file, tmp_path / "out")


def test_the_shipped_x_vectors_tell_unseen_german_speakers_apart(emodb):
    paths = [path for path in emodb if path.name[5] == "N"]
    same = pdist([[int(path.name[:2])] for path in paths]) == 0
    model = pyparaling.load_model("xvector-v1")
    assert equal_error_rate(-pdist([model.embed(path) for path in paths], "cosine"), same) < 15  # chance is 50
