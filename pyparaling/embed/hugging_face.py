"""Speech models from Hugging Face: the wav2vec2 family, w2v-BERT, and Whisper's encoder."""

import copy
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soxr
import torch
from torch import Tensor, nn

from pyparaling.audio.types import SAMPLE_RATE
from pyparaling.embed.blocks import block_names
from pyparaling.embed.extractor import Activations, Extractor, Runtime, Signal, one_owner, windows_of
from pyparaling.features.spectra import STEP, WINDOW
from pyparaling.io.stored import require_stored_file
from pyparaling.nnet.devices import as_array, choose_device, choose_dtype
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.errors import InputError, import_extra, some_of
from pyparaling.runtime.files import content_digest, digest

_HF, _WHISPER = "hf:", "whisper:"
_W2V_BERT = "wav2vec2-bert"
_KINDS = ("wav2vec2", "hubert", "wavlm", _W2V_BERT, "whisper")
# Weights that extraction never uses: the mask of pre-training, and Whisper's decoder.
_UNUSED_WEIGHTS = ("masked_spec_embed", "decoder.")
_WINDOW_SAMPLES = 20 * SAMPLE_RATE  # the last window is up to 1.5 times as long, which fills the table of positions
_LEAST_DEPTH = 6  # these layers are loaded at once, so that an unusable checkpoint is refused before any audio is read


class _DeepEnough(Exception):
    """Stops the library's forward pass after the deepest layer that was requested."""


class _CheckpointExtractor(Extractor):
    """It loads the weights only up to the deepest layer that has been asked for."""

    def __init__(self, prefix: str, source: str, runtime: Runtime) -> None:
        self._device = choose_device(runtime.device)
        self._dtype = choose_dtype(runtime.float_precision, self._device)
        self.precision = str(self._dtype).removeprefix("torch.")
        self._checkpoint = checkpoint = _Checkpoint(prefix, source)
        self.description, self.layers = checkpoint.description, range(1, checkpoint.config.num_hidden_layers + 1)
        self._step, self._shortest = checkpoint.frame_samples()
        self.frames_per_second = checkpoint.front_end.sampling_rate / self._step
        self._lock = threading.Lock()
        self._load(min(_LEAST_DEPTH, len(self.layers)))

    def _load(self, depth: int) -> None:
        self._depth, self._encoder = depth, self._checkpoint.encoder(depth).to(self._device, self._dtype)

    def _encoder_to(self, depth: int) -> Any:
        with self._lock:
            if depth > self._depth:
                self._load(depth)
            return self._encoder

    def _windows(self, signals: Sequence[Signal]) -> Iterator[tuple[int, Floats]]:
        """Each window at the model's sample rate, after the index of its clip."""
        rate = self._checkpoint.front_end.sampling_rate
        for clip, signal in enumerate(signals):
            for window in windows_of(signal, _WINDOW_SAMPLES):
                samples = window if rate == SAMPLE_RATE else soxr.resample(window, SAMPLE_RATE, rate)
                yield clip, np.pad(samples, (0, max(0, self._shortest - len(samples))))


