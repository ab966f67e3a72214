"""`train` and `pack`: the folders of hybrids, x-vector networks and distilled networks."""

import shutil
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pyparaling.augment.degradations import Degrader, change_speed, recordings_in, recordings_of
from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.selection import held_out_speakers, sample_speakers
from pyparaling.data.validation import ValidatedAudio, validate_audio
from pyparaling.data.walk import audio_files
from pyparaling.embed.sources import require_same_audio
from pyparaling.features.pitch import FINE_FBANK
from pyparaling.features.spectra import FBANK, FRAMES_PER_SECOND, FRONT_ENDS, speaker_features
from pyparaling.hmm.aligner import SHARED_FILES
from pyparaling.hmm.targets import read_targets, source_files
from pyparaling.io.ark import Entry, read_index
from pyparaling.nnet.devices import choose_device, process_group
from pyparaling.nnet.distillation import DistillationDataset, finish_network, student_optimisers
from pyparaling.nnet.distillation_data import open_distillation_data, select_examples
from pyparaling.nnet.export import save_graphs
from pyparaling.nnet.hybrid import FrameDataset
from pyparaling.nnet.kinds import CompactNetwork, HybridNetwork, RobustNetwork, Weights, XvectorNetwork
from pyparaling.nnet.loop import TrainSettings, train, weights_of
from pyparaling.nnet.shapes import CompactShape, HybridShape
from pyparaling.nnet.stored import NETWORK_FILES, StoredNetwork, open_network, save_network, save_weights
from pyparaling.nnet.xvector import (
    KALDI_CHUNK_FRAMES,
    KALDI_WIDTH,
    ChunkDataset,
    subsample,
    verify_speakers,
    xvector_optimisers,
)
from pyparaling.runtime.arrays import Floats
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.jobs import Jobs
from pyparaling.stages.embed import FeatureFunction, compute_features, hybrid_input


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
            dict(targets.states),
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
        save_network(output.files, HybridNetwork, FBANK, weights_of(network), record)
        if targets.hmm:
            targets.hmm.save(output.files)
        for name in SHARED_FILES:
            if (alignments / name).is_file():
                shutil.copyfile(alignments / name, output.files / name)

    inputs = [audio_fingerprint(clips), *source_files(alignments), settings.features, settings.start_from, settings]
    _training_stage(out, settings.training, inputs, write)


def _features(valid: ValidatedAudio, folder: Path | None, output: Output, jobs: Jobs) -> dict[str, Entry]:
    """Read the features from `folder`, or compute them if there is none."""
    if folder is None:
        return compute_features(valid, [hybrid_input], output, jobs)[0]
    features = read_index(folder / "feats.scp")
    if missing := [clip.key for clip in valid.clips if clip.key not in features]:
        raise InputError(f"{folder}: has no features for {some_of(missing)}; run `features` on this data")
    require_same_audio(valid.clips, features, folder, "run `features` on this data")
    return features


def _initial_weights(settings: HybridSettings, states: int) -> Weights | None:
    if not settings.start_from:
        return None
    stored = open_network(settings.start_from)
    if not stored.is_a(HybridNetwork, settings.shape) or stored.record["states"] != states:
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
    chunk_frames: int = KALDI_CHUNK_FRAMES
    margin: float = 0
    speed_perturb: bool = False
    augment: bool = False
    musan: Path | None = None
    noise: Path | None = None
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
        speeds, functions = zip(*_versions(valid, settings), strict=True)
        versions = compute_features(valid, functions, output, jobs)
        entries = [version[clip.key] for version in versions for clip in valid.clips]
        voices = [f"{speed} {clip.speaker}" for speed in speeds for clip in valid.clips]
        speakers = np.unique(voices, return_inverse=True)[1]
        dataset = ChunkDataset(
            entries, speakers, len(versions), settings.training, settings.width, settings.chunk_frames, settings.margin
        )
        network, training_record = train(dataset, settings.training, output.scratch, jobs.count, xvector_optimisers)
        network.drop_head()
        for_lda = () if settings.margin else subsample(valid.clips)  # a margin trains the cosine itself
        training_record |= {
            "clips": len(valid.clips),
            "hours": valid.seconds / 3600,
            "held_out": held_out,
            "augmented": settings.augment,
            **{name: getattr(settings, name) for name in ("chunk_frames", "margin", "speed_perturb")},
            "synthetic": any(clip.synthetic for clip in clips),
        }
        record = {
            "shape": {"width": settings.width},
            "speakers": len({clip.speaker for clip in valid.clips}),
            "training": training_record,
            "verification": verify_speakers(network, front_end, for_lda, trial_clips, jobs.count),
        }
        save_network(output.files, XvectorNetwork, front_end, weights_of(network), record)

    folders = filter(None, (settings.musan, settings.noise, settings.rirs))
    sounds = [file for folder in folders for file in audio_files(folder)]
    inputs = [audio_fingerprint(clips), audio_fingerprint(trials), settings, *sounds]
    _training_stage(out, settings.training, inputs, write)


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


