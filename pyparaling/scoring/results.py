"""The results of a study. `results.json`, the report and the printed summary are all written from `Results`."""

from dataclasses import dataclass, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Self, get_args, get_origin, get_type_hints

from pyparaling.runtime.arrays import Json
from pyparaling.runtime.errors import listed
from pyparaling.scoring.agreement import RaterScores
from pyparaling.scoring.enrolled import Enrolled
from pyparaling.scoring.metrics import METRICS, Bounds, Metric, diagnostic_metric

CANDIDATE, BASELINE, CONTROL = "candidate", "baseline", "control"
FUSION = "fusion"
CONFOUND, CUE = "confound", "cue"
RECALL = "recall"  # in place of the UAR of a group that has one class
RATE_FACT, BANDWIDTH_FACT, TEXT = "sample rate", "bandwidth", "text"  # names of audited facts


@dataclass(frozen=True)
class Alert:
    """A warning: something that limits what the score may claim."""

    kind: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Score:
    blocks: list[str]  # the commonest choice of the folds
    dev: float  # the mean score on validation data, by which the choices were made; `chosen_on` names that data
    score: float
    interval: Bounds
    is_selection: bool | None = None  # the folds chose different blocks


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
    head: Json  # its name and its loss
    speed: float | None = None  # seconds of audio per second
    by_aggregation: list[AggregationScore] | None = None
    forward_selection: list[StepScore] | None = None
    cells: list[CombinationScore] | None = None


@dataclass(frozen=True)
class PairedTest:
    difference: float
    interval: Bounds
    p_value: float
    smallest_p_value: float  # that this many speakers can give


@dataclass(frozen=True, kw_only=True)
class BaselineScore(Score):
    role: str
    systems: list[str]
    paired: PairedTest
    frame_layers: bool | None = None  # whether it could choose among them, where both kinds are compared


@dataclass(frozen=True, kw_only=True)
class FusionScore(Score):
    members: list[str]  # of the fusion that made the submission, or else of that which most folds chose
    scored_members: list[str]  # the commonest choice of the scored folds
    single: str  # the system that most folds would choose without fusion
    single_score: float  # where each fold takes its best single system
    paired: PairedTest  # against that
    competes: bool  # for the result; not if a lone candidate was fused with the baselines


@dataclass(frozen=True)
class FoldChoice:
    fold: str
    system: str
    blocks: list[str]
    C: float | None  # None for a fusion
    dev: float
    members: list[str] | None = None  # of a fusion
    augmented: bool | None = None
    threshold: float | None = None
    speaker_threshold: float | None = None
    trust: float | None = None  # with --init: the weight of the start's scores, or 0 if the fold did not use it


@dataclass(frozen=True, kw_only=True)
class Submission(FoldChoice):
    """What predicted the test split."""

    clips: int
    trained_on: list[str]  # the names of the splits
    training_clips: int
    chosen_on: str
    systems: list[FoldChoice]  # what each system chose for its own submission; the fusion comes last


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
    over: str  # speakers, recordings or clips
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
    corpora: list[str] | None = None
    copies: int = 0  # perturbed, which train but are not scored
    left_out: int = 0  # because a stored classifier had learned from them


@dataclass(frozen=True)
class ConditionSample:
    clips: int
    intervals: dict[str, Bounds]
    descriptions: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Figures:
    score: float  # by the main metric
    interval: Bounds
    metrics: dict[str, float]  # in the file, each is a key of its own
    intervals: dict[str, Bounds]


@dataclass(frozen=True, kw_only=True)
class SpeakerLevel(Figures):
    speakers: int  # the number of decisions
    confusion: list[list[int]] | None = None
    unit: str = "speakers"  # or what `--unit` decides, such as visits
    chance: float | None = None


@dataclass(frozen=True)
class VisitFigure:
    people: int
    value: float
    interval: Bounds


@dataclass(frozen=True)
class Visits:
    """Of a regressor, for people who were decided more than once."""

    change: VisitFigure | None  # the correlation of predictions and labels, each less its person's mean
    agreement: VisitFigure | None  # the intraclass correlation of the predictions for two visits with one label
    difference: VisitFigure | None  # the mean absolute difference of those


@dataclass(frozen=True, kw_only=True)
class Subgroup(Figures):
    column: str
    group: str
    clips: int
    speakers: int
    classes: dict[str, int]  # the number of decisions for each
    unit: str = "clips"  # or speakers, or those of `--unit`: what is decided and counted
    decisions: int | None = None


