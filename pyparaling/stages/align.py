"""The alignment stage: train a model unless one is given, then align every clip."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pyparaling.base.ark import ArkWriter
from pyparaling.base.arrays import Floats
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.jobs import Jobs, tracked_map
from pyparaling.base.stored import Json, write_record
from pyparaling.base.tables import write_pairs
from pyparaling.base.textgrids import Interval
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.corpora.held_out import held_out_speakers
from pyparaling.corpora.validation import ValidatedAudio, signal_of, validate_audio
from pyparaling.hmm.aligner import ALIGNMENT_FILE, AcousticModel, save_lexicon
from pyparaling.hmm.gmm import Gmm, gmm_features
from pyparaling.hmm.intervals import ctm_lines, timed, write_textgrid
from pyparaling.hmm.lexicon import Lexicon, Word, report_origins
from pyparaling.hmm.topology import Hmm
from pyparaling.hmm.train import GmmSettings, train_gmm
from pyparaling.hmm.utterance import Lattice
from pyparaling.hmm.viterbi import SearchBackend, viterbi
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.parts import Part, part_entries, run_parts

log = logging.getLogger(__name__)

MAX_CLIP_SECONDS = 600
_TRAINING_HOURS = 15  # a GMM of this size gains nothing from more, and its frames are held in memory
_GROUP_SECONDS = 120

Transcripts = dict[str, list[Word]]


@dataclass(frozen=True)
class AlignSettings:
    gmm: GmmSettings = field(default_factory=GmmSettings)
    held_out: tuple[str, ...] = ()  # speakers who are aligned but not trained on
    known_words_only: bool = False
    textgrids: bool = False
    skip_bad: bool = False


def align_corpus(
    clips: Sequence[Clip],
    out: Destination,
    lexicon: Lexicon,
    settings: AlignSettings,
    jobs: Jobs,
    given: tuple[Path, AcousticModel] | None = None,
    search: SearchBackend = viterbi,
) -> None:
    def write(output: Output) -> None:
        transcripts = lexicon.transcribe(_texts(clips), set(given[1].hmm.phones) if given else None)
        origins = report_origins(transcripts)
        kept = [clip for clip in clips if clip.key in transcripts]
        if settings.known_words_only:
            kept = [clip for clip in kept if not {w.origin for w in transcripts[clip.key]} & {"g2p", "garbage"}]
            log.info("kept the %d of %d clips whose words are all in the lexicon", len(kept), len(clips))
            if not kept:
                raise InputError("no clip has all its words in the lexicon; drop --known-words-only")
        found = validate_audio(kept, settings.skip_bad, jobs.count)
        if long := [c.key for c, info in zip(found.clips, found.infos, strict=True) if info.seconds > MAX_CLIP_SECONDS]:
            raise InputError(f"{some_of(long)}: longer than the {MAX_CLIP_SECONDS} s that can be aligned; cut segments")
        cache: dict[str, Floats] = {}
        if given:
            model = given[1]
        else:
            if not (output.scratch / "trained").exists():
                cache = _train(found, transcripts, lexicon, settings, search, jobs, output.scratch)
                (output.scratch / "trained").touch()
            gmm = Gmm.load(output.scratch)
            gmm.save(output.files)
            model = AcousticModel(Hmm.load(output.scratch), gmm)
        model.hmm.save(output.files)
        save_lexicon(lexicon, output.files)
        task = _AlignPart(model, transcripts, search, cache if jobs.slurm is None else {})
        parts = run_parts(task, found.groups(_GROUP_SECONDS), output, jobs, "aligning")
        record = _gather(parts, found, settings, output)
        record |= {"states": model.hmm.state_count, "held_out": settings.held_out, "pronunciations": origins}
        write_record(output.files / ALIGNMENT_FILE, "alignment", record)

    settings = replace(settings, held_out=held_out_speakers(clips, settings.held_out))
    cached_stage(
        out,
        "align",
        [audio_fingerprint(clips), lexicon, settings, given and given[0], search is viterbi],
        write,
        [ALIGNMENT_FILE, "words.ctm", "phones.ctm", "ali.ark", "ali.scp"],
    )


def _texts(clips: Sequence[Clip]) -> dict[str, str]:
    if not any(clip.text for clip in clips):
        raise InputError(f"no clip has a transcript, from {clips[0].key} on; add a text column or a text file")
    return {clip.key: clip.text or "" for clip in clips}


def _train(
    found: ValidatedAudio,
    transcripts: Transcripts,
    lexicon: Lexicon,
    settings: AlignSettings,
    search: SearchBackend,
    jobs: Jobs,
    to: Path,
) -> dict[str, Floats]:
    """Train into the folder `to`, and return the features so that they are computed once."""
    seconds = {clip.key: info.seconds for clip, info in zip(found.clips, found.infos, strict=True)}
    # A clip with no words may only lack its transcript, and would then teach silence to sound like speech.
    clips = [clip for clip in found.clips if clip.speaker not in settings.held_out and transcripts[clip.key]]
    order = np.random.default_rng(0).permutation(len(clips))
    within = np.cumsum([seconds[clips[i].key] for i in order]) <= _TRAINING_HOURS * 3600
    clips = [clips[i] for i in sorted(order[within])]
    used = {phone for line in transcripts.values() for word in line for way in word.pronunciations for phone in way}
    hmm = Hmm.of_monophones(used, used & lexicon.non_speech_units)
    ids = {phone: number for number, phone in enumerate(hmm.phones)}

    def prepare(clip: Clip) -> tuple[Lattice, Floats]:
        return Lattice.of(transcripts[clip.key], ids), gmm_features(signal_of(clip, found.faults))

    prepared = dict(zip((clip.key for clip in clips), tracked_map(prepare, clips, jobs.count, "MFCCs"), strict=True))
    if found.faults and not found.skip_bad:
        validate_audio(found.clips, False, jobs.count, decode=True)
    prepared = {key: pair for key, pair in prepared.items() if key not in found.faults}
    fitting = {key: pair for key, pair in prepared.items() if pair[0].fewest_frames <= len(pair[1])}
    _refuse_if_most_fail(sorted(prepared.keys() - fitting.keys()), len(prepared))
    lattices, features = zip(*fitting.values(), strict=True)
    for part in train_gmm(hmm, lattices, features, settings.gmm, search, jobs.count):
        part.save(to)
    return {key: frames for key, (_, frames) in fitting.items()}


def _refuse_if_most_fail(unaligned: Sequence[str], total: int) -> None:
    if not total:
        raise InputError("no clip with words and readable audio is left to train on")
    if 2 * len(unaligned) > total:
        raise InputError(
            f"{len(unaligned)} of {total} transcripts are too long for their audio ({some_of(unaligned)}); "
            "check that texts and files belong together"
        )


@dataclass(frozen=True)
class _AlignPart:
    model: AcousticModel
    transcripts: Transcripts
    search: SearchBackend
    features: dict[str, Floats]

    def __call__(self, part: Part[Clip]) -> Json:
        hmm, faults, tiers = self.model.hmm, dict[str, str](), {}
        ids = {phone: number for number, phone in enumerate(hmm.phones)}
        lattices = [Lattice.of(self.transcripts[clip.key], ids) for clip in part.items]
        features = [
            self.features[clip.key]
            if clip.key in self.features
            else self.model.scorer.features(signal_of(clip, faults))
            for clip in part.items
        ]
        with ArkWriter(part.file("ark")) as ark:
            for clip, alignment in zip(part.items, self.model.align(lattices, features, self.search), strict=True):
                if alignment and clip.key not in faults:
                    ark.write(clip.key, alignment.tied_states(hmm))
                    tiers[clip.key] = timed(alignment, hmm.phones, self.transcripts[clip.key])
        return {"faults": faults, "tiers": tiers}


def _gather(parts: Sequence[Part[Clip]], found: ValidatedAudio, settings: AlignSettings, output: Output) -> Json:
    seconds = {clip.key: info.seconds for clip, info in zip(found.clips, found.infos, strict=True)}
    aligned, faults = set(), []
    with (
        (output.files / "words.ctm").open("w", encoding="utf-8") as words,
        (output.files / "phones.ctm").open("w", encoding="utf-8") as phones,
    ):
        for report in map(Part.report, parts):
            faults.append(report["faults"])
            for key, stored in report["tiers"].items():
                tiers = {name: [Interval(*interval) for interval in tier] for name, tier in stored.items()}
                words.write(ctm_lines(key, tiers["words"]))
                phones.write(ctm_lines(key, tiers["phones"]))
                if settings.textgrids:
                    write_textgrid(output.files / "textgrids", key, tiers, seconds[key])
                aligned.add(key)
    found.raise_or_skip(faults, output.files)
    unaligned = [clip.key for clip in found.clips if clip.key not in aligned]
    _refuse_if_most_fail(unaligned, len(found.clips))
    write_pairs(
        output.files / "unaligned.txt",
        ((key, "the transcript is too long for the audio") for key in unaligned),
    )
    if unaligned:
        log.warning("%d unaligned, their transcripts too long for the audio: %s", len(unaligned), some_of(unaligned))
    with ArkWriter(output.files / "ali.ark", output.home) as ark:
        for entry in part_entries(parts, "scp"):
            ark.copy(entry)
    return {
        "clips": len(aligned),
        "hours": sum(seconds[key] for key in sorted(aligned)) / 3600,
        "unaligned": unaligned,
    }
