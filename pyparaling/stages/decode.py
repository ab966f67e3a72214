"""`decode`, and the loading of acoustic models for `decode` and `align --model`. Both take a GMM or a hybrid."""

from collections.abc import Sequence
from pathlib import Path

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.jobs import Jobs
from pyparaling.base.stored import Json, read_record, write_record
from pyparaling.base.tables import write_pairs
from pyparaling.corpora.clips import Clip, audio_fingerprint
from pyparaling.hmm.aligner import ALIGNER_FILE, ALIGNMENT_FILE, AcousticModel, load_lexicon
from pyparaling.hmm.decode import GMM_DECODING, NETWORK_DECODING, phone_errors
from pyparaling.hmm.g2p import ENGLISH
from pyparaling.hmm.gmm import GMM_FILE, Gmm
from pyparaling.hmm.intervals import read_ctm
from pyparaling.hmm.lexicon import Lexicon, read_lexicon, read_tags
from pyparaling.hmm.topology import HMM_FILE, Hmm
from pyparaling.hmm.viterbi import SearchBackend, viterbi
from pyparaling.nnet.folder import open_network
from pyparaling.stages.cache import Destination, Output, cached_stage

DECODING_FILE = "decoding.json"


def open_acoustic_model(name: str, prior_weight: float = 1.0) -> tuple[Path, AcousticModel]:
    """Return the folder and the model of a GMM or a hybrid. Only a hybrid imports torch."""
    if (Path(name) / GMM_FILE).is_file():
        read_record(Path(name) / ALIGNER_FILE, "aligner")
        return Path(name), AcousticModel(Hmm.load(Path(name)), Gmm.load(Path(name)))
    from pyparaling.nnet.hybrid import HybridScorer, load_hybrid

    stored = open_network(name)
    if stored.kind != "hybrid" or not (stored.folder / HMM_FILE).is_file():
        raise InputError(f"{name}: has no HMM; use the output of `align`, or a hybrid trained on phone alignments")
    return stored.folder, AcousticModel(Hmm.load(stored.folder), HybridScorer(load_hybrid(stored), prior_weight))


def choose_lexicon(
    model: Path | None, file: Path | None, language: str | None, tags: Path | None, encoding: str
) -> Lexicon:
    """Build the lexicon from the options. Whatever they leave out comes from the model's folder."""
    inherited = load_lexicon(model) if model and (model / ALIGNER_FILE).is_file() else Lexicon()
    entries = read_lexicon(file, encoding) if file else inherited.entries
    default_language = None if entries else ENGLISH
    language = language or inherited.language or default_language
    return Lexicon(entries, language, read_tags(tags, encoding) if tags else inherited.tags)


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
        references = {key: [phone.label for phone in phones] for key, phones in read_ctm(ctm).items()}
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
