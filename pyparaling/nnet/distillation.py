"""The compact network's dataset: foretell the teacher's standardised frames, by least squares."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.base.arrays import Ints
from pyparaling.base.stored import Json
from pyparaling.nnet.compact import STRIDE, Compact, CompactShape, stacked
from pyparaling.nnet.devices import choose_device, choose_dtype
from pyparaling.nnet.distillation_data import EXAMPLE_FRAMES, open_distillation_data
from pyparaling.nnet.loop import Batch, TrainSettings
from pyparaling.nnet.muon import Muon

log = logging.getLogger(__name__)

_ROWS = EXAMPLE_FRAMES // STRIDE - 1  # one is spare, so that a lesson can start at any of the teacher's frames
_STEPS_A_ROUND = 100
_MOST_EXAMINED, _MOST_FOR_SCALING = 128, 256  # lessons
_ADAM_SHARE = 0.075  # of Muon's learning rate


class Student(nn.Module):
    """The network, and a head that only training needs."""

    def __init__(self, shape: CompactShape, outputs: int) -> None:
        super().__init__()
        self.network, self.norm, self.head = (
            Compact(shape),
            nn.LayerNorm(shape.stream),
            nn.Linear(shape.stream, outputs),
        )
        self.head.weight.data *= 0.2

    def forward(self, features: Tensor) -> Tensor:
        rows = stacked(features)
        *_, (_, stream) = self.network(rows.flatten(0, 1), [rows.shape[1]] * len(rows))
        return torch.unflatten(self.head(self.norm(stream)), 0, rows.shape[:2])


class DistillationDataset:
    def __init__(
        self, folders: Sequence[Path], places: Ints, features: Path, shape: CompactShape, settings: TrainSettings
    ) -> None:
        self.folders, self.places, self.features = folders, places, features
        self.shape, self.settings = shape, settings
        self.examined, self.learned = np.split(np.arange(len(places)), [min(_MOST_EXAMINED, len(places) // 50)])
        steps = math.ceil(settings.epochs * len(self.learned) / settings.batch_size)
        self.steps_by_round = [min(_STEPS_A_ROUND, steps - first) for first in range(0, steps, _STEPS_A_ROUND)]
        some = self._targets(self.learned[:_MOST_FOR_SCALING]).float()
        self.mean, self.deviation = some.mean(dim=(0, 1)), some.std(dim=(0, 1)).clamp(min=1e-3)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_arrays"}  # each process maps its own

    @cached_property
    def _arrays(self) -> tuple[Any, list[Any]]:
        return np.load(self.features, mmap_mode="r"), [
            open_distillation_data(folder).targets for folder in self.folders
        ]

    def network(self) -> Student:
        return Student(self.shape, len(self.mean))

    def optimisers(self, student: nn.Module, settings: TrainSettings) -> list[torch.optim.Optimizer]:
        """A context's gradient has only a batch's rank, too low for Muon."""
        matrices, others = list[Tensor](), list[Tensor]()
        for name, weight in student.named_parameters():
            (matrices if weight.ndim == 2 and "context" not in name else others).append(weight)
        rate, decay, dtype = settings.learning_rate, settings.weight_decay, self._dtype
        adam = torch.optim.AdamW(others, _ADAM_SHARE * rate, (0.9, 0.98), weight_decay=decay, fused=True)
        return [Muon(matrices, rate, decay, dtype), adam]

    def batches(self, number: int) -> Iterator[Batch]:
        seed, size = self.settings.seed, self.settings.batch_size
        for step in range(number * _STEPS_A_ROUND, number * _STEPS_A_ROUND + self.steps_by_round[number]):
            epochs, turns = np.divmod(step * size + np.arange(size), len(self.learned))
            orders = {epoch: np.random.default_rng([seed, epoch]).permutation(self.learned) for epoch in set(epochs)}
            yield self._batch(np.array([orders[epoch][turn] for epoch, turn in zip(epochs, turns, strict=True)]), step)

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        return nn.functional.mse_loss(network(batch[0]).float(), batch[1])

    def validate(self, network: Student, number: int) -> Json | None:
        if not len(self.examined):
            return None
        batch = tuple(part.to(network.head.weight.device) for part in self._batch(self.examined, 0))
        explained = 1 - float(self.loss(network, batch) / batch[1].square().mean())
        rounds = len(self.steps_by_round)
        log.info("round %d of %d: %.1f%% of the teacher's variance explained", number + 1, rounds, 100 * explained)
        return {"round": number + 1, "explained": explained}

    @property
    def _dtype(self) -> torch.dtype:
        return choose_dtype(self.settings.precision, choose_device(self.settings.device))

    def _targets(self, rows: Ints) -> Tensor:
        return torch.from_numpy(np.stack([self._arrays[1][folder][lesson] for folder, lesson in self.places[rows]]))

    def _batch(self, rows: Ints, step: int) -> Batch:
        """A row's target is the mean of the teacher's frames within it."""
        targets = self._targets(rows)
        within = round(targets.shape[1] * STRIDE / EXAMPLE_FRAMES)
        first = step % within
        targets = targets[:, first : first + _ROWS * within].float().view(len(rows), _ROWS, within, -1).mean(dim=2)
        features = torch.from_numpy(self._arrays[0][rows])[:, first * STRIDE // within :][:, : _ROWS * STRIDE]
        return features.to(self._dtype), targets.sub_(self.mean).div_(self.deviation)
