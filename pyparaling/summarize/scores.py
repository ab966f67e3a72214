"""Evaluation of summaries against the labels, beside simple baselines, with intervals over documents."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import scipy.special

from pyparaling.report.tables import ReportTable
from pyparaling.runtime.arrays import Bools, Floats, Ints, Json
from pyparaling.summarize.budget import Budget, best_first, fill_by_score
from pyparaling.summarize.documents import Document, Summary

_SUMMARY, _LONGEST = "summary", "the longest"  # names of systems
_ROUGE_ORDERS = (1, 2)
_RESAMPLES, _TAIL = 1000, 0.025  # of 95% intervals
# The headings of the measures in the two tables.
_OF_SENTENCES = {"precision": "precision", "recall": "recall", "f": "F", "auc": "ROC AUC"}
_OF_SENTENCES |= {"kept": "share kept", "time_kept": "time kept"}
_OF_RECOVERY = {"time_recall": "time recall", "rouge1": "ROUGE-1", "rouge2": "ROUGE-2"}


def score_summaries(documents: Sequence[Document], summaries: Sequence[Summary], budget: Budget | None) -> Json:
    """Score the summaries of the documents, and the baselines. Unlabelled sentences do not count.

    A baseline gets the same budget. Without one, it keeps as many sentences of each document as the summary does.
    `lead` is the summaries' score less that of the longest sentences, with a paired interval.
    """
    systems = {_SUMMARY: summaries, **_baselines(documents, summaries, budget)}
    weights = _bootstrap_weights(len(documents))
    words = [[words_of(sentence.text or "") for sentence in document.sentences] for document in documents]
    values = {name: dict(_measures(documents, words, own, weights)) for name, own in systems.items()}

    def figure(resampled: Floats) -> Json:
        bounds = _percentile_interval(resampled[1:], len(documents)) if len(documents) > 1 else None
        return {"score": float(resampled[0]), "interval": bounds}

    return {
        "documents": len(documents),
        "sentences": sum(int((~np.isnan(document.labels)).sum()) for document in documents),
        "systems": {name: {key: figure(value) for key, value in row.items()} for name, row in values.items()},
        "lead": {key: figure(value - values[_LONGEST][key]) for key, value in values[_SUMMARY].items()},
    }


def _baselines(
    documents: Sequence[Document], summaries: Sequence[Summary], budget: Budget | None
) -> dict[str, list[Summary]]:
    def top_ranked(document: Document, summary: Summary, scores: Floats) -> Summary:
        if budget:
            seconds = budget.seconds_for(document.durations)
            return Summary(scores, fill_by_score(scores, document.durations, seconds, pad=True))
        return Summary(scores, np.argsort(best_first(scores)) < summary.selected.sum())

    random, counts = np.random.default_rng(0), [len(document.sentences) for document in documents]
    rankings: dict[str, list[Floats]] = {
        "random": [random.random(count) for count in counts],
        "the first": [-np.arange(count) / count for count in counts],
        _LONGEST: [document.durations.round(6) for document in documents],
    }
    baselines = {"every sentence": [Summary(np.zeros(count), np.ones(count, np.bool_)) for count in counts]}
    return baselines | {name: list(map(top_ranked, documents, summaries, scores)) for name, scores in rankings.items()}


def _bootstrap_weights(units: int) -> Floats:
    """How often each unit counts: once in row 0, and as often as it is drawn in each further row."""
    random = np.random.default_rng(0)
    draws = (np.bincount(random.integers(units, size=units), minlength=units) for _ in range(_RESAMPLES))
    return np.array([np.ones(units), *draws])


def _percentile_interval(resampled: Floats, units: int) -> list[float]:
    """Hesterberg's expanded percentiles: the plain ones are too narrow for a few units."""
    tail = scipy.special.ndtr(np.sqrt(units / (units - 1)) * scipy.special.stdtrit(units - 1, _TAIL))
    return [float(bound) for bound in np.quantile(resampled, [tail, 1 - tail])]


def _measures(
    documents: Sequence[Document], words: Sequence[Sequence[list[str]]], summaries: Sequence[Summary], weights: Floats
) -> Iterator[tuple[str, Floats]]:
    """Yield each measure's name, and its value under each row of `weights`, which is resamples × documents."""
    labels = np.concatenate([document.labels for document in documents])
    columns = [
        np.repeat(np.arange(len(documents)), [len(document.sentences) for document in documents]),
        np.concatenate([document.durations for document in documents]),
        *(np.concatenate(part) for part in zip(*summaries, strict=True)),
        labels == 1,
    ]
    owners, durations, scores, selected, positive = (column[~np.isnan(labels)] for column in columns)
    hits, ranks = selected & positive, np.unique(scores, return_inverse=True)[1]

    def total(by_sentence: Floats | Bools) -> Floats:
        return np.asarray(weights @ np.bincount(owners, by_sentence, len(documents)))

    yield "precision", _ratio(total(hits), total(selected))
    yield "recall", _ratio(total(hits), total(positive))
    yield "f", _ratio(2 * total(hits), total(selected) + total(positive))
    yield "auc", np.array([_weighted_auc(ranks, positive, row[owners]) for row in weights])
    yield "kept", _ratio(total(selected), total(np.ones(len(owners))))
    yield "time_kept", _ratio(total(durations * selected), total(durations))
    yield "time_recall", _ratio(total(durations * hits), total(durations * positive))
    if any(map(any, words)):
        counts = np.array(list(map(_rouge_counts, documents, words, summaries)))  # documents × orders × 2
        for column, n in enumerate(_ROUGE_ORDERS):
            yield f"rouge{n}", _ratio(weights @ counts[:, column, 0], weights @ counts[:, column, 1])


