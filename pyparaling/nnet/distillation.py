"""Distillation: the compact network learns to predict the teacher's standardised frames, by least squares."""

import logging
import math
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.io.stored import Json
from pyparaling.nnet.compact import Compact, stack_frames
from pyparaling.nnet.devices import choose_device, choose_dtype
from pyparaling.nnet.distillation_data import EXAMPLE_FRAMES, open_distillation_data
from pyparaling.nnet.loop import Batch, BatchLoader, TrainSettings, split_into_rounds
from pyparaling.nnet.muon import Muon
from pyparaling.nnet.shapes import STRIDE, CompactShape
from pyparaling.runtime.arrays import Ints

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


class ExampleOrder:
    """The first examples validate. The others are shuffled anew in each epoch."""

    def __init__(self, count: int, settings: TrainSettings) -> None:
        self._settings = settings
        validation_count = min(_MAX_VALIDATION_EXAMPLES, count // 50)
        self.validation_rows, self.training_rows = np.split(np.arange(count), [validation_count])
        steps = math.ceil(settings.epochs * len(self.training_rows) / settings.batch_size)
        self.steps_by_round = split_into_rounds(steps, _STEPS_PER_ROUND)

    def batches(self, round_index: int) -> list[tuple[int, Ints]]:
        """Each step of the round, with the rows of its examples."""
        seed, size, rows = self._settings.seed, self._settings.batch_size, self.training_rows
        steps = round_index * _STEPS_PER_ROUND + np.arange(self.steps_by_round[round_index])
        epochs, positions = np.divmod(steps[:, None] * size + np.arange(size), len(rows))
        chosen = np.empty_like(positions)
        for epoch in np.unique(epochs):
            chosen[epochs == epoch] = np.random.default_rng([seed, epoch]).permutation(rows)[positions[epochs == epoch]]
        return list(zip(steps.tolist(), chosen, strict=True))


class DistillationDataset:
    def __init__(
        self, folders: Sequence[Path], examples: Ints, features: Path, shape: CompactShape, settings: TrainSettings
    ) -> None:
        """`examples` comes from `select_examples`. The npy file `features` has shape (examples, frames, features)."""
        self.folders, self.examples, self.features = folders, examples, features
        self.shape, self.settings = shape, settings
        self.order = ExampleOrder(len(examples), settings)
        self.steps_by_round = self.order.steps_by_round
        sample = self._targets(self.order.training_rows[:_MAX_SCALING_EXAMPLES], slice(None)).float()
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

    def batches(self, round_index: int, share: slice) -> list[BatchLoader]:
        return [partial(self._batch, rows[share], step) for step, rows in self.order.batches(round_index)]

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        return nn.functional.mse_loss(network(batch[0].float()).float(), self._standardised(batch[1]))

    def validate(self, network: Student, round_index: int) -> Json | None:
        if not len(self.order.validation_rows):
            return None
        batch = tuple(part.to(network.head.weight.device) for part in self._batch(self.order.validation_rows, 0))
        explained = 1 - float(self.loss(network, batch) / self._standardised(batch[1]).square().mean())
        return report_explained(explained, round_index, len(self.steps_by_round))

    def _standardised(self, frames: Tensor) -> Tensor:
        """The target of a student frame is the mean of the teacher frames that it covers."""
        targets = frames.view(len(frames), _STUDENT_FRAMES, -1, len(self.mean)).mean(dim=2, dtype=torch.float32)
        return targets.sub_(self.mean.to(frames.device)).div_(self.std.to(frames.device))

    def _targets(self, rows: Ints, frames: slice) -> Tensor:
        targets = [self._mapped_targets[folder][index, frames] for folder, index in self.examples[rows]]
        return torch.from_numpy(np.stack(targets))

    def _batch(self, rows: Ints, step: int) -> Batch:
        """Features and teacher frames, in float16. They are converted on the device."""
        ratio = round(self._mapped_targets[0].shape[1] * STRIDE / EXAMPLE_FRAMES)  # teacher frames for a student frame
        offset = step % ratio
        first_frame = offset * STRIDE // ratio
        features = self._mapped_features[rows, first_frame : first_frame + _STUDENT_FRAMES * STRIDE]
        return torch.from_numpy(features), self._targets(rows, slice(offset, offset + _STUDENT_FRAMES * ratio))


def report_explained(explained: float, round_index: int, rounds: int) -> Json:
    log.info("round %d of %d: %.1f%% of the teacher's variance explained", round_index + 1, rounds, 100 * explained)
    return {"round": round_index + 1, "explained": explained}


def student_optimisers(student: nn.Module, settings: TrainSettings) -> list[torch.optim.Optimizer]:
    muon_weights, adam_weights = list[Tensor](), list[Tensor]()
    for name, weight in student.named_parameters():
        # The rank of a context projection's gradient is at most the batch size, which is too low for Muon.
        if weight.ndim == 2 and len(weight) > 1 and "context" not in name:
            muon_weights.append(weight)
        else:
            adam_weights.append(weight)
    rate, decay = settings.learning_rate, settings.weight_decay
    adam = torch.optim.AdamW(adam_weights, _ADAM_RATE_FACTOR * rate, (0.9, 0.98), weight_decay=decay, fused=True)
    return [Muon(muon_weights, rate, decay, choose_dtype(settings.precision, choose_device(settings.device))), adam]
