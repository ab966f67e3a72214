"""The stage that trains a compact network to foretell a teacher's frames."""

import logging
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyparaling.base.arrays import Ints
from pyparaling.base.errors import InputError
from pyparaling.base.jobs import Jobs, tracked_map
from pyparaling.base.outputs import Output, produce, replacing
from pyparaling.base.stored import Json
from pyparaling.features.voice_frames import FINE_FBANK, VOICE_FEATURES, voice_frames
from pyparaling.nnet.compact import STRIDE, Compact, CompactShape, stacked
from pyparaling.nnet.devices import choose_device, choose_dtype
from pyparaling.nnet.folder import save_network
from pyparaling.nnet.lessons import LESSON_FRAMES, LESSONS_AN_HOUR, Lessons, open_lessons
from pyparaling.nnet.loop import Batch, TrainSettings, train, weights_of
from pyparaling.nnet.muon import Muon
from pyparaling.nnet.team import team

log = logging.getLogger(__name__)

_ROWS = LESSON_FRAMES // STRIDE - 1  # one is spare, so that a lesson can start at any of the teacher's frames
_STEPS_A_ROUND = 100
_MOST_EXAMINED, _MOST_FOR_SCALING = 128, 256  # lessons
_ADAM_SHARE = 0.075  # of Muon's learning rate


@dataclass(frozen=True)
class CompactSettings:
    training: TrainSettings
    shape: CompactShape
    hours: float | None = None


def train_compact(folders: Sequence[Path], out: Path, settings: CompactSettings, jobs: Jobs) -> None:
    def write(output: Output) -> None:
        features = output.scratch / "features.npy"
        if not features.exists():
            _write_features(sets, places, features, jobs)
        course = LessonCourse([folder.resolve() for folder in folders], places, features, settings)
        student, facts = train(course, settings.training, output.scratch, jobs.count, course.optimisers)
        facts |= {"hours": len(course.learned) / LESSONS_AN_HOUR, "lessons": [own.record for own in sets]}
        facts |= {"synthetic": any(own.record["synthetic"] for own in sets)}
        facts |= {"augmented": any(own.record["varied"] for own in sets)}
        record = {"shape": asdict(settings.shape), "training": facts}
        save_network(output.files, "compact", FINE_FBANK, weights_of(student.network), record)

    sets = [open_lessons(folder) for folder in folders]
    if len({(own.record["teacher"]["fingerprint"], own.record["layer"]) for own in sets}) > 1:
        raise InputError("these LESSONS come from different teachers or layers; give those of one")
    places = _places([len(own.samples) for own in sets], settings.hours)
    with team(choose_device(settings.training.device)) as leads:
        if leads:
            produce(out, "train", [*folders, settings], write)


def _places(counts: Sequence[int], hours: float | None) -> Ints:
    """Rows of a folder's number and a lesson's. The folders are interleaved, so fewer hours keep their shares."""
    places = np.array([(folder, lesson) for folder, count in enumerate(counts) for lesson in range(count)])
    places = places[np.argsort(places[:, 1] / np.array(counts)[places[:, 0]], kind="stable")]
    if hours and hours > (held := len(places) / LESSONS_AN_HOUR):
        raise InputError(f"--hours {hours:g}: the lessons hold only {held:.3g} h; `teach` more")
    return places[: math.ceil(hours * LESSONS_AN_HOUR)] if hours else places


def _write_features(sets: Sequence[Lessons], places: Ints, path: Path, jobs: Jobs) -> None:
    def write(row: int) -> None:
        folder, lesson = places[row]
        stored[row] = voice_frames(sets[folder].samples[lesson].astype(np.float32))

    with replacing(path) as draft:
        stored = np.lib.format.open_memmap(draft, "w+", np.float16, (len(places), LESSON_FRAMES, VOICE_FEATURES))
        deque(tracked_map(write, range(len(places)), jobs.count, "features"), maxlen=0)
        stored.flush()


