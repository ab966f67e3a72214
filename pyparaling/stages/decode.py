"""`align --model` and `decode`, which take a GMM or a hybrid alike."""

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
    if (Path(name) / GMM_FILE).is_file():
        read_record(Path(name) / ALIGNER_FILE, "aligner")
        return Path(name), AcousticModel(Hmm.load(Path(name)), Gmm.load(Path(name)))
    from pyparaling.nnet.hybrid import HybridScorer, load_hybrid

    stored = open_network(name)
    if stored.kind != "hybrid" or not (stored.folder / HMM_FILE).is_file():
        raise InputError(f"{name}: has no HMM; use the output of align, or a hybrid trained on phones")
    return stored.folder, AcousticModel(Hmm.load(stored.folder), HybridScorer(load_hybrid(stored), prior_weight))


def choose_lexicon(
    model: Path | None, file: Path | None, language: str | None, tags: Path | None, encoding: str
) -> Lexicon:
    """What is not given comes from the model."""
    inherited = load_lexicon(model) if model and (model / ALIGNER_FILE).is_file() else Lexicon()
    entries = read_lexicon(file, encoding) if file else inherited.entries
    language = language or inherited.language or (None if entries else ENGLISH)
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
    def write(output: Output) -> None:
        references = {key: [phone.label for phone in phones] for key, phones in read_ctm(ctm).items()}
        decoded = [clip for clip in clips if clip.speaker in chosen and clip.key in references]
        if lacking := set(chosen) - {clip.speaker for clip in decoded}:
            raise InputError(f"{ctm}: aligns no clip of the speaker {some_of(sorted(lacking))}; pass --speakers")
        settings = GMM_DECODING if is_gmm else NETWORK_DECODING
        result, heard = phone_errors(model, decoded, references, settings, search, jobs.count)
        result |= {"speakers": chosen, "held_out": set(chosen) <= set(held_out), **vars(settings)}
        result["synthetic"] = any(clip.synthetic for clip in decoded)
        write_pairs(output.files / "phones.txt", ((key, " ".join(phones)) for key, phones in heard.items()))
        write_record(output.files / DECODING_FILE, "decoding", result)

    folder, model = open_acoustic_model(name, NETWORK_DECODING.prior_weight)
    is_gmm, ctm = (
        isinstance(model.scorer, Gmm),
        alignments / "phones.ctm" if alignments.is_dir() else alignments,
    )
    facts = read_record(folder / ALIGNMENT_FILE, "alignment") if is_gmm else open_network(name).record["training"]
    held_out = facts["held_out"]
    if not (chosen := list(speakers or held_out)):
        raise InputError(f"{name}: held no speaker out; train it with --held-out, or pass --speakers")
    cached_stage(
        out,
        "decode",
        [audio_fingerprint(clips), folder, ctm, chosen, search is viterbi],
        write,
        [DECODING_FILE, "phones.txt"],
    )
    return read_record(out.path / DECODING_FILE, "decoding")