def _versions(valid: ValidatedAudio, settings: XvectorSettings) -> list[tuple[float, FeatureFunction]]:
    """The speed of each version of a clip, and what computes its features."""
    front_end, degrader = FRONT_ENDS[settings.front_end], Degrader(rooms=recordings_in(settings.rirs, "--rirs"))
    sounds = {"speech": [*recordings_of(valid).values()]}
    if settings.musan:
        sounds = {kind: recordings_in(settings.musan / kind, "--musan") for kind in ("noise", "music", "speech")}
    if settings.noise:
        sounds["noise"] = recordings_in(settings.noise, "--noise")

    def at_speed(speed: float, _: Clip, signal: Iterable[Floats]) -> Iterable[Floats]:
        return speaker_features(front_end, signal if speed == 1 else (change_speed(block, speed) for block in signal))

    def degraded(clip: Clip, signal: Iterable[Floats]) -> Iterable[Floats]:
        random = np.random.default_rng(zlib.crc32(clip.key.encode()))
        return speaker_features(front_end, [degrader.as_kaldi(np.concatenate(list(signal)), sounds, random)])

    speeds = (1, 0.9, 1.1) if settings.speed_perturb else (1,)
    return [*((speed, partial(at_speed, speed)) for speed in speeds), *[(1, degraded)] * settings.augment]


@dataclass(frozen=True)
class CompactSettings:
    training: TrainSettings
    shape: CompactShape
    hours: float | None = None
    start_from: str | None = None
    noise: Path | None = None
    rirs: Path | None = None


def train_compact(folders: Sequence[Path], out: Destination, settings: CompactSettings, jobs: Jobs) -> None:
    sources = [open_distillation_data(folder) for folder in folders]
    examples, initial = select_examples(sources, settings.hours), _initial_network(settings)
    degrader = Degrader(recordings_in(settings.noise, "--noise"), recordings_in(settings.rirs, "--rirs"))
    resolved, shape, training = [folder.resolve() for folder in folders], settings.shape, settings.training

    def write(output: Output) -> None:
        start = initial.weights() if initial else {}
        dataset = DistillationDataset(resolved, examples, shape, training, degrader, start)
        student, record = train(dataset, training, output.scratch, jobs.count, student_optimisers)
        seconds = sum(sources[source].seconds(index) for source, index in examples[dataset.training_rows])
        record |= {
            "hours": seconds / 3600,
            "lessons": [source.record for source in sources],
            "synthetic": any(source.record["synthetic"] for source in sources),
            "augmented": True,
            "init": initial and initial.fingerprint(),
            "noises": len(degrader.noises),
            "rooms": len(degrader.rooms),
        }
        weights = finish_network(student.network, dataset, jobs.count)
        save_network(output.files, RobustNetwork, FINE_FBANK, weights, {"shape": asdict(shape), "training": record})

    inputs = [*folders, settings, initial and initial.fingerprint(), settings.noise, settings.rirs, *degrader.files]
    _training_stage(out, training, inputs, write)


def _initial_network(settings: CompactSettings) -> StoredNetwork | None:
    if settings.start_from is None:
        return None
    stored, shape = open_network(settings.start_from), settings.shape
    if not stored.is_a(CompactNetwork, shape):
        raise InputError(
            f"--init: {settings.start_from} is not a compact network of {shape.layers} layers of {shape.width} units; "
            "name one, or change --layers and --width"
        )
    return stored


def _training_stage(
    out: Destination, training: TrainSettings, inputs: Iterable[object], write: Callable[[Output], None]
) -> None:
    def write_with_graphs(output: Output) -> None:
        write(output)
        save_graphs(open_network(output.files).network(), output.files)

    with process_group(choose_device(training.device)) as is_main:
        if is_main:
            cached_stage(out, "train", inputs, write_with_graphs, NETWORK_FILES)


def pack_network(model: Path, out: Destination) -> None:
    stored = open_network(model)

    def write(output: Output) -> None:
        for path in stored.folder.glob("[!.]*"):
            if path.is_file():
                shutil.copyfile(path, output.files / path.name)
        network = stored.network()
        matrices = {name: array.astype(np.float16) for name, array in network.weights.items() if array.ndim > 1}
        save_weights(output.files, network.weights | matrices)
        save_graphs(network, output.files)

    cached_stage(out, "pack", [stored.folder], write, NETWORK_FILES)