@dataclass(frozen=True)
class AddedValue:
    """What the voice adds to the `--by` columns."""

    columns: list[str]
    unit: str  # clips or speakers
    alone: float
    alone_interval: Bounds
    with_voice: float
    with_voice_interval: Bounds
    difference: float
    interval: Bounds
    p_value: float


@dataclass(frozen=True)
class Adaptation:
    """With --init: three scores of the same test clips."""

    classifier: str
    start: float
    alone: float
    adapted: float
    intervals: dict[str, Bounds]
    gain: PairedTest  # over the labels alone
    gain_over_start: PairedTest | None = None


@dataclass(frozen=True)
class CurvePoint:
    fewer: str  # speakers, with all their clips; or clips, of all speakers
    share: float
    speakers: int  # in training, on average over the folds
    clips: int
    score: float
    interval: Bounds
    gain_interval: Bounds  # of the lead that training on everything has


@dataclass(frozen=True)
class FactScore:
    """How well the labels are predicted from one fact alone. A fact that never varies has no score."""

    name: str
    of_recording: bool  # else it is a column of the data
    typical: dict[str, str]  # by class
    score: float | None = None
    interval: Bounds | None = None
    beyond_voice: float | None = None  # the score once the voice's share of the fact is taken out
    finding: str | None = None  # confound or cue


@dataclass(frozen=True)
class Audit:
    clips: int
    result: float  # the study's own score on these clips
    score: float  # of all facts together
    interval: Bounds
    facts: list[FactScore]
    finding: str | None = None  # confound, if all facts together are one
    lead_interval: Bounds | None = None  # of the result's lead over all facts together

    @property
    def variables(self) -> str:
        """In words."""
        facts = [fact for fact in self.facts if fact.score is not None]
        names = [fact.name for fact in facts if not fact.of_recording]
        return listed(names + ["the recording conditions"] * any(fact.of_recording for fact in facts))

    @property
    def has_clear_lead(self) -> bool:
        return self.lead_interval is None or self.lead_interval[0] > 0

    @property
    def confounds(self) -> list[FactScore]:
        """Without the bandwidth, if the sample rate is its cause."""
        facts = self.named(CONFOUND)
        has_rate = any(fact.of_recording and fact.name == RATE_FACT for fact in facts)
        return [fact for fact in facts if not (has_rate and fact.of_recording and fact.name == BANDWIDTH_FACT)]

    def named(self, finding: str) -> list[FactScore]:
        """The strongest first."""
        return sorted((fact for fact in self.facts if fact.finding == finding), key=lambda fact: -(fact.score or 0))


@dataclass(frozen=True)
class MeasureRelation:
    name: str
    title: str
    clips: int  # in which it is defined
    medians: dict[str, float]  # by class
    with_labels: dict[str, float]  # by class: Spearman's correlation with having that label
    with_scores: dict[str, float]  # by class: the same with the classifier's score for it


@dataclass(frozen=True)
class Explanation:
    clips: int
    explained: float  # percent of the variance of the classifier's scores
    score: float  # of a linear classifier of the measures alone
    interval: Bounds
    measures: list[MeasureRelation]


@dataclass(frozen=True)
class RankedFeature:
    name: str
    score: float  # of the feature alone: its AUC for `label`, or Spearman's correlation with a number
    interval: Bounds
    with_score: float  # Spearman's correlation with the classifier's score
    label: str | None = None


@dataclass(frozen=True)
class FeatureRanking:
    system: str
    count: int  # of all its features
    features: list[RankedFeature]  # the strongest


@dataclass(frozen=True)
class Mistake:
    id: str
    speaker: str | None
    label: str
    prediction: str
    doubtful_label: bool
    posterior: float | None = None


