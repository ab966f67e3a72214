"""The confound audit: how well the labels are predicted from the recording, the words and the `--by` columns.

Level, duration and silence also differ between real emotions, but then they go together with the voice: loud speech
is higher and brighter, and slow speech is longer. A gain setting or an editing habit leaves the voice as it is. So such
a fact is a confound only if it still predicts the labels after what the voice explains of it has been taken out.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pyparaling.data.columns import column_cells
from pyparaling.diagnostics.breakdown import UNKNOWN, grouped, numbers_in
from pyparaling.diagnostics.measurements import (
    ClipMeasures,
    Sample,
    forest_estimator,
    leaf_size,
    linear_estimator,
    standardised,
)
from pyparaling.features.voice_measures import VoiceMeasures
from pyparaling.io.cells import column_key
from pyparaling.runtime.arrays import Floats, Ints
from pyparaling.scoring.results import BANDWIDTH_FACT, CONFOUND, CUE, RATE_FACT, TEXT, Audit, FactScore
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.statistics import Estimate

# A gain is the share of the way from chance to a perfect score.
_SHARE_OF_RESULT = 0.5  # a fact matters if its gain is at least this share of the result's
_LEAST_GAIN = 0.15  # and at least this, with an interval that excludes chance
_PLAIN_GAIN = 0.7  # which is worth naming even if there are too few speakers for such an interval
_LEAST_GAIN_BEYOND_VOICE = 0.4  # where labels vary within speakers, since the voice never explains all of a cue
_EFFORT_AND_TEMPO = [VoiceMeasures._fields.index(name) for name in ("f0", "f0_range", "spectral_tilt", "speech_rate")]
_LONGEST_LEVEL = 30  # characters that are shown


@dataclass(frozen=True)
class _Column:
    name: str
    unit: str
    values: Floats  # by position: numbers, or indices into `levels`
    levels: Sequence[str] = ()
    follows_voice: bool = False
    of_recording: bool = True
    words: Any = None  # of a text: positions × words, sparse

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
            digits = 2 if abs(median) < 10 else 1 if self.unit == "dBFS" else 0  # groups may differ by little
            return f"{median:.{digits}f} {self.unit}".strip()
        level, count = Counter(values.astype(np.int64).tolist()).most_common(1)[0]
        shown = textwrap.shorten(self.levels[level], _LONGEST_LEVEL, placeholder="…")
        return f"{100 * count / len(values):.0f}% {shown}"


def audit_confounds(sample: Sample, scorer: Scorer, predicted: Floats, by: Sequence[str]) -> Audit | None:
    """`predicted` is the study's own result, by clip. None if there is nothing to audit."""
    columns = list(_recording_columns(sample.measured)) if sample.measured else []
    for name in [*(name for name in by if column_key(name) != TEXT), TEXT]:
        cells = column_cells(sample.dataset.clips, name, "--by")
        cells = [cells[row] for row in sample.rows.tolist()]
        if name != TEXT or any(cells):
            columns.append(_text_column(cells) if name == TEXT else _data_column(name, cells))
    if not sample.splits or not any(column.varies for column in columns):
        return None
    auditor = _Auditor(sample, scorer, predicted)
    return auditor.together([column for column in columns if column.varies], list(map(auditor.judge, columns)))


def _recording_columns(clips: Sequence[ClipMeasures]) -> Iterator[_Column]:
    def column(name: str, unit: str, values: Sequence[float], follows_voice: bool = False) -> _Column:
        return _Column(name, unit, np.array(values, np.float64), follows_voice=follows_voice)

    codecs, members = grouped([clip.codec for clip in clips])
    yield column(RATE_FACT, "Hz", [clip.rate for clip in clips])
    yield column(BANDWIDTH_FACT, "Hz", [clip.channel.bandwidth for clip in clips])
    yield _Column("codec", "", members.astype(np.float64), codecs)
    yield column("channels", "", [clip.channels for clip in clips])
    yield column("DC offset", "percent of full scale", [100 * clip.envelope.offset for clip in clips])
    yield column("duration", "s", [clip.seconds for clip in clips], follows_voice=True)
    yield column("leading silence", "s", [clip.envelope.leading_silence for clip in clips], follows_voice=True)
    yield column("trailing silence", "s", [clip.envelope.trailing_silence for clip in clips], follows_voice=True)
    yield column("level", "dBFS", [clip.envelope.level for clip in clips], follows_voice=True)
    yield column("noise floor", "dBFS", [clip.channel.noise_floor for clip in clips], follows_voice=True)


