"""Whisper's encoder, run on a clip's own length instead of on 30 seconds."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.base.arrays import Floats
from pyparaling.base.audio import SAMPLE_RATE
from pyparaling.base.errors import InputError
from pyparaling.base.files import digest
from pyparaling.embed.blocks import block_names
from pyparaling.embed.extractor import Activations, FrameExtractor, Runtime, Signal, one_owner, windows_of
from pyparaling.embed.hugging_face import load_checkpoint
from pyparaling.nnet.devices import as_array, choose_device, choose_dtype

PREFIX = "whisper:"
_WINDOW_SAMPLES = 20 * SAMPLE_RATE  # the last window is up to 1.5 times as long, which fills the table of positions


class WhisperExtractor(FrameExtractor):
    """Layer k is the output of the encoder's block k, with each frame normalised to mean 0 and variance 1."""

    frames_per_second = 50

    def __init__(self, source: str, runtime: Runtime) -> None:
        self._device = choose_device(runtime.device)
        self._dtype = choose_dtype(runtime.float_precision, self._device)
        self.precision = str(self._dtype).removeprefix("torch.")
        model, self._front_end, facts = load_checkpoint(source, PREFIX)
        if (kind := model.config.model_type) != "whisper":
            raise InputError(f"{PREFIX}{source}: is a {kind} model; name it hf:{source}")
        self.description = facts | {"fingerprint": digest(PREFIX, facts["fingerprint"])[:16]}
        self._encoder = model.encoder.to(self._device, self._dtype).eval().requires_grad_(False)
        self.layers = range(1, len(self._encoder.layers) + 1)
        self.recommended = block_names([max(1, len(self.layers) // 3)], ["mean", "std"])

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        for clip, signal in enumerate(signals):
            for samples in windows_of(signal, _WINDOW_SAMPLES):
                states = self._inputs(samples)
                for number, block in enumerate(self._encoder.layers[: max(layers)], 1):
                    output = block(states, None)
                    states = output[0] if isinstance(output, tuple) else output
                    if number in layers:
                        frames = as_array(nn.functional.layer_norm(states[0], states.shape[-1:]))
                        yield Activations(number, frames, one_owner(clip, len(frames)))

    def _inputs(self, samples: Floats) -> Tensor:
        """The first block's input, with shape (1, frames, width). The library's encoder insists on 30 seconds."""
        features = self._front_end(np.asarray(samples), sampling_rate=SAMPLE_RATE, padding="longest")
        states = torch.as_tensor(features["input_features"]).to(self._device, self._dtype)
        for convolution in (self._encoder.conv1, self._encoder.conv2):
            states = nn.functional.gelu(convolution(states))
        inputs: Tensor = states.mT + self._encoder.embed_positions.weight[: states.shape[-1]]
        return inputs
