"""A system is one source of vectors. It is scored with each allowed choice of blocks, and each fold keeps its best."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from pyparaling.embed.blocks import XVECTOR, layer_and_pool, pools_by_layer
from pyparaling.runtime.arrays import Floats, Ints, Json
from pyparaling.runtime.errors import InputError, log, some_of
from pyparaling.scoring.adaptation import Start, adapt
from pyparaling.scoring.dataset import NO_SPEAKER, Dataset
from pyparaling.scoring.head import Blocks, LinearSvm, loss_for
from pyparaling.scoring.model import Scaler, scale_by_group
from pyparaling.scoring.results import BASELINE, CANDIDATE, CONTROL
from pyparaling.scoring.selection import Outcome, best_of, run_folds
from pyparaling.scoring.splitters import Fold
from pyparaling.scoring.training import Copies, Trainer, balanced_samples
from pyparaling.settings.scoring import ScoreSettings

_ROLES = {"xvector": BASELINE, "opensmile": BASELINE, "praat": BASELINE, "untrained": CONTROL, "fbank": CONTROL}
_ORDER = (CANDIDATE, BASELINE, CONTROL)
_CLUSTER_DIMENSIONS = 50
_MOST_BLOCKS_COMBINED = 6

Outcomes = list[Outcome]  # one for each fold


@dataclass(frozen=True)
class System:
    name: str
    role: str
    model: Json  # the extractor's description
    widths: Mapping[str, int]  # of each block, in order
    read: Callable[[Sequence[str], Sequence[str]], Floats]  # from keys and blocks to a new matrix of clips × columns
    precision: str | None = None
    source: str | None = None
    speed: float | None = None
    copies: Copies | None = None
    start: Start | None = None  # the classifier to adapt
    columns: Sequence[str] = ()  # their names, if they have any

    def width(self, blocks: Iterable[str]) -> int:
        return sum(self.widths[name] for name in blocks)

    @property
    def family(self) -> str:
        """The same for models that differ only in their training seed."""
        if "seed" not in self.model:
            return self.name
        shared = {key: value for key, value in self.model.items() if key not in ("name", "fingerprint", "seed")}
        return json.dumps([shared, self.role, dict(self.widths)])


@dataclass(frozen=True)
class ScoredSystem:
    system: System
    head: LinearSvm | None  # None for a stored classifier
    groups: Mapping[int | None, Blocks]  # the blocks that may be joined, by layer
    scaling_groups: Ints | None  # of each clip, if speakers or corpora are standardised apart
    grid: dict[Blocks, Outcomes]
    entries: Outcomes = field(default_factory=list)  # its best choices, where those compete with a fusion

    @property
    def name(self) -> str:
        return self.system.name

    def best(self, among: Iterable[Blocks] | None = None) -> Outcomes:
        """In each fold, the best choice by that fold's inner splits alone."""
        if self.entries and not among:
            return self.entries
        rivals = [self.grid[blocks] for blocks in among or self.grid]
        return [best_of(outcomes) for outcomes in zip(*rivals, strict=True)]

    def without_layers(self) -> "ScoredSystem":
        """With only the choices that pool no layer, such as an x-vector."""
        grid = {blocks: own for blocks, own in self.grid.items() if not pools_by_layer(blocks)}
        return replace(self, grid=grid, entries=[])

    def matrices(self, dataset: Dataset, blocks: Sequence[str]) -> dict[str, Floats]:
        joined = self.system.read(dataset.keys, blocks)
        if self.scaling_groups is not None:
            scale_by_group(joined, self.scaling_groups)
        ends = np.cumsum([self.system.widths[name] for name in blocks])
        return dict(zip(blocks, np.split(joined, ends[:-1], axis=1), strict=True))

    def group_scalers(self, dataset: Dataset, rows: Ints) -> Scaler | None:
        """Rows × columns. Degraded copies are standardised as the clean clips of their speaker or corpus are."""
        if self.scaling_groups is None:
            return None
        vectors, groups = self.system.read(dataset.keys, list(self.system.widths)), self.scaling_groups
        scalers = {group: Scaler.of(vectors[groups == group]) for group in np.unique(groups[rows]).tolist()}
        means, factors = zip(*(scalers[group] for group in groups[rows].tolist()), strict=True)
        return Scaler(np.array(means), np.array(factors))


def default_role(model: Json) -> str:
    return _ROLES.get(model["kind"], CANDIDATE)


def score_system(
    system: System, dataset: Dataset, folds: Sequence[Fold], settings: ScoreSettings, choose_blocks: bool, threads: int
) -> ScoredSystem:
    """With `choose_blocks`, try every combination within each layer; else take the joined vector as it is."""
    groups: dict[int | None, Blocks]
    groups = _groups_by_layer(system.widths) if choose_blocks else {None: tuple(system.widths)}
    scaling = dataset.corpora if settings.scale == "corpus" else None
    if settings.scale == "speaker":
        first_blocks = next(iter(groups.values()))
        scaling = speakers_for_scaling(dataset, system.read(dataset.keys, first_blocks), settings.speaker_clusters)
    head = _head_for(dataset, folds, settings, max(map(system.width, groups.values())))
    scored = ScoredSystem(system, head, groups, scaling, {})
    copies = system.copies
    if copies and (scalers := scored.group_scalers(dataset, copies.rows)):
        copies = Copies(copies.rows, copies.shifts * scalers.factor, copies.contrasts * scalers.factor[:, None])
    for layer, group in groups.items():
        choices = _combinations(group) if choose_blocks else [group]
        trainer = Trainer(dataset, settings, head, scored.matrices(dataset, group), copies=copies)
        title = system.name if layer is None else f"{system.name}, layer {layer}"
        by_fold = run_folds(system.name, trainer, folds, choices, threads, title)
        if system.start:
            by_fold = [[adapt(trainer, system.start, fold, *own)] for fold, own in zip(folds, by_fold, strict=True)]
        scored.grid.update(zip(choices, map(list, zip(*by_fold, strict=True)), strict=True))
    return scored


