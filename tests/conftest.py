import os

# The runner already has a process on each core, so a thread that waits must not spin.
os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE", PYPARALING_NJ="1", PYPARALING_DEVICE="cpu")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that load ONNX Runtime themselves

import contextlib
import logging
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from support import ROOT, Result, read_json, read_rows, write_scored, write_table, write_tones

os.environ["PYPARALING_ENV"] = sys.prefix
# pytest gives every logger a handler. With one on this logger, torch's exporter formats each of its steps.
logging.getLogger("torch.__trace").addHandler = lambda handler: None

LONGEST = ("test_null_studies.py", "test_recipes.py", "test_docs.py", "test_released_files.py")
# Stands in for the `pyparaling` program: it writes down its call, and waits until the test's process has made it.
RELAY = """#!/usr/bin/env bash
here=${0%/*}
printf '%s\\0' "$PWD" "$@" >"$here/arguments"
env -0 >"$here/environment"
echo >&"$RELAY_CALLS"
read -ru "$RELAY_STATUSES" status || exit
cat "$here/out"
cat "$here/err" >&2
exit "$status"
"""


def pytest_collection_modifyitems(items):
    """Long tests come first, so that the workers finish together."""
    items.sort(key=lambda item: (*LONGEST, item.path.name).index(item.path.name))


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
def script(capsys, tmp_path_factory):
    """Like `shell`, but the script's `pyparaling` commands run in this process, one at a time.

    On small data, most of a command's time in a process of its own goes to importing torch and scikit-learn.
    """
    from pyparaling.cli import main

    relay = tmp_path_factory.mktemp("relay") / "bin"
    relay.mkdir()
    (relay / "pyparaling").write_text(RELAY)
    (relay / "pyparaling").chmod(0o755)

    def make_call():
        folder, *arguments = (relay / "arguments").read_text("utf-8").split("\0")[:-1]
        variables = dict(line.split("=", 1) for line in (relay / "environment").read_text("utf-8").split("\0")[:-1])
        capsys.readouterr()
        with contextlib.chdir(folder), mock.patch.dict(os.environ, variables, clear=True):
            status = main(arguments)
        for name, text in zip(("out", "err"), capsys.readouterr(), strict=True):
            (relay / name).write_text(text, "utf-8")
        return status

    def run(*command, status=0, env=os.environ, **options):
        (calls, their_calls), (their_statuses, statuses) = os.pipe(), os.pipe()
        env = env | {"PYPARALING_ENV": str(relay.parent), "PATH": f"{relay}:{env['PATH']}"}
        env |= {"RELAY_CALLS": str(their_calls), "RELAY_STATUSES": str(their_statuses)}
        out, err, theirs = relay.parent / "out", relay.parent / "err", (their_calls, their_statuses)
        with out.open("w") as options["stdout"], err.open("w") as options["stderr"]:
            process = subprocess.Popen(list(map(str, command)), env=env, pass_fds=theirs, **options)
        for descriptor in theirs:
            os.close(descriptor)
        with process, open(calls) as waiting, open(statuses, "w") as answers:
            for _ in waiting:  # until the script and all its children have ended
                print(make_call(), file=answers, flush=True)
        result = Result(process.returncode, out.read_text("utf-8"), err.read_text("utf-8"))
        assert bool(result.status) == bool(status), result.out[-3000:] + result.err[-3000:]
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
        flags = ["--no-first-run", "--allow-file-access-from-files", "--autoplay-policy=no-user-gesture-required"]
        flags += [f"--disable-{name}" for name in quiet.split()]
        chromium = driver.chromium.launch(executable_path=program("chromium"), args=flags)
        yield chromium
        chromium.close()


@pytest.fixture(params=["chromium", "firefox"])
def viewer(request, program, tmp_path):
    from browsers import Chromium, Firefox

    program("pdftotext")
    if request.param == "chromium":
        yield Chromium(request.getfixturevalue("browser"))
    else:
        yield (firefox := Firefox(program("firefox-esr"), tmp_path))
        firefox.close()