class Student(nn.Module):
    """The network, and a head that only training needs."""

    def __init__(self, shape: CompactShape, outputs: int) -> None:
        super().__init__()
        self.network, self.norm, self.head = Compact(shape), nn.LayerNorm(shape.stream), nn.Linear(shape.stream, outputs)
        self.head.weight.data *= 0.2

    def forward(self, features: Tensor) -> Tensor:
        rows = stacked(features)
        *_, (_, stream) = self.network(rows.flatten(0, 1), [rows.shape[1]] * len(rows))
        return torch.unflatten(self.head(self.norm(stream)), 0, rows.shape[:2])


class LessonCourse:
    def __init__(self, folders: Sequence[Path], places: Ints, features: Path, settings: CompactSettings) -> None:
        self.folders, self.places, self.features, self.settings = folders, places, features, settings
        self.examined, self.learned = np.split(np.arange(len(places)), [min(_MOST_EXAMINED, len(places) // 50)])
        steps = math.ceil(settings.training.epochs * len(self.learned) / settings.training.batch_size)
        self.steps_by_round = [min(_STEPS_A_ROUND, steps - first) for first in range(0, steps, _STEPS_A_ROUND)]
        some = self._targets(self.learned[:_MOST_FOR_SCALING]).float()
        self.mean, self.deviation = some.mean(dim=(0, 1)), some.std(dim=(0, 1)).clamp(min=1e-3)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_arrays"}  # each process maps its own

    @cached_property
    def _arrays(self) -> tuple[Any, list[Any]]:
        return np.load(self.features, mmap_mode="r"), [open_lessons(folder).targets for folder in self.folders]

    def network(self) -> Student:
        return Student(self.settings.shape, len(self.mean))

    def optimisers(self, student: nn.Module, settings: TrainSettings) -> list[torch.optim.Optimizer]:
        """A context's gradient has only a batch's rank, too low for Muon."""
        matrices, others = list[Tensor](), list[Tensor]()
        for name, weight in student.named_parameters():
            (matrices if weight.ndim == 2 and "context" not in name else others).append(weight)
        rate, decay, dtype = settings.learning_rate, settings.weight_decay, self._dtype
        adam = torch.optim.AdamW(others, _ADAM_SHARE * rate, (0.9, 0.98), weight_decay=decay, fused=True)
        return [Muon(matrices, rate, decay, dtype), adam]

    def batches(self, number: int) -> Iterator[Batch]:
        seed, size = self.settings.training.seed, self.settings.training.batch_size
        for step in range(number * _STEPS_A_ROUND, number * _STEPS_A_ROUND + self.steps_by_round[number]):
            epochs, turns = np.divmod(step * size + np.arange(size), len(self.learned))
            orders = {epoch: np.random.default_rng([seed, epoch]).permutation(self.learned) for epoch in set(epochs)}
            yield self._batch(np.array([orders[epoch][turn] for epoch, turn in zip(epochs, turns, strict=True)]), step)

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        return nn.functional.mse_loss(network(batch[0]).float(), batch[1])

    def examine(self, network: Student, number: int) -> Json | None:
        if not len(self.examined):
            return None
        batch = tuple(part.to(network.head.weight.device) for part in self._batch(self.examined, 0))
        explained = 1 - float(self.loss(network, batch) / batch[1].square().mean())
        rounds = len(self.steps_by_round)
        log.info("round %d of %d: %.1f%% of the teacher's variance explained", number + 1, rounds, 100 * explained)
        return {"round": number + 1, "explained": explained}

    @property
    def _dtype(self) -> torch.dtype:
        return choose_dtype(self.settings.training.precision, choose_device(self.settings.training.device))

    def _targets(self, rows: Ints) -> Tensor:
        return torch.from_numpy(np.stack([self._arrays[1][folder][lesson] for folder, lesson in self.places[rows]]))

    def _batch(self, rows: Ints, step: int) -> Batch:
        """A row's target is the mean of the teacher's frames within it."""
        targets = self._targets(rows)
        within = round(targets.shape[1] * STRIDE / LESSON_FRAMES)
        first = step % within
        targets = targets[:, first : first + _ROWS * within].float().unflatten(1, (_ROWS, within)).mean(dim=2)
        features = torch.from_numpy(self._arrays[0][rows])[:, first * STRIDE // within :][:, : _ROWS * STRIDE]
        return features.to(self._dtype), targets.sub_(self.mean).div_(self.deviation)
