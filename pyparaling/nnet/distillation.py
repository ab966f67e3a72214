"""Distillation: a robust network hears a degraded copy, and predicts the teacher's frames of the clean speech.

After that training, its weights are rounded for int8, and its projection is learned.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pyparaling.augment.degradations import Degradation, Degrader, Random, draw_degradations, rms
from pyparaling.features.recording import foreground
from pyparaling.nnet.compact import Robust, take
from pyparaling.nnet.degradation import Banks, BatchDegrader, Mix
from pyparaling.nnet.distillation_data import EXAMPLE_FRAMES, DistillationData, open_distillation_data
from pyparaling.nnet.kinds import Projection, RobustNetwork, Weights, statistics_of
from pyparaling.nnet.loop import (
    Batch,
    BatchLoader,
    Optimisers,
    TrainSettings,
    muon_and_adamw,
    split_into_rounds,
    weights_of,
)
from pyparaling.nnet.shapes import FRAME_SAMPLES, STRIDE, CompactShape
from pyparaling.runtime.arrays import Floats, Ints, Json
from pyparaling.runtime.errors import log
from pyparaling.runtime.jobs import network_threads, tracked_map

_STEPS_PER_ROUND, _MAX_VALIDATION_EXAMPLES = 100, 128
_MAX_SCALING_EXAMPLES, _BABBLE_VOICES = 2000, 1000
_CLEAN_SHARE, _BACKGROUND_SHARE = 0.2, 0.04  # of examples that stay clean, and that are followed by noise alone
_LONGEST_PAUSE_FRAMES, _ACTIVITY_MARGIN_STEPS = 25, 8
_MEAN_OF_STEPS = np.full(STRIDE, 1 / STRIDE, np.float32)
_POSITION_PRIOR = 10  # the number of frames with the overall mean that each position's mean also counts
_PAUSE_WEIGHT, _ACTIVITY_WEIGHT = 0.25, 0.2  # in the loss, relative to a frame of speech
_ADAM_RATE_FACTOR = 0.075  # AdamW's learning rate, relative to Muon's
_EXAMPLES, _COPIES, _DIRECTIONS = 4000, 2, 600  # of the projection
_RIDGE = 0.3  # the penalty of its regression on the teacher


class Student(nn.Module):
    """The robust network with a regression head, which is dropped after training."""

    def __init__(self, shape: CompactShape, outputs: int) -> None:
        super().__init__()
        self.network = Robust(shape)
        self.norm = nn.LayerNorm(shape.residual_width)
        self.head = nn.Linear(shape.residual_width, outputs)
        self.head.weight.data *= 0.2

    def forward(self, samples: Tensor, ids: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The predicted teacher frames of `rows`, and the logit of speech in every frame."""
        activity, residual = take(self.network(samples, ids), ["activity", "residual"])
        return self.head(self.norm(residual[rows])), activity[:, 0]


class _Copy(NamedTuple):
    """An example as the student will hear it."""

    samples: NDArray[np.int16]
    is_speech: Floats  # for each frame of `samples`
    mix: Mix
    before: int = 0  # frames of pause
    after: int = 0


def _joined(copies: Sequence[_Copy]) -> Batch:
    """The clean samples with their pauses, each copy's frames, each frame's share of speech, and the degradations."""
    lengths = np.array([copy.before + len(copy.is_speech) + copy.after for copy in copies])
    samples, is_speech = np.zeros(lengths.sum() * FRAME_SAMPLES, np.int16), np.zeros(lengths.sum(), np.float32)
    for copy, end in zip(copies, lengths.cumsum().tolist(), strict=True):
        last = end - copy.after
        first = last - len(copy.is_speech)
        samples[first * FRAME_SAMPLES : last * FRAME_SAMPLES], is_speech[first:last] = copy.samples, copy.is_speech
    mixes = map(np.array, zip(*(copy.mix for copy in copies), strict=True))
    return tuple(map(torch.from_numpy, (samples, lengths, is_speech, *mixes)))