class HuggingFaceExtractor(_CheckpointExtractor):
    """Layer k is the library's `hidden_states[k]`. Each window runs alone, so none is padded to another's length."""

    def __init__(self, source: str, runtime: Runtime) -> None:
        self._pass = threading.local()
        super().__init__(_HF, source, runtime)
        count = len(self.layers)
        if self._checkpoint.kind == _W2V_BERT:  # layers 4 to 6 of 24 carry over best to other corpora
            self.recommended = block_names(range(max(1, count // 6), max(1, count // 4) + 1), ["mean", "std"])
        else:  # the last layers of a speech recogniser keep little about the voice. Whisper recognises in its decoder
            layer = count if self._checkpoint.kind == "whisper" else max(1, count // 3)
            self.recommended = block_names([layer], ["mean"])

    def _load(self, depth: int) -> None:
        super()._load(depth)
        layers = getattr(self._encoder, "encoder", self._encoder).layers
        for number, layer in zip(self.layers[:-1], layers, strict=False):
            layer.register_forward_hook(partial(self._keep, number))

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        for clip, samples in self._windows(signals):
            # Whisper's input is always 30 s long; the frames past the end of the audio are dropped.
            count = math.ceil(len(samples) / self._step)
            for layer, values in self._states(samples, layers).items():
                frames = as_array(values[0, :count].contiguous())
                yield Activations(layer, frames, one_owner(clip, len(frames)))

    def _states(self, samples: Floats, layers: Sequence[int]) -> dict[int, Tensor]:
        inputs = self._checkpoint.inputs(samples, pad_to_multiple_of=None).to(self._device, self._dtype)
        self._pass.deepest, self._pass.states = max(layers), (states := dict[int, Tensor]())
        with suppress(_DeepEnough):
            states[self.layers[-1]] = self._encoder_to(max(layers))(inputs).last_hidden_state
        return {layer: states[layer] for layer in layers}

    def _keep(self, number: int, module: Any, inputs: Any, output: Any) -> None:
        self._pass.states[number] = output[0] if isinstance(output, tuple) else output
        if number == self._pass.deepest:
            raise _DeepEnough


class WhisperExtractor(_CheckpointExtractor):
    """Layer k is the output of the encoder's block k, with each frame normalised to mean 0 and variance 1."""

    def __init__(self, source: str, runtime: Runtime) -> None:
        super().__init__(_WHISPER, source, runtime)
        if (kind := self._checkpoint.kind) != "whisper":
            raise InputError(f"{_WHISPER}{source}: is a {kind} model; name it hf:{source}")
        self.description["fingerprint"] = digest(_WHISPER, self.description["fingerprint"])[:16]
        self.recommended = block_names([max(1, len(self.layers) // 3)], ["mean", "std"])

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        """The library's encoder insists on 30 seconds, so its parts are called one by one."""
        encoder = self._encoder_to(max(layers))
        for clip, samples in self._windows(signals):
            states = self._checkpoint.inputs(samples, padding="longest").to(self._device, self._dtype)
            for convolution in (encoder.conv1, encoder.conv2):
                states = nn.functional.gelu(convolution(states))
            states = states.mT + encoder.embed_positions.weight[: states.shape[-1]]
            for number, block in enumerate(encoder.layers[: max(layers)], 1):
                output = block(states, None)
                states = output[0] if isinstance(output, tuple) else output
                if number in layers:
                    frames = as_array(nn.functional.layer_norm(states[0], states.shape[-1:]))
                    yield Activations(number, frames, one_owner(clip, len(frames)))


class _Checkpoint:
    def __init__(self, prefix: str, source: str) -> None:
        """`source` is a folder, a name on the hub, or NAME@REVISION."""
        self._library, self._is_local = import_extra("transformers", "hf"), Path(source).is_dir()
        self._title = prefix + source
        self._name, _, revision = (str(Path(source).resolve()), "", "") if self._is_local else source.partition("@")
        self._options: dict[str, Any] = {"revision": revision or "main", "trust_remote_code": False}
        self._files = [p for p in sorted(Path(self._name).glob("*")) if p.suffix in (".json", ".safetensors", ".bin")]
        self._library.logging.set_verbosity_error()
        self._library.logging.disable_progress_bar()
        with self._explained():
            self.config = self._library.AutoConfig.from_pretrained(self._name, **self._options)
            self.kind = self.config.model_type
            if self.kind not in _KINDS:
                raise InputError(f"{self._title}: is a {self.kind} model; use one of {', '.join(_KINDS)}")
            if not self._is_local:  # the hub's cache names each snapshot after its commit
                download = import_extra("huggingface_hub", "hf").hf_hub_download
                path = download(self._name, "config.json", revision=self._options["revision"])
                self._options["revision"] = Path(path).parent.name
            self.front_end = self._library.AutoFeatureExtractor.from_pretrained(self._name, **self._options)
        commit = None if self._is_local else self._options["revision"]
        fingerprint = digest(commit or content_digest(self._files))[:16]
        self.description = {"name": prefix + self._name, "kind": "hf", "revision": commit, "fingerprint": fingerprint}

    def frame_samples(self) -> tuple[int, int]:
        """The samples from one frame to the next, and the fewest that give a frame."""
        if self.kind == "whisper":
            return 2 * self.front_end.hop_length, self.front_end.n_fft
        if self.kind == _W2V_BERT:  # its front end stacks frames of Kaldi's filter banks
            return self.front_end.stride * STEP, WINDOW + max(1, self.front_end.stride - 1) * STEP
        steps = np.cumprod([1, *self.config.conv_stride])
        return int(steps[-1]), int(1 + (np.array(self.config.conv_kernel) - 1) @ steps[:-1])

    def inputs(self, samples: Floats, **options: Any) -> Tensor:
        found = self.front_end(samples, sampling_rate=self.front_end.sampling_rate, return_tensors="pt", **options)
        return torch.as_tensor(found[self.front_end.model_input_names[0]])

    def encoder(self, depth: int) -> Any:
        """The model's first layers, without an adapter, which would give its last layer another frame rate."""
        config = copy.deepcopy(self.config)
        config.num_hidden_layers, config.add_adapter, config.use_intermediate_ffn_before_adapter = depth, False, False
        with self._explained():
            model, loading = self._library.AutoModel.from_pretrained(
                self._name, config=config, output_loading_info=True, ignore_mismatched_sizes=True, **self._options
            )
        _check_weights(model, loading, self._title)
        return (model.encoder if self.kind == "whisper" else model).eval().requires_grad_(False)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # the hub, safetensors, pickle and torch each raise kinds of their own
            for path in self._files:
                require_stored_file(path)
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            remedy = "check its name and the network, or name a folder that holds it"
            if self._is_local:
                remedy = "check that the folder is a whole copy of what save_pretrained wrote"
            raise InputError(f"{self._title}: cannot be loaded ({cause}); {remedy}") from error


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
