"""The confound audit: how well the labels are predicted from how each clip was recorded, and from the `--by` columns.

Level, duration and silence also differ between real emotions, but then they go together with the voice: loud speech
is higher and brighter, and slow speech is longer. A gain setting or an editing habit leaves the voice as it is. So such
a fact is a confound only if it still predicts the labels after what the voice explains of it has been taken out.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pyparaling.base.arrays import Floats, Ints
from pyparaling.classify.breakdown import UNKNOWN, grouped, numbers_in
from pyparaling.classify.measurements import Measured, Sample, standardised
from pyparaling.classify.results import CONFOUND, CUE, Audit, FactScore
from pyparaling.classify.scorer import Scorer
from pyparaling.corpora.columns import column_cells
from pyparaling.features.voice_measures import VoiceMeasures

# A gain is the share of the way from chance to a perfect score.
_SHARE_OF_RESULT = 0.5  # a fact matters if its gain is at least this share of the result's
_LEAST_GAIN = 0.15  # and at least this, with an interval that excludes chance
_PLAIN_GAIN = 0.7  # which is worth naming even if there are too few speakers for such an interval
_LEAST_GAIN_BEYOND_VOICE = 0.4  # where labels vary within speakers, since the voice never explains all of a cue
_EFFORT_AND_TEMPO = [VoiceMeasures._fields.index(name) for name in ("f0", "f0_range", "spectral_tilt", "speech_rate")]
_TREES = 30


@dataclass(frozen=True)
class _Fact:
    name: str
    unit: str
    read: Callable[[Measured], float | str]
    follows_voice: bool = False


_FACTS = (
    _Fact("sample rate", "Hz", lambda clip: clip.rate),
    _Fact("bandwidth", "Hz", lambda clip: clip.channel.bandwidth),
    _Fact("codec", "", lambda clip: clip.codec),
    _Fact("channels", "", lambda clip: clip.channels),
    _Fact("duration", "s", lambda clip: clip.seconds, True),
    _Fact("leading silence", "s", lambda clip: clip.envelope.leading_silence, True),
    _Fact("trailing silence", "s", lambda clip: clip.envelope.trailing_silence, True),
    _Fact("level", "dBFS", lambda clip: clip.envelope.level, True),
    _Fact("noise floor", "dBFS", lambda clip: clip.channel.noise_floor, True),
)


@dataclass(frozen=True)
class _Column:
    name: str
    unit: str
    values: Floats  # by position: numbers, or indices into `levels`
    levels: Sequence[str] = ()
    follows_voice: bool = False
    of_recording: bool = True

    @property
    def varies(self) -> bool:
        return len(np.unique(self.values)) > 1

    @property
    def matrix(self) -> Floats:
        if self.levels:
            return np.eye(len(self.levels))[self.values.astype(np.int64)]
        return self.values.clip(-1e30, 1e30)[:, None]  # trees work in float32

    def typical(self, members: Any) -> str:
        values = self.values[members & ~np.isnan(self.values)]
        if not len(values):
            return UNKNOWN
        if not self.levels:
            median = float(np.median(values))
            return f"{median:.{0 if abs(median) >= 10 else 1 if self.unit else 2}f} {self.unit}".strip()
        level, count = Counter(values.astype(np.int64).tolist()).most_common(1)[0]
        return f"{100 * count / len(values):.0f}% {self.levels[level]}"


def audit_confounds(sample: Sample, scorer: Scorer, predicted: Floats, by: Sequence[str]) -> Audit | None:
    """`predicted` is the study's own result, by clip. None if there is nothing to audit."""
    columns = [_recording_column(fact, sample.measured) for fact in _FACTS] if sample.measured else []
    for name in by:
        cells = column_cells(sample.dataset.clips, name, "--by")
        columns.append(_data_column(name, [cells[row] for row in sample.rows.tolist()]))
    if not sample.splits or not any(column.varies for column in columns):
        return None
    auditor = _Auditor(sample, scorer, predicted)
    everything = np.concatenate([column.matrix for column in columns if column.varies], axis=1)
    forest = RandomForestClassifier(class_weight="balanced") if sample.dataset.classes else RandomForestRegressor()
    forest.set_params(n_estimators=_TREES, min_samples_leaf=auditor.leaf_size, max_features="sqrt", random_state=0)
    score, interval = auditor.score(forest, lambda train: everything)
    return Audit(len(auditor.rows), auditor.result, score, interval, list(map(auditor.judge, columns)))


