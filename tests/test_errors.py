"""System errors end in one line, and every option has a help text."""

import errno

import click
import pytest

from pyparaling.cli import main, pyparaling
from pyparaling.stages import train as pack


def all_commands(group, prefix=""):
    for name, command in group.commands.items():
        yield prefix + name, command
        if isinstance(command, click.Group):
            yield from all_commands(command, f"{prefix}{name} ")


def test_every_command_and_option_has_help():
    for name, command in all_commands(pyparaling):
        assert command.help, name
        assert not [option.name for option in command.params if isinstance(option, click.Option) and not option.help]


@pytest.mark.parametrize(
    "command",
    [
        "embed --model LOOP TABLE OUT",
        "embed --model fbank LOOP OUT",
        "embed --model fbank TABLE LOOP",
        "embed --model fbank TABLE LOOP/out",
        "predict LOOP TABLE",
        "align --model LOOP TABLE OUT",
        "prepare table LOOP OUT",
    ],
)
def test_a_looping_symlink_gets_one_line(refused, tones, tmp_path, command):
    loop = tmp_path / "circle"
    loop.symlink_to(loop)
    paths = {"LOOP": loop, "LOOP/out": loop / "out", "TABLE": tones, "OUT": tmp_path / "out"}
    assert str(loop) in refused(*(paths.get(word, word) for word in command.split()))


def make_pack_raise(monkeypatch, error):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(pack, "pack_network", fail)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (OSError(errno.EACCES, "Permission denied", b"a"), "error: a: Permission denied; change the permissions"),
        (OSError(errno.EXDEV, "Cross-device link", "a", None, "b"), "error: a -> b: Cross-device link; correct this"),
        (OSError(errno.EBADF, "Bad file descriptor", 3), "error: Bad file descriptor; correct this"),
        (OSError("two\nlines"), "error: two lines; correct this"),
        (TimeoutError(), "error: TimeoutError; correct this"),
    ],
)
def test_any_os_error_gets_one_line(refused, monkeypatch, tmp_path, error, expected):
    make_pack_raise(monkeypatch, error)
    assert refused("pack", tmp_path, tmp_path / "out").startswith(expected)


def test_a_bug_keeps_its_traceback(monkeypatch, tmp_path):
    make_pack_raise(monkeypatch, RuntimeError("a bug"))
    with pytest.raises(RuntimeError, match="a bug"):
        main(["pack", str(tmp_path), str(tmp_path / "out")])
