"""Predictions as the entries of results.json."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyparaling.base.arrays import Floats
from pyparaling.base.stored import Json
from pyparaling.classify.folds import Plan
from pyparaling.classify.scores import Judge, main_score
from pyparaling.classify.systems import Picks, System, commonest, forward_selection
from pyparaling.classify.task import Task
from pyparaling.embed.blocks import AGGREGATIONS, layer_and_pool


@dataclass(frozen=True)
class Recorder:
    task: Task
    plan: Plan

    @cached_property
    def unit(self) -> str:
        return "speakers" if self.task.knows_speakers(self.plan.scored) else "clips"

    @cached_property
    def judge(self) -> Judge:
        rows = self.plan.scored
        units = self.task.speakers[rows] if self.unit == "speakers" else rows
        return Judge(self.task.targets[rows], units, len(self.task.classes))

    def by_clip(self, by_fold: Sequence[Floats]) -> Floats:
        """NaN for clips that only train."""
        pooled = np.full((len(self.task.clips), *by_fold[0].shape[1:]), np.nan)
        for fold, values in zip(self.plan.folds, by_fold, strict=True):
            pooled[fold.outer.test] = values
        return pooled

    def scored(self, picks: Picks) -> Floats:
        return self.by_clip([outcome.predicted for outcome in picks])[self.plan.scored]

    def entry(self, picks: Picks) -> Json:
        folds = zip(self.plan.folds, picks, strict=True)
        counted = [outcome for fold, outcome in folds if self.task.labelled[fold.outer.test].any()]
        dev = float(np.mean([outcome.inner_score for outcome in counted]))
        return {"blocks": commonest(counted), "dev": dev, **self.judge.score(self.scored(picks))}

    def details(self, picks: Picks) -> Json:
        """All about the one result."""
        predicted, rows, classes = self.scored(picks), self.plan.scored, self.task.classes
        targets, scores = (
            self.task.targets[rows],
            {m: self.judge.score(predicted, m) for m in self.judge.metrics},
        )
        details: Json = {metric: score["score"] for metric, score in scores.items()}
        details["intervals"] = {metric: score["interval"] for metric, score in scores.items()}
        if classes:
            confusion = np.zeros((len(classes), len(classes)), np.int64)
            np.add.at(confusion, (targets.astype(np.int64), predicted.astype(np.int64)), 1)
            totals = confusion.sum(axis=1)
            recall = {name: 100 * confusion[i, i] / totals[i] for i, name in enumerate(classes) if totals[i]}
            details |= {"classes": classes, "recall": recall, "confusion": confusion.tolist()}
            details["accuracy"] = 100 * float(np.trace(confusion) / len(rows))
        details["chance"] = 100 / len(details["recall"]) if classes else 0.0
        speakers = np.array([self.task.clips[row].speaker or "" for row in rows])
        details["by_speaker"] = [
            {"speaker": name, "clips": int(own.sum()), **self._own(targets[own], predicted[own])}
            for name in np.unique(speakers).tolist()
            if name and (own := speakers == name).any()
        ]
        return details

    def _own(self, targets: Floats, predicted: Floats) -> Json:
        if self.task.classes:
            return {"uar": main_score(targets, predicted, len(self.task.classes))}
        return {"mae": float(np.abs(targets - predicted).mean())}

    def study(self, system: System) -> Json:
        """The paper's tables. Cells are for looking at: only what dev chose is a result."""
        cells: list[Json] = []
        by_pool: dict[str, list[tuple[str, ...]]] = {}
        for layer, group in system.groups.items():
            for blocks in (blocks for blocks in system.grid if set(blocks) <= set(group)):
                pools = [_pool(name) for name in blocks]
                cells.append({"layer": layer, "pools": pools, **self.entry(system.grid[blocks])})
                if len(blocks) in (1, len(group)):
                    by_pool.setdefault(pools[0] if len(blocks) == 1 else "all", []).append(blocks)
        order = [pool for pool in dict.fromkeys([*AGGREGATIONS, *by_pool]) if pool in by_pool]
        return {
            "by_aggregation": [
                {"aggregation": pool, **self.entry(system.best(by_pool[pool]))}
                for pool in sorted(order, key="all".__eq__)
            ],
            "forward_selection": [
                {"layer": layer, "step": step, **self.entry(picks)}
                for layer, group in system.groups.items()
                for step, picks in enumerate(forward_selection(system, group), 1)
            ],
            "cells": cells,
        }


def _pool(block: str) -> str:
    return part[1] if (part := layer_and_pool(block)) else block
