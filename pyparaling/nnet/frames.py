"""The hybrid's dataset: windows cut on the fly from features on disk, shuffled within buffers of clips."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.augment.filter_banks import perturbed
from pyparaling.base.ark import Entry, read_entries
from pyparaling.base.arrays import Ints
from pyparaling.base.errors import InputError
from pyparaling.base.stored import Json
from pyparaling.nnet.folder import Weights
from pyparaling.nnet.hybrid import FEATURES, REACH, Hybrid, HybridShape, edge_padded, window_view
from pyparaling.nnet.loop import Batch, TrainSettings, with_weights

log = logging.getLogger(__name__)

BUFFER_FRAMES = 400_000  # 200 MB; two are held at a time
_EXAMINED_FRAMES = 150_000
_MAX_MISMATCH = 3  # frames: other tools pad the edges of a clip, where Kaldi snips them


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
        start_from: Weights | None = None,
        perturb: bool = False,
    ) -> None:
        self.perturb = perturb
        self.features, self.targets, self.training, self.held_out = (
            features,
            dict(targets),
            training,
            held_out,
        )
        self.settings, self.shape, self.states, self.start_from = settings, shape, states, start_from
        sums, self.counts = np.zeros((2, FEATURES)), np.zeros(states)
        keys, trained_on = [*training, *held_out], set(training)
        for key, frames in zip(keys, read_entries(features[key] for key in keys), strict=True):
            if frames.shape[1:] != (FEATURES,):
                raise InputError(f"{features[key].path}: {key} lacks the {FEATURES} columns of `pyparaling features`")
            self.targets[key] = _fitted(key, targets[key], len(frames))
            if key in trained_on:
                sums += frames.sum(axis=0, dtype=np.float64), np.square(frames).sum(axis=0, dtype=np.float64)
                self.counts += np.bincount(self.targets[key], minlength=states)
        mean, square = sums / self.counts.sum()
        self.mean = mean.astype(np.float32)
        self.deviation = np.sqrt(np.maximum(square - mean**2, 1e-6)).astype(np.float32)
        if start_from:
            self.mean, self.deviation = start_from["mean"], start_from["deviation"]
        self.buffers = math.ceil(self.counts.sum() / BUFFER_FRAMES)  # in an epoch
        self.batch_size = min(settings.batch_size, int(self.counts.sum()))

    @cached_property
    def steps_by_round(self) -> list[int]:
        rounds = range(math.ceil(self.settings.epochs * self.buffers))
        frames = (sum(len(self.targets[key]) for key in self._keys(number)) for number in rounds)
        return [math.ceil(count / self.batch_size) for count in frames]

    def network(self) -> Hybrid:
        network = Hybrid(self.shape, self.states)
        if self.start_from:
            with_weights(network, self.start_from)
        network.mean, network.deviation = torch.tensor(self.mean), torch.tensor(self.deviation)
        network.log_priors = torch.tensor(np.log((self.counts + 1) / (self.counts + 1).sum())).float()
        return network

    def batches(self, number: int) -> Iterator[Batch]:
        random = np.random.default_rng([self.settings.seed, 2, number]) if self.perturb else None
        windows, rows, states = self._buffer(self._keys(number), random)
        order = np.random.default_rng([self.settings.seed, 1, number]).permutation(len(rows))
        picks = torch.from_numpy(np.resize(order, (self.steps_by_round[number], self.batch_size)))
        return ((windows.index_select(0, rows[pick]), states[pick]) for pick in picks)

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        return nn.functional.cross_entropy(network(batch[0]).float(), batch[1])

    def validate(self, network: Hybrid, number: int) -> Json | None:
        if not self.held_out or ((number + 1) % self.buffers and number + 1 < len(self.steps_by_round)):
            return None
        every = math.ceil(sum(len(self.targets[key]) for key in self.held_out) / _EXAMINED_FRAMES)
        windows, rows, states = self._buffer(self.held_out[::every])
        runs = torch.split(rows, self.batch_size)
        guesses = torch.cat([network(windows[run].to(network.mean)).argmax(dim=1).cpu() for run in runs])
        epoch, accuracy = (number + 1) / self.buffers, 100 * (guesses == states).double().mean().item()
        log.info("epoch %.3g: held-out frame accuracy %.1f%%", epoch, accuracy)
        return {"epoch": epoch, "frame_accuracy": accuracy}

    def _keys(self, number: int) -> list[str]:
        epoch, buffer = divmod(number, self.buffers)
        order = np.random.default_rng([self.settings.seed, 0, epoch]).permutation(len(self.training))
        return [self.training[i] for i in np.sort(order[buffer % len(order) :: self.buffers])]

    def _buffer(self, keys: Sequence[str], random: np.random.Generator | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """All windows over the clips laid end to end, the rows that lie within one clip, and their states."""
        starts = np.cumsum([0] + [len(self.targets[key]) + 2 * REACH for key in keys])
        frames = np.empty((starts[-1], FEATURES), np.float32)
        rows = []
        for start, features in zip(starts, read_entries(self.features[key] for key in keys), strict=False):
            heard = perturbed(features, random) if random else features
            frames[start : start + len(features) + 2 * REACH] = edge_padded((heard - self.mean) / self.deviation)
            rows.append(torch.arange(start, start + len(features)))
        states = np.concatenate([self.targets[key] for key in keys], dtype=np.int64)
        return window_view(torch.from_numpy(frames)), torch.cat(rows), torch.from_numpy(states)


def _fitted(key: str, states: Ints, frames: int) -> Ints:
    if not len(states) or abs(len(states) - frames) > _MAX_MISMATCH:
        raise InputError(f"{key}: {len(states)} frames are aligned, but the audio has {frames}; align this data")
    return np.pad(states[:frames], (0, max(0, frames - len(states))), mode="edge")
