"""The interface of everything that turns clips into vectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.stored import Json
from pyparaling.embed.blocks import AGGREGATIONS, block_names, layer_and_pool, pools_by_layer
from pyparaling.embed.pooling import Moments
from pyparaling.features.spectra import WINDOW

Signal = Iterable[Floats]
PRECISIONS = ("auto", "float32", "bfloat16", "int8")


@dataclass(frozen=True)
class Runtime:
    precision: str = "auto"
    device: str = "auto"

    def __post_init__(self) -> None:
        for name, choices in (("precision", PRECISIONS), ("device", ("auto", "cpu", "cuda"))):
            if getattr(self, name) not in choices:
                raise InputError(f"there is no {name} {getattr(self, name)!r}; choose from {', '.join(choices)}")


class Activations(NamedTuple):
    layer: int
    values: NDArray[Any]  # float32, or the bits of bfloat16
    owners: Ints  # rows of a clip's number and its count of frames, in the order of `values`

    def by_clip(self) -> Iterator[tuple[int, Floats]]:
        values = self.values
        if values.dtype == np.uint16:
            values = (values.astype(np.uint32) << 16).view(np.float32)
        runs = np.split(values, np.cumsum(self.owners[:, 1]))
        return zip(self.owners[:, 0].tolist(), runs, strict=False)


class Extractor(ABC):
    """Several threads may call one extractor at once."""

    description: Json  # its name, kind and fingerprint; goes into blocks.json
    recommended: Sequence[str]
    layers: Sequence[int] = ()
    whole_blocks: Sequence[str] = ()  # those that are not pooled from a layer
    precision = "float32"
    frames_per_second = 100

    reload: "Callable[[], Extractor]"

    def __reduce__(self) -> tuple[Any, ...]:
        """Packed weights do not pickle, so a job on another machine loads the model itself."""
        return self.reload, ()

    @abstractmethod
    def vectors(self, signals: Sequence[Signal], blocks: Sequence[str]) -> dict[str, Floats]:
        """For each block: clips × its width."""

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        """Within a layer, clips and their frames come in order."""
        raise InputError(f"{self.description['name']} gives one vector for a clip, and has no frames")

    def choose_blocks(self, layers: Sequence[int] | str | None, pools: Sequence[str] | str | None) -> list[str]:
        """What is not chosen comes from the recommended set."""
        if not (layers or pools) or (not self.layers and {layers, pools} <= {"all", None}):
            return list(self.recommended)
        name, usual = self.description["name"], pools_by_layer(self.recommended)
        if not self.layers:
            raise InputError(f"{name} has no layers to choose or pool; drop --layers and --pool")
        whole = self.whole_blocks if layers == "all" else []
        chosen_layers: Sequence[Any] = self.layers if layers == "all" else layers or list(usual)
        chosen_pools = AGGREGATIONS if pools == "all" else pools or next(iter(usual.values()))
        if wrong := [layer for layer in chosen_layers if layer not in self.layers]:
            raise InputError(f"{name} has no layer {some_of(wrong)}; it has {self.layers[0]} to {self.layers[-1]}")
        if wrong := [pool for pool in chosen_pools if pool not in AGGREGATIONS]:
            raise InputError(f"there is no aggregation {some_of(wrong)}; choose from {', '.join(AGGREGATIONS)}")
        return list(dict.fromkeys([*block_names(chosen_layers, chosen_pools), *whole]))


class FrameExtractor(Extractor):
    """One whose blocks are its layers, pooled."""

    def vectors(self, signals: Sequence[Signal], blocks: Sequence[str]) -> dict[str, Floats]:
        return pooled(self.activations(signals, sorted(pools_by_layer(blocks))), len(signals), blocks)


def pooled(stream: Iterable[Activations], clips: int, blocks: Sequence[str]) -> dict[str, Floats]:
    moments: dict[int, Moments] = {}
    for layer, values, owners in stream:
        if layer not in moments:
            moments[layer] = Moments(clips, values.shape[1])
        moments[layer].add(values, owners)
    return {name: moments[part[0]].pooled(part[1]) for name in blocks if (part := layer_and_pool(name))}


def one_owner(clip: int, frames: int) -> Ints:
    return np.array([[clip, frames]])


def windows_of(signal: Signal, size: int) -> Iterator[Floats]:
    """A clip of up to 1.5 times `size` stays whole, so no last window is under half of it."""
    pending: Floats = np.zeros(0, np.float32)
    for block in signal:
        pending = np.concatenate([pending, block])
        while len(pending) > 1.5 * size:
            yield pending[:size]
            pending = pending[size:]
    yield np.pad(pending, (0, max(0, WINDOW - len(pending))))
