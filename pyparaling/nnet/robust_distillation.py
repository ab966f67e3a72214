"""Distillation of a robust network: it hears a degraded copy, and predicts the teacher's frames of the clean speech."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pyparaling.augment.degradations import Random, rms
from pyparaling.augment.multi_condition import Recording
from pyparaling.augment.student import Degradation, StudentDegrader
from pyparaling.io.stored import Json
from pyparaling.nnet.degradation import BatchDegrader, as_tensors
from pyparaling.nnet.distillation import ExampleOrder, report_explained
from pyparaling.nnet.distillation_data import EXAMPLE_FRAMES, DistillationData, foreground, open_distillation_data
from pyparaling.nnet.loop import Batch, BatchLoader, TrainSettings
from pyparaling.nnet.robust import Robust
from pyparaling.nnet.shapes import FRAME_SAMPLES, STRIDE, CompactShape
from pyparaling.nnet.stored import Weights
from pyparaling.nnet.windows import Windows
from pyparaling.runtime.arrays import Floats, Ints

_CHANCES = {"clean": 0.2, "pauses": 0.25, "background": 0.04}  # background: the example is followed by noise alone
_LONGEST_PAUSE_FRAMES, _ACTIVITY_MARGIN_STEPS = 25, 8
_PAUSE_WEIGHT, _ACTIVITY_WEIGHT = 0.25, 0.2  # in the loss, relative to a frame of speech
_MAX_SCALING_EXAMPLES, _BABBLE_VOICES = 2000, 1000
_MEAN_OF_STEPS = np.full(STRIDE, 1 / STRIDE, np.float32)
_POSITION_PRIOR = 10  # the number of frames with the overall mean that each position's mean also counts


@dataclass(frozen=True)
class RobustSettings:
    initial_weights: Weights | None = None
    noises: Sequence[Recording] = ()
    rooms: Sequence[Recording] = ()


class _Copy(NamedTuple):
    """An example as the student will hear it."""

    samples: NDArray[np.int16]
    is_speech: Floats  # for each frame of `samples`
    degradation: Degradation
    before: int = 0  # frames of pause
    after: int = 0


class RobustStudent(nn.Module):
    """The robust network with a regression head, which is dropped after training."""

    def __init__(self, shape: CompactShape, outputs: int) -> None:
        super().__init__()
        self.network = Robust(shape)
        self.norm = nn.LayerNorm(shape.residual_width)
        self.head = nn.Linear(shape.residual_width, outputs)
        self.head.weight.data *= 0.2

    def forward(self, samples: Tensor, windows: Windows, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The predicted teacher frames of `rows`, and the logit of speech in every frame."""
        outputs = list(self.network(samples, windows))
        activity = outputs[self.network.shape.activity_layer - 1].activity
        return self.head(self.norm(outputs[-1].residual[rows])), activity[:, 0]


