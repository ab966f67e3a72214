"""Options that several commands share. A group of options reaches its command as one argument."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Group:
    """A decorator. The command receives `build(**the values of the options)` as its argument `name`."""

    name: str
    build: Callable[..., Any]
    options: dict[str, Decorator]

    def __call__(self, command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**given: Any) -> Any:
            built = self.build(**{key: given.pop(key) for key in self.options})
            return command(**given, **{self.name: built})

        return flat(self)(gathered)


def flat(*options: Group | Decorator) -> Decorator:
    """Add options that reach the command one by one, for it to hand on to the Python interface."""
    decorators = [own for item in options for own in (item.options.values() if isinstance(item, Group) else [item])]
    return lambda command: functools.reduce(lambda decorated, option: option(decorated), reversed(decorators), command)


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


def choice(flag: str, choices: str, help: str, variable: str | None = None) -> Decorator:
    """An option whose default is the first of `choices`. Recipes pass their own value in the environment `variable`."""
    names = choices.split()
    return click.option(flag, type=click.Choice(names), default=names[0], help=help, envvar=variable)


_FORCE = click.option(
    "--force",
    is_flag=True,
    envvar="PYPARALING_FORCE",
    help="Redo the work even if OUT is up to date, and overwrite output files that were edited.",
)
out = Group("out", _destination, {"out": click.argument("out", type=PATH), "force": _FORCE})

device = choice("--device", "auto cpu cuda", "Where to compute. auto uses a GPU if there is one.", "PYPARALING_DEVICE")
_BACKEND = choice(
    "--backend",
    "numba k2",
    "The implementation of the Viterbi search. numba runs on the CPU, and k2 runs on --device.",
    "PYPARALING_BACKEND",
)
search = Group("search", _search, {"backend": _BACKEND, "device": device})

skip_bad = click.option(
    "--skip-bad", is_flag=True, help="Skip and list the clips that cannot be used, instead of stopping with an error."
)
held_out = click.option(
    "--held-out",
    type=CommaList(),
    default="",
    show_default=False,
    help="Keep these speakers out of training, to validate on them. Give their names, or a share such as 5%.",
)

_NJ = click.option("--nj", type=COUNT, envvar="PYPARALING_NJ", help="Number of parallel jobs.  [default: all cores]")
_CLUSTER = choice("--cluster", "local slurm", "Run the jobs on this machine or on Slurm.", "PYPARALING_CLUSTER")
_SLURM_OPTIONS = click.option(
    "--slurm-options",
    default="",
    show_default=False,
    envvar="PYPARALING_SLURM_OPTIONS",
    help='Long options for sbatch, such as "partition=cpu time=60".',
)
local_jobs = Group("jobs", _jobs, {"nj": _NJ})
jobs = Group("jobs", _jobs, {"nj": _NJ, "cluster": _CLUSTER, "slurm_options": _SLURM_OPTIONS})

_PRECISION = choice(
    "--precision",
    "auto float32 bfloat16 int8",
    "The number format of the network. auto is int8 for compact-v2 on a CPU, and float32 otherwise. "
    "int8 works only with compact networks and hybrids.",
)
runtime = Group("runtime", _runtime, {"precision": _PRECISION, "device": device})


def training(epochs: float, learning_rate: float, batch_size: int, examples: str) -> Decorator:
    """The options of the training loop, with these defaults. `examples` says what a batch consists of."""
    options: dict[str, Decorator] = {
        "epochs": click.option(
            "--epochs", type=POSITIVE, default=epochs, help="Number of passes over the training data."
        ),
        "learning_rate": click.option(
            "--learning-rate", type=POSITIVE, default=learning_rate, help="Peak learning rate of the cosine schedule."
        ),
        "batch_size": click.option(
            "--batch-size", type=click.IntRange(min=2), default=batch_size, help=f"Number of {examples} in a batch."
        ),
        "seed": click.option("--seed", type=SEED, default=0, help="Random seed for the weights and the batches."),
        "precision": choice(
            "--precision",
            "auto float32 bfloat16",
            "The number format. auto is bfloat16 (mixed precision) if the hardware supports it, and float32 otherwise.",
        ),
        "device": device,
    }
    return Group("training", _training, options)


def blocks(command: Command) -> Command:
    """The options that choose blocks. A block is the vector of one layer and one pooling function."""
    default = "  [default: those recommended for the model]"
    pool = click.option(
        "--pool",
        type=CommaList(keyword="all"),
        help="The functions that pool a layer's frames into one vector for each clip: "
        "any of mean, std, skewness, kurtosis and zero_ratio (the share of frames above zero), or all." + default,
    )
    layers = click.option(
        "--layers", type=CommaList(click.INT, "all"), help="The hidden layers to pool, such as 2,4, or all." + default
    )
    return layers(pool(command))


moved_model = click.option(
    "--model", metavar="MODEL", help="The new location of the classifier's model, if it has moved."
)
model = click.option(
    "--model",
    metavar="MODEL",
    help="The model that turns audio into vectors: a shipped one (compact-v2, compact-v1 or hybrid-v1), a model "
    "folder, hf:NAME or whisper:NAME from Hugging Face, or opensmile:SET, such as opensmile:eGeMAPSv02.  "
    "[default: compact-v2]",
)


_COLUMNS = {
    "file": "the audio file",
    "id": "the clip's unique key",
    "speaker": "the speaker",
    "label": "the label",
    "split": "the split: train, dev or test",
    "fold": "the cross-validation fold",
    "text": "the transcript",
    "start": "the start time, in seconds",
    "end": "the end time, in seconds",
}
_MEANINGS = _COLUMNS | {"document": "the document that a sentence belongs to"}
_GENERAL: dict[str, Decorator] = {
    "encoding": click.option(
        "--encoding", default="utf-8", help="The encoding of tables and text files, such as cp1252 or utf-16."
    ),
    "allow_pipes": click.option(
        "--allow-pipes",
        is_flag=True,
        help="Allow piped commands in a wav.scp or a manifest, and run them to get the audio.",
    ),
    "channel": click.option(
        "--channel",
        type=click.IntRange(min=0),
        help="The channel to read, counted from 0.  [default: the average of all channels]",
    ),
}
_CORPUS: dict[str, Decorator] = {
    "pattern": click.option(
        "--pattern",
        help="If DATA is a folder of audio, read labels and speakers from its paths, as in '{label}/{speaker}_*'.",
    ),
    "audio_root": click.option(
        "--audio-root",
        type=PATH,
        metavar="DIR",
        help="The folder where a table's relative paths start.  [default: the table's folder]",
    ),
    "label_map": click.option(
        "--map",
        "label_map",
        metavar="OLD=NEW,...",
        help="Rename labels. Give pairs, as in anger=angry,W=angry, or a file with two columns: old and new label.",
    ),
    "classes": click.option(
        "--classes",
        type=CommaList(),
        default="",
        show_default=False,
        help="Keep only the clips with these labels. --map is applied first.",
    ),
}


def _reading(**options: Any) -> Any:
    from pyparaling.api.options import reading_of

    return reading_of(options)


def _column_options(*columns: str) -> dict[str, Decorator]:
    return {
        f"{name}_column": click.option(
            f"--{name}-column", metavar="NAME", help=f"The column that holds {_MEANINGS.get(name, name)}."
        )
        for name in columns
    }


def reading_with(*columns: str) -> Decorator:
    """The options for a table that has these columns."""
    return Group("reading", _reading, _GENERAL | _column_options(*columns))


reading_options = Group("reading", _reading, _CORPUS | _GENERAL | _column_options(*_COLUMNS))
keep_columns = click.option(
    "--keep-columns",
    type=CommaList(),
    default="",
    show_default=False,
    help="Columns of DATA to copy into the table of predictions, such as speaker,start,end.",
)
