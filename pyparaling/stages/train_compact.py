"""`train compact`: a compact network, trained on distillation data."""

from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from pyparaling.base.arrays import Ints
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
    select_examples,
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
    sources = [open_distillation_data(folder) for folder in folders]
    examples = select_examples(sources, settings.hours)

    def write(output: Output) -> None:
        features = output.scratch / "features.npy"
        if not features.exists():
            _write_features(sources, examples, features, jobs)
        resolved_folders = [folder.resolve() for folder in folders]
        dataset = DistillationDataset(resolved_folders, examples, features, settings.shape, settings.training)
        student, training_record = train(dataset, settings.training, output.scratch, jobs.count, dataset.optimisers)
        training_record |= {
            "hours": len(dataset.training_rows) / EXAMPLES_PER_HOUR,
            "lessons": [source.record for source in sources],
            "synthetic": any(source.record["synthetic"] for source in sources),
            "augmented": any(source.record["varied"] for source in sources),
        }
        record = {"shape": asdict(settings.shape), "training": training_record}
        save_network(output.files, "compact", FINE_FBANK, weights_of(student.network), record)

    with process_group(choose_device(settings.training.device)) as is_main:
        if is_main:
            cached_stage(out, "train", [*folders, settings], write, NETWORK_FILES)


def _write_features(sources: Sequence[DistillationData], examples: Ints, path: Path, jobs: Jobs) -> None:
    def write(row: int) -> None:
        source, index = examples[row]
        stored[row] = voice_frames(sources[source].samples[index].astype(np.float32))

    with replacing(path) as draft:
        stored = np.lib.format.open_memmap(draft, "w+", np.float16, (len(examples), EXAMPLE_FRAMES, VOICE_FEATURES))
        deque(tracked_map(write, range(len(examples)), jobs.count, "features"), maxlen=0)
        stored.flush()
