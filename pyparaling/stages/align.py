"""The alignment stage: train a model unless one is given, then align every clip."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyparaling.base.ark import ArkWriter
from pyparaling.base.arrays import Floats
from pyparaling.base.errors import InputError, some_of
from pyparaling.base.jobs import Jobs
from pyparaling.base.stored import Json, write_record
from pyparaling.base.tables import write_pairs
from pyparaling.base.textgrids import Interval, write_tiers
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.corpora.held_out import held_out_speakers
from pyparaling.corpora.validation import ValidatedAudio, validate_audio
from pyparaling.hmm.aligner import ALIGNMENT_FILE, AcousticModel, save_lexicon
from pyparaling.hmm.corpus import align_clips, refuse_if_most_fail, train_aligner
from pyparaling.hmm.gmm import Gmm
from pyparaling.hmm.intervals import ctm_lines
from pyparaling.hmm.lexicon import Lexicon, Transcripts, report_origins
from pyparaling.hmm.textgrid_folder import textgrid_names
from pyparaling.hmm.topology import Hmm
from pyparaling.hmm.train import GmmSettings
from pyparaling.hmm.viterbi import SearchBackend, viterbi
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.stages.parts import Part, part_entries, run_parts

log = logging.getLogger(__name__)

MAX_CLIP_SECONDS = 600
_GROUP_SECONDS = 120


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
    """Write the alignments to `out`. `given` is a trained model with its folder; without it, one is trained."""

    def train_or_resume(audio: ValidatedAudio, transcripts: Transcripts, output: Output) -> "_AlignPart":
        features: dict[str, Floats] = {}
        if not (output.scratch / "trained").exists():
            hmm, gmm, features = train_aligner(
                audio, transcripts, lexicon.non_speech_units, settings.held_out, settings.gmm, search, jobs.count
            )
            hmm.save(output.scratch)
            gmm.save(output.scratch)
            (output.scratch / "trained").touch()
        # Always from the stored model, so that a resumed run equals an unbroken one.
        hmm, gmm = Hmm.load(output.scratch), Gmm.load(output.scratch)
        gmm.save(output.files)
        return _AlignPart(AcousticModel(hmm, gmm), transcripts, search, features if jobs.slurm is None else {})

    def write(output: Output) -> None:
        transcripts = lexicon.transcribe(_texts(clips), set(given[1].hmm.phones) if given else None)
        origins = report_origins(transcripts)
        kept = _with_known_words(clips, transcripts) if settings.known_words_only else clips
        audio = validate_audio(kept, settings.skip_bad, jobs.count)
        _refuse_long_clips(audio)
        task = _AlignPart(given[1], transcripts, search, {}) if given else train_or_resume(audio, transcripts, output)
        task.model.hmm.save(output.files)
        save_lexicon(lexicon, output.files)
        parts = run_parts(task, audio.groups(_GROUP_SECONDS), output, jobs, "aligning")
        record = _write_alignments(parts, audio, settings.textgrids, output)
        record |= {"states": task.model.hmm.state_count, "held_out": settings.held_out, "pronunciations": origins}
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
        raise InputError(
            f"no clip has a transcript (the first is {clips[0].key}); add a text column to the table, "
            "a .lab or .txt file beside each audio file, or a text file to the Kaldi data directory"
        )
    return {clip.key: clip.text or "" for clip in clips}


def _with_known_words(clips: Sequence[Clip], transcripts: Transcripts) -> list[Clip]:
    kept = [clip for clip in clips if not any(word.is_out_of_vocabulary for word in transcripts[clip.key])]
    log.info("kept the %d of %d clips whose words are all in the lexicon", len(kept), len(clips))
    if not kept:
        raise InputError("no clip has all its words in the lexicon; remove --known-words-only")
    return kept


def _seconds(audio: ValidatedAudio) -> dict[str, float]:
    return {clip.key: info.seconds for clip, info in zip(audio.clips, audio.infos, strict=True)}


def _refuse_long_clips(audio: ValidatedAudio) -> None:
    if long := [key for key, seconds in _seconds(audio).items() if seconds > MAX_CLIP_SECONDS]:
        raise InputError(
            f"{some_of(long)}: longer than the {MAX_CLIP_SECONDS} s that can be aligned; cut into segments"
        )


@dataclass(frozen=True)
class _AlignPart:
    model: AcousticModel
    transcripts: Transcripts
    search: SearchBackend
    features: dict[str, Floats]

    def __call__(self, part: Part[Clip]) -> Json:
        faults, tiers = dict[str, str](), {}
        with ArkWriter(part.file("ark")) as ark:
            for clip in align_clips(self.model, part.items, self.transcripts, self.search, self.features, faults):
                ark.write(clip.key, clip.states)
                tiers[clip.key] = clip.tiers
        return {"faults": faults, "tiers": tiers}


def _write_alignments(parts: Sequence[Part[Clip]], audio: ValidatedAudio, textgrids: bool, output: Output) -> Json:
    """Join the parts into the stage's files, and return the counts for its record."""
    seconds, names = _seconds(audio), textgrid_names(audio.clips) if textgrids else {}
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
                if textgrids:
                    path = output.files / "textgrids" / names[key]
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_tiers(path, tiers, seconds[key])
                aligned.add(key)
    audio.raise_or_skip(faults, output.files)
    unaligned = [clip.key for clip in audio.clips if clip.key not in aligned]
    refuse_if_most_fail(unaligned, len(audio.clips))
    reason = "the transcript is too long for the audio"
    write_pairs(output.files / "unaligned.txt", ((key, reason) for key in unaligned))
    if unaligned:
        log.warning("%d clip(s) are not aligned, because %s: %s", len(unaligned), reason, some_of(unaligned))
    with ArkWriter(output.files / "ali.ark", output.home) as ark:
        for entry in part_entries(parts, "scp"):
            ark.copy(entry)
    hours = sum(seconds[key] for key in sorted(aligned)) / 3600
    return {"clips": len(aligned), "hours": hours, "unaligned": unaligned}
