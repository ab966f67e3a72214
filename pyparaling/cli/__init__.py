"""The command line. It only parses and prints, and imports what a command needs when that command runs."""

import io
import logging
import os
import sys

import click

from pyparaling.base.errors import InputError
from pyparaling.base.version import VERSION
from pyparaling.cli import acoustic, corpora, predict, scoring, summaries, vectors

_INTERRUPTED, _BROKEN_PIPE = 130, 141


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(VERSION)
def pyparaling() -> None:
    """Tell how something was said.

    DATA is a label table, a folder of audio, one audio file, a Kaldi data directory or a folder of lhotse
    manifests. To get a score, a report and a classifier from a table: pyparaling fit TABLE OUT
    """


for module in (corpora, acoustic, vectors, scoring, predict, summaries):
    for command in module.COMMANDS:
        pyparaling.add_command(command)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say("warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


def _say(message: str) -> None:
    click.echo(" ".join(message.splitlines()), err=True)


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # what is printed is often saved, and all our files are UTF-8
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log = logging.getLogger("pyparaling")
    log.handlers, log.propagate = [_Printer()], False
    log.setLevel(logging.INFO)
    try:
        return int(pyparaling.main(arguments, "pyparaling", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        _say(f"error: {' '.join(error.format_message().split())}")
        return error.exit_code
    except click.Abort:
        return _INTERRUPTED
    except BrokenPipeError:
        return _BROKEN_PIPE
    except InputError as error:
        _say(f"error: {error}")
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes | os.PathLike) else ""
        _say(f"error: {place}{error.strerror or error}; mend that, and run the command again")
    return 1
