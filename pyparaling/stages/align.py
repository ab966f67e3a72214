"""`align` and `decode`. Both take a GMM or a hybrid, and `align` trains a GMM unless it is given a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyparaling.data.clips import Clip, audio_fingerprint
from pyparaling.data.selection import held_out_speakers
from pyparaling.data.validation import ValidatedAudio, signal_of, validate_audio
from pyparaling.hmm import aligner
from pyparaling.hmm.aligner import ALIGNER_FILE, ALIGNMENT_FILE, AcousticModel, Lattice
from pyparaling.hmm.decode import GMM_DECODING, NETWORK_DECODING, phone_errors
from pyparaling.hmm.gmm import GMM_FILE, Gmm
from pyparaling.hmm.lexicon import ENGLISH, Lexicon, Transcripts, read_lexicon, read_tags, report_origins
from pyparaling.hmm.search import SearchBackend, viterbi
from pyparaling.hmm.textgrid_folder import textgrid_names
from pyparaling.hmm.topology import HMM_FILE, Hmm
from pyparaling.hmm.train import GmmSettings, refuse_if_most_fail, train_aligner
from pyparaling.io.ark import ArkWriter
from pyparaling.io.stored import read_record, write_record
from pyparaling.io.text import write_pairs
from pyparaling.io.textgrids import Interval, write_tiers
from pyparaling.nnet.kinds import HybridNetwork
from pyparaling.nnet.stored import open_network
from pyparaling.runtime.arrays import Floats, Json
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.jobs import Jobs
from pyparaling.runtime.parts import Part, run_parts
from pyparaling.stages.embed import part_entries

MAX_CLIP_SECONDS = 600
_GROUP_SECONDS = 120
DECODING_FILE = "decoding.json"


@dataclass(frozen=True)
class AlignSettings:
    gmm: GmmSettings = field(default_factory=GmmSettings)
    held_out: tuple[str, ...] = ()  # speakers who are aligned but not trained on
    known_words_only: bool = False
    textgrids: bool = False
    skip_bad: bool = False


def open_acoustic_model(name: str, prior_weight: float = 1.0) -> tuple[Path, AcousticModel]:
    """Return the folder and the model of a GMM or a hybrid. Only a hybrid imports torch."""
    if (Path(name) / GMM_FILE).is_file():
        read_record(Path(name) / ALIGNER_FILE, "aligner")
        return Path(name), AcousticModel(Hmm.load(Path(name)), Gmm.load(Path(name)))
    from pyparaling.nnet.hybrid import HybridScorer, load_hybrid

    stored = open_network(name)
    if not stored.is_a(HybridNetwork) or not (stored.folder / HMM_FILE).is_file():
        raise InputError(f"{name}: has no HMM; use the output of `align`, or a hybrid trained on phone alignments")
    return stored.folder, AcousticModel(Hmm.load(stored.folder), HybridScorer(load_hybrid(stored), prior_weight))


def choose_lexicon(
    model: Path | None, file: Path | None, language: str | None, tags: Path | None, encoding: str
) -> Lexicon:
    """Build the lexicon from the options. Whatever they leave out comes from the model's folder."""
    inherited = aligner.load_lexicon(model) if model and (model / ALIGNER_FILE).is_file() else Lexicon()
    entries = read_lexicon(file, encoding) if file else inherited.entries
    language = language or inherited.language or (None if entries else ENGLISH)
    return Lexicon(entries, language, read_tags(tags, encoding) if tags else inherited.tags)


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
        if long := [key for key, seconds in _seconds(audio).items() if seconds > MAX_CLIP_SECONDS]:
            limit = f"the {MAX_CLIP_SECONDS} s that can be aligned"
            raise InputError(f"{some_of(long)}: longer than {limit}; cut into segments")
        task = _AlignPart(given[1], transcripts, search, {}) if given else train_or_resume(audio, transcripts, output)
        task.model.hmm.save(output.files)
        aligner.save_lexicon(lexicon, output.files)
        parts = list(run_parts(task, audio.groups(_GROUP_SECONDS), output, jobs, "aligning"))
        record = _write_alignments(parts, audio, settings.textgrids, output)
        record |= {"states": task.model.hmm.state_count, "held_out": settings.held_out, "pronunciations": origins}
        write_record(output.files / ALIGNMENT_FILE, "alignment", record)

    settings = replace(settings, held_out=held_out_speakers(clips, settings.held_out))
    inputs = [audio_fingerprint(clips), lexicon, settings, given and given[0], search is viterbi]
    writes = ALIGNMENT_FILE, "words.ctm", "phones.ctm", "ali.ark", "ali.scp"
    cached_stage(out, "align", inputs, write, writes)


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
    return {clip.key: info.seconds for clip, info in audio}


