"""The interface of extractors, which turn clips into vectors, and the loop that runs one on all cores."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.embed.blocks import AGGREGATIONS, block_names, layer_and_pool, pools_by_layer
from pyparaling.embed.pooling import Moments
from pyparaling.features.cutting import pieces_of
from pyparaling.features.spectra import WINDOW
from pyparaling.runtime.arrays import Floats, Ints, Json
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.runtime.jobs import device_name, network_threads, thread_map

Signal = Iterable[Floats]  # a waveform at 16 kHz, as a stream of arrays of shape (samples,)
PRECISIONS = ("auto", "float32", "bfloat16", "int8")
SIGNALS_PER_BATCH = 32
_ALL_CORES = threading.Lock()


@dataclass(frozen=True)
class Runtime:
    precision: str = "auto"
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise InputError(f"there is no precision {self.precision!r}; choose from {', '.join(PRECISIONS)}")
        object.__setattr__(self, "device", device_name(self.device))  # it may be a torch.device

    @property
    def demands_gpu(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def float_precision(self) -> str:
        """Where `auto` is not int8, it is float32, in every command and on all hardware."""
        return self.precision.replace("auto", "float32")


class Activations(NamedTuple):
    """The frames of one layer for one batch, which may hold segments of several clips."""

    layer: int
    values: Floats  # (frames, width), in float32. Padding may follow the last segment
    segments: Ints  # (segments, 2): the index of each segment's clip, and its number of frames

    def by_clip(self) -> Iterator[tuple[int, Floats]]:
        """Yield each segment's clip index and its frames."""
        pieces = np.split(self.values, np.cumsum(self.segments[:, 1]))
        return zip(self.segments[:, 0].tolist(), pieces, strict=False)


class Extractor:
    """A model that gives one vector for each clip and block. Several threads may call one extractor at once."""

    description: Json  # its kind, its fingerprint, and the name that loads it again; stored in blocks.json
    recommended: Sequence[str]  # the blocks that are used by default
    layers: Sequence[int] = ()
    usual_layer_blocks: Sequence[str] = ()  # where the recommended blocks are not pooled from layers
    precision = "float32"
    frames_per_second: float = 100

    reload: "Callable[[], Extractor]"

    def __reduce__(self) -> tuple[Any, ...]:
        """Packed weights do not pickle, so a job on another machine loads the model itself."""
        return self.reload, ()

    def vectors(self, signals: Sequence[Signal], blocks: Sequence[str]) -> dict[str, Floats]:
        """For each block, an array of shape (signals, the block's width). A subclass has this, or `activations`."""
        return pooled(self.activations(signals, sorted(pools_by_layer(blocks))), len(signals), blocks)

    def matrix(self, signals: Sequence[Signal], blocks: Sequence[str]) -> Floats:
        """Signals × joined blocks."""
        vectors = self.vectors(signals, blocks)
        return np.concatenate([vectors[name] for name in blocks], axis=1)

    def widths(self, blocks: Sequence[str]) -> dict[str, int]:
        vectors = self.vectors([[np.zeros(SAMPLE_RATE, np.float32)]], blocks)
        return {name: vectors[name].shape[1] for name in blocks}

    def column_names(self, block: str) -> list[str] | None:
        """The names of a block's columns, if they have any but their numbers."""
        return None

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        """Stream the frames of these layers. Within each layer, clips and their frames come in order."""
        raise InputError(f"{self.description['name']} gives one vector for a clip, and has no frames")

    def frames(self, signal: Signal, layers: Sequence[int]) -> list[Floats]:
        """All frames of each layer for one signal."""
        frames: dict[int, list[Floats]] = {layer: [] for layer in layers}
        for batch in self.activations([signal], layers):
            frames[batch.layer] += [values for _, values in batch.by_clip()]
        return list(map(np.concatenate, frames.values()))

    def default_layers(self) -> dict[int, list[str]]:
        """The layers to use where none are named, each with its pooling functions."""
        return pools_by_layer(self.usual_layer_blocks or self.recommended)

    def choose_blocks(self, layers: Sequence[int] | str | None, pools: Sequence[str] | str | None) -> list[str]:
        """Resolve --layers and --pool. Each is a list, "all", or None for the recommended ones."""
        if not layers and not pools:
            return list(self.recommended)
        name = self.description["name"]
        if not self.layers:
            if layers in ("all", None) and pools in ("all", None):
                return list(self.recommended)
            raise InputError(f"{name} has no layers to choose or pool; drop --layers and --pool")
        recommended = self.default_layers()
        unpooled_blocks = self.recommended if layers == "all" and self.usual_layer_blocks else []
        chosen_layers: Sequence[Any] = self.layers if layers == "all" else layers or list(recommended)
        chosen_pools = AGGREGATIONS if pools == "all" else pools or next(iter(recommended.values()))
        if unknown := [layer for layer in chosen_layers if layer not in self.layers]:
            raise InputError(f"{name} has no layer {some_of(unknown)}; it has {self.layers[0]} to {self.layers[-1]}")
        if unknown := [pool for pool in chosen_pools if pool not in AGGREGATIONS]:
            raise InputError(f"there is no pooling function {some_of(unknown)}; choose from {', '.join(AGGREGATIONS)}")
        return list(dict.fromkeys([*block_names(chosen_layers, chosen_pools), *unpooled_blocks]))


def pooled(stream: Iterable[Activations], clips: int, blocks: Sequence[str]) -> dict[str, Floats]:
    """Pool the activations of `clips` clips. Return an array of shape (clips, width) for each block."""
    moments: dict[int, Moments] = {}
    for layer, values, segments in stream:
        if layer not in moments:
            moments[layer] = Moments(clips, values.shape[1])
        moments[layer].add(values, segments)
    vectors = {}
    for name in blocks:
        if parsed := layer_and_pool(name):
            layer, pool = parsed
            vectors[name] = moments[layer].pooled(pool)
    return vectors


def same_model(first: Json, second: Json) -> bool:
    """Compare two descriptions. A copy of a model from a hub has another fingerprint, but the same content."""
    same_content = "content" in first and first["content"] == second.get("content")
    return bool(same_content or first.get("fingerprint") == second.get("fingerprint"))


def one_owner(clip: int, frames: int) -> Ints:
    """The `segments` of a batch that holds frames of only one clip."""
    return np.array([[clip, frames]])


def windows_of(signal: Signal, size: int) -> Iterator[Floats]:
    """Windows of `size` samples. The last takes up to 1.5 times as many, and fills at least one frame."""
    for window in pieces_of(signal, size, 1.5 * size):
        yield window if len(window) >= WINDOW else np.pad(window, (0, WINDOW - len(window)))


def extract(extractor: Extractor, signals: Sequence[Signal], blocks: Sequence[str], threads: int) -> Floats:
    """`Extractor.matrix` on all cores."""
    batches = [signals[first : first + SIGNALS_PER_BATCH] for first in range(0, len(signals), SIGNALS_PER_BATCH)]
    # Overlapping calls would restore each other's thread counts in the wrong order.
    with _ALL_CORES, network_threads(threads if len(batches) == 1 else 1):
        work = partial(extractor.matrix, blocks=blocks)
        return work(signals) if len(batches) == 1 else np.concatenate(list(thread_map(work, batches, threads)))
