"""The extractor for compact networks. Windows of many clips share a batch without affecting each other."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.base.audio import SAMPLE_RATE
from pyparaling.base.stored import Json
from pyparaling.embed.blocks import block_names
from pyparaling.embed.dense import BATCH_FRAMES, Dense, as_array, padded_batch_size
from pyparaling.embed.extractor import Activations, FrameExtractor, Runtime, Signal, windows_of
from pyparaling.features.spectra import FRAMES_PER_SECOND
from pyparaling.features.voice_frames import voice_frames
from pyparaling.nnet.compact import STRIDE, Compact, stack_frames
from pyparaling.nnet.devices import choose_device, choose_dtype

_WINDOW_SAMPLES = 8 * SAMPLE_RATE


class CompactExtractor(FrameExtractor):
    frames_per_second = FRAMES_PER_SECOND // STRIDE

    def __init__(self, network: Compact, description: Json, runtime: Runtime) -> None:
        self.description, self.layers = description, range(1, len(network.hidden) + 1)
        outer = len(self.layers) // 4  # the first layers are too shallow, and the last too close to the teacher
        self.recommended = block_names(self.layers[outer : len(self.layers) - outer], ["mean", "std"])
        self._device = choose_device(runtime.device)
        self._dtype = choose_dtype(runtime.precision, self._device)
        self.precision = str(self._dtype).removeprefix("torch.")
        self._network = network.requires_grad_(False).to(self._device, self._dtype)
        for name, layer in list(network.named_modules()):
            if isinstance(layer, nn.Linear):
                network.set_submodule(name, _PackedLinear(layer))

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        for batch in self._batches(signals):
            segments = np.array([(clip, len(inputs)) for clip, inputs in batch])
            windows, lengths = [inputs for _, inputs in batch], segments[:, 1].tolist()
            # One more window, of zeros, brings the batch to a size for which a kernel is already compiled.
            padding = windows[0].new_zeros((padded_batch_size(sum(lengths) + 1) - sum(lengths), windows[0].shape[1]))
            outputs = self._network(torch.cat([*windows, padding]).to(self._device), [*lengths, len(padding)])
            for layer, (units, _) in enumerate(islice(outputs, max(layers)), 1):
                if layer in layers:
                    yield Activations(layer, as_array(units), segments)

    def _batches(self, signals: Sequence[Signal]) -> Iterator[list[tuple[int, Tensor]]]:
        batch: list[tuple[int, Tensor]] = []
        for clip, signal in enumerate(signals):
            for samples in windows_of(signal, _WINDOW_SAMPLES):
                batch.append((clip, stack_frames(torch.from_numpy(voice_frames(samples)).to(self._dtype))))
                if sum(len(inputs) for _, inputs in batch) >= BATCH_FRAMES:
                    yield batch
                    batch = []
        if batch:
            yield batch


class _PackedLinear(nn.Module):
    """A replacement for nn.Linear that uses the faster `Dense`."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.forward = Dense(layer.weight, layer.bias, layer.weight.dtype, layer.weight.device, relu=False)
