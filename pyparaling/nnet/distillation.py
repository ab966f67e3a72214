"""Distillation: the compact network learns to predict the teacher's standardised frames, by least squares."""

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
from pyparaling.nnet.compact import STRIDE, Compact, CompactShape, stack_frames
from pyparaling.nnet.devices import choose_device, choose_dtype
from pyparaling.nnet.distillation_data import EXAMPLE_FRAMES, open_distillation_data
from pyparaling.nnet.loop import Batch, TrainSettings, split_into_rounds
from pyparaling.nnet.muon import Muon

log = logging.getLogger(__name__)

_STUDENT_FRAMES = EXAMPLE_FRAMES // STRIDE - 1  # one is spare, so that an example can start at any teacher frame
_STEPS_PER_ROUND = 100
_MAX_VALIDATION_EXAMPLES, _MAX_SCALING_EXAMPLES = 128, 256
_ADAM_RATE_FACTOR = 0.075  # AdamW's learning rate, relative to Muon's


class Student(nn.Module):
    """The compact network with a regression head, which is dropped after training."""

    def __init__(self, shape: CompactShape, outputs: int) -> None:
        super().__init__()
        self.network = Compact(shape)
        self.norm = nn.LayerNorm(shape.residual_width)
        self.head = nn.Linear(shape.residual_width, outputs)
        self.head.weight.data *= 0.2

    def forward(self, features: Tensor) -> Tensor:
        """From shape (batch, frames, features) to (batch, frames / STRIDE, outputs)."""
        inputs = stack_frames(features)
        batch_size, frames = inputs.shape[:2]
        *_, (_, last_residual) = self.network(inputs.flatten(0, 1), [frames] * batch_size)
        return torch.unflatten(self.head(self.norm(last_residual)), 0, (batch_size, frames))


class DistillationDataset:
    def __init__(
        self, folders: Sequence[Path], examples: Ints, features: Path, shape: CompactShape, settings: TrainSettings
    ) -> None:
        """`examples` comes from `select_examples`. The npy file `features` has shape (examples, frames, features)."""
        self.folders, self.examples, self.features = folders, examples, features
        self.shape, self.settings = shape, settings
        validation_count = min(_MAX_VALIDATION_EXAMPLES, len(examples) // 50)
        self.validation_rows, self.training_rows = np.split(np.arange(len(examples)), [validation_count])
        steps = math.ceil(settings.epochs * len(self.training_rows) / settings.batch_size)
        self.steps_by_round = split_into_rounds(steps, _STEPS_PER_ROUND)
        sample = self._targets(self.training_rows[:_MAX_SCALING_EXAMPLES]).float()
        self.mean, self.std = sample.mean(dim=(0, 1)), sample.std(dim=(0, 1)).clamp(min=1e-3)

    def __getstate__(self) -> dict[str, Any]:
        """Pickling would copy the memory-mapped arrays, so each process maps them again."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_mapped_")}

    @cached_property
    def _mapped_features(self) -> Any:
        return np.load(self.features, mmap_mode="r")

    @cached_property
    def _mapped_targets(self) -> list[Any]:
        return [open_distillation_data(folder).targets for folder in self.folders]

    def network(self) -> Student:
        return Student(self.shape, len(self.mean))

    def optimisers(self, student: nn.Module, settings: TrainSettings) -> list[torch.optim.Optimizer]:
        muon_weights, adam_weights = list[Tensor](), list[Tensor]()
        for name, weight in student.named_parameters():
            # The rank of a context projection's gradient is at most the batch size, which is too low for Muon.
            if weight.ndim == 2 and "context" not in name:
                muon_weights.append(weight)
            else:
                adam_weights.append(weight)
        rate, decay = settings.learning_rate, settings.weight_decay
        adam = torch.optim.AdamW(adam_weights, _ADAM_RATE_FACTOR * rate, (0.9, 0.98), weight_decay=decay, fused=True)
        return [Muon(muon_weights, rate, decay, self._dtype), adam]

    def batches(self, round_index: int) -> Iterator[Batch]:
        seed, size, rows = self.settings.seed, self.settings.batch_size, self.training_rows
        first_step = round_index * _STEPS_PER_ROUND
        for step in range(first_step, first_step + self.steps_by_round[round_index]):
            epochs, positions = np.divmod(step * size + np.arange(size), len(rows))
            shuffled = {epoch: np.random.default_rng([seed, epoch]).permutation(rows) for epoch in set(epochs)}
            chosen = [shuffled[epoch][position] for epoch, position in zip(epochs, positions, strict=True)]
            yield self._batch(np.array(chosen), step)

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        features, targets = batch
        return nn.functional.mse_loss(network(features).float(), targets)

    def validate(self, network: Student, round_index: int) -> Json | None:
        if not len(self.validation_rows):
            return None
        features, targets = (part.to(network.head.weight.device) for part in self._batch(self.validation_rows, 0))
        explained = 1 - float(self.loss(network, (features, targets)) / targets.square().mean())
        rounds = len(self.steps_by_round)
        log.info("round %d of %d: %.1f%% of the teacher's variance explained", round_index + 1, rounds, 100 * explained)
        return {"round": round_index + 1, "explained": explained}

    @property
    def _dtype(self) -> torch.dtype:
        return choose_dtype(self.settings.precision, choose_device(self.settings.device))

    def _targets(self, rows: Ints) -> Tensor:
        targets = [self._mapped_targets[folder][index] for folder, index in self.examples[rows]]
        return torch.from_numpy(np.stack(targets))

    def _batch(self, rows: Ints, step: int) -> Batch:
        """The target of a student frame is the mean of the teacher frames that it covers."""
        targets = self._targets(rows)
        rate_ratio = round(targets.shape[1] * STRIDE / EXAMPLE_FRAMES)  # teacher frames for each student frame
        offset = step % rate_ratio
        targets = targets[:, offset : offset + _STUDENT_FRAMES * rate_ratio].float()
        targets = targets.view(len(rows), _STUDENT_FRAMES, rate_ratio, -1).mean(dim=2)
        first_frame = offset * STRIDE // rate_ratio
        features = torch.from_numpy(self._mapped_features[rows])
        features = features[:, first_frame : first_frame + _STUDENT_FRAMES * STRIDE]
        return features.to(self._dtype), targets.sub_(self.mean).div_(self.std)
