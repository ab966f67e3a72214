"""`summarize fit`, `run` and `score`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from pyparaling.data.clips import audio_fingerprint, split_role
from pyparaling.embed.extractor import Extractor, Runtime
from pyparaling.embed.models import exact_name, load_extractor
from pyparaling.io.stored import read_record, write_record
from pyparaling.runtime.arrays import Json
from pyparaling.runtime.cache import Destination, Output, cached_stage
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.runtime.jobs import progress_bar
from pyparaling.settings.common import DataOptions
from pyparaling.summarize.budget import Budget, costs, fill_by_score
from pyparaling.summarize.documents import Document, Sentence, SentenceSpool, Summary, group_documents, spooled
from pyparaling.summarize.features import DocumentFeatures, check_audio, measure_audio
from pyparaling.summarize.page import PAGE_FILE, SummaryWriter
from pyparaling.summarize.scores import score_summaries
from pyparaling.summarize.sentences import SentenceSource, read_run_table, write_run_table
from pyparaling.summarize.stored import AUDIO, SUMMARISER_ARRAYS, SUMMARISER_FILE, TIMING, Summariser, summariser_folder
from pyparaling.summarize.tuning import TuningSettings, tune_ranker

SENTENCES_FILE, SUMMARY_FILE = "sentences.csv", "summary.json"


def fit_summariser(
    source: SentenceSource, out: Destination, settings: TuningSettings, embeddings: str | None, threads: int
) -> Json:
    def write(output: Output) -> None:
        training = {TIMING: [DocumentFeatures(document) for document in documents]}
        if with_audio:
            measured = [document for document in documents if document.name in with_audio]
            with progress_bar("prosody", sum(len(document.sentences) for document in measured)) as bar:
                training[AUDIO] = [measure_audio(document, extractor, threads, bar.update) for document in measured]
        rankers, held_out, recovered = {}, {}, {}
        for inputs, features in training.items():
            rankers[inputs], held_out[inputs], recovered[inputs] = tune_ranker(features, settings)
        record: Json = {"documents": len(documents), "extractor": description, "held_out": held_out}
        if settings.budget:
            record["recovered"] = recovered
        Summariser(rankers, record).save(output.files)

    sentences = source.read()
    trained = [sentence for sentence in sentences if not _is_test(sentence)]
    if len(trained) < len(sentences):
        log.info("left out the %d sentences of the test split", len(sentences) - len(trained))
    documents = [document for document in group_documents(trained) if document.has_labels]
    with_audio = _check_all_audio(documents)
    if embeddings and not with_audio:
        raise InputError("--embeddings needs audio; add a file column")
    extractor = load_extractor(embeddings, Runtime()) if embeddings else None
    description = extractor and extractor.description
    depends_on = [trained, with_audio, settings, description]
    cached_stage(out, "summarize-fit", depends_on, write, [SUMMARISER_FILE, SUMMARISER_ARRAYS])
    return read_record(out.path / SUMMARISER_FILE, "summariser")


def summarise(model: str, source: SentenceSource, out: Destination, budget: Budget | None, threads: int) -> Json:
    """Summarise one document at a time. Of the others, only a score and a few indices per sentence stay in memory."""

    def write(output: Output) -> None:
        scores, selected = np.zeros(len(spool)), np.zeros(len(spool), np.bool_)
        writer, seconds, empty = SummaryWriter(output.files, budget), 0.0, []
        inputs_used = []
        for document, inputs, summary in _summaries(summariser, spool, with_audio, budget, threads):
            scores[list(document.rows)], selected[list(document.rows)] = summary
            writer.add(document, summary, summariser.rankers[inputs].settings.threshold, inputs == AUDIO)
            seconds += document.durations[summary.selected].sum()
            inputs_used.append(inputs)
            if not summary.selected.any():
                empty.append(document.name)
        writer.write_page(has_next=False)
        if empty:
            remedy = "a larger --budget" if budget else "a share or a duration as --budget"
            log.warning("nothing is chosen in %s; pass %s", some_of(empty), remedy)
        is_earlier_run = all(sentence.from_run for sentence in spool)
        rows = zip(spool, map(float, scores), map(bool, selected), strict=True)
        write_run_table(output.files / SENTENCES_FILE, header, rows, is_earlier_run)
        record = {
            "budget": budget and vars(budget),
            "chosen_by": _describe_inputs(inputs_used),
            "sentences": len(spool),
            "selected": int(selected.sum()),
            "seconds": seconds,
        }
        write_record(output.files / SUMMARY_FILE, "summary", record)

    folder = summariser_folder(model)
    summariser, (header, sentences) = Summariser.load(folder), source.open()
    with spooled(sentences) as spool:
        with_audio = _check_all_audio(spool.documents()) if spool.has_audio else {}
        depends_on = [folder, header, spool.fingerprint, with_audio, budget]
        cached_stage(out, "summarize-run", depends_on, write, [SENTENCES_FILE, SUMMARY_FILE, PAGE_FILE])
    return read_record(out.path / SUMMARY_FILE, "summary")


def score_run(source: SentenceSource, run: Path) -> Json:
    """Score a run, given as its folder or its sentences.csv, against the labels in `source`."""
    path, record = (run / SENTENCES_FILE, run / SUMMARY_FILE) if run.is_dir() else (run, run.with_name(SUMMARY_FILE))
    sentences = source.read()
    results = _results_by_row(sentences, path, source.options)
    documents = [document for document in group_documents(_test_labels_only(sentences, results)) if document.has_labels]
    missing = [document.name for document in documents if document.rows[0] not in results]
    if len(missing) == len(documents):
        raise InputError(f"{path}: holds no document that has labels; add a label column, or summarise these sentences")
    if missing:
        log.warning("not in the run, and not scored: %s", some_of(missing))
    documents = [document for document in documents if document.rows[0] in results]
    summaries = [
        Summary(*map(np.array, zip(*(results[row] for row in document.rows), strict=True))) for document in documents
    ]
    budget = read_record(record, "summary")["budget"] if record.is_file() else None
    return score_summaries(documents, summaries, budget and Budget(budget["share"], budget["seconds"]))


def _is_test(sentence: Sentence) -> bool:
    return split_role(sentence.split) == "test"


def _check_all_audio(documents: Iterable[Document]) -> dict[str, str]:
    """Check the documents that have audio for every sentence, and return a fingerprint for each by its name."""
    fingerprints, incomplete = {}, []
    for document in documents:
        if document.has_audio:
            check_audio(document)
            fingerprints[document.name] = audio_fingerprint(document.clips())
        elif document.clips():
            incomplete.append(document.name)
    if incomplete:
        log.warning("some sentences name no file, so only timing is used in %s", some_of(incomplete))
    return fingerprints


def _summaries(
    summariser: Summariser, spool: SentenceSpool, with_audio: dict[str, str], budget: Budget | None, threads: int
) -> Iterator[tuple[Document, str, Summary]]:
    """Yield each document, the key of the ranker that scored it, and its summary."""
    uses_audio = AUDIO in summariser.rankers and bool(with_audio)
    extractor = _extractor(summariser) if uses_audio else None
    with progress_bar("summarising", len(spool)) as bar:
        for document in spool.documents():
            if uses_audio and document.name in with_audio:
                inputs, features = AUDIO, measure_audio(document, extractor, threads, bar.update)
            else:
                inputs, features = TIMING, DocumentFeatures(document)
                bar.update(len(document.sentences))
            scores, selected = summariser.rankers[inputs].rank(features)
            if budget:
                selected = fill_by_score(scores, *costs(document, budget))
            yield document, inputs, Summary(scores, selected)


def _extractor(summariser: Summariser) -> Extractor | None:
    if not (wanted := summariser.record["extractor"]):
        return None
    extractor = load_extractor(exact_name(wanted), Runtime())
    if extractor.description["fingerprint"] != wanted["fingerprint"]:
        raise InputError(f"{wanted['name']}: has changed since the summariser was fitted; fit it again")
    return extractor


def _describe_inputs(inputs_used: Sequence[str]) -> str:
    with_prosody = inputs_used.count(AUDIO)
    if with_prosody == len(inputs_used):
        return "prosody and timing"
    return f"timing, and prosody in {with_prosody} document(s)" if with_prosody else "timing alone"


def _results_by_row(sentences: Sequence[Sentence], path: Path, options: DataOptions) -> dict[int, tuple[float, bool]]:
    """Return the run's score and selection by the index of each sentence. A document is there whole or not at all."""
    found = defaultdict(list)
    for span, result in read_run_table(path, options):
        found[span].append(result)
    summarised, results = {name for name, _, _ in found}, {}
    for row, sentence in enumerate(sentences):
        if matches := found.get((sentence.document, sentence.start, sentence.end)):
            results[row] = matches.pop(0)
        elif sentence.document in summarised:
            raise InputError(f"{path}: lacks the sentence of {sentence.document} at {sentence.start:g} s; run it again")
    return results


def _test_labels_only(sentences: Sequence[Sentence], results: dict[int, tuple[float, bool]]) -> Sequence[Sentence]:
    """Where the run covers a test split, take away the labels of the sentences on which `fit` trains."""
    scorable = [sentences[row] for row in results if sentences[row].label is not None]
    if any(map(_is_test, scorable)):
        if left_out := len(scorable) - sum(map(_is_test, scorable)):
            log.info("scoring the test split only, which leaves out %d labelled sentences", left_out)
        return [sentence if _is_test(sentence) else sentence._replace(label=None) for sentence in sentences]
    if any(sentence.split for sentence in scorable):
        log.warning("the run has no labelled sentence of a test split; training sentences may score too well")
    return sentences
