"""Options that say how DATA is read."""

from pathlib import Path
from typing import Any

import click

from pyparaling.cli.options import PATH, CommaList, Decorator, group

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


def _reading(
    encoding: str,
    allow_pipes: bool,
    channel: int | None,
    pattern: str | None = None,
    audio_root: Path | None = None,
    label_map: str | None = None,
    classes: tuple[str, ...] = (),
    **columns: str | None,
) -> Any:
    from pyparaling.corpora.labels import read_label_map
    from pyparaling.corpora.options import DataOptions

    return DataOptions(
        encoding,
        allow_pipes,
        channel,
        {name.removesuffix("_column"): theirs for name, theirs in columns.items() if theirs},
        pattern=pattern,
        audio_root=audio_root,
        label_map=read_label_map(label_map, encoding) if label_map else {},
        classes=classes,
    )


def _column_options(*columns: str) -> dict[str, Decorator]:
    return {
        f"{name}_column": click.option(
            f"--{name}-column", metavar="NAME", help=f"The column that holds {_MEANINGS.get(name, name)}."
        )
        for name in columns
    }


def reading_with(*columns: str) -> Decorator:
    """The options for a table that has these columns."""
    return group("reading", _reading, _GENERAL | _column_options(*columns))


reading_options = group("reading", _reading, _CORPUS | _GENERAL | _column_options(*_COLUMNS))
keep_columns = click.option(
    "--keep-columns",
    type=CommaList(),
    default="",
    show_default=False,
    help="Columns of DATA to copy into the table of predictions, such as speaker,start,end.",
)
