"""Training an aligner on a corpus's clips, and aligning clips with it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pyparaling.data.clips import Clip
from pyparaling.data.validation import ValidatedAudio, signal_of, validate_audio
from pyparaling.hmm.aligner import AcousticModel, Lattice
from pyparaling.hmm.gmm import Gmm, gmm_features
from pyparaling.hmm.intervals import timed
from pyparaling.hmm.lexicon import Transcripts
from pyparaling.hmm.search import SearchBackend
from pyparaling.hmm.topology import Hmm
from pyparaling.hmm.train import GmmSettings, train_gmm
from pyparaling.io.textgrids import Interval
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.runtime.errors import InputError, some_of
from pyparaling.runtime.jobs import tracked_map

_TRAINING_HOURS = 15  # a GMM of this size gains nothing from more, and its frames are held in memory


class TrainedAligner(NamedTuple):
    hmm: Hmm
    gmm: Gmm
    features: dict[str, Floats]  # frames × MFCCs of each training clip, so that alignment need not compute them again


class AlignedClip(NamedTuple):
    key: str
    states: Ints  # the tied state of each frame
    tiers: dict[str, list[Interval]]  # words and phones


def train_aligner(
    audio: ValidatedAudio,
    transcripts: Transcripts,
    non_speech_units: set[str],
    held_out: Collection[str],
    settings: GmmSettings,
    search: SearchBackend,
    threads: int,
) -> TrainedAligner:
    """Train from a flat start on the clips of all speakers but those in `held_out`."""
    words = (word for line in transcripts.values() for word in line)
    phones = {phone for word in words for pronunciation in word.pronunciations for phone in pronunciation}
    hmm = Hmm.of_monophones(phones, phones & non_speech_units)
    ids = _phone_ids(hmm)

    def prepare(clip: Clip) -> tuple[str, tuple[Lattice, Floats]]:
        return clip.key, (Lattice.of(transcripts[clip.key], ids), gmm_features(signal_of(clip, audio.faults)))

    prepared = dict(tracked_map(prepare, _training_clips(audio, transcripts, held_out), threads, "MFCCs"))
    if audio.faults and not audio.skip_bad:
        validate_audio(audio.clips, False, threads, decode=True)  # names every bad file at once
    readable = {key: pair for key, pair in prepared.items() if key not in audio.faults}
    fitting = {
        key: (lattice, mfccs) for key, (lattice, mfccs) in readable.items() if lattice.fewest_frames <= len(mfccs)
    }
    refuse_if_most_fail(sorted(readable.keys() - fitting.keys()), len(readable))
    lattices, features = zip(*fitting.values(), strict=True)
    hmm, gmm = train_gmm(hmm, lattices, features, settings, search, threads)
    return TrainedAligner(hmm, gmm, dict(zip(fitting, features, strict=True)))


def align_clips(
    model: AcousticModel,
    clips: Sequence[Clip],
    transcripts: Transcripts,
    search: SearchBackend,
    known_features: Mapping[str, Floats],
    faults: dict[str, str],
) -> Iterator[AlignedClip]:
    """Yield the clips whose transcript fits their audio. Audio that cannot be read is recorded in `faults`."""

    def features_of(clip: Clip) -> Floats:
        if clip.key in known_features:
            return known_features[clip.key]
        return model.scorer.features(signal_of(clip, faults))

    ids = _phone_ids(model.hmm)
    lattices = [Lattice.of(transcripts[clip.key], ids) for clip in clips]
    alignments = model.align(lattices, [features_of(clip) for clip in clips], search)
    for clip, alignment in zip(clips, alignments, strict=True):
        if alignment and clip.key not in faults:
            tiers = timed(alignment, model.hmm.phones, transcripts[clip.key])
            yield AlignedClip(clip.key, alignment.tied_states(model.hmm), tiers)


def refuse_if_most_fail(unaligned: Sequence[str], total: int) -> None:
    if not total:
        raise InputError("no clip with words and readable audio is left to train on")
    if 2 * len(unaligned) > total:
        raise InputError(
            f"{len(unaligned)} of {total} transcripts are too long for their audio ({some_of(unaligned)}); "
            "check that texts and files belong together"
        )


def _training_clips(audio: ValidatedAudio, transcripts: Transcripts, held_out: Collection[str]) -> list[Clip]:
    seconds = {clip.key: info.seconds for clip, info in zip(audio.clips, audio.infos, strict=True)}
    # A clip without words may only lack its transcript, and its speech would then train the silence model.
    clips = [clip for clip in audio.clips if clip.speaker not in held_out and transcripts[clip.key]]
    order = np.random.default_rng(0).permutation(len(clips))
    within_limit = np.cumsum([seconds[clips[i].key] for i in order]) <= _TRAINING_HOURS * 3600
    return [clips[i] for i in sorted(order[within_limit])]


def _phone_ids(hmm: Hmm) -> dict[str, int]:
    return {phone: number for number, phone in enumerate(hmm.phones)}
