"""The results of a study. `results.json`, the report and the printed summary are all written from `Results`."""

from dataclasses import dataclass, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Self, get_args, get_origin, get_type_hints

from pyparaling.base.stored import Json
from pyparaling.classify.statistics import Interval

CANDIDATE, BASELINE, CONTROL = "candidate", "baseline", "control"


@dataclass(frozen=True)
class Alert:
    """A warning: something that limits what the score may claim."""

    kind: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Score:
    blocks: list[str]  # the commonest choice of the folds
    dev: float  # the mean score of the inner splits, on which the choices were made
    score: float
    interval: Interval


@dataclass(frozen=True, kw_only=True)
class AggregationScore(Score):
    aggregation: str


@dataclass(frozen=True, kw_only=True)
class StepScore(Score):
    layer: int | None
    step: int


@dataclass(frozen=True, kw_only=True)
class CombinationScore(Score):
    layer: int | None
    pools: list[str]


@dataclass(frozen=True, kw_only=True)
class SystemScore(Score):
    name: str
    role: str
    source: str | None
    model: Json
    precision: str | None
    head: Json  # its class and the settings that were not chosen, such as the loss
    speed: float | None = None  # seconds of audio per second
    by_aggregation: list[AggregationScore] | None = None
    forward_selection: list[StepScore] | None = None
    cells: list[CombinationScore] | None = None


@dataclass(frozen=True)
class PairedTest:
    difference: float
    interval: Interval
    p_value: float
    smallest_p_value: float  # that this many speakers can give


@dataclass(frozen=True, kw_only=True)
class BaselineScore(Score):
    role: str
    systems: list[str]
    paired: PairedTest


@dataclass(frozen=True)
class FoldChoice:
    fold: str
    system: str
    blocks: list[str]
    C: float
    dev: float
    augmented: bool | None = None


@dataclass(frozen=True)
class SpeakerScore:
    speaker: str
    clips: int
    uar: float | None = None
    mae: float | None = None


@dataclass(frozen=True)
class SeedSpread:
    systems: list[str]
    scores: list[float]
    mean: float
    deviation: float


@dataclass(frozen=True)
class Resampling:
    over: str  # speakers or clips
    units: int
    confidence: float
    method: str = "jackknife"


@dataclass(frozen=True)
class DataSummary:
    clips: int
    scored: int
    unlabelled: int
    speakers: int
    digest: str


@dataclass(frozen=True)
class ConditionSample:
    clips: int
    intervals: dict[str, Interval]
    descriptions: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Results(Score):
    """The inherited fields are those of the main metric. A field whose default is None is then left out of the file."""

    metric: str
    system: str  # the one that most folds chose
    mixture: dict[str, int] | None = None  # if folds chose different systems: how many chose each
    warnings: list[Alert]
    metrics: dict[str, float]  # in the file, each is a key of its own
    intervals: dict[str, Interval]
    chance: float
    classes: list[str] | None = None
    recall: dict[str, float] | None = None
    confusion: list[list[int]] | None = None
    accuracy: float | None = None
    by_speaker: list[SpeakerScore]
    conditions: dict[str, float] | None = None
    condition_sample: ConditionSample | None = None
    choices: list[FoldChoice]
    systems: list[SystemScore]
    seeds: list[SeedSpread]
    baseline: BaselineScore | None
    fusion: Score | None
    protocol: str
    speaker_independent: bool
    scaling_speakers: str | None  # given or clustered, if vectors were standardised per speaker
    synthetic: bool
    bootstrap: Resampling
    skipped: list[str]
    data: DataSummary
    settings: Json
    versions: dict[str, str]

    def winning_control(self) -> SystemScore | None:
        """The best control, if it scores higher than the result."""
        controls = [system for system in self.systems if system.role == CONTROL and system.name != self.system]
        best = max(controls, key=lambda system: system.score, default=None)
        return best if best and best.score > self.score + 1e-9 else None

    def to_json(self) -> Json:
        content: Json = _dump(self)
        return {**content.pop("metrics"), **content}

    @classmethod
    def from_json(cls, content: Json) -> Self:
        results: Self = _load(cls, content | {"metrics": {name: content[name] for name in content["intervals"]}})
        return results


def _dump(value: Any) -> Any:
    if is_dataclass(value):
        optional = {field.name for field in fields(value) if field.default is None}
        return {name: _dump(item) for name, item in vars(value).items() if item is not None or name not in optional}
    return [_dump(item) for item in value] if isinstance(value, list) else value


def _load(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if get_origin(kind) is UnionType:
        (kind,) = set(get_args(kind)) - {NoneType}
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{name: _load(hint, value[name]) for name, hint in get_type_hints(kind).items() if name in value})
    return [_load(get_args(kind)[0], item) for item in value] if get_origin(kind) is list else value
