"""Each option is declared once, for the command line and for Python."""

import inspect
import os
import re
from dataclasses import dataclass

import click
import numpy as np
import pytest
from support import ROOT, read_json, read_rows, write_table

import pyparaling
from pyparaling import InputError
from pyparaling.api.fit import experiment_of
from pyparaling.api.options import checked
from pyparaling.cli import pyparaling as command_line
from pyparaling.cli.options import command_with
from pyparaling.settings.declaration import COUNT, MAIN, Option, built, declared
from pyparaling.settings.scoring import SCORING_OPTIONS


def options_of(command):
    return {own.name: own for own in command_line.commands[command].params if isinstance(own, click.Option)}


@pytest.mark.parametrize(
    ("command", "function", "elsewhere"),
    [
        ("fit", pyparaling.fit, []),
        ("predict", pyparaling.Classifier.predict_table, ["no_vad", "model", "precision", "device"]),
    ],
)
def test_python_has_the_options_and_the_defaults_of_the_command(command, function, elsewhere):
    parameters = inspect.signature(function).parameters
    python = {name: own.default for name, own in parameters.items() if own.kind == own.KEYWORD_ONLY}
    theirs = {name: own.default for name, own in options_of(command).items() if name not in elsewhere}
    assert python == theirs | {"sample_rate": None} and len(theirs) > 25
    assert all(re.search(rf"^{name}\b", function.__doc__, re.MULTILINE) for name in python)


def example_of(own, folder):
    """A value that is not the default, as typed and as a Python program would pass it."""
    if own.is_flag:
        return [own.secondary_opts[0] if own.default else own.opts[0]], not own.default
    special = {"label_map": ("1=2", {1: 2}), "layers": ("2,4", [2, np.int64(4)]), "device": ("cpu", "cpu")}
    if own.name in special:
        text, value = special[own.name]
    elif isinstance(own.type, click.Choice):
        text = value = own.type.choices[-1]
    else:
        text, value = (str(folder), folder) if isinstance(own.type, click.Path) else ("7", 7)
    return [own.opts[0], text], value


@pytest.mark.parametrize("name", options_of("fit"))
def test_every_option_reaches_the_experiment_alike_from_both(name, tmp_path, monkeypatch):
    for variable in ("PYPARALING_NJ", "PYPARALING_DEVICE"):
        monkeypatch.delenv(variable)
    (tmp_path / "7").mkdir()
    monkeypatch.chdir(tmp_path)
    words, value = example_of(options_of("fit")[name], tmp_path)
    typed = command_line.commands["fit"].make_context("fit", [*words, "data", "out"]).params
    given = checked(declared(SCORING_OPTIONS, "fit"), {name: value})
    by_command, by_python, plain = (experiment_of("fit", ["data"], tmp_path, own) for own in (typed, given, {}))
    assert by_command == by_python != plain


def test_a_new_option_needs_only_its_declaration():
    @dataclass
    class Settings:
        tries: int = Option(2, MAIN, COUNT).meaning("How often to try.")

    @command_with([Settings])
    def fit(**values):
        return built(Settings, "fit", values)

    assert fit.main(["--tries", "5"], standalone_mode=False) == Settings(5)
    assert re.search(f"{MAIN}:\n +--tries .* How often to try", fit.get_help(click.Context(fit)))
    with pytest.raises(InputError, match="tries: 0 is not in the range"):
        checked(declared([Settings], "fit"), {"tries": 0})


@pytest.mark.parametrize(
    "wrong",
    [
        {"folds": 2.5},
        {"folds": "many"},
        {"sensitivity": "nan"},
        {"scale": 1},
        {"label_map": 3},
        {"audit": [1, 2]},
        {"noise": 5},
    ],
)
def test_a_wrong_value_from_python_is_named(tones, tmp_path, wrong):
    with pytest.raises(InputError, match=f"^{next(iter(wrong))}: "):
        pyparaling.fit(tones, tmp_path / "c", **wrong)


def test_the_configuration_files_of_recipes_name_only_options_that_exist():
    commands = [*command_line.commands.values()]
    commands += [own for group in commands for own in getattr(group, "commands", {}).values()]
    flags = {flag for command in commands for own in command.params for flag in own.opts + own.secondary_opts}
    for path in ROOT.glob("egs/*/conf/*.conf"):
        if not list(path.parents[1].glob("*.py")):  # such a recipe configures its own scripts too
            assert set(re.findall(r"^--[a-z-]+", path.read_text(), re.MULTILINE)) <= flags, path


def test_a_wrong_model_is_refused_before_the_data_is_read(refused, tmp_path):
    assert "compact-v9" in refused("fit", "--model", "compact-v9", tmp_path / "none.csv", tmp_path / "c")


@pytest.mark.parametrize(
    ("options", "expected"),
    [([], False), (["--augment"], True), (["--model=fbank"], True), (["--model=fbank", "--no-augment"], False)],
)
def test_only_a_model_that_is_not_robust_gets_degraded_copies_by_default(cli, tones, tmp_path, options, expected):
    cli("fit", "--no-controls", "--no-audit", "--folds=2", *options, tones, tmp_path / "c")
    assert all(("augmented" in fold) == expected for fold in read_json(tmp_path / "c/results.json")["choices"])


def test_one_report_replaces_another_but_never_a_classifier(cli, refused, tones, tmp_path):
    cli("embed", "--model", "fbank", tones, vectors := tmp_path / "vectors")
    cli("evaluate", "--no-audit", tones, vectors, tmp_path / "out")
    (tmp_path / "out/.evaluate.stamp").rename(tmp_path / "out/.score.stamp")  # as earlier releases called it
    cli("study", "--no-audit", tones, vectors, tmp_path / "out")
    cli("fit", "--no-audit", "--no-augment", "--vectors", vectors, tones, tmp_path / "c")
    assert "did not write" in refused("evaluate", tones, vectors, tmp_path / "c")


def test_python_and_the_command_ask_for_the_same_work(cli, tones, tmp_path):
    rows = [row | {"set": "test" if row["speaker"] == "s3" else "train"} for row in read_rows(tones)]
    table, vectors, out = write_table(tones, rows), tmp_path / "vectors", tmp_path / "c"
    cli("embed", "--model", "fbank", table, vectors)
    options = {"vectors": vectors, "audit": False, "split_column": "set"}
    classifier = pyparaling.fit(table, out, augment=False, device="cpu", **options)
    assert classifier.predict([tones.parent / "s3_low0.wav"]).tolist() == ["low"]
    assert {row["speaker"] for row in read_rows(out / "predictions.csv")} == {"s3"}
    flags = "--no-augment", "--vectors", os.path.relpath(vectors), "--no-audit", "--split-column", "set"
    assert "is up to date" in cli("fit", *flags, table, out).err


@pytest.mark.parametrize("name", ["split_colum", "jobs", "columns", "store", "models", "classifier"])
def test_the_python_fit_refuses_what_is_no_option_of_the_command(tones, tmp_path, name):
    with pytest.raises(InputError, match=f"there is no option {name}"):
        pyparaling.fit(tones, tmp_path / "c", **{name: "x"})
    assert not (tmp_path / "c").exists()
