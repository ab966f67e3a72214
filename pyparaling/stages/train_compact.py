"""`train compact`: a compact network, trained on distillation data."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from pyparaling.base.arrays import Ints
from pyparaling.base.errors import InputError
from pyparaling.base.files import replacing
from pyparaling.base.jobs import Jobs, tracked_map
from pyparaling.features.voice_frames import FINE_FBANK, VOICE_FEATURES, voice_frames
from pyparaling.nnet.compact_shape import CompactShape
from pyparaling.nnet.devices import choose_device
from pyparaling.nnet.distillation import DistillationDataset, student_optimisers
from pyparaling.nnet.distillation_data import (
    EXAMPLE_FRAMES,
    DistillationData,
    open_distillation_data,
    select_examples,
)
from pyparaling.nnet.folder import NETWORK_FILES, StoredNetwork, open_network, save_network
from pyparaling.nnet.loop import TrainSettings, train, weights_of
from pyparaling.nnet.process_group import process_group
from pyparaling.nnet.robust_distillation import RobustDataset, RobustSettings
from pyparaling.nnet.robust_embedding import finish_network
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.recordings import recordings_in


@dataclass(frozen=True)
class CompactSettings:
    training: TrainSettings
    shape: CompactShape
    hours: float | None = None
    start_from: str | None = None
    noise: Path | None = None
    rirs: Path | None = None


def train_compact(folders: Sequence[Path], out: Destination, settings: CompactSettings, jobs: Jobs) -> None:
    """Clean distillation data gives a robust network, and any other a compact one."""
    sources = [open_distillation_data(folder) for folder in folders]
    examples, is_clean = select_examples(sources, settings.hours), sources[0].lengths is not None
    if not is_clean and (settings.start_from or settings.noise or settings.rirs):
        raise InputError("--init, --noise and --rirs need distillation data from `teach --clean`")
    initial = _initial_network(settings)
    noises, rooms = recordings_in(settings.noise, "--noise"), recordings_in(settings.rirs, "--rirs")
    resolved, shape, training = [folder.resolve() for folder in folders], settings.shape, settings.training

    def write(output: Output) -> None:
        dataset: RobustDataset | DistillationDataset
        if is_clean:
            robust = RobustSettings(initial.weights() if initial else None, noises, rooms)
            dataset = RobustDataset(resolved, examples, shape, training, robust)
        else:
            if not (features := output.scratch / "features.npy").exists():
                _write_features(sources, examples, features, jobs)
            dataset = DistillationDataset(resolved, examples, features, shape, training)
        student, record = train(dataset, training, output.scratch, jobs.count, student_optimisers)
        weights = weights_of(student.network)
        record |= {
            "hours": sum(sources[source].seconds(index) for source, index in examples[dataset.order.training_rows])
            / 3600,
            "lessons": [source.record for source in sources],
            "synthetic": any(source.record["synthetic"] for source in sources),
            "augmented": is_clean or any(source.record["varied"] for source in sources),
        }
        if isinstance(dataset, RobustDataset):
            weights = finish_network(student.network, dataset, jobs.count)
            record |= {"init": initial and initial.fingerprint(), "noises": len(noises), "rooms": len(rooms)}
        facts = {"shape": asdict(shape), "training": record}
        save_network(output.files, "robust" if is_clean else "compact", FINE_FBANK, weights, facts)

    inputs = [*folders, settings, initial and initial.fingerprint(), settings.noise, settings.rirs]
    with process_group(choose_device(training.device)) as is_main:
        if is_main:
            cached_stage(out, "train", inputs, write, NETWORK_FILES)


def _initial_network(settings: CompactSettings) -> StoredNetwork | None:
    if settings.start_from is None:
        return None
    stored, shape = open_network(settings.start_from), settings.shape
    if stored.kind not in ("compact", "robust") or stored.record["shape"] != asdict(shape):
        raise InputError(
            f"--init: {settings.start_from} is not a compact network of {shape.layers} layers of {shape.width} units; "
            "name one, or change --layers and --width"
        )
    return stored


def _write_features(sources: Sequence[DistillationData], examples: Ints, path: Path, jobs: Jobs) -> None:
    def features(row: int) -> bytes:
        source, index = examples[row]
        return voice_frames(sources[source].samples[index].astype(np.float32)).astype("<f2").tobytes()

    header = {"descr": "<f2", "fortran_order": False, "shape": (len(examples), EXAMPLE_FRAMES, VOICE_FEATURES)}
    with replacing(path) as draft, draft.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(tracked_map(features, range(len(examples)), jobs.count, "features"))
