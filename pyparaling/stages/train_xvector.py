"""`train xvector`: an x-vector network, trained to identify speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pyparaling.augment.xvector import XvectorAugmenter
from pyparaling.base.ark import ArkWriter, Entry
from pyparaling.base.audio import read_samples
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.jobs import Jobs
from pyparaling.base.stored import Json
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.corpora.held_out import held_out_speakers, sample_speakers
from pyparaling.corpora.validation import ValidatedAudio, validate_audio
from pyparaling.features.speaker import FRONT_ENDS, speaker_features
from pyparaling.features.spectra import FrontEnd
from pyparaling.nnet.chunks import ChunkDataset
from pyparaling.nnet.devices import choose_device, torch_threads
from pyparaling.nnet.folder import NETWORK_FILES, save_network
from pyparaling.nnet.loop import TrainSettings, train, weights_of
from pyparaling.nnet.process_group import process_group
from pyparaling.nnet.verification import subsample, verify_speakers
from pyparaling.nnet.xvector import KALDI_WIDTH
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.features import FEATURE_GROUP_SECONDS, compute_features
from pyparaling.stages.parts import Part, part_entries, run_parts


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
