"""The dataset for x-vector training: chunks of 200 to 400 frames, drawn equally often from every speaker."""

import logging
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.base.ark import Entry, read_entries
from pyparaling.base.arrays import Ints
from pyparaling.base.stored import Json
from pyparaling.nnet.loop import Batch, BatchLoader, TrainSettings, split_into_rounds
from pyparaling.nnet.xvector import CONTEXT, Xvector

log = logging.getLogger(__name__)

_LENGTHS = np.array([200, 250, 300, 350, 400])
_SHORTEST = 2 * CONTEXT + 6
_STEPS_PER_ROUND = 100


class ChunkDataset:
    def __init__(
        self, entries: Sequence[Entry], speakers: Ints, copies: int, settings: TrainSettings, width: int
    ) -> None:
        """`entries` hold the features of `copies` versions of each clip, and `speakers` has shape (entries,).

        An epoch has as many frames as one version, so augmentation does not lengthen the training.
        """
        self.entries, self.speakers, self.settings, self.width = entries, speakers, settings, width
        shapes = np.array([entry.shape() for entry in entries])
        self.frame_counts, self.input_width = shapes[:, 0], int(shapes[0, 1])
        self.lengths = _LENGTHS
        if (typical := np.median(self.frame_counts)) < _LENGTHS[0]:
            self.lengths = np.maximum(_LENGTHS * typical / _LENGTHS[-1], _SHORTEST).astype(int)
            log.warning("most clips hold under 2 s of speech, so chunks have %d to %d frames", *self.lengths[[0, -1]])
        chunks = settings.epochs * self.frame_counts.sum() / copies / self.lengths.mean()
        steps = math.ceil(chunks / settings.batch_size)
        self.steps_by_round = split_into_rounds(steps, _STEPS_PER_ROUND)

    def network(self) -> Xvector:
        return Xvector(self.input_width, int(self.speakers.max()) + 1, self.width)

    def batches(self, round_index: int, share: slice) -> list[BatchLoader]:
        random, loaders = np.random.default_rng([self.settings.seed, round_index]), list[BatchLoader]()
        for _ in range(self.steps_by_round[round_index]):
            length = int(random.choice(self.lengths))
            # A clip shorter than the chunk is repeated to fill it, and is drawn only if its speaker has no longer clip.
            weights = self.frame_counts * np.where(self.frame_counts >= length, 1, 1e-6)
            weights /= np.bincount(self.speakers, weights)[self.speakers]
            indices = random.choice(len(weights), self.settings.batch_size, p=weights / weights.sum())
            starts = np.array([random.integers(max(1, count - length + 1)) for count in self.frame_counts[indices]])
            loaders.append(partial(self._batch, indices[share], starts[share], length))
        return loaders

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        chunks, speakers = batch
        return nn.functional.cross_entropy(network(chunks).float(), speakers)

    def validate(self, network: Xvector, round_index: int) -> Json | None:
        return None

    def _batch(self, indices: Ints, starts: Ints, length: int) -> Batch:
        clips = zip(read_entries(self.entries[index] for index in indices), starts, strict=True)
        chunks = np.stack([frames[(start + np.arange(length)) % len(frames)] for frames, start in clips])
        return torch.from_numpy(chunks), torch.from_numpy(self.speakers[indices])
