"""Set-ups in which pyparaling is deployed: containers, forking servers, clusters, and machines with few fonts."""

import os
import shutil
import subprocess
import sys

import pytest
from matplotlib.figure import Figure
from support import COMMAND, ROOT, read_json, read_rows, shell

from pyparaling.report.figures import save_pdf
from pyparaling.runtime import parts

QUICK = ["--no-controls", "--no-augment", "--no-audit"]
FORKING = """
import multiprocessing, sys
import pyparaling

def work(_):
    vectors = model.embed_all([sys.argv[3]] * 20)
    return classifier.predict([sys.argv[3]])[0], round(float(abs(vectors).sum()))

def fit(_):
    options = {"model": sys.argv[1], "augment": False, "controls": False}
    return pyparaling.fit(sys.argv[4], sys.argv[2] + "2", **options).predict([sys.argv[3]])[0]

model, classifier = pyparaling.load_model(sys.argv[1]), pyparaling.load_classifier(sys.argv[2])
expected = work(0)
model.embed(sys.argv[3])
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(work, range(4)).get(100) == [expected] * 4
    assert pool.map_async(fit, [0]).get(100) == [expected[0]]
"""


@pytest.mark.parametrize("model", ["compact-v2", "compact-v1", "hybrid-v1"])
def test_a_shipped_models_classifier_predicts_without_torch_and_kaldiio(cli, tones, tmp_path, model):
    cli("fit", *QUICK, "--model", model, tones, tmp_path / "c")
    precision = read_json(tmp_path / "c/results.json")["systems"][0]["precision"]
    assert precision == ("int8" if model == "compact-v2" else "float32")
    by_default, as_fitted = (
        cli("predict", *how, tmp_path / "c", tones).out for how in ([], ["--precision", precision])
    )
    assert by_default == as_fitted
    (tmp_path / "blocked").mkdir()
    # The first three take longer to import than predict takes to run, and the last may not be distributed.
    for name in ("torch", "sklearn", "onnx", "kaldiio"):
        (tmp_path / "blocked" / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")
    environment, clip = os.environ | {"PYTHONPATH": str(tmp_path / "blocked")}, tones.parent / "s0_high0.wav"
    assert read_rows(shell(*COMMAND, "predict", tmp_path / "c", clip, env=environment).out)[0]["label"] == "high"
    code = "import sys, pyparaling; print(*pyparaling.load_classifier(sys.argv[1], device='cpu').predict(sys.argv[2:]))"
    code += "; assert 'scipy.stats' not in sys.modules"  # that too would double the time
    assert shell(sys.executable, "-c", code, tmp_path / "c", clip, env=environment).out == "high\n"


@pytest.mark.slow
@pytest.mark.parametrize("model", ["compact-v2", "compact-v1", "hybrid-v1"])
def test_forked_workers_embed_fit_and_predict(cli, tones, tmp_path, model):
    cli("fit", *QUICK, "--model", model, tones, tmp_path / "c")
    threads = {name: value for name, value in os.environ.items() if name not in ("OMP_NUM_THREADS", "PYPARALING_NJ")}
    shell(sys.executable, "-c", FORKING, model, tmp_path / "c", tones.parent / "s0_low0.wav", tones, env=threads)


@pytest.mark.slow
def test_a_read_only_install_without_a_home_embeds_fits_and_predicts(tones, tmp_path):
    """Root may write anywhere, so plain files stand where the folders for caches would have to be."""
    shutil.copytree(ROOT / "pyparaling", tmp_path / "site/pyparaling", ignore=shutil.ignore_patterns("__pycache__"))
    for package in (tmp_path / "site").rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    before = sorted((tmp_path / "site").rglob("*"))
    environment = {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path / "site"), "PATH": "/usr/bin"}
    for command in (
        ["embed", "--model", "hybrid-v1", tones, "vectors"],
        ["fit", "--no-controls", tones, "classifier"],
        ["predict", "classifier", tones.parent / "s0_low0.wav"],
    ):
        said = shell(*COMMAND, *command, cwd=tmp_path, env=environment)
    assert read_rows(said.out)[0]["label"] == "low"
    assert sorted((tmp_path / "site").rglob("*")) == before


def test_a_job_in_a_hidden_partition_of_another_cluster_is_waited_for(tmp_path, monkeypatch):
    (tmp_path / "squeue").write_text(
        '#!/bin/sh\necho "CLUSTER: far"\n'
        f'case "$*" in *--clusters=far*--all*) mkdir {tmp_path}/polled 2>/dev/null && echo 77;; esac\nexit 0\n'
    )
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    polls = []
    parts._wait(["--me", "--clusters=far"], lambda: polls.append(1))
    assert len(polls) == 2


def test_a_login_node_without_a_gpu_leaves_the_device_to_the_jobs(refused, tones, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "submitit", sys)
    assert "sbatch" in refused("embed", "--device", "cuda", "--cluster", "slurm", tones, tmp_path / "out")


def test_a_pdf_takes_rare_characters_from_other_fonts_and_names_those_that_none_has(tmp_path):
    def lacking(text):
        figure = Figure()
        figure.suptitle(text)
        return save_pdf(figure, tmp_path / "figure.pdf")

    assert lacking("anger の") == set()  # matplotlib's default font lacks it, and its STIX font has it
    assert lacking("anger \U0010fffd") == {"\U0010fffd"}


def test_a_forked_child_leaves_the_parents_temporary_files_where_they_were():
    """The child drops what it inherited. It shares each file's position, so closing one must not move that."""
    program = """
import os
from pyparaling.audio.sources import temporary_cache, temporary_source
content, cache = bytes(range(251)) * 1000, temporary_cache()
def source():
    return cache.get("key", lambda: temporary_source("name", lambda file: file.write(content)))
source().read(0, 10)
if not os.fork():
    os._exit(0)
os.wait()
assert source().read(10, 100_000) == content[10:100_010]
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
