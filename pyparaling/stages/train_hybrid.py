"""`train hybrid`: the DNN of a hybrid model, trained on frame alignments."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pyparaling.base.ark import Entry, read_index
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.jobs import Jobs
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.corpora.held_out import held_out_speakers, sample_speakers
from pyparaling.corpora.validation import ValidatedAudio, validate_audio
from pyparaling.features.context import hybrid_features
from pyparaling.features.spectra import FBANK, FRAMES_PER_SECOND
from pyparaling.hmm.aligner import SHARED_FILES
from pyparaling.hmm.targets import read_targets, source_files
from pyparaling.nnet.devices import choose_device
from pyparaling.nnet.folder import NETWORK_FILES, Weights, open_network, save_network
from pyparaling.nnet.frames import FrameDataset
from pyparaling.nnet.hybrid_shape import HybridShape
from pyparaling.nnet.loop import TrainSettings, train, weights_of
from pyparaling.nnet.process_group import process_group
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.features import compute_features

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
