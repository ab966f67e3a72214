"""Options that several commands share. A group of options reaches its command as one argument."""

import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from pyparaling.settings.common import (
    COLUMNS,
    READING_OPTIONS,
    DataOptions,
    NetworkSettings,
    RunSettings,
    column_options,
)
from pyparaling.settings.declaration import GROUPS, NAME, NAMES, PATH, POSITIVE, RUNNING, SEED, Option, declared
from pyparaling.settings.scoring import MODEL_HELP, SystemSettings

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


class _GroupedOption(click.Option):
    def __init__(self, *arguments: Any, group: str, **more: Any) -> None:
        super().__init__(*arguments, **more)
        self.group = group


class _GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for group in GROUPS:
            own = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
            own = (param for param in own if getattr(param, "group", RUNNING) == group)
            if rows := list(filter(None, (param.get_help_record(ctx) for param in own))):
                with formatter.section(group):
                    formatter.write_dl(rows)


def from_declarations(options: Mapping[str, Option]) -> Decorator:
    def one(name: str, own: Option) -> Decorator:
        flag, help = own.flag or f"--{name.replace('_', '-')}", own.help
        shape: dict[str, Any] = {"type": own.kind, "metavar": own.metavar, "multiple": own.multiple}
        if own.kind is click.BOOL:
            flag, shape = flag if own.default is False else f"{flag}/--no-{flag[2:]}", {"is_flag": True}
        elif own.multiple:
            help = (
                help.replace("  [default", " It can be repeated.  [default")
                if "[" in help
                else f"{help} It can be repeated."
            )
        facts = {"default": own.default, "show_default": own.default != (), "envvar": own.envvar, "group": own.group}
        return click.option(flag, name, help=help, cls=_GroupedOption, **shape, **facts)

    return stacked(*(one(name, own) for name, own in options.items()))


def command_with(classes: Iterable[type]) -> Callable[[Command], click.Command]:
    """A command that takes the options that these classes declare for it, and shows them in groups."""
    return lambda function: click.command(cls=_GroupedCommand)(
        from_declarations(declared(classes, function.__name__))(function)
    )


def _shared(*names: str) -> Decorator:
    """These options, as `fit` has them."""
    options = declared((SystemSettings, DataOptions, RunSettings, NetworkSettings), "fit")
    return from_declarations({name: options[name] for name in names})


def option(names: str, type: Any, help: str, **more: Any) -> Decorator:
    """A second name is that of the command's argument."""
    return click.option(*names.split(), type=type, help=help, **more)


def repeatable(names: str, type: Any, help: str, metavar: str | None = None) -> Decorator:
    return option(names, type, f"{help} It can be repeated.", metavar=metavar, multiple=True)


def flag(name: str, help: str, envvar: str | None = None) -> Decorator:
    return click.option(name, is_flag=True, help=help, envvar=envvar)


def switch(name: str, help: str) -> Decorator:
    """A setting that is on, unless --no-NAME is given."""
    return click.option(f"{name}/--no-{name.removeprefix('--')}", default=True, help=help)


def comma_list(name: str, help: str) -> Decorator:
    """A list that is empty by default."""
    return option(name, NAMES, help, default="", show_default=False)


def choice(name: str, choices: str, help: str, envvar: str | None = None) -> Decorator:
    """An option whose default is the first of `choices`. Recipes pass their own value in `envvar`."""
    return option(name, click.Choice(choices.split()), help, default=choices.split()[0], envvar=envvar)


def stacked(*options: Decorator) -> Decorator:
    """The same as writing these decorators one below the other."""
    return lambda command: functools.reduce(lambda decorated, add: add(decorated), reversed(options), command)


class Group:
    """A decorator. The command receives `build(**the values of the options)` as its argument `name`."""

    def __init__(self, name: str, build: Callable[..., Any], *options: Decorator) -> None:
        self.name, self.build = name, build
        self.options = stacked(*options)

    def __call__(self, command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**given: Any) -> Any:
            names = [str(parameter.name) for parameter in click.command()(self.options(lambda: None)).params]
            built = self.build(**{name: given.pop(name) for name in names})
            return command(**given, **{self.name: built})

        return self.options(gathered)


def _destination(out: Path, force: bool) -> Any:
    from pyparaling.runtime.cache import Destination

    return Destination(out, force)


def _jobs(nj: int | None, cluster: str = "local", slurm_options: str = "") -> Any:
    from pyparaling.runtime.jobs import Jobs, core_count

    return Jobs(nj or core_count(), slurm_options if cluster == "slurm" else None)


def _runtime(precision: str, device: str) -> Any:
    from pyparaling.embed.extractor import Runtime

    return Runtime(precision, device)


def _search(backend: str, device: str) -> Any:
    if backend == "k2":
        from pyparaling.hmm.k2_search import K2Search

        return K2Search(device)
    from pyparaling.hmm.search import viterbi

    return viterbi


def _training(**given: Any) -> Any:
    from pyparaling.nnet.loop import TrainSettings

    return TrainSettings(**given)


def _reading(**given: Any) -> Any:
    from pyparaling.api.options import reading_of

    return reading_of(given)


out = Group("out", _destination, click.argument("out", type=PATH), _shared("force"))
device, skip_bad, blocks = _shared("device"), _shared("skip_bad"), _shared("layers", "pool")
model = option("--model", NAME, f"{MODEL_HELP}  [default: compact-v2]", metavar="MODEL")
_BACKEND = choice(
    "--backend", "numba k2", "The Viterbi search: numba on the CPU, or k2 on --device.", "PYPARALING_BACKEND"
)
search = Group("search", _search, _BACKEND, device)

held_out = comma_list("--held-out", "Speakers to validate on instead of training: their names, or a share such as 5%.")

_CLUSTER = choice("--cluster", "local slurm", "Run the jobs on this machine or on Slurm.", "PYPARALING_CLUSTER")
_SLURM_OPTIONS = option(
    "--slurm-options",
    str,
    'Long options for sbatch, such as "partition=cpu time=60".',
    default="",
    show_default=False,
    envvar="PYPARALING_SLURM_OPTIONS",
)
local_jobs = Group("jobs", _jobs, _shared("nj"))
jobs = Group("jobs", _jobs, _shared("nj"), _CLUSTER, _SLURM_OPTIONS)

runtime = Group("runtime", _runtime, _shared("precision", "device"))


def training(epochs: float, learning_rate: float, batch_size: int, examples: str) -> Decorator:
    """The options of the training loop, with these defaults. `examples` says what a batch consists of."""
    return Group(
        "training",
        _training,
        option("--epochs", POSITIVE, "Number of passes over the training data.", default=epochs),
        option("--learning-rate", POSITIVE, "Peak learning rate of the cosine schedule.", default=learning_rate),
        option("--batch-size", click.IntRange(min=2), f"Number of {examples} in a batch.", default=batch_size),
        option("--seed", SEED, "Random seed for the weights and the batches.", default=0),
        choice(
            "--precision",
            "auto float32 bfloat16",
            "The number format. auto is bfloat16 (mixed precision) if the hardware supports it, and float32 otherwise.",
        ),
        device,
    )


def reading_with(*columns: str) -> Decorator:
    """The options for a table of sentences that has these columns."""
    meanings = COLUMNS | {"document": "the document that a sentence belongs to"}
    own = from_declarations(declared([column_options({name: meanings[name] for name in columns})], "fit"))
    return Group("reading", _reading, _shared("encoding", "allow_pipes", "channel"), own)


reading_options = Group("reading", _reading, from_declarations(declared(READING_OPTIONS, "fit")))
