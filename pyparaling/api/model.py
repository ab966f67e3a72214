"""A loaded model, for paths and arrays."""

import os
from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import BLOCK_SECONDS, MAX_RATE, MIN_RATE, Audio, read_blocks, resampled
from pyparaling.base.errors import InputError
from pyparaling.base.jobs import core_count
from pyparaling.embed.blocks import layer_and_pool
from pyparaling.embed.extraction import extract
from pyparaling.embed.extractor import Extractor, Runtime, Signal
from pyparaling.embed.models import load_extractor

Sound = str | os.PathLike[str] | ArrayLike
Layers = int | Sequence[int] | str | None
Pools = Sequence[str] | str | None
_MOST_CHANNELS = 64


class Model:
    """Made by `load_model`.

    A sound is a path, or an array of samples with its `sample_rate`: floats within ±1, or int16 or int32. Channels
    lie along the shorter axis, and are averaged. `layers` and `pool` are as in `pyparaling embed`.
    """

    def __init__(self, extractor: Extractor) -> None:
        self._extractor = extractor

    def blocks(self, *, layers: Layers = None, pool: Pools = None) -> list[str]:
        """The names of the blocks that `embed` joins, in order."""
        chosen_layers: Any = [layers] if isinstance(layers, Integral) else _listed(layers)
        if isinstance(layers, str) and layers != "all":
            chosen_layers = [int(layer) if layer.isdecimal() else layer for layer in chosen_layers]
        return self._extractor.choose_blocks(chosen_layers, _listed(pool))

    def embed(
        self, sound: Sound, sample_rate: int | None = None, *, layers: Layers = None, pool: Pools = None
    ) -> Floats:
        """One vector."""
        return np.asarray(self.embed_all([sound], sample_rate, layers=layers, pool=pool)[0])

    def embed_all(
        self, sounds: Iterable[Sound], sample_rate: int | None = None, *, layers: Layers = None, pool: Pools = None
    ) -> Floats:
        """A row for each sound, on all cores."""
        blocks = self.blocks(layers=layers, pool=pool)
        if isinstance(sounds, str | os.PathLike):
            raise InputError(f"{sounds}: is one path, where a list of sounds is needed")
        signals = [_signal(sound, sample_rate) for sound in sounds]
        if not signals:
            raise InputError("the list of sounds is empty")
        return extract(self._extractor, signals, blocks, core_count())

    def frames(self, sound: Sound, sample_rate: int | None = None, *, layer: int | None = None) -> Floats:
        """Frames × units of one layer; by default, of the first recommended one."""
        chosen = [part[0] for name in self.blocks(layers=layer) if (part := layer_and_pool(name))][:1]
        stream = self._extractor.activations([_signal(sound, sample_rate)], chosen)
        return np.concatenate([rows for activations in stream for _, rows in activations.by_clip()])


def load_model(name: str | os.PathLike[str] | None = None, *, precision: str = "auto", device: str = "auto") -> Model:
    """`name` is a model folder or a shipped name; with none, it is the default model."""
    return Model(load_extractor(Path(name) if isinstance(name, os.PathLike) else name, Runtime(precision, device)))


def _listed(choice: Any) -> Any:
    if choice is None or (isinstance(choice, str) and choice == "all"):
        return choice
    return [part.strip() for part in choice.split(",")] if isinstance(choice, str) else list(choice)


def _signal(sound: Sound, rate: int | None) -> Signal:
    if isinstance(sound, str | os.PathLike):
        return read_blocks(Audio(os.fspath(sound)))
    if rate is None or not MIN_RATE <= rate <= MAX_RATE:
        raise InputError(f"an array needs its sample_rate, from {MIN_RATE} to {MAX_RATE} Hz, not {rate}")
    samples = np.asarray(sound)
    if not samples.size or samples.ndim not in (1, 2) or (samples.ndim == 2 and min(samples.shape) > _MOST_CHANNELS):
        raise InputError(f"an array of the shape {samples.shape} is no sound; give samples, or samples × channels")
    if samples.dtype in (np.int16, np.int32):
        samples = samples / np.float32(-np.iinfo(samples.dtype).min)
    if samples.dtype.kind != "f" or not np.isfinite(samples).all():
        raise InputError(f"samples must be finite floats, int16 or int32; these {samples.dtype} values are not")
    if samples.ndim == 2:
        samples = samples.mean(axis=int(np.argmin(samples.shape)))
    step = int(BLOCK_SECONDS * rate)
    return resampled((samples[first : first + step].astype(np.float32) for first in range(0, len(samples), step)), rate)
