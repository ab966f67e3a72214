"""Output folders: whole, locked, and redone when something changes."""

import os
import resource
import shutil
import signal

import pytest
from support import COMMAND, ROOT, blobs, load_scp, shell, voice, write_scored, write_wav

from pyparaling import InputError
from pyparaling.runtime.cache import Destination, cached_stage


@pytest.mark.slow
def test_a_stage_is_redone_only_when_its_settings_inputs_or_outputs_change(cli, tones, tmp_path):
    def redone(*options):
        return "up to date" not in cli("embed", "--model", "fbank", *options, tones, tmp_path / "out").err

    assert [redone(), redone(), redone("--nj", 2)] == [True, False, False]
    (tmp_path / "out" / "notes.txt").write_text("mine")
    assert [redone("--pool", "std"), redone("--pool", "std")] == [True, False]
    assert not (tmp_path / "out" / "layer0_mean.ark").exists()
    write_wav(tones.parent / "s0_low0.wav", voice(hertz=99))
    assert redone("--pool", "std")
    (tmp_path / "out" / "embeddings.ark").unlink()
    assert redone("--pool", "std")
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("exists", [False, True])
def test_a_second_run_on_one_folder_is_refused(tmp_path, exists):
    def first(output):
        (output.files / "a").write_text("first")
        with pytest.raises(InputError, match="another run"):
            cached_stage(Destination(tmp_path / "out"), "other", [], lambda _: None)

    if exists:
        (tmp_path / "out").mkdir()
    cached_stage(Destination(tmp_path / "out"), "test", [], first)
    assert (tmp_path / "out" / "a").read_text() == "first"
    assert os.listdir(tmp_path) == ["out"]


def test_a_file_of_the_users_is_never_replaced(refused, tones, tmp_path):
    (tmp_path / "feats.scp").write_text("mine")
    assert "feats.scp" in refused("features", tones, tmp_path)
    assert (tmp_path / "feats.scp").read_text() == "mine"
    assert "is a file" in refused("features", tones, tones)


def test_a_full_disk_leaves_the_earlier_output_whole(cli, tones, tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    cli("features", tones.parent / "s0_low0.wav", tmp_path / "out")
    failed = shell(*COMMAND, "features", tones, tmp_path / "out", status=1, preexec_fn=small_disk)
    assert failed.err.startswith(f"error: {tmp_path / 'out'}: cannot be written (File too large)")
    assert failed.err.count("\n") == 1
    assert list(load_scp(tmp_path / "out" / "feats.scp")) == ["s0_low0"]
    for name in ("out", "unbroken"):
        cli("features", tones, tmp_path / name)
    assert (tmp_path / "out" / "feats.ark").read_bytes() == (tmp_path / "unbroken" / "feats.ark").read_bytes()


def test_an_unknown_option_is_named(refused):
    assert "--layer-s" in refused("embed", "--layer-s", "4", "a", "b")


@pytest.mark.parametrize("edit", [lambda text: text.replace("low", "LOW"), lambda text: text + "more low\n"])
def test_edited_output_is_kept_unless_forced(cli, refused, tones, tmp_path, edit):
    command, labels = ["embed", "--model", "fbank", tones, tmp_path / "out"], tmp_path / "out" / "utt2label"
    cli(*command)
    original = labels.read_text()
    labels.write_text(original)  # saving a file again is no edit
    assert "up to date" in cli(*command).err
    labels.write_text(edit(original))
    for options in ([], ["--pool", "std"]):
        message = refused(*command, *options)
        assert "utt2label" in message
        assert "--force" in message
        assert labels.read_text() == edit(original)
    for _ in range(2):
        assert "up to date" not in cli(*command, "--force").err
    assert labels.read_text() == original


def test_every_command_with_an_output_folder_takes_force():
    from pyparaling.cli import pyparaling

    commands = [sub for top in pyparaling.commands.values() for sub in getattr(top, "commands", {"": top}).values()]
    names = {command.name: {parameter.name for parameter in command.params} for command in commands}
    assert len([name for name, parameters in names.items() if "out" in parameters]) > 15
    assert not [name for name, parameters in names.items() if "out" in parameters and "force" not in parameters]


def test_a_stage_is_redone_after_the_source_is_edited(tmp_path):
    shutil.copytree(ROOT / "pyparaling", tmp_path / "pyparaling", ignore=shutil.ignore_patterns("models"))
    code = "from pathlib import Path; from pyparaling.runtime.cache import *; "
    code += "cached_stage(Destination(Path('out')), 'test', [], lambda _: print('ran'))"
    said = [shell(COMMAND[0], "-c", code, cwd=tmp_path).out for _ in range(2)]
    with (tmp_path / "pyparaling" / "embed" / "pooling.py").open("a") as source:
        source.write("# edited\n")
    assert [*said, shell(COMMAND[0], "-c", code, cwd=tmp_path).out] == ["ran\n", "", "ran\n"]


def test_a_folder_that_appears_during_a_run_still_has_one_writer(tmp_path):
    def first(output):
        (output.files / "a").write_text("first")
        (tmp_path / "out").mkdir()
        with pytest.raises(InputError, match="another run"):
            cached_stage(Destination(tmp_path / "out"), "test", [], lambda _: None)

    cached_stage(Destination(tmp_path / "out"), "test", [], first)
    assert sorted(os.listdir(tmp_path / "out")) == [".test.stamp", "a"]


@pytest.mark.parametrize("content", ["", "{", "[]", '{"files": 3}', '{"files": {}}'])
def test_a_damaged_stamp_is_one_line_and_force_repairs_it(cli, refused, tones, tmp_path, content):
    command = ["features", tones.parent / "s0_low0.wav", tmp_path / "out"]
    cli(*command)
    (tmp_path / "out" / ".features.stamp").write_text(content)
    assert ".features.stamp: damaged; pass --force" in refused(*command)
    cli(*command, "--force")
    assert "up to date" in cli(*command).err


def test_a_looping_link_as_output_is_one_line(refused, tones, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert "broken link" in refused("features", tones, tmp_path / "loop")


def test_the_users_own_report_is_refused_before_any_work(refused, tmp_path, monkeypatch):
    monkeypatch.setattr("pyparaling.stages.scoring.cross_validate", None)
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "report.html").write_text("mine")
    assert "report.html" in refused("evaluate", "--force", *write_scored(tmp_path, *blobs()), tmp_path / "out")
    assert os.listdir(tmp_path / "out") == ["report.html"]


def test_a_change_of_the_code_scores_again_but_trains_only_on_request(cli, tones, tmp_path, monkeypatch):
    train = "train", "xvector", "--width=4", "--epochs=1", tones, tmp_path / "network"
    embed = "embed", "--model", tmp_path / "network", tones, tmp_path / "vectors"
    cli(*train), cli(*embed)
    monkeypatch.setattr("pyparaling.runtime.cache._source_digest", lambda: "edited")
    assert "is up to date, but pyparaling's code has changed" in cli(*train).err
    assert "up to date" not in cli(*embed).err + cli(*train, "--force").err
    assert cli(*train).err.endswith("is up to date\n")
