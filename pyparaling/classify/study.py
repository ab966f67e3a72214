"""The study: score every system, choose among them without the test clips, and compare."""

import logging
import platform
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version

import numpy as np

from pyparaling.base.arrays import Floats, Ints
from pyparaling.base.files import digest
from pyparaling.base.resampling import CONFIDENCE
from pyparaling.base.stored import Json
from pyparaling.classify.folds import Plan
from pyparaling.classify.fusion import fuse
from pyparaling.classify.record import Recorder
from pyparaling.classify.scaling import Scaler
from pyparaling.classify.scores import main_metric
from pyparaling.classify.settings import ScoreSettings
from pyparaling.classify.systems import (
    BASELINE,
    CANDIDATE,
    CONTROL,
    Picks,
    System,
    best_of,
    commonest,
    score_system,
    winners,
)
from pyparaling.classify.task import NO_SPEAKER, Task
from pyparaling.embed.folder import Vectors

log = logging.getLogger(__name__)

_MAPPED_CLIPS = 1500


@dataclass(frozen=True)
class Findings:
    task: Task
    plan: Plan
    results: Json
    predicted: Floats  # by clip; NaN for those that only train
    posteriors: Floats | None
    mapped_rows: Ints
    mapped_points: Floats


def run_study(
    task: Task,
    plan: Plan,
    given: Mapping[str, tuple[Vectors, str]],
    choosing: bool,
    settings: ScoreSettings,
    threads: int,
) -> Findings:
    """`given` holds each system's vectors and role, by name."""
    systems = []
    for name, (vectors, role) in given.items():
        log.info("scoring %s", name)
        systems.append(score_system(name, vectors, role, choosing, task, plan, settings, threads))
    recorder, families = Recorder(task, plan), _seed_families(systems)
    # A model's other seeds show its spread, and are no further tries.
    later_seeds = {system.name for family in families for system in family[1:]}
    teams = {
        role: team
        for role in (CANDIDATE, BASELINE, CONTROL)
        if (team := [system for system in systems if system.role == role and system.name not in later_seeds])
    }
    (_, ours), *rivals = teams.items()
    picks = _best(ours)
    owners = [system.name for system in winners(ours)]
    chief = next(system for system in ours if system.name == Counter(owners).most_common(1)[0][0])
    results: Json = {"metric": main_metric(len(task.classes)), "system": chief.name}
    results |= recorder.details(picks) | recorder.entry(picks) | _provenance(recorder, systems, settings)
    results["choices"] = [
        {
            "fold": fold.name,
            "system": owner,
            "blocks": outcome.blocks,
            "C": outcome.cost,
            "dev": outcome.inner_score,
        }
        for fold, owner, outcome in zip(plan.folds, owners, picks, strict=True)
    ]
    results["systems"] = [_system_entry(recorder, system) for system in systems]
    results["seeds"] = [_spread(family, results["systems"]) for family in families]
    results["baseline"] = None
    if rivals:
        role, team = rivals[0]
        paired = recorder.judge.compare(recorder.scored(picks), recorder.scored(_best(team)))
        results["baseline"] = {"role": role, "systems": [s.name for s in team], **recorder.entry(_best(team))}
        results["baseline"]["paired"] = paired
    fused = [[system] for system in teams.get(CANDIDATE, [])] + [teams[role] for role in teams if role == BASELINE]
    results["fusion"] = None
    if choosing and len(fused) > 1:
        results["fusion"] = recorder.entry(fuse(fused, task, plan, settings, threads))
    shares = [outcome.posteriors for outcome in picks if outcome.posteriors is not None]
    predicted = recorder.by_clip([outcome.predicted for outcome in picks])
    rows, points = _map(task, chief, settings)
    return Findings(task, plan, results, predicted, recorder.by_clip(shares) if shares else None, rows, points)


def _best(team: Sequence[System]) -> Picks:
    return best_of([system.best() for system in team])


def _seed_families(systems: Sequence[System]) -> list[list[System]]:
    families: dict[object, dict[int, System]] = defaultdict(dict)
    for system in systems:
        key = system.family, system.role, tuple(system.vectors.blocks)
        families[key].setdefault(system.vectors.model.get("seed", 0), system)
    return [list(family.values()) for family in families.values() if len(family) > 1]


def _spread(family: Sequence[System], entries: Sequence[Json]) -> Json:
    names = [system.name for system in family]
    scores = [entry["score"] for entry in entries if entry["name"] in names]
    return {
        "systems": names,
        "scores": scores,
        "mean": float(np.mean(scores)),
        "deviation": float(np.std(scores, ddof=1)),
    }


def _system_entry(recorder: Recorder, system: System) -> Json:
    vectors = system.vectors
    entry: Json = {
        "name": system.name,
        "role": system.role,
        "source": str(vectors.source),
        "model": vectors.model,
    }
    entry |= {"precision": vectors.precision, **recorder.entry(system.best())}
    return entry | (recorder.study(system) if len(system.grid) > 1 else {})


def _provenance(recorder: Recorder, systems: Sequence[System], settings: ScoreSettings) -> Json:
    task, plan = recorder.task, recorder.plan
    clustered = settings.scale == "speaker" and NO_SPEAKER in task.speakers
    facts = [(clip.key, clip.speaker, clip.label, clip.split, clip.fold) for clip in task.clips]
    synthetic = any(clip.synthetic for clip in task.clips) or any(s.vectors.model.get("synthetic") for s in systems)
    packages = ("numpy", "scikit-learn", "scipy", "torch")
    return {
        "protocol": plan.protocol,
        "speaker_independent": plan.speaker_independent,
        "scaling_speakers": ("clustered" if clustered else "given") if settings.scale == "speaker" else None,
        "synthetic": synthetic,
        "bootstrap": {"over": recorder.unit, "confidence": CONFIDENCE},
        "data": {
            "clips": len(task.clips),
            "scored": len(plan.scored),
            "unlabelled": int((~task.labelled).sum()),
            "speakers": int(task.speakers.max()) + 1,
            "digest": digest(facts)[:16],
        },
        "settings": asdict(settings),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in packages},
    }


def _map(task: Task, system: System, settings: ScoreSettings) -> tuple[Ints, Floats]:
    """The first two principal components. They never see a label, so they flatter nothing."""
    from sklearn.utils.extmath import randomized_svd

    rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(task.labelled))[:_MAPPED_CLIPS])
    matrices = system.matrices(task, commonest(system.best()), settings)
    vectors = np.concatenate([matrix[rows] for matrix in matrices.values()], axis=1)
    left, values, _ = randomized_svd(Scaler.of(vectors).apply(vectors), 2, random_state=0)
    return rows, np.pad(left * values, ((0, 0), (0, 2 - len(values))))