def _recording_column(fact: _Fact, measured: Sequence[Measured]) -> _Column:
    values = list(map(fact.read, measured))
    if not isinstance(values[0], str):
        return _Column(fact.name, fact.unit, np.array(values, np.float64), follows_voice=fact.follows_voice)
    levels, members = grouped(list(map(str, values)))
    return _Column(fact.name, fact.unit, members.astype(np.float64), levels)


def _data_column(name: str, cells: Sequence[str]) -> _Column:
    if (numbers := numbers_in(cells)) is not None:
        return _Column(name, "", numbers, of_recording=False)
    levels, members = grouped(cells)
    return _Column(name, "", members.astype(np.float64), levels, of_recording=False)


class _Auditor:
    def __init__(self, sample: Sample, scorer: Scorer, predicted: Floats) -> None:
        self._sample, self._metric, self.rows = sample, scorer.metric, sample.rows[sample.tested]
        self._statistics, classes = scorer.statistics_of(self.rows), len(sample.dataset.classes)
        self.result = self._metric(self._statistics.targets, predicted[self.rows], classes)
        self._chance = self._metric.highest / len(np.unique(self._statistics.targets)) if classes else 0.0
        self.leaf_size = max(1, len(sample.rows) // 100)
        tree = DecisionTreeClassifier(class_weight="balanced") if classes else DecisionTreeRegressor()
        self._tree = tree.set_params(max_leaf_nodes=classes + 1 if classes else 4, random_state=0)
        self._tree.set_params(min_samples_leaf=self.leaf_size)

    def score(self, estimator: Any, features: Callable[[Ints], Floats]) -> tuple[float, tuple[float, float]]:
        predicted, statistics = self._sample.cross_predict(estimator, features), self._statistics
        score = self._metric(statistics.targets, predicted, statistics.classes)
        return score, statistics.interval(self._metric, predicted)

    def judge(self, column: _Column) -> FactScore:
        dataset = self._sample.dataset
        targets = dataset.targets[self._sample.rows]
        if dataset.classes:
            parts = {name: targets == index for index, name in enumerate(dataset.classes)}
        else:
            parts = {"low labels": targets <= np.median(targets), "high labels": targets > np.median(targets)}
        typical = {name: column.typical(members) for name, members in parts.items()}
        if not column.varies:
            return FactScore(column.name, column.of_recording, typical)
        score, interval = self.score(self._tree, lambda train: column.matrix)
        differs, beyond_voice = self._is_clear(score, interval[0], _LEAST_GAIN), None
        finding = CONFOUND if differs and self._explains_much(score) else None
        if differs and column.follows_voice:
            beyond_voice, (low, _) = self.score(self._tree, lambda train: self._without_voice(column, train))
            least = _LEAST_GAIN if dataset.labels_belong_to_speakers else _LEAST_GAIN_BEYOND_VOICE
            is_artefact = self._is_clear(beyond_voice, low, least) and self._explains_much(beyond_voice)
            finding = CONFOUND if is_artefact else finding and CUE
        return FactScore(column.name, column.of_recording, typical, score, interval, beyond_voice, finding)

    def _gain(self, score: float) -> float:
        return (score - self._chance) / max(self._metric.highest - self._chance, 1e-9)

    def _is_clear(self, score: float, lowest: float, least_gain: float) -> bool:
        return self._gain(score) >= _PLAIN_GAIN or (self._gain(score) >= least_gain and lowest > self._chance)

    def _explains_much(self, score: float) -> bool:
        return self._gain(score) >= _SHARE_OF_RESULT * self._gain(self.result)

    def _without_voice(self, column: _Column, train: Ints) -> Floats:
        """What is left after a linear regression on the measures of vocal effort and tempo."""
        voice = standardised(self._sample.voices[:, _EFFORT_AND_TEMPO], train)
        values = standardised(column.matrix, train)
        return np.asarray(values - voice @ np.linalg.lstsq(voice[train], values[train], rcond=None)[0])
