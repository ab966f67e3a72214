"""Evaluation of summaries against the labels, beside simple baselines, with intervals over documents."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pyparaling.base.arrays import Bools, Floats, Ints
from pyparaling.base.resampling import bootstrap_weights, interval
from pyparaling.base.stored import Json
from pyparaling.summarize.budget import Budget, best_first, fill_in_order
from pyparaling.summarize.documents import Document, Summary
from pyparaling.summarize.rouge import ngram_overlap, words_of

LONGEST = "the longest"
_ROUGE_ORDERS = (1, 2)


def area_under_roc(scores: Floats, positive: Bools) -> float:
    """
    >>> area_under_roc(np.array([0.1, 0.4, 0.4, 0.8]), np.array([False, False, True, True]))
    0.875
    """
    return _weighted_auc(np.unique(scores, return_inverse=True)[1], positive, np.ones(len(scores)))


def score_summaries(
    documents: Sequence[Document], systems: Mapping[str, Sequence[Summary]], budget: Budget | None
) -> Json:
    """Score each system's summaries of the documents, and the baselines. Unlabelled sentences do not count.

    A baseline gets the same budget. Without one, it keeps as many sentences of each document as the first system.
    `lead` is the first system's score less that of the longest sentences, with a paired interval.
    """
    first = next(iter(systems))
    systems = {**systems, **_baselines(documents, systems[first], budget)}
    # Row 0 counts each document once, and the other rows are the resamples.
    weights = np.concatenate([np.ones((1, len(documents))), bootstrap_weights(len(documents))])
    words = [[words_of(sentence.text or "") for sentence in document.sentences] for document in documents]
    values = {name: dict(_measures(documents, words, summaries, weights)) for name, summaries in systems.items()}

    def figure(resampled: Floats) -> Json:
        bounds = interval(resampled[1:], len(documents)) if len(documents) > 1 else None
        return {"score": float(resampled[0]), "interval": bounds}

    return {
        "documents": len(documents),
        "sentences": sum(int((~np.isnan(document.labels)).sum()) for document in documents),
        "systems": {name: {key: figure(value) for key, value in row.items()} for name, row in values.items()},
        "lead": {key: figure(value - values[LONGEST][key]) for key, value in values[first].items()},
    }


def _baselines(
    documents: Sequence[Document], summaries: Sequence[Summary], budget: Budget | None
) -> dict[str, list[Summary]]:
    def top_ranked(document: Document, summary: Summary, scores: Floats) -> Summary:
        order = best_first(scores)
        if budget:
            return Summary(scores, fill_in_order(order, document.durations, budget.seconds_for(document.durations)))
        return Summary(scores, np.argsort(order) < summary.selected.sum())

    random, counts = np.random.default_rng(0), [len(document.sentences) for document in documents]
    rankings: dict[str, list[Floats]] = {
        "random": [random.random(count) for count in counts],
        "the first": [-np.arange(count) / count for count in counts],
        LONGEST: [document.durations.round(6) for document in documents],
    }
    baselines = {"every sentence": [Summary(np.zeros(count), np.ones(count, np.bool_)) for count in counts]}
    return baselines | {name: list(map(top_ranked, documents, summaries, scores)) for name, scores in rankings.items()}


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


def _rouge_counts(document: Document, words: Sequence[list[str]], summary: Summary) -> list[tuple[int, int]]:
    def joined(sentences: Bools) -> list[str]:
        return [word for index in np.flatnonzero(sentences).tolist() for word in words[index]]

    reference, chosen = joined(document.labels == 1), joined(summary.selected & ~np.isnan(document.labels))
    return [ngram_overlap(reference, chosen, n) for n in _ROUGE_ORDERS]


def _ratio(numerators: Floats, denominators: Floats) -> Floats:
    return np.asarray(numerators / np.maximum(denominators, 1e-9))


def _weighted_auc(ranks: Ints, positive: Bools, weights: Floats) -> float:
    positives, negatives = np.bincount(ranks, weights * positive), np.bincount(ranks, weights * ~positive)
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else 0.5
