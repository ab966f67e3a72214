"""Choosing a summariser's kind, its number of bins and its threshold, on held-out documents."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyparaling.base.arrays import Bools, Floats
from pyparaling.base.errors import InputError
from pyparaling.base.progress import progress_bar
from pyparaling.base.stored import Json
from pyparaling.summarize.documents import Document
from pyparaling.summarize.model import HYBRID, PAPER, Design, Heard, Ranker
from pyparaling.summarize.scores import area_under_roc

log = logging.getLogger(__name__)

_FOLDS = 3
# The network sees a sentence's neighbours, so the chain's full memory may count them twice.
_MEMORIES = {PAPER: (1.0,), HYBRID: (0.0, 0.3, 1.0)}


@dataclass(frozen=True)
class FitSettings:
    kind: str = "auto"
    bins: tuple[int, ...] = (1, 2, 4, 8)
    by_speaker: bool = True


def choose_ranker(training: Sequence[Heard], settings: FitSettings) -> tuple[Ranker, list[Json]]:
    """The best by held-out F, trained again on all documents; and the figures of every one tried."""
    if not _has_both_labels(training):
        raise InputError("the labels need both 1 (in the summary) and 0; add a label column, or use --label-column")
    kinds = (PAPER, HYBRID) if settings.kind == "auto" else (settings.kind,)
    rounds = _rounds(training)
    ranked: dict[Design, list[tuple[Floats, Bools]]] = {}
    with progress_bar("held-out documents", len(rounds) * len(kinds) * len(settings.bins)) as bar:
        for train, held_out in rounds:
            for kind in kinds:
                ranker: Ranker | None = None
                for bins in settings.bins:
                    for memory in _MEMORIES[kind]:
                        design = Design(kind, bins, settings.by_speaker, memory)
                        ranker = (
                            ranker.with_chain(design, train) if ranker and kind == HYBRID else Ranker.fit(design, train)
                        )
                        ranked.setdefault(design, []).extend(map(ranker.rank, held_out))
                    bar.update()
    labels = np.concatenate([heard.document.labels for _, held_out in rounds for heard in held_out])
    tried = dict(_judged(design, outputs, labels) for design, outputs in ranked.items())
    best = max(tried, key=lambda design: (round(tried[design]["f"], 3), round(tried[design]["auc"], 3)))
    return Ranker.fit(best, training), [vars(design) | figures for design, figures in tried.items()]


def _judged(design: Design, outputs: Sequence[tuple[Floats, Bools]], labels: Floats) -> tuple[Design, Json]:
    posteriors, selected = (np.concatenate(part)[~np.isnan(labels)] for part in zip(*outputs, strict=True))
    wanted = labels[~np.isnan(labels)] == 1
    if design.kind == HYBRID:
        design = replace(design, threshold=_best_threshold(posteriors, wanted))
        selected = posteriors >= design.threshold
    f = 2 * (selected & wanted).sum() / max(selected.sum() + wanted.sum(), 1)
    return design, {"f": float(f), "auc": area_under_roc(posteriors, wanted), "kept": float(selected.mean())}


def _best_threshold(posteriors: Floats, wanted: Bools) -> float:
    """Midway between the last sentence that the best F keeps and the next."""
    order = np.argsort(-posteriors, kind="stable")
    last = int(np.argmax(np.cumsum(wanted[order]) / (np.arange(len(order)) + 1 + wanted.sum())))
    return float(np.r_[posteriors[order], 0][last : last + 2].mean())


def _has_both_labels(part: Sequence[Heard]) -> bool:
    return {sentence.label for heard in part for sentence in heard.document.sentences} >= {0, 1}


def _rounds(training: Sequence[Heard]) -> list[tuple[Sequence[Heard], Sequence[Heard]]]:
    """Documents of one `fold` stay together. A lone document is cut in three."""
    parts = training if len(training) > 1 else _thirds(training[0])
    names = [heard.document.sentences[0].fold or heard.document.name for heard in parts]
    groups = np.unique(names, return_inverse=True)[1] if len(set(names)) > 1 else np.arange(len(parts))
    rounds: list[tuple[Sequence[Heard], Sequence[Heard]]] = []
    for fold in range(_FOLDS):
        train, held_out = (
            [p for p, g in zip(parts, groups, strict=True) if (g % _FOLDS == fold) == side] for side in (False, True)
        )
        if held_out and _has_both_labels(train):
            rounds.append((train, held_out))
    if not rounds:
        log.warning("too few labels to hold any out: the choices and their figures come from the training sentences")
    return rounds or [(training, training)]


def _thirds(heard: Heard) -> list[Heard]:
    document = heard.document
    return [
        Heard(
            Document(f"{document.name}:{rows[0]}", [document.sentences[row] for row in rows.tolist()]),
            *(None if part is None else part[rows] for part in (heard.prosody, heard.embeddings)),
        )
        for rows in np.array_split(np.arange(len(document.sentences)), _FOLDS)
        if len(rows)
    ]