@dataclass
class DistillationDataset:
    """The first examples validate. The others are shuffled anew in each epoch."""

    folders: Sequence[Path]
    examples: Ints  # from `select_examples`
    shape: CompactShape
    settings: TrainSettings
    degrader: Degrader
    initial_weights: Weights

    def __post_init__(self) -> None:
        count = len(self.examples)
        validation_count = min(_MAX_VALIDATION_EXAMPLES, count // 50)
        self.validation_rows, self.training_rows = np.split(np.arange(count), [validation_count])
        steps = math.ceil(self.settings.epochs * len(self.training_rows) / self.settings.batch_size)
        self.steps_by_round = split_into_rounds(steps, _STEPS_PER_ROUND)
        # Teacher frames for each student frame.
        self._ratio = round(self._cached_sources[0].targets.shape[1] * STRIDE / EXAMPLE_FRAMES)
        self._means, self._deviation = self._scaling()
        self._levels = [rms(self._clean(row)) for row in range(count)]
        self._is_speech = [foreground(self._clean(row), _ACTIVITY_MARGIN_STEPS) for row in range(count)]

    def __getstate__(self) -> dict[str, Any]:
        """Pickling would copy the memory-mapped arrays and the banks of noise, so each process makes its own."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_cached_")}

    @cached_property
    def _cached_sources(self) -> list[DistillationData]:
        return [open_distillation_data(folder) for folder in self.folders]

    @cached_property
    def _cached_banks(self) -> Banks:
        random = np.random.default_rng([self.settings.seed, 1])
        voices = [self._clean(row) for row in random.permutation(self.training_rows)[:_BABBLE_VOICES]]
        return Banks(voices, self.degrader, random)

    @cached_property
    def _cached_on_device(self) -> Callable[[torch.device], BatchDegrader]:
        return cache(partial(BatchDegrader, self._cached_banks))

    def heard(self, row: int, degraded_copies: int, random: Random) -> tuple[Tensor, Tensor]:
        """The clean example and then its copies, end to end on the CPU."""
        copies = [self._copy(row, 0, random if number else None) for number in range(1 + degraded_copies)]
        samples, lengths, _, *mixes = _joined(copies)
        return self._cached_on_device(samples.device)(samples, lengths, mixes), torch.repeat_interleave(lengths)

    def network(self) -> Student:
        student = Student(self.shape, len(self._deviation))
        weights = {name: torch.from_numpy(array) for name, array in self.initial_weights.items()}
        student.network.load_state_dict(weights, strict=False)
        return student

    def batches(self, round_index: int, share: slice) -> list[BatchLoader]:
        self._cached_banks  # noqa: B018  # made here, since several threads load the batches
        seed, size, rows = self.settings.seed, self.settings.batch_size, self.training_rows
        steps = round_index * _STEPS_PER_ROUND + np.arange(self.steps_by_round[round_index])
        epochs, positions = np.divmod(steps[:, None] * size + np.arange(size), len(rows))
        chosen = np.empty_like(positions)
        for epoch in np.unique(epochs):
            chosen[epochs == epoch] = np.random.default_rng([seed, epoch]).permutation(rows)[positions[epochs == epoch]]
        return [partial(self._batch, batch[share], int(step) + 1) for step, batch in zip(steps, chosen, strict=True)]

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        """A sum over frames, divided by a constant, so that the number of processes does not change the gradient."""
        errors, _, activity_loss = self._errors(network, batch)
        return (errors + _ACTIVITY_WEIGHT * activity_loss) * STRIDE / (len(batch[0]) * EXAMPLE_FRAMES)

    def validate(self, network: Student, round_index: int) -> Json | None:
        if not len(self.validation_rows):
            return None
        batch = tuple(part.to(network.head.weight.device) for part in self._batch(self.validation_rows, 0))
        errors, variance, _ = self._errors(network, batch)
        explained, rounds = 1 - float(errors / variance), len(self.steps_by_round)
        log.info("round %d of %d: %.1f%% of the teacher's variance explained", round_index + 1, rounds, 100 * explained)
        return {"round": round_index + 1, "explained": explained}

    def _errors(self, network: nn.Module, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The weighted sums over frames of the squared error and of the squared target, and the loss on activity."""
        _, rows, frames, positions, clean, lengths, is_speech, *mixes = batch
        samples = self._cached_on_device(clean.device)(clean, lengths, mixes)
        predicted, activity = network(samples, torch.repeat_interleave(lengths), rows)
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
            copies.append(copy := self._copy(example, offset, random if random.random() >= _CLEAN_SHARE else None))
            count = len(copy.is_speech)
            rows.append(np.arange(count) + (first_row + copy.before))
            targets.append(self.targets(example)[offset : offset + count * self._ratio])
            positions.append(np.arange(offset, offset + count * self._ratio, self._ratio))
            first_row += copy.before + count + copy.after
            if random.random() < _BACKGROUND_SHARE:
                background = self._cached_banks.mix(Degradation(noise=0), 0.1, random)
                copies.append(_Copy(copy.samples[:0], copy.is_speech[:0], background, _LONGEST_PAUSE_FRAMES))
                first_row += _LONGEST_PAUSE_FRAMES
        parts = (torch.from_numpy(np.concatenate(part)) for part in ([examples], rows, targets, positions))
        return *parts, *_joined(copies)

    def _copy(self, row: int, offset: int, random: Random | None) -> _Copy:
        """Whole frames, from the teacher's frame `offset` on. Without `random`, the copy is clean."""
        source, index = self.examples[row]
        samples = self._cached_sources[source].integers(index)[offset * FRAME_SAMPLES // self._ratio :]
        count = min(len(samples) // FRAME_SAMPLES, (len(self.targets(row)) - offset) // self._ratio)
        steps = self._is_speech[row][offset * STRIDE // self._ratio :][: count * STRIDE]
        samples, is_speech = samples[: count * FRAME_SAMPLES], steps.reshape(count, STRIDE) @ _MEAN_OF_STEPS
        if random is None:
            return _Copy(samples, is_speech, Mix())
        (drawn,) = draw_degradations(1, random)
        pauses = (int(share * _LONGEST_PAUSE_FRAMES) for share in drawn.pauses)
        return _Copy(samples, is_speech, self._cached_banks.mix(drawn, self._levels[row], random), *pauses)

    def _clean(self, row: int) -> Floats:
        source, index = self.examples[row]
        return self._cached_sources[int(source)].waveform(index)

    def targets(self, row: int) -> Any:
        source, index = self.examples[row]
        return self._cached_sources[source].frames(index)

    def _scaling(self) -> tuple[Tensor, Tensor]:
        """The mean target at each position, and the deviation about it.

        Whisper adds a code for the position to each frame. The student cannot know it, and should not learn it.
        """
        rows = self.training_rows
        sums = torch.zeros(2, *self._cached_sources[0].targets.shape[1:])
        counts = torch.zeros(sums.shape[1], 1)
        for row in rows[:: math.ceil(len(rows) / _MAX_SCALING_EXAMPLES)]:
            frames = torch.tensor(self.targets(row)).float().unfold(0, self._ratio, 1).mean(dim=2)
            sums[0, : len(frames)] += frames
            sums[1, : len(frames)] += frames.square()
            counts[: len(frames)] += 1
        means = (sums[0] + _POSITION_PRIOR * sums[0].sum(dim=0) / counts.sum()) / (counts + _POSITION_PRIOR)
        variance = (sums[1] - 2 * means * sums[0] + counts * means.square()).sum(dim=0) / counts.sum()
        return means, variance.clamp(min=1e-6).sqrt()


def student_optimisers(student: nn.Module, settings: TrainSettings) -> Optimisers:
    def takes_muon(name: str, weight: Tensor) -> bool:
        """The rank of a context projection's gradient is at most the batch size, which is too low for Muon."""
        return weight.ndim == 2 and len(weight) > 1 and "context" not in name

    return muon_and_adamw(student, settings, takes_muon, 1, _ADAM_RATE_FACTOR, (0.9, 0.98))


def finish_network(network: Robust, dataset: DistillationDataset, threads: int) -> Weights:
    """The weights to store. Those that int8 multiplies are already its integers, so float32 and int8 agree."""
    weights = weights_of(network)  # they share the network's memory
    for name in filter(RobustNetwork.is_int8, weights):
        levels, steps = RobustNetwork.quantised(weights[name])
        weights[name][:] = levels * steps[:, None]

    @torch.no_grad()
    def of_copies(row: int) -> Floats:
        heard = dataset.heard(row, _COPIES, np.random.default_rng([dataset.settings.seed, 3, row]))
        return statistics_of(take(network(*heard), ["sums"])[0].numpy(), network.shape.width)

    rows = np.random.default_rng(dataset.settings.seed).permutation(dataset.training_rows)[:_EXAMPLES]
    with network_threads(1):
        statistics = np.array(list(tracked_map(of_copies, rows.tolist(), threads, "projection")))
    frames = (np.asarray(dataset.targets(row), np.float32) for row in rows)
    teacher = np.array([np.r_[own.mean(axis=0), own.std(axis=0)] for own in frames])
    return weights | learn_projection(statistics, teacher).weights()


def learn_projection(statistics: Floats, teacher: Floats) -> Projection:
    """`statistics` is examples × copies × columns, the clean example first. `teacher` holds its pooled frames.

    With S the covariance of the standardised copies about their example's mean, and B a ridge regression on the
    teacher, the projection is the square root of (I + S)⁻¹ + cBBᵀ. The factor c gives both terms the same variance.
    It is kept in the directions in which it changes the vectors most.
    """
    mean, factor = statistics[:, 0].mean(axis=0), 1 / statistics.std(axis=(0, 1)).clip(min=1e-6)
    scaled = (statistics - mean) * factor
    contrasts = (scipy.linalg.helmert(scaled.shape[1]).astype(np.float32) @ scaled).reshape(-1, len(mean))
    nuisance = np.eye(len(mean), dtype=np.float32) + contrasts.T @ contrasts / len(contrasts)
    covariance = np.cov(scaled.reshape(-1, len(mean)), rowvar=False, bias=True, dtype=np.float32)
    wanted = (teacher - teacher.mean(axis=0)) / teacher.std(axis=0).clip(min=1e-6)
    regression = scipy.linalg.solve(covariance + _RIDGE * nuisance, scaled.mean(axis=1).T @ wanted, assume_a="pos")
    whitening, emphasis = scipy.linalg.inv(nuisance), regression @ regression.T
    emphasis *= (covariance * whitening).sum() / max((covariance * emphasis).sum(), 1e-6)
    squares, directions = scipy.linalg.eigh(whitening + emphasis, driver="evd")
    gains = np.sqrt(squares.clip(min=1e-12))
    changes = (gains - 1) ** 2 * (directions * (covariance @ directions)).sum(axis=0)
    kept = np.argsort(-changes)[:_DIRECTIONS]
    # Removing 1 + g times a direction multiplies it by -g, which amplifies it as well as g would.
    removed = np.where(gains > 1, 1 + gains, 1 - gains)
    return Projection(mean, factor, np.ascontiguousarray((directions * np.sqrt(removed)).T[kept], np.float32))
