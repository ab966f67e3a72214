"""An option is a field of a class of settings. The command line, Python and their help all read its declaration."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import click

Settings = TypeVar("Settings")
Kind = click.ParamType[Any]

# The groups of the help, in order.
MAIN = "Options that most users need"
MODEL = "Models and vectors"
TESTING = "What is tested"
TRAINING = "How the classifier is trained"
LONG = "Long recordings"
REPORT = "The report"
READING = "Reading DATA"
RUNNING = "Running"
GROUPS = (MAIN, MODEL, TESTING, TRAINING, LONG, REPORT, READING, RUNNING)


class _Positive(click.ParamType[float]):
    name = "number"

    def __init__(self, highest: float = math.inf, noun: str = "a number") -> None:
        self.highest, self.noun = highest, noun

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = click.FLOAT.convert(value, param, ctx)
        if not 0 < number < self.highest:
            limit = f", and below {self.highest:,.0f}" * (self.highest < math.inf)
            self.fail(f"{value} is not {self.noun} above zero{limit}.", param, ctx)
        return number


class Range(click.FloatRange):
    """click's own lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        return POSITIVE.convert(super().convert(value, param, ctx), param, ctx)


class _Share(Range):
    """It may be written as a percentage."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        return number / 100 if number > 1 else number


class CommaList(click.ParamType[Any]):
    """Comma-separated values, without repeats. The `keyword`, such as "all", is passed on as a string."""

    name = "a,b"

    def __init__(self, item: Kind = click.STRING, keyword: str | None = None) -> None:
        self.item, self.keyword = item, keyword

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == self.keyword:
            return value
        parts = (part.strip() for part in value.split(",")) if isinstance(value, str) else value
        return tuple(dict.fromkeys(self.item.convert(part, param, ctx) for part in parts if part != ""))


class _Name(click.ParamType[Any]):
    """The name of a model or a classifier. From Python, a path always means a folder."""

    name = "name"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return Path(value) if isinstance(value, os.PathLike) else value


PATH = click.Path(path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
COUNT = click.IntRange(min=1)
SEED = click.IntRange(min=0, max=2**32 - 1)
POSITIVE, SECONDS = _Positive(), _Positive(1e9, "a number of seconds")
SHARE = _Share(0, 100, min_open=True)
NAMES, NAME = CommaList(), _Name()


def one_of(choices: str) -> Kind:
    return click.Choice(choices.split())


@dataclass(frozen=True)
class Option:
    default: Any
    group: str
    kind: Kind = click.BOOL
    commands: str = ""  # those that take it, if not all that take its class
    flag: str = ""  # on the command line, if not the field's name with hyphens
    metavar: str | None = None
    envvar: str | None = None  # in which recipes pass their own value
    multiple: bool = False
    help: str = ""

    def meaning(self, help: str) -> Any:
        """The field of a class of settings."""
        return field(default=self.default, metadata={"option": replace(self, help=help)})


def declared(classes: Iterable[type], command: str) -> dict[str, Option]:
    """The options that a command takes, by their names in Python."""
    options = ((own.name, own.metadata["option"]) for kind in classes for own in fields(kind) if own.metadata)
    return {name: own for name, own in options if command in (own.commands or command).split()}


def built(kind: type[Settings], command: str, values: Mapping[str, Any], **given: Any) -> Settings:
    """From the checked `values` of a command's options. Fields that the command does not take keep their defaults."""
    return kind(**{name: values[name] for name in declared([kind], command) if name in values} | given)