def _head_for(dataset: Dataset, folds: Sequence[Fold], settings: ScoreSettings, columns: int) -> LinearSvm:
    """One head for all splits, since a C or a calibration that was found for one loss does not suit another."""
    clips = max(len(next(balanced_samples(dataset, settings, fold.outer.train))) for fold in folds)
    return LinearSvm(len(dataset.classes), loss_for(clips, columns))


def winners(rivals: Sequence[ScoredSystem]) -> Outcomes:
    """In each fold, the outcome of the best system by that fold's inner splits alone."""
    return [best_of(outcomes) for outcomes in zip(*(rival.best() for rival in rivals), strict=True)]


def leading_role(systems: Sequence[System]) -> str:
    """That of the systems which give the result."""
    return min((own.role for own in systems), key=_ORDER.index)


def groups_by_role(scored: Sequence[ScoredSystem]) -> dict[str, list[ScoredSystem]]:
    """The first group gives the result, and the second its baseline. A model's further seeds do not compete."""
    later_seeds = {system.name for family in seed_families(scored) for system in family[1:]}
    groups = {
        role: [system for system in scored if system.system.role == role and system.name not in later_seeds]
        for role in _ORDER
    }
    return {role: group for role, group in groups.items() if group}


def seed_families(scored: Sequence[ScoredSystem]) -> list[list[ScoredSystem]]:
    families: dict[str, dict[int, ScoredSystem]] = defaultdict(dict)
    for system in scored:
        families[system.system.family].setdefault(system.system.model.get("seed", 0), system)
    return [list(family.values()) for family in families.values() if len(family) > 1]


def commonest_blocks(outcomes: Outcomes) -> Blocks:
    return Counter(outcome.blocks for outcome in outcomes).most_common(1)[0][0]


def forward_selection(scored: ScoredSystem, group: Blocks) -> list[Outcomes]:
    """Each step of adding, in every fold, the block that helps most there."""
    if len(group) > _MOST_BLOCKS_COMBINED:
        return []
    steps: list[Outcomes] = []
    chosen: list[Blocks] = [()] * len(scored.grid[group])
    for _ in group:
        outcomes = []
        for fold, blocks in enumerate(chosen):
            longer = [tuple(b for b in group if b in blocks or b == added) for added in group if added not in blocks]
            outcomes.append(best_of(scored.grid[choice][fold] for choice in longer))
        steps.append(outcomes)
        chosen = [outcome.blocks for outcome in outcomes]
    return steps


def _groups_by_layer(blocks: Iterable[str]) -> dict[int | None, Blocks]:
    parts = {name: layer_and_pool(name) for name in blocks}
    layers = sorted({part[0] for part in parts.values() if part})
    if not layers:
        return {None: tuple(parts)}
    # An x-vector stands alone, so that its network's layers have just the choices that a hybrid's have.
    alone: dict[int | None, Blocks] = {None: (XVECTOR,)} if XVECTOR in parts else {}
    parts.pop(XVECTOR, None)
    return alone | {n: tuple(name for name, part in parts.items() if not part or part[0] == n) for n in layers}


def _combinations(group: Blocks) -> list[Blocks]:
    sizes = range(1, len(group) + 1) if len(group) <= _MOST_BLOCKS_COMBINED else (1, len(group))
    return [blocks for size in sizes for blocks in combinations(group, size)]


def speakers_for_scaling(dataset: Dataset, vectors: Floats, clusters: int | None) -> Ints:
    """The speakers given, and clusters of `vectors` in place of those withheld."""
    speakers, unknown = dataset.speakers.copy(), np.flatnonzero(dataset.speakers == NO_SPEAKER)
    if len(unknown):
        if not clusters:
            lacking = some_of(dataset.clips[row].key for row in unknown.tolist())
            raise InputError(f"--scale speaker: {lacking} have no speaker; supply them, or pass --speaker-clusters N")
        scaled = Scaler.of(vectors[unknown]).apply(vectors[unknown])
        reduced = PCA(min(_CLUSTER_DIMENSIONS, *scaled.shape), random_state=0).fit_transform(scaled)
        kmeans = KMeans(min(clusters, len(unknown)), n_init=10, random_state=0)
        speakers[unknown] = speakers.max() + 1 + kmeans.fit_predict(np.nan_to_num(reduced))
    if alone := int((np.bincount(speakers) == 1).sum()):
        log.warning("%d speaker(s) have one clip, which speaker-wise scaling turns into zeros", alone)
    return speakers
