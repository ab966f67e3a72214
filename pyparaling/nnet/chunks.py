"""The x-vector's dataset: chunks of 200 to 400 frames, every speaker equally often."""

import logging
import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.base.ark import Entry
from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.stored import Json
from pyparaling.nnet.loop import Batch, TrainSettings
from pyparaling.nnet.xvector import REACH, Xvector

log = logging.getLogger(__name__)

_LENGTHS = np.array([200, 250, 300, 350, 400])
_SHORTEST = 2 * REACH + 6
_STEPS_A_ROUND = 100


class ChunkDataset:
    def __init__(
        self, entries: Sequence[Entry], speakers: Ints, copies: int, settings: TrainSettings, width: int
    ) -> None:
        """`entries` hold `copies` of each clip: itself, and its corrupted ones. An epoch is one copy's worth."""
        self.entries, self.speakers, self.settings, self.width = entries, speakers, settings, width
        shapes = np.array([entry.shape() for entry in entries])
        self.frames, self.inputs = shapes[:, 0], int(shapes[0, 1])
        self.lengths = _LENGTHS
        if (typical := np.median(self.frames)) < _LENGTHS[0]:
            self.lengths = np.maximum(_LENGTHS * typical / _LENGTHS[-1], _SHORTEST).astype(int)
            log.warning("most clips hold under 2 s of speech: chunks are %d to %d frames", *self.lengths[[0, -1]])
        steps = math.ceil(settings.epochs * self.frames.sum() / copies / self.lengths.mean() / settings.batch_size)
        self.steps_by_round = [min(_STEPS_A_ROUND, steps - first) for first in range(0, steps, _STEPS_A_ROUND)]

    def network(self) -> Xvector:
        return Xvector(self.inputs, int(self.speakers.max()) + 1, self.width)

    def batches(self, number: int) -> Iterator[Batch]:
        random = np.random.default_rng([self.settings.seed, number])
        for _ in range(self.steps_by_round[number]):
            length = int(random.choice(self.lengths))
            # Clips that are too short are repeated to fill a chunk, and serve only speakers who have no longer one.
            weights = self.frames * np.where(self.frames >= length, 1, 1e-6)
            weights /= np.bincount(self.speakers, weights)[self.speakers]
            picks = random.choice(len(weights), self.settings.batch_size, p=weights / weights.sum())
            chunks = np.stack([self._chunk(pick, length, random) for pick in picks])
            yield torch.from_numpy(chunks), torch.from_numpy(self.speakers[picks])

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        return nn.functional.cross_entropy(network(batch[0]).float(), batch[1])

    def validate(self, network: Xvector, number: int) -> Json | None:
        return None

    def _chunk(self, pick: int, length: int, random: np.random.Generator) -> Floats:
        frames = self.entries[pick].read()
        first = random.integers(max(1, len(frames) - length + 1))
        return frames[(first + np.arange(length)) % len(frames)]
