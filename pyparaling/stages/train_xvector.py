"""The stage that trains an x-vector network."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pyparaling.augment.xvector import XvectorAugmenter
from pyparaling.base.ark import ArkWriter, Entry
from pyparaling.base.arrays import Floats
from pyparaling.base.audio import read_blocks, read_samples
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.jobs import Jobs, tracked_map
from pyparaling.base.stored import Json
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.corpora.held_out import held_out_speakers, some_speakers
from pyparaling.corpora.validation import ValidatedAudio, validate_audio
from pyparaling.features.speaker import FRONT_ENDS, speaker_features
from pyparaling.features.spectra import FrontEnd
from pyparaling.nnet.chunks import ChunkDataset
from pyparaling.nnet.devices import choose_device, choose_dtype, mixed_precision, torch_threads
from pyparaling.nnet.folder import NETWORK_FILES, save_network
from pyparaling.nnet.loop import TrainSettings, train, weights_of
from pyparaling.nnet.process_group import process_group
from pyparaling.nnet.verification import verify
from pyparaling.nnet.xvector import KALDI_WIDTH, Xvector
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.features import stored_features
from pyparaling.stages.parts import Part, part_entries, run_parts

log = logging.getLogger(__name__)

_VERIFIED_CLIPS = 1000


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

    def write(output: Output) -> None:
        found = validate_audio([clip for clip in clips if clip.speaker not in held_out], settings.skip_bad, jobs.count)
        tried = _spread(trials or [clip for clip in clips if clip.speaker in held_out])
        tried = tried and validate_audio(tried, settings.skip_bad, jobs.count).clips
        features = stored_features(found, partial(speaker_features, front_end), output, jobs)
        entries = [features[clip.key] for clip in found.clips]
        if settings.augment:
            entries += _corrupted(found, front_end, settings, output, jobs)
        copies = len(entries) // len(found.clips)
        names, speakers = np.unique([str(clip.speaker) for clip in found.clips] * copies, return_inverse=True)
        dataset = ChunkDataset(entries, speakers, copies, settings.training, settings.width)
        network, facts = train(dataset, settings.training, output.scratch, jobs.count)
        facts |= {"clips": len(found.clips), "hours": sum(info.seconds for info in found.infos) / 3600}
        facts |= {
            "held_out": held_out,
            "augmented": settings.augment,
            "synthetic": any(c.synthetic for c in clips),
        }
        record: Json = {"shape": {"width": settings.width}, "speakers": len(names), "training": facts}
        record["verification"] = _verification(network, front_end, _spread(found.clips), tried, jobs)
        save_network(output.files, "xvector", front_end, weights_of(network), record)

    if nameless := [clip.key for clip in (*clips, *trials) if clip.speaker is None]:
        raise InputError(f"x-vectors learn from speakers, and {some_of(nameless)} have none; add a speaker column")
    held_out = held_out_speakers(clips, settings.held_out) or (() if trials else some_speakers(clips, fewest=2))
    trained = {clip.speaker for clip in clips} - set(held_out)
    if len(trained) < 2:
        raise InputError("x-vectors need at least two speakers to train on")
    if shared := trained & {clip.speaker for clip in trials}:
        raise InputError(f"--trials: the speaker {some_of(sorted(map(str, shared)))} is trained on; hold them out")
    with process_group(choose_device(settings.training.device)) as leads:
        if leads:
            cached_stage(
                out, "train", [audio_fingerprint(clips), audio_fingerprint(trials), settings], write, NETWORK_FILES
            )


def _corrupted(
    found: ValidatedAudio, front_end: FrontEnd, settings: XvectorSettings, output: Output, jobs: Jobs
) -> list[Entry]:
    task = partial(_write_corrupted, XvectorAugmenter.of(found.clips, settings.musan, settings.rirs), front_end)
    with torch_threads(1):
        return list(part_entries(run_parts(task, found.groups(300), output, jobs, "augmenting"), "scp"))


def _write_corrupted(augmenter: XvectorAugmenter, front_end: FrontEnd, part: Part[Clip]) -> Json:
    with ArkWriter(part.file("ark")) as ark:
        for clip in part.items:
            for rows in speaker_features(front_end, [augmenter(read_samples(clip.audio), clip.key)]):
                ark.append_rows(clip.key, rows)
    return {}


def _spread(clips: Sequence[Clip]) -> Sequence[Clip]:
    return clips[:: 1 + len(clips) // _VERIFIED_CLIPS]


def _verification(
    network: Xvector, front_end: FrontEnd, known: Sequence[Clip], trials: Sequence[Clip], jobs: Jobs
) -> Json | None:
    def vector(clip: Clip) -> Floats:
        cpu = choose_device("cpu")
        with mixed_precision(cpu, choose_dtype("auto", cpu)):
            return network.vector(next(speaker_features(front_end, read_blocks(clip.audio))))

    def embedded(clips: Sequence[Clip]) -> tuple[Floats, list[str]]:
        vectors = np.array(list(tracked_map(vector, clips, jobs.count, "verifying")))
        return vectors, [str(clip.speaker) for clip in clips]

    if not 1 < len({clip.speaker for clip in trials}) < len(trials):
        log.warning("no equal error rate: it needs two held-out speakers, one of them with two clips")
        return None
    with torch_threads(1):
        result = verify(*embedded(known), *embedded(trials))
    log.info(
        "equal error rate: %(equal_error_rate).1f%% on %(clips)d clips of %(speakers)d unseen speakers",
        result,
    )
    return result
