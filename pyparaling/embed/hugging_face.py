"""Speech models from Hugging Face: the wav2vec2 family, and Whisper's encoder."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.embed.blocks import block_names
from pyparaling.embed.extractor import Activations, Extractor, Runtime, Signal, one_owner, windows_of
from pyparaling.io.stored import require_stored_file
from pyparaling.nnet.devices import as_array, choose_device, choose_dtype
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError, import_extra, some_of
from pyparaling.runtime.files import content_digest, digest

_HF, _WHISPER = "hf:", "whisper:"
_KINDS = ("wav2vec2", "hubert", "wavlm", "whisper")
# Weights that extraction never uses: the mask of pre-training, and Whisper's decoder.
_UNUSED_WEIGHTS = ("masked_spec_embed", "decoder.")
_WINDOW_SAMPLES = 20 * SAMPLE_RATE  # the last window is up to 1.5 times as long, which fills the table of positions


class _DeepEnough(Exception):
    """Stops the library's forward pass after the deepest layer that was requested."""


class _CheckpointExtractor(Extractor):
    frames_per_second = 50

    def _load(self, prefix: str, source: str, runtime: Runtime) -> Any:
        self._device = choose_device(runtime.device)
        self._dtype = choose_dtype(runtime.float_precision, self._device)
        self.precision = str(self._dtype).removeprefix("torch.")
        model, self._front_end, self.description = _load_checkpoint(source, prefix)
        self.layers = range(1, len(model.encoder.layers) + 1)
        return model


class HuggingFaceExtractor(_CheckpointExtractor):
    """Layer k is the library's `hidden_states[k]`. Each window runs alone, so none is padded to another's length."""

    def __init__(self, source: str, runtime: Runtime) -> None:
        model = self._load(_HF, source, runtime)
        self._is_whisper = model.config.model_type == "whisper"
        self._encoder = (model.encoder if self._is_whisper else model).to(self._device, self._dtype).eval()
        # The last layers of a speech recogniser keep little about the voice. Whisper recognises in its decoder.
        recommended_layer = self.layers[-1] if self._is_whisper else max(1, len(self.layers) // 3)
        self.recommended = block_names([recommended_layer], ["mean"])
        self._pass = threading.local()
        for number, layer in enumerate(model.encoder.layers[:-1], 1):
            layer.register_forward_hook(partial(self._keep, number))

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        for clip, signal in enumerate(signals):
            for samples in windows_of(signal, _WINDOW_SAMPLES):
                # Whisper's input is always 30 s long; the frames past the end of the audio are dropped.
                count = -(-len(samples) * self.frames_per_second // SAMPLE_RATE)
                for layer, values in self._states(samples, layers).items():
                    frames = as_array(values[0, :count].contiguous())
                    yield Activations(layer, frames, one_owner(clip, len(frames)))

    def _states(self, samples: Floats, layers: Sequence[int]) -> dict[int, Tensor]:
        inputs = self._front_end(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        self._pass.deepest, self._pass.states = max(layers), (states := dict[int, Tensor]())
        with torch.no_grad(), suppress(_DeepEnough):
            batch = inputs["input_features" if self._is_whisper else "input_values"].to(self._device, self._dtype)
            states[self.layers[-1]] = self._encoder(batch).last_hidden_state
        return {layer: states[layer] for layer in layers}

    def _keep(self, number: int, module: Any, inputs: Any, output: Any) -> None:
        self._pass.states[number] = output[0] if isinstance(output, tuple) else output
        if number == self._pass.deepest:
            raise _DeepEnough


class WhisperExtractor(_CheckpointExtractor):
    """Layer k is the output of the encoder's block k, with each frame normalised to mean 0 and variance 1."""

    def __init__(self, source: str, runtime: Runtime) -> None:
        model = self._load(_WHISPER, source, runtime)
        if (kind := model.config.model_type) != "whisper":
            raise InputError(f"{_WHISPER}{source}: is a {kind} model; name it hf:{source}")
        self.description["fingerprint"] = digest(_WHISPER, self.description["fingerprint"])[:16]
        self._encoder = model.encoder.to(self._device, self._dtype).eval().requires_grad_(False)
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


def _load_checkpoint(source: str, prefix: str) -> tuple[Any, Any, dict[str, Any]]:
    """The model, its front end and its description. `source` is a folder, a name on the hub, or NAME@REVISION."""
    library, is_local = import_extra("transformers", "hf"), Path(source).is_dir()
    name, _, revision = (str(Path(source).resolve()), "", "") if is_local else source.partition("@")
    options: dict[str, Any] = {"revision": revision or "main", "trust_remote_code": False}
    files = [path for path in sorted(Path(name).glob("*")) if path.suffix in (".json", ".safetensors", ".bin")]
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()
    try:
        config = library.AutoConfig.from_pretrained(name, **options)
        if config.model_type not in _KINDS:
            raise InputError(f"{prefix}{source}: is a {config.model_type} model; use one of {', '.join(_KINDS)}")
        if not is_local:  # the hub's cache names each snapshot after its commit
            download = import_extra("huggingface_hub", "hf").hf_hub_download
            options["revision"] = Path(download(name, "config.json", revision=options["revision"])).parent.name
        model, loading = library.AutoModel.from_pretrained(
            name, output_loading_info=True, ignore_mismatched_sizes=True, **options
        )
        front_end = library.AutoFeatureExtractor.from_pretrained(name, **options)
    except InputError:
        raise
    except Exception as error:  # the hub, safetensors, pickle and torch each raise kinds of their own
        for path in files:
            require_stored_file(path)
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        remedy = "check its name and the network, or name a folder that holds it"
        if is_local:
            remedy = "check that the folder is a whole copy of what save_pretrained wrote"
        raise InputError(f"{prefix}{source}: cannot be loaded ({cause}); {remedy}") from error
    _check_weights(model, loading, prefix + source)
    commit = None if is_local else options["revision"]
    fingerprint = digest(commit or content_digest(files))[:16]
    return model, front_end, {"name": prefix + name, "kind": "hf", "revision": commit, "fingerprint": fingerprint}


def _check_weights(model: Any, loading: dict[str, Any], name: str) -> None:
    """The library leaves random values wherever the checkpoint has no weights that fit, and only logs it."""
    if missing := sorted(key for key in loading["missing_keys"] if not key.startswith(_UNUSED_WEIGHTS)):
        unexpected = sorted(loading["unexpected_keys"])
        found = f", and has others, such as {unexpected[0]}" if unexpected else ""
        raise InputError(
            f"{name}: the checkpoint lacks {len(missing)} of the model's weights, such as {missing[0]}{found}; "
            "save the speech model itself with save_pretrained, without a wrapper around it"
        )
    # Some versions of the library list names, and others list names with shapes.
    if mismatched := sorted(key if isinstance(key, str) else key[0] for key in loading["mismatched_keys"]):
        raise InputError(
            f"{name}: the shapes of {some_of(mismatched, 2)} differ from those in config.json; "
            "use the config.json that was saved with these weights"
        )
    for key, weight in model.named_parameters():
        if not key.startswith(_UNUSED_WEIGHTS) and not weight.isfinite().all():
            raise InputError(f"{name}: is damaged ({key} holds NaN or infinite values); copy or download it again")
