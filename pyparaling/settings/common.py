"""The options that most commands share: how DATA is read, and how the work runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, make_dataclass
from pathlib import Path

import click

from pyparaling.runtime.errors import InputError
from pyparaling.settings.declaration import COUNT, MAIN, NAME, NAMES, PATH, READING, RUNNING, Option, one_of

COLUMNS = {
    "speaker": "the speaker; or file, if each file is another person",
    "label": "the label",
    "rater": "who gave the label, if there is a row for each rating",
    "file": "the audio file",
    "id": "the clip's unique key",
    "split": "the split: train, dev or test",
    "fold": "the cross-validation fold",
    "text": "the transcript",
    "start": "the start time, in seconds",
    "end": "the end time, in seconds",
    "channel": "the channel, counted from 0",
}


def column_options(meanings: Mapping[str, str]) -> type:
    """A class with an option such as --label-column for each of the `meanings`."""
    options = {
        f"{name}_column": Option(None, MAIN if name in ("speaker", "label") else READING, NAME).meaning(
            f"The column that holds {meaning}."
        )
        for name, meaning in meanings.items()
    }
    return make_dataclass("Columns", [(name, str, own) for name, own in options.items()])


@dataclass(frozen=True)
class DataOptions:
    encoding: str = Option("utf-8", READING, click.STRING).meaning(
        "The encoding of tables and text files, such as cp1252."
    )
    allow_pipes: bool = Option(False, READING).meaning(
        "Run the piped commands of a wav.scp or a manifest to get the audio."
    )
    channel: int | None = Option(None, READING, click.IntRange(min=0)).meaning(
        "The channel to read, counted from 0.  [default: the average of all]"
    )
    columns: Mapping[str, str] = field(default_factory=dict)  # from our name to the user's
    label_tables: tuple[Path, ...] = ()  # for corpora that are distributed without these
    speaker_tables: tuple[Path, ...] = ()
    pattern: str | None = Option(None, READING, click.STRING).meaning(
        "Read labels and speakers from the paths in a folder, as in '{label}/{speaker}_*'."
    )
    audio_root: Path | None = Option(None, READING, PATH, metavar="DIR").meaning(
        "Where a table's relative paths start.  [default: its folder]"
    )
    label_map: Mapping[str, str] = Option(
        None, READING, click.UNPROCESSED, flag="--map", metavar="OLD=NEW,..."
    ).meaning("Rename labels, by pairs as in anger=angry,W=angry, or by a file of two columns: old and new.")
    classes: tuple[str, ...] = Option((), READING, NAMES).meaning("Keep only the clips with these labels, after --map.")
    raters: tuple[str, ...] = Option((), READING, NAMES).meaning(
        "The columns of several raters, whose majority is the label, or in a regression their mean. "
        "Join the columns of one rater's repeated ratings with +, as in a1+a2,b1+b2."
    )
    regression: bool | None = None  # whether ratings are averaged; None in commands that score nothing

    def __post_init__(self) -> None:
        object.__setattr__(self, "label_map", self.label_map or {})
        if self.raters and (others := [role for role in ("label", "rater") if role in self.columns]):
            raise InputError(f"--raters already names the columns of labels; drop it, or drop --{others[0]}-column")

    @property
    def has_raters(self) -> bool:
        return bool(self.raters) or "rater" in self.columns

    def column(self, name: str) -> str:
        return self.columns.get(name, name)


READING_OPTIONS = (DataOptions, column_options(COLUMNS))


@dataclass(frozen=True)
class RunSettings:
    force: bool = Option(
        False, RUNNING, commands="fit evaluate study compare score benchmark", envvar="PYPARALING_FORCE"
    ).meaning("Redo the work even if OUT is up to date, and overwrite edited files.")
    skip_bad: bool = Option(False, RUNNING).meaning("Skip and list the clips that cannot be used, instead of stopping.")
    nj: int | None = Option(None, RUNNING, COUNT, envvar="PYPARALING_NJ").meaning(
        "Number of parallel jobs.  [default: all cores]"
    )


@dataclass(frozen=True)
class NetworkSettings:
    precision: str = Option(
        "auto", RUNNING, one_of("auto float32 bfloat16 int8"), commands="fit compare score benchmark predict"
    ).meaning(
        "The number format of the network. auto is int8 for compact-v2 and -v3 on a CPU, and float32 otherwise. "
        "int8 works only with compact networks and hybrids."
    )
    device: str = Option(
        "auto",
        RUNNING,
        NAME,
        commands="fit compare score benchmark predict",
        metavar="DEVICE",
        envvar="PYPARALING_DEVICE",
    ).meaning("Where to compute: auto, cpu, cuda, or one GPU such as cuda:1. auto uses a GPU if there is one.")