class RobustDataset:
    def __init__(
        self,
        folders: Sequence[Path],
        examples: Ints,
        shape: CompactShape,
        settings: TrainSettings,
        robust: RobustSettings,
    ) -> None:
        """`examples` comes from `select_examples`."""
        self.folders, self.examples, self.shape, self.settings, self.robust = folders, examples, shape, settings, robust
        self.order = ExampleOrder(len(examples), settings)
        self.steps_by_round = self.order.steps_by_round
        # Teacher frames for each student frame.
        self._ratio = round(self._cached_sources[0].targets.shape[1] * STRIDE / EXAMPLE_FRAMES)
        self._means, self._deviation = self._scaling()
        waveforms = map(self._clean, range(len(examples)))
        self._levels, self._is_speech = zip(
            *((rms(clean), foreground(clean, _ACTIVITY_MARGIN_STEPS)) for clean in waveforms), strict=True
        )

    def __getstate__(self) -> dict[str, Any]:
        """Pickling would copy the memory-mapped arrays and the banks of noise, so each process makes its own."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_cached_")}

    @cached_property
    def _cached_sources(self) -> list[DistillationData]:
        return [open_distillation_data(folder) for folder in self.folders]

    @cached_property
    def _cached_degrader(self) -> StudentDegrader:
        random = np.random.default_rng([self.settings.seed, 1])
        voices = [self._clean(row) for row in random.permutation(self.order.training_rows)[:_BABBLE_VOICES]]
        return StudentDegrader(voices, self.robust.noises, self.robust.rooms, random)

    @cached_property
    def _cached_on_device(self) -> Callable[[torch.device], BatchDegrader]:
        return cache(partial(BatchDegrader, self._cached_degrader))

    def heard(self, row: int, degraded_copies: int, random: Random) -> tuple[Tensor, Windows]:
        """The clean example and then its copies, end to end on the CPU."""
        copies = [self._copy(row, 0, random if number else None) for number in range(1 + degraded_copies)]
        samples, lengths, _, *degradations = _joined(copies)
        return self._cached_on_device(samples.device)(samples, lengths, degradations), Windows.of(lengths)

    def network(self) -> RobustStudent:
        student = RobustStudent(self.shape, len(self._deviation))
        weights = {name: torch.from_numpy(array) for name, array in (self.robust.initial_weights or {}).items()}
        student.network.load_state_dict(weights, strict=False)
        return student

    def batches(self, round_index: int, share: slice) -> list[BatchLoader]:
        self._cached_degrader  # noqa: B018  # made here, since several threads load the batches
        batches = self.order.batches(round_index)
        return [partial(self._batch, rows[share], step + 1) for step, rows in batches]

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        """A sum over frames, divided by a constant, so that the number of processes does not change the gradient."""
        errors, _, activity_loss = self._errors(network, batch)
        return (errors + _ACTIVITY_WEIGHT * activity_loss) * STRIDE / (len(batch[0]) * EXAMPLE_FRAMES)

    def validate(self, network: RobustStudent, round_index: int) -> Json | None:
        if not len(self.order.validation_rows):
            return None
        batch = tuple(part.to(network.head.weight.device) for part in self._batch(self.order.validation_rows, 0))
        errors, variance, _ = self._errors(network, batch)
        return report_explained(1 - float(errors / variance), round_index, len(self.steps_by_round))

    def _errors(self, network: nn.Module, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The weighted sums over frames of the squared error and of the squared target, and the loss on activity."""
        _, rows, frames, positions, clean, lengths, is_speech, *degradations = batch
        samples = self._cached_on_device(clean.device)(clean, lengths, degradations)
        predicted, activity = network(samples, Windows.of(lengths), rows)
        targets = frames.view(len(rows), self._ratio, -1).mean(dim=1, dtype=torch.float32)
        targets = targets.sub_(self._means.to(rows.device)[positions]).div_(self._deviation.to(rows.device))
        weights = (_PAUSE_WEIGHT + (1 - _PAUSE_WEIGHT) * is_speech[rows]) / targets.shape[1]
        errors = (predicted.float() - targets).square().sum(dim=1).mul(weights).sum()
        activity_loss = nn.functional.binary_cross_entropy_with_logits(activity, is_speech, reduction="sum")
        return errors, targets.norm(dim=1).square().mul(weights).sum(), activity_loss

    def _batch(self, examples: Ints, step: int) -> Batch:
        copies, rows, targets, positions, first_row = [], [], [], [], 0
        for example in examples.tolist():
            random = np.random.default_rng([self.settings.seed, 2, step, example])
            offset = int(random.integers(self._ratio))
            copies.append(copy := self._copy(example, offset, random if random.random() >= _CHANCES["clean"] else None))
            count = len(copy.is_speech)
            rows.append(np.arange(count) + (first_row + copy.before))
            targets.append(self._targets(example)[offset : offset + count * self._ratio])
            positions.append(np.arange(offset, offset + count * self._ratio, self._ratio))
            first_row += copy.before + count + copy.after
            if random.random() < _CHANCES["background"]:
                background = self._cached_degrader.background(random)
                copies.append(_Copy(copy.samples[:0], copy.is_speech[:0], background, _LONGEST_PAUSE_FRAMES))
                first_row += _LONGEST_PAUSE_FRAMES
        parts = (torch.from_numpy(np.concatenate(part)) for part in ([examples], rows, targets, positions))
        return *parts, *_joined(copies)

    def _copy(self, row: int, offset: int, random: Random | None) -> _Copy:
        """Whole frames, from the teacher's frame `offset` on. Without `random`, the copy is clean."""
        source, index = self.examples[row]
        samples = self._cached_sources[source].integers(index)[offset * FRAME_SAMPLES // self._ratio :]
        count = min(len(samples) // FRAME_SAMPLES, (len(self._targets(row)) - offset) // self._ratio)
        steps = self._is_speech[row][offset * STRIDE // self._ratio :][: count * STRIDE]
        samples, is_speech = samples[: count * FRAME_SAMPLES], steps.reshape(count, STRIDE) @ _MEAN_OF_STEPS
        if random is None:
            return _Copy(samples, is_speech, Degradation())
        pauses = random.integers(_LONGEST_PAUSE_FRAMES, size=2).tolist() if random.random() < _CHANCES["pauses"] else []
        return _Copy(samples, is_speech, self._cached_degrader.draw(self._levels[row], random), *pauses)

    def _clean(self, row: int) -> Floats:
        source, index = self.examples[row]
        return self._cached_sources[int(source)].waveform(index)

    def _targets(self, row: int) -> Any:
        source, index = self.examples[row]
        return self._cached_sources[source].frames(index)

    def _scaling(self) -> tuple[Tensor, Tensor]:
        """The mean target at each position, and the deviation about it.

        Whisper adds a code for the position to each frame. The student cannot know it, and should not learn it.
        """
        rows = self.order.training_rows
        sums = torch.zeros(2, *self._cached_sources[0].targets.shape[1:])
        counts = torch.zeros(sums.shape[1], 1)
        for row in rows[:: math.ceil(len(rows) / _MAX_SCALING_EXAMPLES)]:
            frames = torch.tensor(self._targets(row)).float().unfold(0, self._ratio, 1).mean(dim=2)
            sums[0, : len(frames)] += frames
            sums[1, : len(frames)] += frames.square()
            counts[: len(frames)] += 1
        means = (sums[0] + _POSITION_PRIOR * sums[0].sum(dim=0) / counts.sum()) / (counts + _POSITION_PRIOR)
        variance = (sums[1] - 2 * means * sums[0] + counts * means.square()).sum(dim=0) / counts.sum()
        return means, variance.clamp(min=1e-6).sqrt()


def _joined(copies: Sequence[_Copy]) -> Batch:
    """The clean samples with their pauses, each copy's frames, each frame's share of speech, and the degradations."""
    lengths = np.array([copy.before + len(copy.is_speech) + copy.after for copy in copies])
    samples, is_speech = np.zeros(lengths.sum() * FRAME_SAMPLES, np.int16), np.zeros(lengths.sum(), np.float32)
    for copy, end in zip(copies, lengths.cumsum().tolist(), strict=True):
        last = end - copy.after
        first = last - len(copy.is_speech)
        samples[first * FRAME_SAMPLES : last * FRAME_SAMPLES], is_speech[first:last] = copy.samples, copy.is_speech
    return *map(torch.from_numpy, (samples, lengths, is_speech)), *as_tensors([copy.degradation for copy in copies])
