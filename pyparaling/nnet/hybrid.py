"""The DNN of the hybrid HMM/DNN model: the network, its use as the HMM's emission model, and its training data."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.augment.voices import perturb_features
from pyparaling.features.spectra import hybrid_features
from pyparaling.io.ark import Entry, read_entries
from pyparaling.nnet.compact import Outputs
from pyparaling.nnet.devices import choose_dtype, mixed_precision
from pyparaling.nnet.kinds import Weights
from pyparaling.nnet.loop import Batch, BatchLoader, TrainSettings, with_weights
from pyparaling.nnet.shapes import CONTEXT, FEATURES, FOLDED_INPUTS, HYBRID_INPUTS, WINDOW_FRAMES, HybridShape
from pyparaling.nnet.stored import StoredNetwork
from pyparaling.runtime.arrays import Floats, Ints, Json
from pyparaling.runtime.errors import InputError, log

BUFFER_FRAMES = 400_000  # 200 MB. One buffer is one round of training, and two are in memory at a time
_VALIDATION_FRAMES = 150_000
_SCORING_BATCH = 2048
_MAX_MISMATCH = 3  # in frames: other tools pad the edges of a clip, whereas Kaldi snips them


class Hybrid(nn.Module):
    def __init__(self, shape: HybridShape, states: int) -> None:
        super().__init__()
        self.hidden = _hidden_layers(shape)
        self.output = nn.Linear(shape.width, states)
        self.mean: Tensor = nn.Buffer(torch.zeros(FEATURES))
        self.deviation: Tensor = nn.Buffer(torch.ones(FEATURES))
        self.log_priors: Tensor = nn.Buffer(torch.zeros(states))

    def forward(self, windows: Tensor) -> Tensor:
        """From standardised windows of shape (frames, HYBRID_INPUTS) to logits (frames, states)."""
        *_, (_, units) = _hidden_outputs(self.hidden, self.hidden[0](windows))
        logits: Tensor = self.output(units)
        return logits

    def windows(self, features: Floats) -> Tensor:
        """From features of shape (frames, FEATURES) to the input of `forward`."""
        return _window_view((torch.from_numpy(_pad_edges(features)).to(self.mean) - self.mean) / self.deviation)


def load_hybrid(stored: StoredNetwork) -> Hybrid:
    with torch.device("meta"):
        empty = Hybrid(HybridShape(**stored.record["shape"]), stored.record["states"])
    return with_weights(empty, stored.weights())


class FoldedHybrid(nn.Module):
    """The hidden layers for extraction. `HybridExtractor` describes the folded first layer and the inputs."""

    def __init__(self, shape: HybridShape) -> None:
        super().__init__()
        self.hidden, self.folded = _hidden_layers(shape), nn.Linear(FOLDED_INPUTS, shape.width)

    def forward(self, static: Tensor, edge_rows: Tensor, edges: Tensor) -> Outputs:
        first = self.folded(static.to(self.folded.bias.dtype))
        return _hidden_outputs(self.hidden, first.index_put((edge_rows,), self.hidden[0](edges.to(first.dtype))))


def _hidden_outputs(hidden: nn.ModuleList, first: Tensor) -> Outputs:
    """`first` is the first layer before its ReLU."""
    yield "layer1", (units := first.relu_())
    for index in range(1, len(hidden)):
        yield f"layer{index + 1}", (units := hidden[index](units).relu_())


def _hidden_layers(shape: HybridShape) -> nn.ModuleList:
    widths = [HYBRID_INPUTS] + [shape.width] * shape.layers
    layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths)]
    for layer in layers:
        nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
    return nn.ModuleList(layers)


def _pad_edges(features: Floats) -> Floats:
    return np.pad(features, ((CONTEXT, CONTEXT), (0, 0)), mode="edge")


def _window_view(frames: Tensor) -> Tensor:
    """From shape (frames, features) to overlapping windows of WINDOW_FRAMES flattened frames, without a copy."""
    return frames.reshape(-1).unfold(0, WINDOW_FRAMES * frames.shape[1], frames.shape[1])


class HybridScorer:
    """Scaled likelihoods for the HMM: state posteriors, divided by the priors to the power `prior_weight`."""

    def __init__(self, network: Hybrid, prior_weight: float = 1.0) -> None:
        self.network, self.prior_weight = network, prior_weight

    def features(self, signal: Iterable[Floats]) -> Floats:
        return np.concatenate(list(hybrid_features(signal)))

    def scores(self, features: Floats, states: Ints) -> Floats:
        """From features of shape (frames, FEATURES) to log likelihoods of shape (frames, len(states))."""
        network, device = self.network, self.network.mean.device
        with torch.no_grad(), mixed_precision(device, choose_dtype("auto", device)):
            batches = network.windows(features).split(_SCORING_BATCH)  # type: ignore[no-untyped-call]
            log_posteriors = torch.cat([network(batch.contiguous()).float().log_softmax(dim=1) for batch in batches])
        log_likelihoods = log_posteriors - self.prior_weight * network.log_priors
        return np.ascontiguousarray(log_likelihoods.cpu().numpy()[:, states])


@dataclass
class FrameDataset:
    features: Mapping[str, Entry]
    targets: dict[str, Ints]  # the tied states of each clip, with shape (frames,)
    training: Sequence[str]  # keys
    held_out: Sequence[str]
    settings: TrainSettings
    shape: HybridShape
    states: int
    initial_weights: Weights | None
    perturb: bool

    def __post_init__(self) -> None:
        sums, self.state_counts = np.zeros((2, FEATURES)), np.zeros(self.states)
        keys, training_keys = [*self.training, *self.held_out], set(self.training)
        for key, frames in zip(keys, read_entries(self.features[key] for key in keys), strict=True):
            if frames.shape[1:] != (FEATURES,):
                path = self.features[key].path
                raise InputError(f"{path}: {key} lacks the {FEATURES} columns of `pyparaling features`")
            self.targets[key] = _match_length(key, self.targets[key], len(frames))
            if key in training_keys:
                sums += frames.sum(axis=0, dtype=np.float64), np.square(frames).sum(axis=0, dtype=np.float64)
                self.state_counts += np.bincount(self.targets[key], minlength=self.states)
        self.frame_count = int(self.state_counts.sum())
        mean, mean_square = sums / self.frame_count
        self.mean = mean.astype(np.float32)
        self.deviation = np.sqrt(np.maximum(mean_square - mean**2, 1e-6)).astype(np.float32)
        if self.initial_weights:
            self.mean, self.deviation = self.initial_weights["mean"], self.initial_weights["deviation"]
        self.buffers_per_epoch = math.ceil(self.frame_count / BUFFER_FRAMES)
        self.batch_size = min(self.settings.batch_size, self.frame_count)

    @cached_property
    def steps_by_round(self) -> list[int]:
        rounds = range(math.ceil(self.settings.epochs * self.buffers_per_epoch))
        frames = (sum(len(self.targets[key]) for key in self._keys(round_index)) for round_index in rounds)
        return [math.ceil(count / self.batch_size) for count in frames]

    def network(self) -> Hybrid:
        network = Hybrid(self.shape, self.states)
        if self.initial_weights:
            with_weights(network, self.initial_weights)
        network.mean, network.deviation = torch.tensor(self.mean), torch.tensor(self.deviation)
        network.log_priors = torch.tensor(np.log((self.state_counts + 1) / (self.state_counts + 1).sum())).float()
        return network

    def batches(self, round_index: int, share: slice) -> list[BatchLoader]:
        random = np.random.default_rng([self.settings.seed, 2, round_index]) if self.perturb else None
        windows, rows, states = self._buffer(self._keys(round_index), random)
        order = np.random.default_rng([self.settings.seed, 1, round_index]).permutation(len(rows))
        batches = np.resize(order, (self.steps_by_round[round_index], self.batch_size))
        return [partial(_batch, windows.numpy(), rows.numpy(), states.numpy(), indices[share]) for indices in batches]

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        windows, states = batch
        return nn.functional.cross_entropy(network(windows).float(), states)

    def validate(self, network: Hybrid, round_index: int) -> Json | None:
        ends_epoch = (round_index + 1) % self.buffers_per_epoch == 0
        is_last_round = round_index + 1 == len(self.steps_by_round)
        if not self.held_out or not (ends_epoch or is_last_round):
            return None
        stride = math.ceil(sum(len(self.targets[key]) for key in self.held_out) / _VALIDATION_FRAMES)
        windows, rows, states = self._buffer(self.held_out[::stride])
        batches = (windows[batch_rows].to(network.mean) for batch_rows in torch.split(rows, self.batch_size))
        predicted = torch.cat([network(batch).argmax(dim=1).cpu() for batch in batches])
        epoch = (round_index + 1) / self.buffers_per_epoch
        accuracy = 100 * (predicted == states).double().mean().item()
        log.info("epoch %.3g: held-out frame accuracy %.1f%%", epoch, accuracy)
        return {"epoch": epoch, "frame_accuracy": accuracy}

    def _keys(self, round_index: int) -> list[str]:
        """The clips in the buffer of this round."""
        epoch, buffer = divmod(round_index, self.buffers_per_epoch)
        order = np.random.default_rng([self.settings.seed, 0, epoch]).permutation(len(self.training))
        return [self.training[i] for i in np.sort(order[buffer % len(order) :: self.buffers_per_epoch])]

    def _buffer(self, keys: Sequence[str], random: np.random.Generator | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Join the clips. Return all context windows, the rows of those within one clip, and those rows' states.

        The shapes are (windows, window frames * features), (frames,) and (frames,). `random` turns augmentation on.
        """
        starts = np.cumsum([0] + [len(self.targets[key]) + 2 * CONTEXT for key in keys])
        frames = np.empty((starts[-1], FEATURES), np.float32)
        rows = []
        for start, features in zip(starts, read_entries(self.features[key] for key in keys), strict=False):
            if random:
                features = perturb_features(features, random)
            frames[start : start + len(features) + 2 * CONTEXT] = _pad_edges((features - self.mean) / self.deviation)
            rows.append(torch.arange(start, start + len(features)))
        states = np.concatenate([self.targets[key] for key in keys], dtype=np.int64)
        return _window_view(torch.from_numpy(frames)), torch.cat(rows), torch.from_numpy(states)


def _batch(windows: Floats, rows: Ints, states: Ints, indices: Ints) -> Batch:
    return torch.from_numpy(windows[rows[indices]]), torch.from_numpy(states[indices])


def _match_length(key: str, states: Ints, frames: int) -> Ints:
    """Trim or pad an alignment that differs from the features by a few frames."""
    if not len(states) or abs(len(states) - frames) > _MAX_MISMATCH:
        raise InputError(f"{key}: {len(states)} frames are aligned, but the audio has {frames}; align this audio again")
    return np.pad(states[:frames], (0, max(0, frames - len(states))), mode="edge")
