"""Reading arks from Python."""

from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from pyparaling.base.ark import read_entries, read_index
from pyparaling.embed.folder import open_vectors


def read_ark(source: str | PathLike[str]) -> dict[str, NDArray[Any]]:
    """Read Kaldi vectors or matrices. Unlike kaldiio, this never runs a pipe or unpickles an entry.

    Parameters
    ----------
    source : str or path
        An ark file, an scp file, or the output folder of ``pyparaling embed``, whose joined vectors are read.

    Returns
    -------
    dict of str to ndarray
        For each key, a vector of shape (n_features,) or a matrix of shape (n_frames, n_features).

    Examples
    --------
    After ``pyparaling embed table.csv vectors``:

    >>> import pyparaling
    >>> pyparaling.read_ark("vectors")["low1"].shape
    (4096,)
    """
    path = Path(source)
    index = open_vectors(path).index if path.is_dir() else read_index(path)
    return dict(zip(index, read_entries(index.values()), strict=True))
