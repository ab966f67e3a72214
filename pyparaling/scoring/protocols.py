"""The protocols of the benchmark: unseen speakers, degraded audio, other corpora, and published folds."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from pyparaling.corpora.emobox import FoldLists
from pyparaling.data.clips import Clip, split_role
from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.scoring.dataset import Dataset, ScoreSettings
from pyparaling.scoring.metrics import UAR
from pyparaling.scoring.plan import Plan, make_plan, plan_of
from pyparaling.scoring.results import CANDIDATE
from pyparaling.scoring.scorer import DegradedSample, Scorer
from pyparaling.scoring.splitters import Division, nested_fold
from pyparaling.scoring.study import cross_validate
from pyparaling.scoring.systems import ScoredSystem, System

UNSEEN, DEGRADED, ACROSS, EMOBOX = "unseen speakers", "degraded", "across corpora", "EmoBox"
MOST_CLIPS_ACROSS = 600
_MOST_SPEAKERS_LEFT_OUT, _FOLDS = 20, 5
_SHARED_EMOTIONS = {  # each under the names that corpora give it, in order of preference
    "angry": ("angry", "anger"),
    "happy": ("happy", "happiness"),
    "sad": ("sad", "sadness"),
    "neutral": ("neutral", "calm"),
}


class BenchmarkScore(NamedTuple):
    protocol: str
    corpus: str
    condition: str
    metric: str
    score: float
    low: float | None  # of the 95% interval over speakers
    high: float | None
    clips: int
    shares_speakers: bool = False


def speaker_plan(dataset: Dataset) -> Plan:
    """The corpus's own splits or folds; else leave one speaker out, or five folds if there are many speakers."""
    has_own = any(len({getattr(clip, name) for clip in dataset.clips} - {None}) > 1 for name in ("split", "fold"))
    is_large = len(dataset.speaker_names) > _MOST_SPEAKERS_LEFT_OUT
    return make_plan(dataset, ScoreSettings(folds=_FOLDS if is_large and not has_own else None))


def on_unseen_speakers(
    corpus: str, dataset: Dataset, system: System, degraded: DegradedSample | None, threads: int
) -> Iterator[BenchmarkScore]:
    """The classifiers learn from clean clips alone, also where they are tested on `degraded` ones."""
    scorer, scored = _scored(system, dataset, speaker_plan(dataset), threads)
    score, metric = scorer.score(scored.best()), scorer.metric.title
    yield BenchmarkScore(UNSEEN, corpus, "clean", metric, score.score, *score.interval, len(scorer.rows))
    if degraded:
        scores, sample = scorer.conditions(scored, degraded)
        for name, value in scores.items():
            yield BenchmarkScore(DEGRADED, corpus, name, metric, value, *sample.intervals[name], sample.clips)


def on_published_folds(
    corpus: str, dataset: Dataset, system: System, lists: FoldLists, threads: int
) -> Iterator[BenchmarkScore]:
    """The mean UAR of the folds, as EmoBox reports it. Nothing, if the folds do not name the corpus's files."""
    names, testable = np.array([PurePath(clip.audio.source).stem for clip in dataset.clips]), _may_be_tested(dataset)
    sides = {name: [np.isin(names, list(side)) & dataset.labelled for side in pair] for name, pair in lists.items()}
    folds = [
        nested_fold(dataset, name, np.flatnonzero(train), np.flatnonzero(test & testable))
        for name, (train, test) in sides.items()
        if train.any() and (test & testable).any()
    ]
    if folds and dataset.classes:
        plan = plan_of(dataset, Division(EMOBOX, folds))
        outcomes = zip(folds, _scored(system, dataset, plan, threads)[1].best(), strict=True)
        scores = [UAR(dataset.targets[f.outer.test], o.prediction.values, len(dataset.classes)) for f, o in outcomes]
        clips, shares = sum(len(f.outer.test) for f in folds), not plan.shown.speaker_independent
        yield BenchmarkScore(EMOBOX, corpus, "clean", UAR.title, float(np.mean(scores)), None, None, clips, shares)


def shared_emotions(corpus: str, dataset: Dataset) -> dict[str, Clip]:
    """By key, a sample of the clips that are angry, happy, sad or neutral. It is empty if the corpus lacks one."""
    labels = {
        next((name for name in names if name in dataset.classes), None): shared
        for shared, names in _SHARED_EMOTIONS.items()
    }
    if None in labels:
        return {}
    rows: Ints = np.flatnonzero(_may_be_tested(dataset) & [clip.label in labels for clip in dataset.clips])
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_CLIPS_ACROSS])
    return {
        clip.key: Clip(
            f"{corpus}/{clip.key}", clip.audio, f"{corpus}/{clip.speaker or ''}", labels[clip.label], corpus=corpus
        )
        for clip in (dataset.clips[row] for row in rows.tolist())
    }


def across_corpora(name: str, clips: Sequence[tuple[Clip, Floats]], threads: int) -> Iterator[BenchmarkScore]:
    """Test each corpus on a classifier of all others. No corpus is standardised apart."""
    if len({clip.corpus for clip, _ in clips}) < 2:
        return
    dataset, vectors = Dataset.of([clip for clip, _ in clips], False), np.array([vector for _, vector in clips])
    system = System(name, CANDIDATE, {}, {"all": vectors.shape[1]}, lambda keys, blocks: vectors.copy())
    scorer, scored = _scored(system, dataset, make_plan(dataset, ScoreSettings(cross_corpus=True)), threads)
    predictions = scorer.pooled(scored.best())
    for fold in scorer.plan.folds:
        figures = scorer.figures(fold.outer.test, predictions.of(fold.outer.test))
        yield BenchmarkScore(
            ACROSS, fold.name, "clean", UAR.title, figures.score, *figures.interval, len(fold.outer.test)
        )


def _may_be_tested(dataset: Dataset) -> Bools:
    """An extractor may have learned from the audio of a corpus's training split, so no protocol tests it."""
    is_training = np.array([split_role(clip.split or "") == "train" for clip in dataset.clips])
    return np.asarray(~is_training | is_training.all())


def _scored(system: System, dataset: Dataset, plan: Plan, threads: int) -> tuple[Scorer, ScoredSystem]:
    trial = cross_validate(dataset, plan, [system], ScoreSettings(regression=not dataset.classes), threads)
    return trial.scorer, trial.scored[0]
