"""The dataset for hybrid training: context windows, cut from features on disk and shuffled within buffers of clips."""

import logging
import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.augment.voices import perturb_features
from pyparaling.io.ark import Entry, read_entries
from pyparaling.io.stored import Json
from pyparaling.nnet.hybrid import Hybrid, pad_edges, window_view
from pyparaling.nnet.loop import Batch, BatchLoader, TrainSettings, with_weights
from pyparaling.nnet.shapes import CONTEXT, FEATURES, HybridShape
from pyparaling.nnet.stored import Weights
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.errors import InputError

log = logging.getLogger(__name__)

BUFFER_FRAMES = 400_000  # 200 MB. One buffer is one round of training, and two are in memory at a time
_VALIDATION_FRAMES = 150_000
_MAX_MISMATCH = 3  # in frames: other tools pad the edges of a clip, whereas Kaldi snips them


class FrameDataset:
    def __init__(
        self,
        features: Mapping[str, Entry],
        targets: Mapping[str, Ints],
        training: Sequence[str],
        held_out: Sequence[str],
        settings: TrainSettings,
        shape: HybridShape,
        states: int,
        initial_weights: Weights | None = None,
        perturb: bool = False,
    ) -> None:
        """`targets` holds the tied states of each clip, with shape (frames,). `training` and `held_out` are keys."""
        self.features, self.targets = features, dict(targets)
        self.training, self.held_out = training, held_out
        self.settings, self.shape, self.states = settings, shape, states
        self.initial_weights, self.perturb = initial_weights, perturb
        sums, self.state_counts = np.zeros((2, FEATURES)), np.zeros(states)
        keys, training_keys = [*training, *held_out], set(training)
        for key, frames in zip(keys, read_entries(features[key] for key in keys), strict=True):
            if frames.shape[1:] != (FEATURES,):
                raise InputError(f"{features[key].path}: {key} lacks the {FEATURES} columns of `pyparaling features`")
            self.targets[key] = _match_length(key, targets[key], len(frames))
            if key in training_keys:
                sums += frames.sum(axis=0, dtype=np.float64), np.square(frames).sum(axis=0, dtype=np.float64)
                self.state_counts += np.bincount(self.targets[key], minlength=states)
        self.frame_count = int(self.state_counts.sum())
        mean, mean_square = sums / self.frame_count
        self.mean = mean.astype(np.float32)
        self.deviation = np.sqrt(np.maximum(mean_square - mean**2, 1e-6)).astype(np.float32)
        if initial_weights:
            self.mean, self.deviation = initial_weights["mean"], initial_weights["deviation"]
        self.buffers_per_epoch = math.ceil(self.frame_count / BUFFER_FRAMES)
        self.batch_size = min(settings.batch_size, self.frame_count)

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
            frames[start : start + len(features) + 2 * CONTEXT] = pad_edges((features - self.mean) / self.deviation)
            rows.append(torch.arange(start, start + len(features)))
        states = np.concatenate([self.targets[key] for key in keys], dtype=np.int64)
        return window_view(torch.from_numpy(frames)), torch.cat(rows), torch.from_numpy(states)


def _batch(windows: Floats, rows: Ints, states: Ints, indices: Ints) -> Batch:
    return torch.from_numpy(windows[rows[indices]]), torch.from_numpy(states[indices])


def _match_length(key: str, states: Ints, frames: int) -> Ints:
    """Trim or pad an alignment that differs from the features by a few frames."""
    if not len(states) or abs(len(states) - frames) > _MAX_MISMATCH:
        raise InputError(f"{key}: {len(states)} frames are aligned, but the audio has {frames}; align this audio again")
    return np.pad(states[:frames], (0, max(0, frames - len(states))), mode="edge")
