"""Options that several commands share. Each group reaches its command as one argument."""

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
    name = "a,b"

    def __init__(self, item: click.ParamType[Any] = click.STRING, word: str | None = None) -> None:
        self.item, self.word = item, word

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str) or value == self.word:
            return value
        parts = (part.strip() for part in value.split(","))
        return tuple(dict.fromkeys(self.item.convert(part, param, ctx) for part in parts if part))


POSITIVE = _Positive()


def group(name: str, build: Callable[..., Any], options: dict[str, Decorator]) -> Decorator:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**given: Any) -> Any:
            built = build(**{key: given.pop(key) for key in options})
            return command(**given, **{name: built})

        decorated: Command = gathered
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


def _destination(out: Path, force: bool) -> Any:
    from pyparaling.stages.cache import Destination

    return Destination(out, force)


def _jobs(nj: int | None, cluster: str = "local", slurm_options: str = "") -> Any:
    from pyparaling.base.jobs import Jobs, core_count

    return Jobs(nj or core_count(), slurm_options if cluster == "slurm" else None)


def _runtime(precision: str, device: str) -> Any:
    from pyparaling.embed.extractor import Runtime

    return Runtime(precision, device)


def _search(backend: str, device: str) -> Any:
    if backend == "k2":
        from pyparaling.hmm.k2_search import K2Search

        return K2Search(device)
    from pyparaling.hmm.viterbi import viterbi

    return viterbi


def _training(**given: Any) -> Any:
    from pyparaling.nnet.loop import TrainSettings

    return TrainSettings(**given)


def choice(flag: str, choices: str, words: str, variable: str | None = None) -> Decorator:
    """The first is the default. Recipes hand their own options down in environment variables."""
    names = choices.split()
    return click.option(flag, type=click.Choice(names), default=names[0], help=words, envvar=variable)


_FORCE = "Redo the work even if OUT is up to date, and overwrite output files that were edited."
out = group(
    "out",
    _destination,
    {
        "out": click.argument("out", type=PATH),
        "force": click.option("--force", is_flag=True, envvar="PYPARALING_FORCE", help=_FORCE),
    },
)
_NJ: dict[str, Decorator] = {
    "nj": click.option("--nj", type=COUNT, envvar="PYPARALING_NJ", help="Parallel jobs.  [default: all cores]")
}
device = choice("--device", "auto cpu cuda", "auto takes a GPU if there is one.", "PYPARALING_DEVICE")
_BACKEND = choice("--backend", "numba k2", "Of the search; k2 follows --device.", "PYPARALING_BACKEND")
search = group("search", _search, {"backend": _BACKEND, "device": device})
skip_bad = click.option("--skip-bad", is_flag=True, help="Go on without bad clips, and list them.")
held_out = click.option("--held-out", type=CommaList(), default="", help="Speakers not to train on, or a share: 5%.")
local_jobs = group("jobs", _jobs, _NJ)
_CLUSTER: dict[str, Decorator] = {
    "cluster": choice("--cluster", "local slurm", "Where the jobs run.", "PYPARALING_CLUSTER"),
    "slurm_options": click.option(
        "--slurm-options", default="", envvar="PYPARALING_SLURM_OPTIONS", help='Such as "partition=cpu time=60".'
    ),
}
jobs = group("jobs", _jobs, _NJ | _CLUSTER)
_PRECISION = "auto is bfloat16 where the hardware multiplies it. float32 is the reference."
runtime = group(
    "runtime",
    _runtime,
    {"precision": choice("--precision", "auto float32 bfloat16 int8", _PRECISION), "device": device},
)


def training(epochs: float, learning_rate: float, batch_size: int) -> Decorator:
    options: dict[str, Decorator] = {
        "epochs": click.option("--epochs", type=POSITIVE, default=epochs),
        "learning_rate": click.option("--learning-rate", type=POSITIVE, default=learning_rate, help="At its peak."),
        "batch_size": click.option("--batch-size", type=click.IntRange(min=2), default=batch_size),
        "seed": click.option("--seed", type=SEED, default=0),
        "precision": choice("--precision", "auto float32 bfloat16", "bfloat16 is mixed precision."),
        "device": device,
    }
    return group("training", _training, options)


def blocks(command: Command) -> Command:
    usual = "  [default: the model's recommended set]"
    pools = "mean, std, skewness, kurtosis, zero_ratio, or all."
    command = click.option("--pool", type=CommaList(word="all"), help=pools + usual)(command)
    return click.option("--layers", type=CommaList(click.INT, "all"), help="Such as 2,4, or all." + usual)(command)


model = click.option(
    "--model", metavar="M", help="A folder, a shipped name, hf:NAME or opensmile:SET.  [default: compact-v1]"
)
