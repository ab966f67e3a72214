"""Fusion: in each fold, the blocks that each system chose there, joined so that all systems weigh alike."""

from collections import defaultdict
from collections.abc import Sequence

from pyparaling.classify.folds import Plan
from pyparaling.classify.search import Blocks, Outcome, Search
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.systems import Picks, System, winners
from pyparaling.classify.task import Task


def fuse(teams: Sequence[Sequence[System]], task: Task, plan: Plan, settings: ScoreSettings, threads: int) -> Picks:
    """From each team comes its best system in that fold."""
    systems = {system.name: system for team in teams for system in team}
    best = {name: system.best() for name, system in systems.items()}
    folds_by_choice: dict[tuple[tuple[str, Blocks], ...], list[int]] = defaultdict(list)
    for fold, chosen in enumerate(zip(*map(winners, teams), strict=True)):
        folds_by_choice[tuple((system.name, best[system.name][fold].blocks) for system in chosen)].append(fold)
    picks: dict[int, Outcome] = {}
    for choice, folds in folds_by_choice.items():
        widest = max(systems[name].width(blocks) for name, blocks in choice)
        matrices, gains = {}, {}
        for name, blocks in choice:
            for block, matrix in systems[name].matrices(task, blocks, settings).items():
                matrices[f"{name}:{block}"] = matrix
                gains[f"{name}:{block}"] = (widest / systems[name].width(blocks)) ** 0.5
        search = Search(task, settings, matrices, gains)
        found = search.outcomes([plan.folds[fold] for fold in folds], [tuple(matrices)], threads, "fusion")
        picks |= {fold: outcome for fold, (outcome,) in zip(folds, found, strict=True)}
    return [picks[fold] for fold in sorted(picks)]
