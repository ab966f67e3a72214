"""The options that most commands share: how DATA is read, and how the work runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, make_dataclass
from pathlib import Path

import click

from pyparaling.settings.declaration import COUNT, MAIN, NAME, NAMES, PATH, READING, RUNNING, one_of, option

COLUMNS = {
    "speaker": "the speaker; or file, if each file is another person",
    "label": "the label",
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
        f"{name}_column": option(
            None, MAIN if name in ("speaker", "label") else READING, f"The column that holds {meaning}.", NAME
        )
        for name, meaning in meanings.items()
    }
    return make_dataclass("Columns", [(name, str, own) for name, own in options.items()])


@dataclass(frozen=True)
class DataOptions:
    encoding: str = option("utf-8", READING, "The encoding of tables and text files, such as cp1252.", click.STRING)
    allow_pipes: bool = option(False, READING, "Run the piped commands of a wav.scp or a manifest to get the audio.")
    channel: int | None = option(
        None, READING, "The channel to read, counted from 0.  [default: the average of all]", click.IntRange(min=0)
    )
    columns: Mapping[str, str] = field(default_factory=dict)  # from our name to the user's
    label_tables: tuple[Path, ...] = ()  # for corpora that are distributed without these
    speaker_tables: tuple[Path, ...] = ()
    pattern: str | None = option(
        None, READING, "Read labels and speakers from the paths in a folder, as in '{label}/{speaker}_*'.", click.STRING
    )
    audio_root: Path | None = option(
        None, READING, "Where a table's relative paths start.  [default: its folder]", PATH, metavar="DIR"
    )
    label_map: Mapping[str, str] = option(
        None,
        READING,
        "Rename labels, by pairs as in anger=angry,W=angry, or by a file of two columns: old and new.",
        click.UNPROCESSED,
        flag="--map",
        metavar="OLD=NEW,...",
    )
    classes: tuple[str, ...] = option((), READING, "Keep only the clips with these labels, after --map.", NAMES)

    def __post_init__(self) -> None:
        object.__setattr__(self, "label_map", self.label_map or {})

    def column(self, name: str) -> str:
        return self.columns.get(name, name)


READING_OPTIONS = (DataOptions, column_options(COLUMNS))


@dataclass(frozen=True)
class RunSettings:
    force: bool = option(
        False,
        RUNNING,
        "Redo the work even if OUT is up to date, and overwrite edited files.",
        commands="fit evaluate study compare score benchmark",
        envvar="PYPARALING_FORCE",
    )
    skip_bad: bool = option(False, RUNNING, "Skip and list the clips that cannot be used, instead of stopping.")
    nj: int | None = option(
        None, RUNNING, "Number of parallel jobs.  [default: all cores]", COUNT, envvar="PYPARALING_NJ"
    )


@dataclass(frozen=True)
class NetworkSettings:
    precision: str = option(
        "auto",
        RUNNING,
        "The number format of the network. auto is int8 for compact-v2 and -v3 on a CPU, and float32 otherwise. "
        "int8 works only with compact networks and hybrids.",
        one_of("auto float32 bfloat16 int8"),
        commands="fit compare score benchmark predict",
    )
    device: str = option(
        "auto",
        RUNNING,
        "Where to compute: auto, cpu, cuda, or one GPU such as cuda:1. auto uses a GPU if there is one.",
        NAME,
        commands="fit compare score benchmark predict",
        metavar="DEVICE",
        envvar="PYPARALING_DEVICE",
    )