@dataclass(frozen=True)
class _AlignPart:
    model: AcousticModel
    transcripts: Transcripts
    search: SearchBackend
    features: dict[str, Floats]  # of the clips that training has already read

    def __call__(self, part: Part[Clip]) -> Json:
        hmm, faults, tiers = self.model.hmm, dict[str, str](), {}

        def features_of(clip: Clip) -> Floats:
            if clip.key in self.features:
                return self.features[clip.key]
            return self.model.scorer.features(signal_of(clip, faults))

        lattices = [Lattice.of(self.transcripts[clip.key], hmm.phone_ids) for clip in part.items]
        alignments = self.model.align(lattices, [features_of(clip) for clip in part.items], self.search)
        with ArkWriter(part.file("ark")) as ark:
            for clip, alignment in zip(part.items, alignments, strict=True):
                if alignment and clip.key not in faults:
                    ark.write(clip.key, alignment.tied_states(hmm))
                    tiers[clip.key] = aligner.timed(alignment, hmm.phones, self.transcripts[clip.key])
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
                words.write(aligner.ctm_lines(key, tiers["words"]))
                phones.write(aligner.ctm_lines(key, tiers["phones"]))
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


def decode_corpus(
    name: str,
    clips: Sequence[Clip],
    alignments: Path,
    out: Destination,
    speakers: Sequence[str],
    jobs: Jobs,
    search: SearchBackend = viterbi,
) -> Json:
    """Measure the phone error rate on `speakers`, or else on those that the model held out. Return the record."""
    folder, model = open_acoustic_model(name, NETWORK_DECODING.prior_weight)
    if isinstance(model.scorer, Gmm):
        settings, held_out = GMM_DECODING, read_record(folder / ALIGNMENT_FILE, "alignment")["held_out"]
    else:
        settings, held_out = NETWORK_DECODING, open_network(name).record["training"]["held_out"]
    test_speakers = list(speakers or held_out)
    if not test_speakers:
        raise InputError(f"{name}: has no held-out speakers; train it with --held-out, or pass --speakers")
    ctm = alignments / "phones.ctm" if alignments.is_dir() else alignments

    def write(output: Output) -> None:
        references = {key: [phone.label for phone in phones] for key, phones in aligner.read_ctm(ctm).items()}
        test_clips = [clip for clip in clips if clip.speaker in test_speakers and clip.key in references]
        if missing := set(test_speakers) - {clip.speaker for clip in test_clips}:
            raise InputError(f"{ctm}: has no clip of the speaker {some_of(sorted(missing))}; pass --speakers")
        result, hypotheses = phone_errors(model, test_clips, references, settings, search, jobs.count)
        result |= {"speakers": test_speakers, "held_out": set(test_speakers) <= set(held_out), **vars(settings)}
        result["synthetic"] = any(clip.synthetic for clip in test_clips)
        write_pairs(output.files / "phones.txt", ((key, " ".join(phones)) for key, phones in hypotheses.items()))
        write_record(output.files / DECODING_FILE, "decoding", result)

    inputs = [audio_fingerprint(clips), folder, ctm, test_speakers, search is viterbi]
    cached_stage(out, "decode", inputs, write, [DECODING_FILE, "phones.txt"])
    return read_record(out.path / DECODING_FILE, "decoding")
