"""A system's vectors, the sets of blocks that may be chosen from them, and what each fold chooses."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, takewhile
from pathlib import Path

import numpy as np

from pyparaling.base.arrays import Floats, Ints
from pyparaling.classify.folds import Plan
from pyparaling.classify.scaling import scale_by_speaker, speakers_for_scaling
from pyparaling.classify.search import Blocks, Outcome, Search
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.task import Task
from pyparaling.embed.blocks import layer_and_pool
from pyparaling.embed.folder import Vectors

CANDIDATE, BASELINE, CONTROL = "candidate", "baseline", "control"
_ROLES = {"xvector": BASELINE, "opensmile": BASELINE, "untrained": CONTROL, "fbank": CONTROL}
_MOST_BLOCKS_COMBINED = 6

Picks = list[Outcome]  # one for each fold


@dataclass
class System:
    name: str
    vectors: Vectors
    role: str
    groups: dict[int | None, Blocks]  # the blocks that may be joined, by layer
    grid: dict[Blocks, Picks]
    scaling_speakers: Ints | None = None

    def best(self, among: Iterable[Blocks] | None = None) -> Picks:
        return best_of([self.grid[blocks] for blocks in among or self.grid])

    def matrices(self, task: Task, blocks: Sequence[str], settings: ScoreSettings) -> dict[str, Floats]:
        joined = self.vectors.matrix(task.keys, blocks)
        if settings.scale == "speaker":
            if self.scaling_speakers is None:
                self.scaling_speakers = speakers_for_scaling(task, joined, settings.speaker_clusters)
            scale_by_speaker(joined, self.scaling_speakers)
        ends = np.cumsum([self.width([name]) for name in blocks])
        return dict(zip(blocks, np.split(joined, ends[:-1], axis=1), strict=True))

    def width(self, blocks: Iterable[str]) -> int:
        return sum(self.vectors.blocks[name].stop - self.vectors.blocks[name].start for name in blocks)

    @property
    def family(self) -> str:
        """The same for models that differ only in their training seed."""
        model = self.vectors.model
        if "seed" not in model:
            return self.name
        return json.dumps({key: value for key, value in model.items() if key not in ("name", "fingerprint", "seed")})


def default_role(vectors: Vectors) -> str:
    return _ROLES.get(vectors.model["kind"], CANDIDATE)


def short_names(sources: Sequence[Path]) -> list[str]:
    """The part of each path that tells it from the others."""
    paths = [source.resolve().parts for source in sources]
    if len({path[-1] for path in paths}) == len(paths):
        return [path[-1] for path in paths]
    start, end = _shared_parts(paths), _shared_parts([path[::-1] for path in paths])
    return ["/".join(path[start : len(path) - end]) or "/".join(path[-2:]) for path in paths]


def _shared_parts(paths: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def score_system(
    name: str,
    vectors: Vectors,
    role: str,
    choosing: bool,
    task: Task,
    plan: Plan,
    settings: ScoreSettings,
    threads: int,
) -> System:
    """With `choosing`, every combination within each layer; else the joined vector as it is."""
    system = System(name, vectors, role, _groups(vectors) if choosing else {None: tuple(vectors.blocks)}, {})
    for layer, group in system.groups.items():
        choices = _combinations(group) if choosing else [group]
        search = Search(task, settings, system.matrices(task, group, settings))
        by_fold = search.outcomes(plan.folds, choices, threads, name if layer is None else f"{name}, layer {layer}")
        system.grid |= dict(zip(choices, map(list, zip(*by_fold, strict=True)), strict=True))
    return system


def best_of(rivals: Sequence[Picks]) -> Picks:
    """In each fold, the best by that fold's inner rounds alone. A tie goes to fewer blocks, then to the first."""
    return [max(outcomes, key=merit) for outcomes in zip(*rivals, strict=True)]


def winners(team: Sequence[System]) -> list[System]:
    """In each fold, the system that `best_of` takes."""
    by_fold = zip(*(system.best() for system in team), strict=True)
    return [team[max(range(len(team)), key=lambda place: merit(outcomes[place]))] for outcomes in by_fold]


def merit(outcome: Outcome) -> tuple[float, int]:
    return round(outcome.inner_score, 9), -len(outcome.blocks)


def commonest(picks: Picks) -> Blocks:
    return Counter(outcome.blocks for outcome in picks).most_common(1)[0][0]


def forward_selection(system: System, group: Blocks) -> list[Picks]:
    """Each step of adding, in every fold, the block that helps most there."""
    steps: list[Picks] = []
    held: list[Blocks] = [()] * len(system.grid[group])
    for _ in group if len(group) <= _MOST_BLOCKS_COMBINED else ():
        picks = []
        for fold, own in enumerate(held):
            longer = [tuple(b for b in group if b in own or b == added) for added in group if added not in own]
            picks.append(max((system.grid[blocks][fold] for blocks in longer), key=merit))
        steps.append(picks)
        held = [outcome.blocks for outcome in picks]
    return steps


def _groups(vectors: Vectors) -> dict[int | None, Blocks]:
    parts = {name: layer_and_pool(name) for name in vectors.blocks}
    layers = sorted({part[0] for part in parts.values() if part})
    if not layers:
        return {None: tuple(parts)}
    return {layer: tuple(name for name, part in parts.items() if not part or part[0] == layer) for layer in layers}


def _combinations(group: Blocks) -> list[Blocks]:
    sizes = range(1, len(group) + 1) if len(group) <= _MOST_BLOCKS_COMBINED else (1, len(group))
    return [blocks for size in sizes for blocks in combinations(group, size)]
