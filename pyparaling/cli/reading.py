"""Options that say how DATA is read."""

from typing import Any

import click

from pyparaling.cli.options import CommaList, Decorator, group

_COLUMNS = ("file", "id", "speaker", "label", "split", "fold", "text", "start", "end")


def _reading(encoding: str, allow_pipes: bool, channel: int | None, **columns: str | None) -> Any:
    from pyparaling.corpora.options import DataOptions

    named = {name.removesuffix("_column"): theirs for name, theirs in columns.items() if theirs}
    return DataOptions(encoding, allow_pipes, channel, named)


def reading_with(*columns: str) -> Decorator:
    options: dict[str, Decorator] = {
        "encoding": click.option("--encoding", default="utf-8", help="Of tables and text files."),
        "allow_pipes": click.option("--allow-pipes", is_flag=True, help="Run the commands in a wav.scp."),
        "channel": click.option("--channel", type=click.IntRange(min=0), help="From 0. Else all are averaged."),
    }
    for name in columns:
        words = f"The column to read as {name}."
        options[f"{name}_column"] = click.option(f"--{name}-column", metavar="NAME", help=words)
    return group("reading", _reading, options)


reading_options = reading_with(*_COLUMNS)
keep_columns = click.option(
    "--keep-columns",
    type=CommaList(),
    default="",
    help="Columns of DATA to copy into the table of predictions, such as speaker,start,end.",
)
