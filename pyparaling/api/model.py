"""A loaded model, which turns audio into vectors, and the reading of stored vectors."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyparaling.api.options import checked
from pyparaling.api.sounds import Sound, signal_of_sound, signals_of_sounds
from pyparaling.embed.blocks import pools_by_layer
from pyparaling.embed.extractor import Extractor, Runtime, extract
from pyparaling.embed.models import load_extractor
from pyparaling.embed.vectors import open_vectors
from pyparaling.io.ark import read_entries, read_index
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.jobs import core_count
from pyparaling.settings.declaration import declared
from pyparaling.settings.scoring import SystemSettings

Layers = int | Sequence[int] | str | None
Pools = Sequence[str] | str | None


class Model:
    """A network that turns audio into vectors, as `load_model` returns it.

    A *sound* is whatever a `Classifier` takes. A *block* is the vector of one layer and one pooling function.

    Examples
    --------
    >>> import pyparaling
    >>> model = pyparaling.load_model()
    >>> model.embed("low.wav").shape
    (4096,)
    """

    def __init__(self, extractor: Extractor) -> None:
        self._extractor = extractor

    def blocks(self, *, layers: Layers = None, pool: Pools = None) -> list[str]:
        """Name the blocks that `embed` joins, in order.

        Parameters
        ----------
        layers : int, list of int, str such as "2,4", or "all", optional
            The hidden layers, counted from 1. The default is the model's recommended set.
        pool : str, list of str, or "all", optional
            The pooling functions: any of "mean", "std", "skewness", "kurtosis" and "zero_ratio". The default is
            the model's recommended set.

        Examples
        --------
        >>> import pyparaling
        >>> pyparaling.load_model().blocks(layers=[2, 4], pool="mean")
        ['layer2_mean', 'layer4_mean']
        """
        chosen = checked(declared([SystemSettings], "fit"), {"layers": layers, "pool": pool})
        return self._extractor.choose_blocks(chosen.get("layers"), chosen.get("pool"))

    def embed(
        self, sound: Sound, sample_rate: int | None = None, *, layers: Layers = None, pool: Pools = None
    ) -> Floats:
        """Turn one sound into a vector.

        Parameters
        ----------
        sound : path, array, bytes or open file
            The audio.
        sample_rate : int, optional
            The sample rate of an array, in Hz.
        layers, pool : optional
            The blocks to join, as in `blocks`.

        Returns
        -------
        ndarray of shape (n_features,)

        Examples
        --------
        >>> import numpy as np
        >>> import pyparaling
        >>> pyparaling.load_model().embed(np.zeros(8000), 8000, layers=4, pool="mean").shape
        (512,)
        """
        return np.asarray(self.embed_all([sound], sample_rate, layers=layers, pool=pool)[0])

    def embed_all(
        self, sounds: Iterable[Sound], sample_rate: int | None = None, *, layers: Layers = None, pool: Pools = None
    ) -> Floats:
        """Turn each sound into a vector, on all cores.

        Parameters
        ----------
        sounds : list of paths, arrays, bytes or open files
            The audio.
        sample_rate : int, optional
            The sample rate of the arrays among them, in Hz.
        layers, pool : optional
            The blocks to join, as in `blocks`.

        Returns
        -------
        ndarray of shape (n_sounds, n_features)

        Examples
        --------
        >>> import pyparaling
        >>> pyparaling.load_model().embed_all(["low.wav", "high.wav"]).shape
        (2, 4096)
        """
        blocks = self.blocks(layers=layers, pool=pool)
        return extract(self._extractor, list(signals_of_sounds(sounds, sample_rate)), blocks, core_count())

    def frames(self, sound: Sound, sample_rate: int | None = None, *, layer: int | None = None) -> Floats:
        """Give the activations of one layer for each frame, without pooling.

        Parameters
        ----------
        sound : path, array, bytes or open file
            The audio.
        sample_rate : int, optional
            The sample rate of an array, in Hz.
        layer : int, optional
            The hidden layer, counted from 1. The default is the first of the model's recommended layers.

        Returns
        -------
        ndarray of shape (n_frames, n_units)

        Examples
        --------
        >>> import pyparaling
        >>> pyparaling.load_model("hybrid-v1").frames("low.wav", layer=4).shape  # one second
        (98, 1024)
        """
        chosen = list(pools_by_layer(self.blocks(layers=layer)) or self._extractor.default_layers())[:1]
        return self._extractor.frames(signal_of_sound(sound, sample_rate), chosen)[0]


def load_model(name: str | os.PathLike[str] | None = None, *, precision: str = "auto", device: str = "auto") -> Model:
    """Load a network that turns audio into vectors.

    Parameters
    ----------
    name : str or path, default "compact-v2"
        A shipped model (such as "compact-v3" or "hybrid-v1"), a model folder, "hf:NAME", "whisper:NAME",
        "opensmile:SET" or "fbank".
    precision : {"auto", "float32", "bfloat16", "int8"}, default "auto"
        The arithmetic of the network. "auto" is int8 for compact-v2 and -v3 on a CPU, and else float32.
    device : {"auto", "cpu", "cuda"}, default "auto"
        Where the network runs. "auto" takes a GPU if there is one.

    Examples
    --------
    >>> import pyparaling
    >>> pyparaling.load_model("hybrid-v1").blocks()
    ['layer4_mean', 'layer4_std', 'layer4_zero_ratio']
    """
    return Model(load_extractor(Path(name) if isinstance(name, os.PathLike) else name, Runtime(precision, device)))


def read_ark(source: str | os.PathLike[str]) -> dict[str, NDArray[Any]]:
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
