"""From the options that Python or the command line gives to the settings that the stages take."""

import inspect
import os
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import click

from pyparaling.api.frames import as_text
from pyparaling.data.selection import read_label_map
from pyparaling.io.text import normalised
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.settings.common import DataOptions
from pyparaling.settings.declaration import CommaList, Option, built

Function = TypeVar("Function", bound=Callable[..., Any])


def checked(options: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """Each value passes the same check as on the command line. None leaves an option at its default."""
    if others := given.keys() - options.keys():
        raise InputError(f"there is no option {some_of(sorted(others))}; the command's --help lists them")
    values = {}
    for name, value in given.items():
        try:
            if value is not None:
                own = options[name]
                values[name] = (
                    tuple(_converted(own, v) for v in _items(value)) if own.multiple else _converted(own, value)
                )
        except click.BadParameter as error:
            raise InputError(f"{name}: {error.message}") from error
    return values


def _converted(option: Option, value: Any) -> Any:
    if isinstance(option.kind, CommaList) and not isinstance(value, str):
        value = [normalised(as_text(item)) for item in _items(value)]
    elif not isinstance(value, str | os.PathLike) and option.kind is not click.UNPROCESSED:
        value = ",".join(map(as_text, _items(value)))
    return option.kind.convert(value, None, None)


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def reading_of(values: Mapping[str, Any]) -> DataOptions:
    columns = {
        name.removesuffix("_column"): str(own) for name, own in values.items() if name.endswith("_column") and own
    }
    renamed = values.get("label_map")
    if isinstance(renamed, str | os.PathLike):
        renamed = read_label_map(os.fspath(renamed), values.get("encoding", DataOptions.encoding))
    elif renamed is not None and not hasattr(renamed, "items"):
        raise InputError(f"label_map: this {type(renamed).__name__} is no mapping; pass a dict of old and new labels")
    pairs = () if renamed is None else renamed.items()
    label_map = {normalised(as_text(old)): normalised(as_text(new)) for old, new in pairs}
    return built(DataOptions, "predict", values, columns=columns, label_map=label_map)


def documented(options: Mapping[str, Option]) -> Callable[[Function], Function]:
    """For a function with `**options`: show each of them in its signature, and in its docstring for {options}."""

    def decorate(function: Function) -> Function:
        signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        *own, rest = signature.parameters.values()
        more = [inspect.Parameter(name, keyword, default=option.default) for name, option in options.items()]
        function.__signature__ = signature.replace(parameters=[*own, *more, rest])  # type: ignore[attr-defined]
        lines = (
            f"{name}\n{textwrap.indent(textwrap.fill(_in_python(o.help), 110), '    ')}" for name, o in options.items()
        )
        function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("{options}", "\n".join(lines))
        return function

    return decorate


def _in_python(help: str) -> str:
    return re.sub(r"--([a-z-]+)", lambda flag: f"`{flag[1].replace('-', '_').replace('map', 'label_map')}`", help)
