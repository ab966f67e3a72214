"""The stage that trains a compact network on lessons."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from pyparaling.base.arrays import Ints
from pyparaling.base.errors import InputError
from pyparaling.base.files import replacing
from pyparaling.base.jobs import Jobs, tracked_map
from pyparaling.features.voice_frames import FINE_FBANK, VOICE_FEATURES, voice_frames
from pyparaling.nnet.compact import CompactShape
from pyparaling.nnet.devices import choose_device
from pyparaling.nnet.distillation import DistillationDataset
from pyparaling.nnet.distillation_data import (
    EXAMPLE_FRAMES,
    EXAMPLES_PER_HOUR,
    DistillationData,
    open_distillation_data,
)
from pyparaling.nnet.folder import NETWORK_FILES, save_network
from pyparaling.nnet.loop import TrainSettings, train, weights_of
from pyparaling.nnet.process_group import process_group
from pyparaling.stages.cache import Destination, Output, cached_stage


@dataclass(frozen=True)
class CompactSettings:
    training: TrainSettings
    shape: CompactShape
    hours: float | None = None


def train_compact(folders: Sequence[Path], out: Destination, settings: CompactSettings, jobs: Jobs) -> None:
    def write(output: Output) -> None:
        features = output.scratch / "features.npy"
        if not features.exists():
            _write_features(sets, places, features, jobs)
        dataset = DistillationDataset(
            [folder.resolve() for folder in folders], places, features, settings.shape, settings.training
        )
        student, facts = train(dataset, settings.training, output.scratch, jobs.count, dataset.optimisers)
        facts |= {"hours": len(dataset.learned) / EXAMPLES_PER_HOUR, "lessons": [own.record for own in sets]}
        facts |= {"synthetic": any(own.record["synthetic"] for own in sets)}
        facts |= {"augmented": any(own.record["varied"] for own in sets)}
        record = {"shape": asdict(settings.shape), "training": facts}
        save_network(output.files, "compact", FINE_FBANK, weights_of(student.network), record)

    sets = [open_distillation_data(folder) for folder in folders]
    if len({(own.record["teacher"]["fingerprint"], own.record["layer"]) for own in sets}) > 1:
        raise InputError("these LESSONS come from different teachers or layers; give those of one")
    places = _places([len(own.samples) for own in sets], settings.hours)
    with process_group(choose_device(settings.training.device)) as leads:
        if leads:
            cached_stage(out, "train", [*folders, settings], write, NETWORK_FILES)


def _places(counts: Sequence[int], hours: float | None) -> Ints:
    """Rows of a folder's number and a lesson's. The folders are interleaved, so fewer hours keep their shares."""
    places = np.array([(folder, lesson) for folder, count in enumerate(counts) for lesson in range(count)])
    places = places[np.argsort(places[:, 1] / np.array(counts)[places[:, 0]], kind="stable")]
    if hours and hours > (held := len(places) / EXAMPLES_PER_HOUR):
        raise InputError(f"--hours {hours:g}: the lessons hold only {held:.3g} h; `teach` more")
    return places[: math.ceil(hours * EXAMPLES_PER_HOUR)] if hours else places


def _write_features(sets: Sequence[DistillationData], places: Ints, path: Path, jobs: Jobs) -> None:
    def write(row: int) -> None:
        folder, lesson = places[row]
        stored[row] = voice_frames(sets[folder].samples[lesson].astype(np.float32))

    with replacing(path) as draft:
        stored = np.lib.format.open_memmap(draft, "w+", np.float16, (len(places), EXAMPLE_FRAMES, VOICE_FEATURES))
        deque(tracked_map(write, range(len(places)), jobs.count, "features"), maxlen=0)
        stored.flush()
