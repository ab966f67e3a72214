"""Model selection: a summariser's kind, bins, transition weight and threshold, chosen on held-out documents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyparaling.runtime.arrays import Bools, Floats, Json
from pyparaling.runtime.errors import InputError, log
from pyparaling.runtime.jobs import progress_bar
from pyparaling.summarize.budget import Budget, best_first, fill_by_score
from pyparaling.summarize.documents import Document, Summary
from pyparaling.summarize.features import DocumentFeatures
from pyparaling.summarize.model import HYBRID, PAPER, Ranker, RankerSettings
from pyparaling.summarize.scores import area_under_roc, score_summaries

_FOLDS = 3
# The network sees a sentence's neighbours, so transitions at full weight may count them twice.
_TRANSITION_WEIGHTS = {PAPER: (1.0,), HYBRID: (0.0, 0.3, 1.0)}
_Fold = tuple[Sequence[DocumentFeatures], Sequence[DocumentFeatures]]  # the training and the held-out documents


@dataclass(frozen=True)
class TuningSettings:
    kind: str
    bins: tuple[int, ...]
    by_speaker: bool
    budget: Budget | None  # at which to score the held-out summaries; it does not change the model


def tune_ranker(training: Sequence[DocumentFeatures], settings: TuningSettings) -> tuple[Ranker, list[Json], Json]:
    """Return the best candidate by held-out F, trained again on all documents; the settings and figures of every
    candidate; and, if there is a budget, the scores of the best one's held-out summaries.
    """
    if not _has_both_labels(training):
        raise InputError("the labels need both 1 (in the summary) and 0; add a label column, or use --label-column")
    folds = _folds(training)
    documents = [features.document for _, held_out in folds for features in held_out]
    labels = np.concatenate([document.labels for document in documents])
    summaries, figures = {}, {}
    for candidate, results in _cross_validate(folds, settings).items():
        with_threshold, scores = _evaluate(candidate, results, labels)
        summaries[with_threshold], figures[with_threshold] = results, scores
    best = max(figures, key=lambda candidate: (round(figures[candidate]["f"], 3), round(figures[candidate]["auc"], 3)))
    recovered: Json = {}
    if budget := settings.budget:
        filled = [
            Summary(scores, fill_by_score(scores, document.durations, budget.seconds_for(document.durations)))
            for document, (scores, _) in zip(documents, summaries[best], strict=True)
        ]
        recovered = score_summaries(documents, filled, budget)
    return Ranker.fit(best, training), [own.to_json() | scores for own, scores in figures.items()], recovered


def _has_both_labels(part: Sequence[DocumentFeatures]) -> bool:
    return {sentence.label for features in part for sentence in features.document.sentences} >= {0, 1}


def _folds(training: Sequence[DocumentFeatures]) -> list[_Fold]:
    """Documents with the same `fold` stay together. A single document is cut in three."""
    parts = training if len(training) > 1 else _thirds(training[0])
    names = [features.document.sentences[0].fold or features.document.name for features in parts]
    groups = np.unique(names, return_inverse=True)[1] if len(set(names)) > 1 else np.arange(len(parts))
    folds: list[_Fold] = []
    for fold in range(_FOLDS):
        train = [part for part, group in zip(parts, groups, strict=True) if group % _FOLDS != fold]
        held_out = [part for part, group in zip(parts, groups, strict=True) if group % _FOLDS == fold]
        if held_out and _has_both_labels(train):
            folds.append((train, held_out))
    if not folds:
        log.warning("too few labels to hold any out: the choices and their figures come from the training sentences")
    return folds or [(training, training)]


def _thirds(features: DocumentFeatures) -> list[DocumentFeatures]:
    document = features.document
    return [
        DocumentFeatures(
            Document(f"{document.name}:{rows[0]}", [document.sentences[row] for row in rows.tolist()]),
            *(None if part is None else part[rows] for part in (features.prosody, features.embeddings)),
        )
        for rows in np.array_split(np.arange(len(document.sentences)), _FOLDS)
        if len(rows)
    ]


def _cross_validate(folds: Sequence[_Fold], settings: TuningSettings) -> dict[RankerSettings, list[Summary]]:
    """Return each candidate's summaries of the held-out documents."""
    kinds = (PAPER, HYBRID) if settings.kind == "auto" else (settings.kind,)
    all_bins = dict.fromkeys(settings.bins)
    summaries: dict[RankerSettings, list[Summary]] = {}
    with progress_bar("cross-validation", len(folds) * len(kinds) * len(all_bins)) as bar:
        for train, held_out in folds:
            for kind in kinds:
                ranker: Ranker | None = None
                for bins in all_bins:
                    for weight in _TRANSITION_WEIGHTS[kind]:
                        candidate = RankerSettings(kind, bins, settings.by_speaker, weight)
                        if ranker and kind == HYBRID:  # the network does not depend on the chain
                            ranker = ranker.with_chain(candidate, train)
                        else:
                            ranker = Ranker.fit(candidate, train)
                        summaries.setdefault(candidate, []).extend(map(ranker.rank, held_out))
                    bar.update()
    return summaries


def _evaluate(candidate: RankerSettings, summaries: Sequence[Summary], labels: Floats) -> tuple[RankerSettings, Json]:
    """Return the candidate with its best threshold, if it takes one, and its figures."""
    scores, selected = (np.concatenate(part)[~np.isnan(labels)] for part in zip(*summaries, strict=True))
    positive = labels[~np.isnan(labels)] == 1
    if candidate.kind == HYBRID:
        candidate = replace(candidate, threshold=_best_threshold(scores, positive))
        selected = scores >= candidate.threshold
    f = 2 * (selected & positive).sum() / max(selected.sum() + positive.sum(), 1)
    return candidate, {"f": float(f), "auc": area_under_roc(scores, positive), "kept": float(selected.mean())}


def _best_threshold(scores: Floats, positive: Bools) -> float:
    """Return the score midway between the last sentence that the best F keeps and the next one."""
    order = best_first(scores)
    last = int(np.argmax(np.cumsum(positive[order]) / (np.arange(len(order)) + 1 + positive.sum())))
    return float(np.r_[scores[order], 0][last : last + 2].mean())
