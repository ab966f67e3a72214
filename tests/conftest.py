import os

# The runner already has a process on each core, so a thread that waits must not spin.
os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE", PYPARALING_NJ="1", PYPARALING_DEVICE="cpu")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that load ONNX Runtime themselves

import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, Result, read_json, read_rows, write_scored, write_table, write_tones

os.environ["PYPARALING_ENV"] = sys.prefix


def lacking(reason):
    (pytest.fail if os.environ.get("PYPARALING_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("PYPARALING_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "emodb").is_dir():
        lacking("needs real speech: set PYPARALING_TEST_DATA (see docs/architecture.md)")
    return folder.resolve()


@pytest.fixture(scope="session")
def emodb(real_data):
    return sorted((real_data / "emodb" / "wav").glob("*.wav"))


@pytest.fixture(scope="session")
def program():
    """The path of a program that a test needs."""
    return lambda name: shutil.which(name) or lacking(f"needs {name} on PATH")


@pytest.fixture
def cli(capsys):
    """Run a command that must succeed."""

    def run(*arguments, status=0):
        from pyparaling.cli import main

        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        result = Result(code, *capsys.readouterr())
        assert bool(code) == bool(status), result.err
        return result

    return run


@pytest.fixture
def refused(cli):
    """Run a command that must end with one line of error, and give that line."""

    def run(*arguments):
        lines = cli(*arguments, status=1).err.splitlines()
        assert [line for line in lines if line.startswith("error: ")] == lines[-1:]
        return lines[-1]

    return run


@pytest.fixture
def interrupted_training(cli, refused, monkeypatch):
    """Run a training whose disk is full at its third checkpoint, and then run it again to its end."""
    from pyparaling.nnet import loop

    save = loop._save_checkpoint

    def until_the_disk_is_full(path, network, optimisers, state):
        if state["rounds"] == 3:
            raise OSError(28, "No space left on device")
        save(path, network, optimisers, state)

    def run(command, out):
        with monkeypatch.context() as patch:
            patch.setattr(loop, "_save_checkpoint", until_the_disk_is_full)
            assert "No space left" in refused(*command, out)
        assert not out.exists()
        assert "resuming after round 2" in cli(*command, out).err

    return run


@pytest.fixture
def tones(tmp_path):
    """A synthetic label table: four speakers, each with three low and three high tones."""
    return write_table(tmp_path / "tones" / "table.csv", write_tones(tmp_path / "tones"))


@pytest.fixture
def evaluate(cli, tmp_path):
    def run(*data, options=(), **columns):
        result = cli("evaluate", *options, *write_scored(tmp_path, *data, **columns), tmp_path / "out")
        run.said, run.rows = result.out + result.err, read_rows(tmp_path / "out" / "predictions.csv")
        return read_json(tmp_path / "out" / "results.json")

    return run


@pytest.fixture
def browser(program):
    from playwright.sync_api import sync_playwright

    quiet = "gpu quic background-networking component-update sync"
    with sync_playwright() as driver:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in quiet.split())]
        chromium = driver.chromium.launch(executable_path=program("chromium"), args=flags)
        yield chromium
        chromium.close()