def _ratio(numerators: Floats, denominators: Floats) -> Floats:
    return np.asarray(numerators / np.maximum(denominators, 1e-9))


def area_under_roc(scores: Floats, positive: Bools) -> float:
    """
    >>> area_under_roc(np.array([0.1, 0.4, 0.4, 0.8]), np.array([False, False, True, True]))
    0.875
    """
    return _weighted_auc(np.unique(scores, return_inverse=True)[1], positive, np.ones(len(scores)))


def _weighted_auc(ranks: Ints, positive: Bools, weights: Floats) -> float:
    positives, negatives = np.bincount(ranks, weights * positive), np.bincount(ranks, weights * ~positive)
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else 0.5


def _rouge_counts(document: Document, words: Sequence[list[str]], summary: Summary) -> list[tuple[int, int]]:
    def joined(sentences: Bools) -> list[str]:
        return [word for index in np.flatnonzero(sentences).tolist() for word in words[index]]

    reference, chosen = joined(document.labels == 1), joined(summary.selected & ~np.isnan(document.labels))
    return [ngram_overlap(reference, chosen, n) for n in _ROUGE_ORDERS]


def words_of(text: str) -> list[str]:
    """Split text into lower-case runs of letters and digits, with no stemming and no stop list.

    Each Chinese, Japanese or Korean character counts as a word.

    >>> words_of("It's a T_V_, 你好!")
    ['it', 's', 'a', 't', 'v', '你', '好']
    """
    return "".join(map(_spaced, unicodedata.normalize("NFKC", text).casefold())).split()


@cache
def _spaced(character: str) -> str:
    # Combining marks (M) belong to their word, but the \w of regular expressions leaves them out.
    if unicodedata.category(character)[0] not in "LMN":
        return " "
    return f" {character} " if unicodedata.east_asian_width(character) == "W" else character


def ngram_overlap(reference: Sequence[str], summary: Sequence[str], n: int) -> tuple[int, int]:
    """Return how many of the reference's n-grams the summary matches, and how many there are.

    >>> ngram_overlap("a b a b".split(), "b a c".split(), n=1)
    (2, 4)
    """
    wanted = _ngrams(reference, n)
    return (wanted & _ngrams(summary, n)).total(), wanted.total()


def _ngrams(words: Sequence[str], n: int) -> Counter[tuple[str, ...]]:
    return Counter(zip(*(words[first:] for first in range(n)), strict=False))


def score_table(result: Json) -> ReportTable:
    """Tabulate the measures that count sentences."""
    rows = [[name, *(_cell(row[key]) for key in _OF_SENTENCES)] for name, row in result["systems"].items()]
    title = f"{result['sentences']} sentences of {result['documents']} document(s)"
    if result["documents"] > 1:
        title += "; 95% intervals over documents"
    return ReportTable("summary", title, ["system", *_OF_SENTENCES.values()], rows)


def recovery_table(result: Json, title: str = "Share of the reference summaries that is recovered") -> ReportTable:
    """Tabulate the recall of time and, if the sentences have text, of words."""
    keys = [key for key in result["lead"] if key in _OF_RECOVERY]
    rows = [[name, *(_cell(row[key]) for key in keys)] for name, row in result["systems"].items()]
    rows.append([f"lead of {_SUMMARY} over {_LONGEST}", *(_signed_cell(result["lead"][key]) for key in keys)])
    return ReportTable("recovered", title, ["system", *(_OF_RECOVERY[key] for key in keys)], rows)


def held_out_tables(record: Json) -> list[ReportTable]:
    """Tabulate a summariser's candidates and, if `fit` had a budget, what that recovers."""
    rows = []
    for inputs, candidates in record["held_out"].items():
        for candidate in candidates:
            is_chosen = record["designs"][inputs].items() <= candidate.items()
            settings = [str(candidate["bins"]), f"{candidate['memory']:g}"]
            figures = [f"{candidate[key]:.3f}" for key in ("f", "auc", "kept")]
            rows.append([inputs, candidate["kind"], "chosen" if is_chosen else "", *settings, *figures])
    header = ["features", "model", "", "bins", "transition weight", "F", "ROC AUC", "share kept"]
    tables = [ReportTable("held_out", "The candidates, scored on held-out documents", header, rows, labels=3)]
    for inputs, result in record.get("recovered", {}).items():
        tables.append(recovery_table(result, f"Share of the held-out summaries that the budget recovers, by {inputs}"))
    return tables


def _cell(figure: Json) -> str:
    bounds = " ({:.2f}-{:.2f})".format(*figure["interval"]) if figure["interval"] else ""
    return f"{figure['score']:.3f}{bounds}"


def _signed_cell(figure: Json) -> str:
    bounds = " ({:+.3f} to {:+.3f})".format(*figure["interval"]) if figure["interval"] else ""
    return f"{figure['score']:+.3f}{bounds}"
