"""`train` and `pack`: the folders of hybrids, x-vector networks and distilled networks."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pyparaling.audio.loader import read_samples
from pyparaling.augment.xvector import XvectorAugmenter
from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.selection import held_out_speakers, sample_speakers
from pyparaling.data.validation import ValidatedAudio, validate_audio
from pyparaling.features.pitch import FINE_FBANK, VOICE_FEATURES, voice_frames
from pyparaling.features.speaker import FRONT_ENDS, speaker_features
from pyparaling.features.spectra import FBANK, FRAMES_PER_SECOND, FrontEnd, hybrid_features
from pyparaling.hmm.aligner import SHARED_FILES
from pyparaling.hmm.targets import read_targets, source_files
from pyparaling.io.ark import ArkWriter, Entry, read_index
from pyparaling.io.stored import Json
from pyparaling.nnet.devices import choose_device, process_group, torch_threads
from pyparaling.nnet.distillation import DistillationDataset, student_optimisers
from pyparaling.nnet.distillation_data import EXAMPLE_FRAMES, DistillationData, open_distillation_data, select_examples
from pyparaling.nnet.hybrid_training import FrameDataset
from pyparaling.nnet.loop import TrainSettings, train, weights_of
from pyparaling.nnet.robust_distillation import RobustDataset, RobustSettings
from pyparaling.nnet.robust_embedding import finish_network
from pyparaling.nnet.shapes import CompactShape, HybridShape
from pyparaling.nnet.stored import NETWORK_FILES, StoredNetwork, Weights, open_network, save_network, save_weights
from pyparaling.nnet.xvector import KALDI_WIDTH
from pyparaling.nnet.xvector_training import ChunkDataset, subsample, verify_speakers
from pyparaling.runtime.arrays import Ints
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.runtime.files import replacing
from pyparaling.runtime.jobs import Jobs, tracked_map
from pyparaling.runtime.parts import Part, part_entries, run_parts
from pyparaling.stages.features import FEATURE_GROUP_SECONDS, compute_features
from pyparaling.stages.recordings import recordings_in

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HybridSettings:
    training: TrainSettings
    shape: HybridShape = HybridShape()  # noqa: RUF009
    states: int = 911  # the number of tied states to build if the alignments hold only phones
    held_out: tuple[str, ...] = ()
    features: Path | None = None
    start_from: Path | None = None
    perturb: bool = False
    skip_bad: bool = False


def train_hybrid(
    clips: Sequence[Clip], alignments: Path, out: Destination, settings: HybridSettings, jobs: Jobs
) -> None:
    def write(output: Output) -> None:
        targets = read_targets(alignments, clips, settings.states, jobs)
        valid = validate_audio([clip for clip in clips if clip.key in targets.states], settings.skip_bad, jobs.count)
        features = _features(valid, settings.features, output, jobs)
        held_out_by_user = held_out_speakers(valid.clips, settings.held_out)
        speakers = held_out_by_user or targets.held_out or sample_speakers(valid.clips)
        training = [clip for clip in valid.clips if clip.speaker not in speakers]
        if not training:
            raise InputError(f"{alignments}: every clip belongs to a held-out speaker; name others with --held-out")
        dataset = FrameDataset(
            features,
            targets.states,
            training=[clip.key for clip in training],
            held_out=[clip.key for clip in valid.clips if clip.speaker in speakers],
            settings=settings.training,
            shape=settings.shape,
            states=targets.count,
            initial_weights=_initial_weights(settings, targets.count),
            perturb=settings.perturb,
        )
        hours = dataset.frame_count / FRAMES_PER_SECOND / 3600
        log.info("training on %d clips, %.2f h; held out: %s", len(training), hours, some_of(speakers) or "nobody")
        network, training_record = train(dataset, settings.training, output.scratch, jobs.count)
        training_record |= {
            "clips": len(training),
            "hours": hours,
            "speakers": len({clip.speaker for clip in training}),
            "held_out": speakers,
            "augmented": settings.perturb,
            "synthetic": any(clip.synthetic for clip in training),
        }
        record = {"shape": asdict(settings.shape), "states": targets.count, "training": training_record}
        save_network(output.files, "hybrid", FBANK, weights_of(network), record)
        if targets.hmm:
            targets.hmm.save(output.files)
        for name in SHARED_FILES:
            if (alignments / name).is_file():
                shutil.copyfile(alignments / name, output.files / name)

    with process_group(choose_device(settings.training.device)) as is_main:
        if is_main:
            inputs = [audio_fingerprint(clips), *source_files(alignments), settings.features, settings.start_from]
            cached_stage(out, "train", [*inputs, settings], write, NETWORK_FILES)


def _features(valid: ValidatedAudio, folder: Path | None, output: Output, jobs: Jobs) -> dict[str, Entry]:
    """Read the features from `folder`, or compute them if there is none."""
    if folder is None:
        return compute_features(valid, hybrid_features, output, jobs)
    features = read_index(folder / "feats.scp")
    if missing := [clip.key for clip in valid.clips if clip.key not in features]:
        raise InputError(f"{folder}: has no features for {some_of(missing)}; run `features` on this data")
    return features


def _initial_weights(settings: HybridSettings, states: int) -> Weights | None:
    if not settings.start_from:
        return None
    stored = open_network(settings.start_from)
    same_layers = stored.kind == "hybrid" and stored.record["shape"] == asdict(settings.shape)
    if not same_layers or stored.record["states"] != states:
        raise InputError(
            f"--init: {stored.folder} has other layers or tied states; "
            "use the hybrid that made the alignments, with its --layers and --width"
        )
    return stored.weights()


@dataclass(frozen=True)
class XvectorSettings:
    training: TrainSettings
    front_end: str = "mfcc"
    width: int = KALDI_WIDTH
    augment: bool = False
    musan: Path | None = None
    rirs: Path | None = None
    held_out: tuple[str, ...] = ()
    skip_bad: bool = False


def train_xvector(
    clips: Sequence[Clip], out: Destination, settings: XvectorSettings, jobs: Jobs, trials: Sequence[Clip] = ()
) -> None:
    """The equal error rate is measured on `trials`, or else on the held-out speakers."""
    front_end = FRONT_ENDS[settings.front_end]
    held_out = _choose_held_out(clips, trials, settings.held_out)

    def write(output: Output) -> None:
        valid = validate_audio([clip for clip in clips if clip.speaker not in held_out], settings.skip_bad, jobs.count)
        trial_clips = subsample(trials or [clip for clip in clips if clip.speaker in held_out])
        if trial_clips:
            trial_clips = validate_audio(trial_clips, settings.skip_bad, jobs.count).clips
        features = compute_features(valid, partial(speaker_features, front_end), output, jobs)
        entries = [features[clip.key] for clip in valid.clips]
        if settings.augment:
            entries += _augmented_features(valid, front_end, settings, output, jobs)
        copies = len(entries) // len(valid.clips)
        names, speakers = np.unique([str(clip.speaker) for clip in valid.clips] * copies, return_inverse=True)
        dataset = ChunkDataset(entries, speakers, copies, settings.training, settings.width)
        network, training_record = train(dataset, settings.training, output.scratch, jobs.count)
        training_record |= {
            "clips": len(valid.clips),
            "hours": sum(info.seconds for info in valid.infos) / 3600,
            "held_out": held_out,
            "augmented": settings.augment,
            "synthetic": any(clip.synthetic for clip in clips),
        }
        record = {
            "shape": {"width": settings.width},
            "speakers": len(names),
            "training": training_record,
            "verification": verify_speakers(network, front_end, subsample(valid.clips), trial_clips, jobs.count),
        }
        save_network(output.files, "xvector", front_end, weights_of(network), record)

    with process_group(choose_device(settings.training.device)) as is_main:
        if is_main:
            inputs = [audio_fingerprint(clips), audio_fingerprint(trials), settings]
            cached_stage(out, "train", inputs, write, NETWORK_FILES)


def _choose_held_out(clips: Sequence[Clip], trials: Sequence[Clip], requested: Sequence[str]) -> tuple[str, ...]:
    """Choose the held-out speakers, and check that the others can be trained on."""
    if unnamed := [clip.key for clip in (*clips, *trials) if clip.speaker is None]:
        raise InputError(f"x-vectors learn from speakers, and {some_of(unnamed)} have none; add a speaker column")
    held_out = held_out_speakers(clips, requested)
    if not held_out and not trials:
        held_out = sample_speakers(clips, at_least=2)
    training_speakers = {clip.speaker for clip in clips} - set(held_out)
    if len(training_speakers) < 2:
        raise InputError("x-vectors need at least two speakers to train on")
    if shared := training_speakers & {clip.speaker for clip in trials}:
        names = some_of(sorted(map(str, shared)))
        raise InputError(f"--trials: the speaker {names} is also in the training data; name them in --held-out")
    return held_out


def _augmented_features(
    valid: ValidatedAudio, front_end: FrontEnd, settings: XvectorSettings, output: Output, jobs: Jobs
) -> list[Entry]:
    augmenter = XvectorAugmenter.from_sources(valid.clips, settings.musan, settings.rirs)
    task = partial(_write_augmented_part, augmenter, front_end)
    with torch_threads(1):
        parts = run_parts(task, valid.groups(FEATURE_GROUP_SECONDS), output, jobs, "augmenting")
    return list(part_entries(parts, "scp"))


def _write_augmented_part(augmenter: XvectorAugmenter, front_end: FrontEnd, part: Part[Clip]) -> Json:
    with ArkWriter(part.file("ark")) as ark:
        for clip in part.items:
            for rows in speaker_features(front_end, [augmenter(read_samples(clip.audio), clip.key)]):
                ark.append_rows(clip.key, rows)
    return {}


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


def pack_network(model: Path, out: Destination) -> None:
    stored = open_network(model)

    def write(output: Output) -> None:
        for path in stored.folder.glob("[!.]*"):
            if path.is_file():
                shutil.copyfile(path, output.files / path.name)
        weights = {
            name: array.astype(np.float16) if array.ndim > 1 else array for name, array in stored.weights().items()
        }
        save_weights(output.files, weights)

    cached_stage(out, "pack", [stored.folder], write, NETWORK_FILES)
