"""`summarize fit`, `run` and `score`."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pyparaling.base.errors import InputError, some_of
from pyparaling.base.stored import Json, read_record, write_record
from pyparaling.base.tables import column_key, read_table, write_csv
from pyparaling.corpora.clips import audio_fingerprint, split_role
from pyparaling.corpora.options import DataOptions
from pyparaling.embed.extractor import Extractor, Runtime
from pyparaling.embed.models import exact_name, load_extractor
from pyparaling.report.summaries import write_summaries
from pyparaling.stages.cache import Destination, Output, cached_stage
from pyparaling.summarize.budget import Budget, select
from pyparaling.summarize.choosing import FitSettings, choose_ranker
from pyparaling.summarize.documents import Document, Sentences, read_sentences
from pyparaling.summarize.listening import check_audio, listen
from pyparaling.summarize.model import RECORD_FILE, Heard, Summariser, summariser_folder
from pyparaling.summarize.scores import Summary, score_summaries

log = logging.getLogger(__name__)

SENTENCES_FILE, SUMMARY_FILE = "sentences.csv", "summary.json"
_ADDED = ("score", "selected")


def fit_summariser(
    sentences: Sentences, out: Destination, settings: FitSettings, embeddings: str | None, threads: int
) -> Json:
    def write(output: Output) -> None:
        views = {"timing": [Heard(document) for document in documents]}
        if audible:
            views["audio"] = listen(audible, extractor, threads)
        rankers, held_out = {}, {}
        for view, heard in views.items():
            rankers[view], held_out[view] = choose_ranker(heard, settings)
        record = {"documents": len(documents), "extractor": extractor and extractor.description, "held_out": held_out}
        Summariser(rankers, record).save(output.files)

    trained = [sentence for sentence in sentences.rows if split_role(sentence.split) != "test"]
    if len(trained) < len(sentences.rows):
        log.info("left out the %d sentences of the test split", len(sentences.rows) - len(trained))
    documents = [own for own in Sentences((), trained).documents() if not np.isnan(own.labels).all()]
    audible = _audible(documents)
    if embeddings and not audible:
        raise InputError("--embeddings needs audio; add a file column")
    extractor = load_extractor(embeddings, Runtime()) if embeddings else None
    cached_stage(
        out,
        "summarize-fit",
        [trained, _state(audible), settings, extractor and extractor.description],
        write,
        [RECORD_FILE],
    )
    return read_record(out.path / RECORD_FILE, "summariser")


def summarise(model: str, sentences: Sentences, out: Destination, budget: Budget | None, threads: int) -> Json:
    def write(output: Output) -> None:
        listening = "audio" in summariser.rankers and audible
        heard = (
            {own.document.name: own for own in listen(audible, _extractor(summariser), threads)} if listening else {}
        )
        summaries = []
        for document in documents:
            ranker = summariser.rankers["audio" if document.name in heard else "timing"]
            scores, selected = ranker.rank(heard.get(document.name) or Heard(document))
            durations = document.durations
            summaries.append(Summary(scores, select(scores, durations, budget.of(durations)) if budget else selected))
        if empty := [
            document.name for document, own in zip(documents, summaries, strict=True) if not own.selected.any()
        ]:
            log.warning("nothing is chosen in %s; pass a%s --budget", some_of(empty), " larger" * bool(budget))
        _write_table(sentences, documents, summaries, output.files / SENTENCES_FILE)
        basis = "prosody and timing" if len(heard) == len(documents) else "timing alone"
        basis = f"timing, and prosody in {len(heard)} document(s)" if 0 < len(heard) < len(documents) else basis
        write_summaries(documents, summaries, output.files, f"Chosen by {basis}.")
        record: Json = {"budget": budget and vars(budget), "chosen_by": basis, "sentences": len(sentences.rows)}
        record["selected"] = sum(int(own.selected.sum()) for own in summaries)
        record["seconds"] = sum(d.durations[own.selected].sum() for d, own in zip(documents, summaries, strict=True))
        write_record(output.files / SUMMARY_FILE, "summary", record)

    summariser, documents = Summariser.load(model), sentences.documents()
    audible = _audible(documents)
    cached_stage(
        out,
        "summarize-run",
        [summariser_folder(model), sentences, _state(audible), budget],
        write,
        [SENTENCES_FILE, SUMMARY_FILE, "summary.html"],
    )
    return read_record(out.path / SUMMARY_FILE, "summary")


def score_run(sentences: Sentences, run: Path, options: DataOptions) -> Json:
    path, record = (run / SENTENCES_FILE, run / SUMMARY_FILE) if run.is_dir() else (run, run.with_name(SUMMARY_FILE))
    table = read_table(path, _ADDED)
    own_columns = DataOptions(columns={k: v for k, v in options.columns.items() if table.has(v)})
    answers = defaultdict(list)
    for sentence, row in zip(read_sentences(path, own_columns).rows, table.rows, strict=True):
        score = row.number("score")
        if score is None or row.get("selected") not in ("0", "1"):
            raise InputError(f"{row.place}: needs a score, and 0 or 1 as selected; run the summariser again")
        answers[sentence.document, sentence.start, sentence.end].append((score, row.get("selected") == "1"))
    summarised, by_row = {name for name, _, _ in answers}, {}
    for place, sentence in enumerate(sentences.rows):
        if own := answers[sentence.document, sentence.start, sentence.end]:
            by_row[place] = own.pop(0)
        elif sentence.document in summarised:
            raise InputError(f"{path}: lacks the sentence of {sentence.document} at {sentence.start:g} s; run it again")
    labelled = [document for document in sentences.documents() if not np.isnan(document.labels).all()]
    documents = [document for document in labelled if document.name in summarised]
    if not documents:
        raise InputError(f"{path}: holds no document that has labels; add a label column, or summarise these sentences")
    if len(documents) < len(labelled):
        log.warning("not in the run, and not scored: %s", some_of(d.name for d in labelled if d.name not in summarised))
    summaries = [Summary(*map(np.array, zip(*(by_row[row] for row in own.rows), strict=True))) for own in documents]
    budget = read_record(record, "summary")["budget"] if record.is_file() else None
    return score_summaries(documents, summaries, Budget(**budget) if budget else None)


def _audible(documents: Sequence[Document]) -> list[Document]:
    audible = [document for document in documents if document.has_audio]
    if partly := [document.name for document in documents if document.clips() and not document.has_audio]:
        log.warning("some sentences name no file, so only timing serves in %s", some_of(partly))
    for document in audible:
        check_audio(document)
    return audible


def _state(documents: Sequence[Document]) -> str:
    return audio_fingerprint([clip for document in documents for clip in document.clips()])


def _extractor(summariser: Summariser) -> Extractor | None:
    if not (wanted := summariser.record["extractor"]):
        return None
    extractor = load_extractor(exact_name(wanted), Runtime())
    if extractor.description["fingerprint"] != wanted["fingerprint"]:
        raise InputError(f"{wanted['name']}: has changed since the summariser was fitted; fit it again")
    return extractor


def _write_table(sentences: Sentences, documents: Sequence[Document], summaries: Sequence[Summary], path: Path) -> None:
    added = {
        row: [round(score, 6), int(selected)]
        for document, own in zip(documents, summaries, strict=True)
        for row, score, selected in zip(document.rows, own.scores.tolist(), own.selected, strict=True)
    }
    kept = [place for place, name in enumerate(sentences.header) if name and column_key(name) not in _ADDED]
    rows = ([*(sentence.cells[place] for place in kept), *added[row]] for row, sentence in enumerate(sentences.rows))
    write_csv(path, [*(sentences.header[place] for place in kept), *_ADDED], rows)