@dataclass(frozen=True, kw_only=True)
class Results(Score):
    """The inherited fields are those of the main metric. A field whose default is None is then left out of the file."""

    metric: str
    target: str | None = None  # the column of labels
    label_range: Bounds | None = None  # in regression
    classifier_range: Bounds | None = None  # that of a stored regressor, if it is another scale
    system: str  # the one that most folds chose
    mixture: dict[str, int] | None = None  # if folds chose different systems: how many chose each
    warnings: list[Alert]
    metrics: dict[str, float]  # in the file, each is a key of its own
    intervals: dict[str, Bounds]
    chance: float
    classes: list[str] | None = None
    recall: dict[str, float] | None = None
    confusion: list[list[int]] | None = None
    accuracy: float | None = None
    positive: str | None = None
    speaker_level: SpeakerLevel | None = None
    visits: Visits | None = None
    subgroups: list[Subgroup] | None = None
    added_value: AddedValue | None = None
    raters: RaterScores | None = None
    adaptation: Adaptation | None = None
    enrolment: Enrolled | None = None
    learning_curve: list[CurvePoint] | None = None
    by_corpus: dict[str, float] | None = None
    corpora: list[Subgroup] | None = None
    corpus_pairs: dict[str, dict[str, float]] | None = None  # by training corpus, then by test corpus
    audit: Audit | None = None
    explanation: Explanation | None = None
    features: FeatureRanking | None = None
    errors: list[Mistake] | None = None
    stored_model: str | None = None  # refitted, scored, or given
    by_speaker: list[SpeakerScore]
    conditions: dict[str, float] | None = None
    condition_sample: ConditionSample | None = None
    choices: list[FoldChoice]
    stored: FoldChoice | None = None  # of the classifier that `fit` stored
    submission: Submission | None = None
    systems: list[SystemScore]
    seeds: list[SeedSpread]
    baseline: BaselineScore | None
    fair_baseline: BaselineScore | None = None  # with the same choice of layers and pooling functions as the result
    fusion: FusionScore | None
    scored_on: str = "test"  # or dev, or folds
    chosen_on: str = "inner folds"  # or dev
    protocol: str
    unseen: str | None = None  # corpora, speakers or clips; empty if a stored classifier may have learned the clips
    speaker_independent: bool
    scaling_speakers: str | None  # given or clustered, if vectors were standardised per speaker
    synthetic: bool
    bootstrap: Resampling
    skipped: list[str]
    data: DataSummary
    settings: Json
    versions: dict[str, str]

    @property
    def lead(self) -> "Figures | Results":
        """What the verdict leads with. Counted by clips, a label of speakers would rest on those who say most."""
        return self.speaker_level or self

    @property
    def lead_chance(self) -> float:
        return self.speaker_level.chance if self.speaker_level and self.speaker_level.chance else self.chance

    @property
    def is_above_chance(self) -> bool:
        return all(self.main.sign * (end - self.lead_chance) > 1e-9 for end in self.lead.interval)

    @property
    def main(self) -> Metric:
        return METRICS[self.metric]

    @property
    def diagnostic(self) -> Metric:
        """The metric of the audit, the added value, the voice measures, the adaptation and the degradations."""
        return diagnostic_metric(self.main)

    @property
    def diagnostic_chance(self) -> float:
        return 100 / len(self.recall) if self.recall else 0.0

    @property
    def single(self) -> str:
        """The system that most folds chose, or would choose without fusion."""
        return self.fusion.single if self.fusion else self.system

    @property
    def voice_adds(self) -> bool:
        """To the `--by` columns. They may score below chance by luck, and to reach chance is no gain."""
        added = self.added_value
        return bool(added and added.interval[0] > 0 and added.with_voice_interval[0] > self.diagnostic_chance + 1e-9)

    @property
    def baselines(self) -> list[BaselineScore]:
        return list(filter(None, [self.baseline, self.fair_baseline]))

    def winning_control(self) -> SystemScore | None:
        """The best control, if it scores higher than the result."""
        controls = [system for system in self.systems if system.role == CONTROL and system.name != self.system]
        best = max(controls, key=lambda system: self.main.sign * system.score, default=None)
        return best if best and self.main.sign * (best.score - self.score) > 1e-9 else None

    def to_json(self) -> Json:
        content: Json = _dump(self)
        return content

    @classmethod
    def from_json(cls, content: Json) -> Self:
        results: Self = _load(cls, content)
        return results


def _dump(value: Any) -> Any:
    if is_dataclass(value):
        optional = {field.name for field in fields(value) if field.default is None}
        content = {name: _dump(item) for name, item in vars(value).items() if item is not None or name not in optional}
        return {**content.pop("metrics", {}), **content}
    return [_dump(item) for item in value] if isinstance(value, list) else value


def _load(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if get_origin(kind) is UnionType:
        (kind,) = set(get_args(kind)) - {NoneType}
    if isinstance(kind, type) and is_dataclass(kind):
        value = value | {"metrics": {name: value[name] for name in value.get("intervals", ()) if name in value}}
        return kind(**{name: _load(hint, value[name]) for name, hint in get_type_hints(kind).items() if name in value})
    return [_load(get_args(kind)[0], item) for item in value] if get_origin(kind) is list else value
