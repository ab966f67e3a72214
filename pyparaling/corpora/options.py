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
    label_tables: tuple[Path, ...] = ()  # for packages that withhold these
    speaker_tables: tuple[Path, ...] = ()

    def column(self, name: str) -> str:
        return self.columns.get(name, name)
