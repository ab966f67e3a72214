"""The stage that trains the hybrid."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pyparaling.base.ark import read_index
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.jobs import Jobs
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.corpora.held_out import held_out_speakers, some_speakers
from pyparaling.corpora.validation import validate_audio
from pyparaling.features.context import hybrid_features
from pyparaling.features.spectra import FBANK, FRAMES_PER_SECOND
from pyparaling.hmm.aligner import SHARED_FILES
from pyparaling.hmm.targets import read_targets, source_files
from pyparaling.nnet.devices import choose_device
from pyparaling.nnet.folder import NETWORK_FILES, Weights, open_network, save_network
from pyparaling.nnet.frames import FrameDataset
from pyparaling.nnet.hybrid import HybridShape
from pyparaling.nnet.loop import TrainSettings, train, weights_of
from pyparaling.nnet.process_group import process_group
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.features import stored_features

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HybridSettings:
    training: TrainSettings
    shape: HybridShape = HybridShape()  # noqa: RUF009
    states: int = 911  # for alignments that name only phones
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
        found = validate_audio([clip for clip in clips if clip.key in targets.states], settings.skip_bad, jobs.count)
        if settings.features:
            features = read_index(settings.features / "feats.scp")
            if lacking := [clip.key for clip in found.clips if clip.key not in features]:
                raise InputError(f"{settings.features}: has no features of {some_of(lacking)}; compute them")
        else:
            features = stored_features(found, hybrid_features, output, jobs)
        speakers = held_out_speakers(found.clips, settings.held_out) or targets.held_out or some_speakers(found.clips)
        training = [clip for clip in found.clips if clip.speaker not in speakers]
        held_out = [clip.key for clip in found.clips if clip.speaker in speakers]
        if not training:
            raise InputError(f"{alignments}: every clip is of a held-out speaker; name others with --held-out")
        start = _start(settings, targets.count)
        keys = [clip.key for clip in training]
        dataset = FrameDataset(
            features,
            targets.states,
            keys,
            held_out,
            settings.training,
            settings.shape,
            targets.count,
            start,
            settings.perturb,
        )
        hours = float(dataset.counts.sum()) / FRAMES_PER_SECOND / 3600
        log.info("training on %d clips, %.2f h; held out: %s", len(keys), hours, some_of(speakers) or "nobody")
        network, facts = train(dataset, settings.training, output.scratch, jobs.count)
        facts |= {"clips": len(keys), "hours": hours, "speakers": len({clip.speaker for clip in training})}
        facts |= {
            "held_out": speakers,
            "augmented": settings.perturb,
            "synthetic": any(clip.synthetic for clip in training),
        }
        record = {"shape": asdict(settings.shape), "states": targets.count, "training": facts}
        save_network(output.files, "hybrid", FBANK, weights_of(network), record)
        if targets.hmm:
            targets.hmm.save(output.files)
        for name in SHARED_FILES:
            if (alignments / name).is_file():
                shutil.copyfile(alignments / name, output.files / name)

    with process_group(choose_device(settings.training.device)) as leads:
        if leads:
            inputs = [audio_fingerprint(clips), *source_files(alignments), settings.features, settings.start_from]
            cached_stage(out, "train", [*inputs, settings], write, NETWORK_FILES)


def _start(settings: HybridSettings, states: int) -> Weights | None:
    if not settings.start_from:
        return None
    stored = open_network(settings.start_from)
    if (stored.kind, stored.record["shape"], stored.record.get("states")) != (
        "hybrid",
        asdict(settings.shape),
        states,
    ):
        raise InputError(f"--init: {stored.folder} has other layers or tied states; use the model that aligned")
    return stored.weights()
