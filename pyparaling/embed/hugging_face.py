"""Speech models from Hugging Face: the wav2vec2 family, w2v-BERT, and Whisper's encoder."""

import copy
import hashlib
import math
import re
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
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.errors import InputError, import_extra, some_of
from pyparaling.runtime.files import digest
from pyparaling.runtime.jobs import memory_limit

_HF, _WHISPER = "hf:", "whisper:"
_W2V_BERT = "wav2vec2-bert"
_KINDS = ("wav2vec2", "hubert", "wavlm", _W2V_BERT, "whisper")
# Weights that extraction never uses: the mask of pre-training, and Whisper's decoder.
_UNUSED_WEIGHTS = ("masked_spec_embed", "decoder.")
_WINDOW_SAMPLES = 20 * SAMPLE_RATE  # the last window is up to 1.5 times as long, which fills the table of positions
_LEAST_DEPTH = 6  # these layers are loaded at once, so that an unusable checkpoint is refused before any audio is read
_WINDOW_BYTES = 1 << 30  # the memory that the longest window needs while it runs, in a model of w2v-BERT's size
_SETTINGS_FILES = ("config.json", "preprocessor_config.json", "processor_config.json")
# The library reads the first of these that it finds.
_WEIGHT_FILES = ("model.safetensors", "model-*.safetensors", "pytorch_model.bin", "pytorch_model-*.bin")


class _DeepEnough(Exception):
    """Stops the library's forward pass after the deepest layer that was requested."""


