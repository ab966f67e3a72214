"""Fusion: in each fold, the blocks that each system chose there, joined so that all systems weigh alike."""

from collections import defaultdict
from collections.abc import Sequence

from pyparaling.classify.dataset import Dataset
from pyparaling.classify.heads import Head
from pyparaling.classify.selection import Outcome, run_folds
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.splitters import Fold
from pyparaling.classify.systems import Outcomes, ScoredSystem, sized_head, winners
from pyparaling.classify.training import Blocks, Trainer


def fuse(
    groups: Sequence[Sequence[ScoredSystem]],
    dataset: Dataset,
    folds: Sequence[Fold],
    head: Head,
    settings: ScoreSettings,
    threads: int,
) -> Outcomes:
    """From each group of systems comes its best one in that fold."""
    by_name = {scored.name: scored for group in groups for scored in group}
    folds_by_choice: dict[tuple[tuple[str, Blocks], ...], list[int]] = defaultdict(list)
    for fold, chosen in enumerate(zip(*map(winners, groups), strict=True)):
        folds_by_choice[tuple((scored.name, outcome.blocks) for scored, outcome in chosen)].append(fold)
    columns = max(sum(by_name[name].system.width(blocks) for name, blocks in choice) for choice in folds_by_choice)
    head = sized_head(head, dataset, folds, settings, columns)
    outcomes: dict[int, Outcome] = {}
    for choice, numbers in folds_by_choice.items():
        widths = {name: by_name[name].system.width(blocks) for name, blocks in choice}
        matrices, gains = {}, {}
        for name, blocks in choice:
            for block, matrix in by_name[name].matrices(dataset, blocks).items():
                matrices[f"{name}:{block}"] = matrix
                gains[f"{name}:{block}"] = (max(widths.values()) / widths[name]) ** 0.5
        trainer = Trainer(dataset, settings, head, matrices, gains)
        found = run_folds(trainer, [folds[number] for number in numbers], [tuple(matrices)], threads, "fusion")
        outcomes |= {number: outcome for number, (outcome,) in zip(numbers, found, strict=True)}
    return [outcomes[number] for number in sorted(outcomes)]
