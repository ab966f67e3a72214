"""The public Python interface, and the shape of the package."""

import ast
import graphlib
import importlib.util
import pickle
import sys

import numpy as np
import pytest
import soundfile
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from support import ROOT, distance, read_rows, shell, voice, write_wav

import pyparaling

ORDER = (
    "runtime settings audio io data corpora features augment hmm nnet embed scoring diagnostics classifier "
    "report summarize stages api cli"
)


def test_paths_arrays_and_the_command_agree(cli, tmp_path):
    path = write_wav(tmp_path / "a.wav", np.stack([voice(rate=44100), voice(hertz=200, rate=44100)], 1), 44100)
    cli("embed", path, tmp_path / "out")
    expected, model = pyparaling.read_ark(tmp_path / "out")["a"], pyparaling.load_model()
    samples = soundfile.read(path)[0]
    for sound in (path, str(path), samples, samples.T, soundfile.read(path, dtype="int16")[0]):
        assert distance(model.embed(sound, 44100), expected) < 2e-3
    assert model.blocks() == pyparaling.load_model("compact-v2").blocks() == ["utterance"]
    assert pyparaling.load_model("hybrid-v1").blocks() == ["layer4_mean", "layer4_std", "layer4_zero_ratio"]
    assert model.blocks(layers="1,2", pool="std") == model.blocks(layers=[1, 2], pool=["std"])


@pytest.mark.parametrize(
    "arguments", [(voice(),), (np.zeros(0), 16000), (np.full(9, np.nan), 16000), (np.arange(9), 16000), ("none.wav",)]
)
def test_what_is_no_sound_is_refused(arguments):
    with pytest.raises(pyparaling.InputError):
        pyparaling.load_model("fbank").embed(*arguments)


def test_the_transformer_works_in_a_grid_search(tones):
    rows = read_rows(tones)
    files, labels = [str(tones.parent / row["file"]) for row in rows], [row["label"] for row in rows]
    pipeline = make_pipeline(pyparaling.Embedder(pool="mean"), StandardScaler(), SVC(kernel="linear"))
    search = GridSearchCV(pipeline, {"embedder__layers": [1, (2, 3)]}, cv=GroupKFold(2), error_score="raise")
    search.fit(files, labels, groups=[row["speaker"] for row in rows])
    assert search.best_score_ == 1
    assert pickle.loads(pickle.dumps(search)).predict(np.array(files)[:, None]).tolist() == labels
    assert pyparaling.Embedder().get_feature_names_out()[-1] == "utterance_4095"


def test_lhotse_stores_and_loads_a_layer(tmp_path):
    import lhotse

    cut = lhotse.Recording.from_file(write_wav(tmp_path / "a.wav", voice(1.234, rate=44100), 44100)).to_cut()
    pyparaling.LayerExtractor(pyparaling.LayerConfig(layer=2)).to_yaml(tmp_path / "e.yaml")
    extractor = lhotse.FeatureExtractor.from_yaml(tmp_path / "e.yaml")
    with lhotse.NumpyFilesWriter(tmp_path / "f") as storage:
        stored = cut.compute_and_store_features(extractor, storage)
    lhotse.validate(stored, read_data=True)
    frames = pyparaling.load_model("hybrid-v1").frames(tmp_path / "a.wav", layer=2)
    np.testing.assert_allclose(stored.load_features()[1 : 1 + len(frames)], frames, atol=1e-5)
    assert pickle.loads(pickle.dumps(extractor)).feature_dim(16000) == 1024


def test_help_imports_nothing_heavy():
    check = "import sys, pyparaling.cli as c; c.main(['--help']); assert 'numpy' not in sys.modules"
    assert "summarize" in shell(sys.executable, "-c", check).out


def imported_by(code, package):
    """The full names of all that `code` imports, in any way and at any depth."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def test_imports_run_one_way_and_form_no_cycle():
    for code in ("import pyparaling.api as a", "from pyparaling import api", "def f(): from ..api import fit"):
        assert "pyparaling.api" in imported_by(code, "pyparaling.io")
    order, imports = ORDER.split(), {}
    for path in (ROOT / "pyparaling").glob("*/*.py"):
        package = f"pyparaling.{path.parent.name}"
        own = imports[f"{package}.{path.stem}"] = set(imported_by(path.read_text("utf-8"), package))
        for top, *below in (name.split(".") for name in own):
            assert top != "kaldiio" or path.name == "ark.py", path
            assert top != "pyparaling" or (below and below[0] in order[: order.index(path.parent.name) + 1]), path
    graphlib.TopologicalSorter(imports).prepare()
