"""The command line. It only parses and prints. Commands import what they need when they run, so --help is quick."""

import errno
import io
import logging
import os
import sys
from itertools import accumulate, pairwise, takewhile

import click

from pyparaling.cli import acoustic, corpora, label, measure, predict, scoring, summaries
from pyparaling.runtime import VERSION
from pyparaling.runtime.errors import InputError, log, some_of

_SECTIONS = {
    "Start here": "fit predict label score embed",
    "Studies": "evaluate study compare benchmark measure score-submissions",
    "Corpora and vectors": "prepare download synthesize features aggregate export",
    "Acoustic models": "align train decode teach pack",
    "Spoken documents": "summarize",
}
_CONTEXT = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120}
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # the exit codes that shells use for SIGINT and SIGPIPE
_REMEDIES: dict[int | None, str] = {
    errno.ENOENT: "check the path",
    errno.ENOTDIR: "check the path",
    errno.EISDIR: "name a file instead of a folder",
    errno.EACCES: "change the permissions, or use another path",
    errno.EROFS: "use a path that can be written",
    errno.ELOOP: "remove or correct the link that points back to itself",
    errno.ENAMETOOLONG: "use a shorter name",
    errno.ENOSPC: "free some space, and run the command again",
    errno.EDQUOT: "free some space, and run the command again",
}


def _refuse_repeats(command: click.Command, arguments: list[str], ctx: click.Context) -> None:
    """click would keep only the last value of an option."""
    if isinstance(command, click.Group):
        if arguments and arguments[0] in command.commands:
            _refuse_repeats(command.commands[arguments[0]], arguments[1:], ctx)
        return
    parser = command.make_parser(click.Context(command, ctx, resilient_parsing=True))
    for option in command.params:
        if isinstance(option, click.Option) and not (option.is_flag or option.multiple):
            parser.add_option(option, option.opts, option.opts[0], action="append")
    for name, values in parser.parse_args(list(arguments))[0].items():
        if name.startswith("--") and len(set(values)) > 1:
            raise click.UsageError(
                f"{name} is given as {some_of(values)}, but takes one value; "
                "give it once, with commas in a list, or as the folder of several files"
            )


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A recipe appends the options of each configuration file, and those are meant to overrule the ones before.
        counts = [int(count) for count in os.environ.get("PYPARALING_CONFIGURED", "").split()]
        names = list(takewhile(lambda word: not word.startswith("-"), args[:2]))
        for first, last in pairwise([len(names), *accumulate(counts, initial=len(args) - sum(counts))]):
            _refuse_repeats(self, [*names, *args[first:last]], ctx)
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(100)) for name in names.split()])


@click.group(cls=_Commands, context_settings=_CONTEXT)
@click.version_option(VERSION)
def pyparaling() -> None:
    """Tell how something was said: emotion, a cold, age.

    Start with `pyparaling fit TABLE OUT`. It trains a classifier on the clips of a table with the columns file,
    speaker and label, and scores it on unseen speakers. `pyparaling predict OUT FILE` then labels new audio.

    In all commands, DATA is a CSV or xlsx table of clips, a folder of audio, one audio file, a Kaldi data directory
    or a folder of lhotse manifests. OUT is the output folder. A command whose output is up to date does nothing.
    """


for module in (corpora, acoustic, scoring, predict, measure, label, summaries):
    for command in module.COMMANDS:
        pyparaling.add_command(command)


class _LineHandler(logging.Handler):
    """A note is printed once, although a table is read again for each target."""

    def __init__(self) -> None:
        super().__init__()
        self._notes: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno >= logging.WARNING:
            _print_line(f"warning: {message}")
        elif message not in self._notes:
            self._notes.add(message)
            _print_line(message)


def _print_line(message: str) -> None:
    click.echo(" ".join(message.splitlines()), err=True)


def _describe_os_error(error: OSError) -> str:
    paths = (error.filename, error.filename2)
    place = " -> ".join(os.fsdecode(path) for path in paths if isinstance(path, str | bytes | os.PathLike))
    cause = error.strerror or str(error) or type(error).__name__
    remedy = _REMEDIES.get(error.errno, "correct this, and run the command again")
    return f"{place}: {cause}; {remedy}" if place else f"{cause}; {remedy}"


def main(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit code. Bad input and system errors end in one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # output is often redirected, and all our files are UTF-8
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log.handlers, log.propagate = [_LineHandler()], False
    log.setLevel(logging.INFO)
    try:
        return int(pyparaling.main(arguments, "pyparaling", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        _print_line(f"error: {' '.join(error.format_message().split())}")
        return error.exit_code
    except click.Abort:
        return _INTERRUPTED
    except BrokenPipeError:
        return _BROKEN_PIPE
    except InputError as error:
        _print_line(f"error: {error}")
    except OSError as error:
        _print_line(f"error: {_describe_os_error(error)}")
    except RuntimeError as error:
        # Before Python 3.13, Path.resolve turns the OSError of a symlink loop into a RuntimeError.
        original = error.__context__
        if isinstance(original, OSError) and original.errno == errno.ELOOP:
            _print_line(f"error: {_describe_os_error(original)}")
        elif str(error).startswith("CUDA"):
            _print_line(f"error: {str(error).splitlines()[0][:120]}; free the GPU's memory, or use --device cpu")
        else:
            raise
    return 1
