"""Options that several commands share. A group of options reaches its command as one argument."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

PATH = click.Path(path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
COUNT = click.IntRange(min=1)
SEED = click.IntRange(min=0, max=2**32 - 1)


class _Positive(click.ParamType[float]):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = click.FLOAT.convert(value, param, ctx)
        if not 0 < number < math.inf:
            self.fail(f"{value} is not a number above zero.", param, ctx)
        return number


class CommaList(click.ParamType[Any]):
    """Comma-separated values, without repeats. The `keyword`, such as "all", is passed on as a string."""

    name = "a,b"

    def __init__(self, item: click.ParamType[Any] = click.STRING, keyword: str | None = None) -> None:
        self.item, self.keyword = item, keyword

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str) or value == self.keyword:
            return value
        parts = (part.strip() for part in value.split(","))
        return tuple(dict.fromkeys(self.item.convert(part, param, ctx) for part in parts if part))


POSITIVE = _Positive()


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
    return option(name, CommaList(), help, default="", show_default=False)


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
        self.flat = stacked(*options)  # for a command that hands each value on to the Python interface

    def __call__(self, command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**given: Any) -> Any:
            names = [str(parameter.name) for parameter in click.command()(self.flat(lambda: None)).params]
            built = self.build(**{name: given.pop(name) for name in names})
            return command(**given, **{self.name: built})

        return self.flat(gathered)


def _destination(out: Path, force: bool) -> Any:
    from pyparaling.runtime.cache import Destination

    return Destination(out, force)


def _jobs(nj: int | None, cluster: str = "local", slurm_options: str = "") -> Any:
    from pyparaling.runtime.jobs import Jobs, core_count

    return Jobs(nj or core_count(), slurm_options if cluster == "slurm" else None)


def _device(name: str) -> str:
    from pyparaling.runtime.jobs import device_name

    return device_name(name)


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


_FORCE = flag("--force", "Redo the work even if OUT is up to date, and overwrite edited files.", "PYPARALING_FORCE")
out = Group("out", _destination, click.argument("out", type=PATH), _FORCE)

_DEVICE = "Where to compute: auto, cpu, cuda, or one GPU such as cuda:1. auto uses a GPU if there is one."
device = option("--device", _device, _DEVICE, default="auto", envvar="PYPARALING_DEVICE", metavar="DEVICE")
_BACKEND = choice(
    "--backend", "numba k2", "The Viterbi search: numba on the CPU, or k2 on --device.", "PYPARALING_BACKEND"
)
search = Group("search", _search, _BACKEND, device)

skip_bad = flag("--skip-bad", "Skip and list the clips that cannot be used, instead of stopping with an error.")
held_out = comma_list("--held-out", "Speakers to validate on instead of training: their names, or a share such as 5%.")

_NJ = option("--nj", COUNT, "Number of parallel jobs.  [default: all cores]", envvar="PYPARALING_NJ")
_CLUSTER = choice("--cluster", "local slurm", "Run the jobs on this machine or on Slurm.", "PYPARALING_CLUSTER")
_SLURM_OPTIONS = option(
    "--slurm-options",
    str,
    'Long options for sbatch, such as "partition=cpu time=60".',
    default="",
    show_default=False,
    envvar="PYPARALING_SLURM_OPTIONS",
)
local_jobs = Group("jobs", _jobs, _NJ)
jobs = Group("jobs", _jobs, _NJ, _CLUSTER, _SLURM_OPTIONS)

_PRECISION = choice(
    "--precision",
    "auto float32 bfloat16 int8",
    "The number format of the network. auto is int8 for compact-v2 and -v3 on a CPU, and float32 otherwise. "
    "int8 works only with compact networks and hybrids.",
)
runtime = Group("runtime", _runtime, _PRECISION, device)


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


# A block is the vector of one layer and one pooling function.
_RECOMMENDED = "  [default: those recommended for the model]"
blocks = stacked(
    option("--layers", CommaList(click.INT, "all"), "The hidden layers to pool, such as 2,4, or all." + _RECOMMENDED),
    option(
        "--pool",
        CommaList(keyword="all"),
        "The functions that pool a layer's frames into one vector for each clip: "
        "any of mean, std, skewness, kurtosis and zero_ratio (the share of frames above zero), or all." + _RECOMMENDED,
    ),
)
moved_model = option("--model", str, "The new location of the classifier's model, if it has moved.", metavar="MODEL")
model = option(
    "--model",
    str,
    "The model that turns audio into vectors: a shipped one (compact-v1, -v2, -v3, hybrid-v1 or xvector-v1), a model "
    "folder, hf:NAME or whisper:NAME from Hugging Face, or opensmile:SET, such as opensmile:eGeMAPSv02.  "
    "[default: compact-v2]",
    metavar="MODEL",
)


_COLUMNS = {
    "file": "the audio file",
    "id": "the clip's unique key",
    "speaker": "the speaker; or file, if each file is another person",
    "label": "the label",
    "split": "the split: train, dev or test",
    "fold": "the cross-validation fold",
    "text": "the transcript",
    "start": "the start time, in seconds",
    "end": "the end time, in seconds",
    "channel": "the channel, counted from 0",
}
_MEANINGS = _COLUMNS | {"document": "the document that a sentence belongs to"}
_GENERAL = stacked(
    option("--encoding", str, "The encoding of tables and text files, such as cp1252 or utf-16.", default="utf-8"),
    flag("--allow-pipes", "Allow piped commands in a wav.scp or a manifest, and run them to get the audio."),
    option("--channel", click.IntRange(min=0), "The channel to read, counted from 0.  [default: the average of all]"),
)
_CORPUS = stacked(
    option("--pattern", str, "Read labels and speakers from the paths in a folder, as in '{label}/{speaker}_*'."),
    option("--audio-root", PATH, "Where a table's relative paths start.  [default: its folder]", metavar="DIR"),
    option(
        "--map label_map",
        str,
        "Rename labels, by pairs as in anger=angry,W=angry, or by a file of two columns: old and new.",
        metavar="OLD=NEW,...",
    ),
    comma_list("--classes", "Keep only the clips with these labels. --map is applied first."),
)


def _column_option(name: str) -> Decorator:
    return option(f"--{name}-column", str, f"The column that holds {_MEANINGS[name]}.", metavar="NAME")


def reading_with(*columns: str) -> Decorator:
    """The options for a table that has these columns."""
    return Group("reading", _reading, _GENERAL, *map(_column_option, columns))


reading_options = Group("reading", _reading, _CORPUS, _GENERAL, *map(_column_option, _COLUMNS))
keep_columns = comma_list("--keep-columns", "Columns of DATA to copy into the predictions, such as speaker,start,end.")