class _CheckpointExtractor(Extractor):
    """It loads the weights only up to the deepest layer that has been asked for."""

    def __init__(self, prefix: str, source: str, runtime: Runtime) -> None:
        self._device = choose_device(runtime.device)
        self._dtype = choose_dtype(runtime.float_precision, self._device)
        self.precision = str(self._dtype).removeprefix("torch.")
        self._checkpoint = checkpoint = _Checkpoint(prefix, source)
        self.layers = range(1, checkpoint.config.num_hidden_layers + 1)
        self._step, self._shortest = checkpoint.frame_samples()
        self.frames_per_second = checkpoint.front_end.sampling_rate / self._step
        self._lock = threading.Lock()
        self._load(min(_LEAST_DEPTH, len(self.layers)))
        self.description = checkpoint.describe()

    def _load(self, depth: int) -> None:
        self._depth, self._encoder = depth, self._checkpoint.encoder(depth).to(self._device, self._dtype)
        self._room = threading.Semaphore(max(1, int(_free_bytes(self._device) // _WINDOW_BYTES)))

    def _encoder_to(self, depth: int) -> Any:
        with self._lock:
            if depth > self._depth:
                self._load(depth)
            return self._encoder

    def activations(self, signals: Sequence[Signal], layers: Sequence[int]) -> Iterator[Activations]:
        """Each window runs alone, so none is padded to another's length. Only as many run at once as memory allows."""
        encoder, rate = self._encoder_to(max(layers)), self._checkpoint.front_end.sampling_rate
        for clip, signal in enumerate(signals):
            for window in windows_of(signal, _WINDOW_SAMPLES):
                samples = window if rate == SAMPLE_RATE else soxr.resample(window, SAMPLE_RATE, rate)
                samples = np.pad(samples, (0, max(0, self._shortest - len(samples))))
                with self._room:
                    states = self._states(encoder, samples, layers)
                for layer in layers:  # the library pads Whisper's input to 30 s, and those frames are dropped
                    frames = as_array(states[layer][0, : math.ceil(len(samples) / self._step)].contiguous())
                    yield Activations(layer, frames, one_owner(clip, len(frames)))

    def _states(self, encoder: Any, samples: Floats, layers: Sequence[int]) -> dict[int, Tensor]:
        """By layer, with shape (1, frames, width)."""
        raise NotImplementedError


def _free_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    psutil = import_extra("psutil", "hf")
    return float(min(psutil.virtual_memory().available, memory_limit() - psutil.Process().memory_info().rss))


class HuggingFaceExtractor(_CheckpointExtractor):
    """Layer k is the library's `hidden_states[k]`, but the last layer is its `last_hidden_state`."""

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

    def _states(self, encoder: Any, samples: Floats, layers: Sequence[int]) -> dict[int, Tensor]:
        inputs = self._checkpoint.inputs(samples, pad_to_multiple_of=None).to(self._device, self._dtype)
        self._pass.layers, self._pass.states = layers, dict[int, Tensor]()
        with suppress(_DeepEnough):
            self._pass.states[self.layers[-1]] = encoder(inputs).last_hidden_state
        return {layer: self._pass.states[layer] for layer in layers}

    def _keep(self, number: int, module: Any, inputs: Any, output: Any) -> None:
        self._pass.states[number] = output[0] if isinstance(output, tuple) else output
        if number == max(self._pass.layers):
            raise _DeepEnough


class WhisperExtractor(_CheckpointExtractor):
    """Layer k is the output of the encoder's block k, with each frame normalised to mean 0 and variance 1."""

    def __init__(self, source: str, runtime: Runtime) -> None:
        super().__init__(_WHISPER, source, runtime)
        if (kind := self._checkpoint.kind) != "whisper":
            raise InputError(f"{_WHISPER}{source}: is a {kind} model; name it hf:{source}")
        self.description["fingerprint"] = digest(_WHISPER, self.description["fingerprint"])[:16]
        self.recommended = block_names([max(1, len(self.layers) // 3)], ["mean", "std"])

    def _states(self, encoder: Any, samples: Floats, layers: Sequence[int]) -> dict[int, Tensor]:
        """The library's encoder insists on 30 seconds, so its parts are called one by one."""
        states, found = self._checkpoint.inputs(samples, padding="longest").to(self._device, self._dtype), {}
        for convolution in (encoder.conv1, encoder.conv2):
            states = nn.functional.gelu(convolution(states))
        states = states.mT + encoder.embed_positions.weight[: states.shape[-1]]
        for number, block in enumerate(encoder.layers[: max(layers)], 1):
            output = block(states, None)
            found[number] = states = output[0] if isinstance(output, tuple) else output
        return {layer: nn.functional.layer_norm(found[layer], states.shape[-1:]) for layer in layers}


class _Checkpoint:
    def __init__(self, prefix: str, source: str) -> None:
        """`source` is a folder, a name on the hub, or NAME@REVISION."""
        self._library, self._is_local = import_extra("transformers", "hf"), Path(source).is_dir()
        self._prefix, self._title = prefix, prefix + source
        self._name, _, revision = (str(Path(source).resolve()), "", "") if self._is_local else source.partition("@")
        self._options: dict[str, Any] = {"revision": revision or "main", "trust_remote_code": False}
        self._folder = Path(self._name)
        self._files = [p for p in sorted(self._folder.glob("*")) if p.suffix in (".json", ".safetensors", ".bin")]
        self._library.logging.set_verbosity_error()
        self._library.logging.disable_progress_bar()
        with self._explained():
            self.config = self._library.AutoConfig.from_pretrained(self._name, **self._options)
            self.kind = self.config.model_type
            if self.kind not in _KINDS:
                raise InputError(f"{self._title}: is a {self.kind} model; use one of {', '.join(_KINDS)}")
            if not self._is_local:  # the hub's cache names each snapshot after its commit
                download = import_extra("huggingface_hub", "hf").hf_hub_download
                self._folder = Path(download(self._name, "config.json", revision=self._options["revision"])).parent
                self._options["revision"] = self._folder.name
            self.front_end = self._library.AutoFeatureExtractor.from_pretrained(self._name, **self._options)

    def describe(self) -> Json:
        """Call it once the weights are downloaded. `content` is the same for every copy of the files that are read."""
        weights = next(filter(None, (sorted(self._folder.glob(pattern)) for pattern in _WEIGHT_FILES)), [])
        used = [*filter(Path.is_file, (self._folder / name for name in _SETTINGS_FILES)), *weights]
        hashes = {path: self._sha256(path) for path in {*self._files, *used}}
        commit = None if self._is_local else self._options["revision"]
        origin = commit or hashlib.sha256(b"".join(hashes[path] for path in self._files)).hexdigest()
        return {
            "name": self._prefix + self._name,
            "kind": "hf",
            "revision": commit,
            "fingerprint": digest(origin)[:16],
            "content": digest(self._prefix, [hashes[path] for path in used])[:16],
        }

    def _sha256(self, path: Path) -> bytes:
        """The hub's cache names a large file after its hash, which saves reading gigabytes at each start."""
        if not self._is_local and re.fullmatch("[0-9a-f]{64}", name := path.resolve().name):
            return bytes.fromhex(name)
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()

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
            remedy = "check its name and the network, or give a folder with a copy of its files as --model"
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
