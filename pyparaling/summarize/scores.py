"""A summary's scores beside the trivial baselines, with intervals over documents."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyparaling.base.arrays import Bools, Floats, Ints
from pyparaling.base.resampling import bootstrap_weights, interval
from pyparaling.base.stored import Json
from pyparaling.summarize.budget import Budget, filled
from pyparaling.summarize.documents import Document

MEASURES = ("precision", "recall", "f", "auc", "kept", "time_kept")


class Summary(NamedTuple):
    """Of one document."""

    scores: Floats
    selected: Bools


def area_under_roc(scores: Floats, wanted: Bools) -> float:
    """
    >>> area_under_roc(np.array([0.1, 0.4, 0.4, 0.8]), np.array([False, False, True, True]))
    0.875
    """
    return _area(np.unique(scores, return_inverse=True)[1], wanted, np.ones(len(scores)))


def score_summaries(documents: Sequence[Document], ours: Sequence[Summary], budget: Budget | None) -> Json:
    """In each document, a baseline gets the summary's budget, or else keeps as many sentences as the summary."""

    def rival(document: Document, own: Summary, scores: Floats) -> Summary:
        order = np.argsort(-scores, kind="stable")
        if budget:
            return Summary(scores, filled(order, document.durations, budget.of(document.durations)))
        return Summary(scores, np.argsort(order) < own.selected.sum())

    random = np.random.default_rng(0)
    rankings: dict[str, list[Floats]] = {
        "random": [random.random(len(own.scores)) for own in ours],
        "the first": [-np.arange(len(own.scores)) / len(own.scores) for own in ours],
        "the longest": [document.durations.round(6) for document in documents],
    }
    systems = {"summary": ours, "every sentence": [Summary(0 * own.scores, own.selected | True) for own in ours]}
    systems |= {name: list(map(rival, documents, ours, scores)) for name, scores in rankings.items()}
    sentences = sum(int((~np.isnan(document.labels)).sum()) for document in documents)
    figures = {name: _figures(documents, summaries) for name, summaries in systems.items()}
    return {"documents": len(documents), "sentences": sentences, "systems": figures}


def _figures(documents: Sequence[Document], summaries: Sequence[Summary]) -> Json:
    labels = np.concatenate([document.labels for document in documents])
    columns = [
        np.repeat(np.arange(len(documents)), [len(document.sentences) for document in documents]),
        np.concatenate([document.durations for document in documents]),
        *(np.concatenate(part) for part in zip(*summaries, strict=True)),
        labels == 1,
    ]
    owners, durations, scores, selected, wanted = (column[~np.isnan(labels)] for column in columns)
    terms = (selected & wanted, selected, wanted, np.ones(len(owners)), durations * selected, durations)
    weights = np.concatenate([np.ones((1, len(documents))), bootstrap_weights(len(documents))])
    hits, kept, due, count, time, total = (weights @ np.bincount(owners, term, len(documents)) for term in terms)
    ranks = np.unique(scores, return_inverse=True)[1]
    areas = np.array([_area(ranks, wanted, row[owners]) for row in weights])
    fractions: list[tuple[Any, Any]] = [
        (hits, kept),
        (hits, due),
        (2 * hits, kept + due),
        (areas, 1),
        (kept, count),
        (time, total),
    ]
    values = (top / np.maximum(bottom, 1e-9) for top, bottom in fractions)
    return {
        name: {
            "score": float(value[0]),
            "interval": interval(value[1:], len(documents)) if len(documents) > 1 else None,
        }
        for name, value in zip(MEASURES, values, strict=True)
    }


def _area(ranks: Ints, wanted: Bools, weights: Floats) -> float:
    positive, negative = np.bincount(ranks, weights * wanted), np.bincount(ranks, weights * ~wanted)
    pairs = positive.sum() * negative.sum()
    return float(positive @ (np.cumsum(negative) - negative / 2) / pairs) if pairs else 0.5
