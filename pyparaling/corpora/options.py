"""The options by which any kind of data is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class DataOptions:
    encoding: str = "utf-8"
    allow_pipes: bool = False
    channel: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # from our name to the user's
    label_tables: tuple[Path, ...] = ()  # for corpora that are distributed without these
    speaker_tables: tuple[Path, ...] = ()
    pattern: str | None = None  # takes columns from the paths in a folder
    audio_root: Path | None = None  # where a table's relative paths start
    label_map: Mapping[str, str] = field(default_factory=dict)  # from the data's label to its new name
    classes: tuple[str, ...] = ()  # the labels to keep, after renaming

    def column(self, name: str) -> str:
        return self.columns.get(name, name)
