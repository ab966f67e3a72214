"""Output folders: whole, locked, and redone when something changes."""

import os
import resource
import signal

import pytest
from support import COMMAND, load_scp, shell, voice, write_wav

from pyparaling import InputError
from pyparaling.stages.cache import Destination, cached_stage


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
    assert failed.err.startswith("error: ")
    assert failed.err.count("\n") == 1
    assert list(load_scp(tmp_path / "out" / "feats.scp")) == ["s0_low0"]
    for name in ("out", "unbroken"):
        cli("features", tones, tmp_path / name)
    assert (tmp_path / "out" / "feats.ark").read_bytes() == (tmp_path / "unbroken" / "feats.ark").read_bytes()


def test_an_unknown_option_is_named(refused):
    assert "--layer-s" in refused("embed", "--layer-s", "4", "a", "b")
