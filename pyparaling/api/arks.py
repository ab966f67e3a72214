"""Reading arks from Python."""

from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from pyparaling.base.ark import read_entries, read_index
from pyparaling.embed.folder import open_vectors


def read_ark(source: str | PathLike[str]) -> dict[str, NDArray[Any]]:
    """The arrays of an ark or an scp, or the joined vectors of an `embed` folder, by key. No code in them is run."""
    path = Path(source)
    index = open_vectors(path).index if path.is_dir() else read_index(path)
    return dict(zip(index, read_entries(index.values()), strict=True))