def _data_column(name: str, cells: Sequence[str]) -> _Column:
    if (numbers := numbers_in(cells)) is not None:
        return _Column(name, "", numbers, of_recording=False)
    levels, members = grouped(cells)
    return _Column(name, "", members.astype(np.float64), levels, of_recording=False)


def _text_column(cells: Sequence[str]) -> _Column:
    levels, members = grouped(cells)
    words = CountVectorizer(analyzer=lambda text: re.findall(r"\w+", text.casefold()) or [text], binary=True)
    return _Column(TEXT, "", members.astype(np.float64), levels, of_recording=False, words=words.fit_transform(cells))


class _Auditor:
    def __init__(self, sample: Sample, scorer: Scorer, predicted: Floats) -> None:
        self._sample, self._metric, self.rows = sample, scorer.metric, sample.rows[sample.tested]
        self._statistics, classes = scorer.statistics_of(self.rows, sample.folds), len(sample.dataset.classes)
        self._predicted, self._chance = predicted[self.rows], self._statistics.chance(self._metric)
        self._predicted = self._statistics.moved(self._predicted, scorer.statistics_of(self.rows))
        self._score = partial(self._statistics.estimate, self._metric)
        self._result, self._forest = self._score(self._predicted), forest_estimator(sample.dataset, len(sample.rows))
        tree = DecisionTreeClassifier(class_weight="balanced") if classes else DecisionTreeRegressor()
        leaves = {"max_leaf_nodes": classes + 1 if classes else 4, "min_samples_leaf": leaf_size(len(sample.rows))}
        self._tree = tree.set_params(random_state=0, **leaves)
        # A small tree could tell only a few of a column's values apart.
        self._linear = linear_estimator(sample.dataset)

    def together(self, columns: Sequence[_Column], facts: list[FactScore]) -> Audit:
        """Real emotions show in level, length and silence together, so those count only for labels of speakers."""
        predicted = self._by_forest(columns)
        score = suspect = self._score(predicted)
        if not self._sample.dataset.labels_belong_to_speakers and any(column.follows_voice for column in columns):
            suspect = self._score(self._by_forest([column for column in columns if not column.follows_voice]))
        finding = CONFOUND if self._is_clear(suspect, _LEAST_GAIN) and self._explains_much(suspect) else None
        lead = self._statistics.compare(self._metric, self._predicted, predicted).interval
        return Audit(len(self.rows), self._result.value, *score, facts, finding, lead)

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
        features = column.matrix if column.words is None else column.words
        score = self._trained(self._linear if column.levels else self._tree, lambda train: features)
        differs, beyond_voice = self._is_clear(score, _LEAST_GAIN), None
        finding = CONFOUND if differs and self._explains_much(score) else None
        if differs and column.follows_voice:
            rest = self._trained(self._tree, lambda train: self._without_voice(column, train))
            beyond_voice, finding = rest.value, CONFOUND if self._is_artefact(rest) else finding and CUE
        return FactScore(column.name, column.of_recording, typical, *score, beyond_voice, finding)

    def _by_forest(self, columns: Sequence[_Column]) -> Floats:
        matrix = np.column_stack([column.matrix for column in columns] or [np.zeros(len(self._sample.rows))])
        return self._sample.cross_predict(self._forest, lambda train: matrix)

    def _trained(self, estimator: Any, features: Callable[[Ints], Floats]) -> Estimate:
        return self._score(self._sample.cross_predict(estimator, features))

    def _gain(self, score: Estimate) -> float:
        return (score.value - self._chance) / max(self._metric.highest - self._chance, 1e-9)

    def _is_clear(self, score: Estimate, least_gain: float) -> bool:
        gain = self._gain(score)
        return gain >= _PLAIN_GAIN or (gain >= least_gain and score.interval[0] > self._chance)

    def _explains_much(self, score: Estimate) -> bool:
        return self._gain(score) >= _SHARE_OF_RESULT * self._gain(self._result)

    def _is_artefact(self, beyond_voice: Estimate) -> bool:
        least = _LEAST_GAIN if self._sample.dataset.labels_belong_to_speakers else _LEAST_GAIN_BEYOND_VOICE
        return self._is_clear(beyond_voice, least) and self._explains_much(beyond_voice)

    def _without_voice(self, column: _Column, train: Ints) -> Floats:
        """What is left after a linear regression on the measures of vocal effort and tempo."""
        voice = standardised(self._sample.voices[:, _EFFORT_AND_TEMPO], train)
        values = standardised(column.matrix, train)
        return np.asarray(values - voice @ np.linalg.lstsq(voice[train], values[train], rcond=None)[0])
