"""`benchmark`: the steps of `stages.scoring`, for each corpus, model and protocol."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath

import numpy as np

from pyparaling.augment.corpus import with_recordings
from pyparaling.corpora.emobox import FoldLists, read_folds
from pyparaling.data.clips import Clip, split_role
from pyparaling.data.corpora import corpus_names
from pyparaling.report.benchmark import (
    ACROSS,
    BENCHMARK_FILES,
    DEGRADED,
    EMOBOX,
    MOST_CLIPS_ACROSS,
    UNSEEN,
    BenchmarkScore,
    write_benchmark,
)
from pyparaling.runtime.arrays import Bools, Floats
from pyparaling.runtime.cache import Output, cached_stage
from pyparaling.runtime.errors import InputError, listed, log, some_of
from pyparaling.runtime.files import digest
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import UAR
from pyparaling.scoring.results import CANDIDATE, FUSION, Results
from pyparaling.scoring.splitters import Division, nested_fold
from pyparaling.scoring.systems import System
from pyparaling.settings.scoring import BenchmarkSettings, ScoreSettings
from pyparaling.stages.experiment import Experiment, Target, load_targets
from pyparaling.stages.scoring import Embedded, embed_clips, inputs_of, plan_target, score_target
from pyparaling.stages.systems import Systems, load_extractors

_SHARED_EMOTIONS = {  # each under the names that corpora give it, in order of preference
    "angry": ("angry", "anger"),
    "happy": ("happy", "happiness"),
    "sad": ("sad", "sadness"),
    "neutral": ("neutral", "calm"),
}


def run_benchmark(experiment: Experiment, settings: BenchmarkSettings) -> None:
    experiment = replace(experiment, report=replace(experiment.report, audit=False))
    names, conditions = corpus_names(experiment.data), with_recordings(experiment.degrader)
    for option, given in (("--degrade", settings.degrade), ("--regression", settings.regression)):
        if unknown := [name for name in given if name not in names]:
            raise InputError(f"{option}: there is no corpus {some_of(unknown)}; choose from {', '.join(names)}")
    corpora, systems = {}, Systems([], load_extractors(experiment, None), {}, needs_audio=True)
    if settings.fuse and len(systems.extractors) < 2:
        raise InputError("--fuse needs at least two models; repeat --model")
    for name, source in zip(names, experiment.data, strict=True):
        corpora[name], *_ = load_targets([source], experiment.reading, ScoreSettings(name in settings.regression))
        if not all(clip.speaker for clip in corpora[name].clips if clip.label):
            raise InputError(f"{name}: the benchmark tests unseen speakers, so every clip needs a speaker; add them")
        plan_target(experiment, corpora[name])  # refuses unsound splits before any work
    folds = {name: read_folds(settings.emobox, name) if settings.emobox else {} for name in names}

    def write(output: Output) -> None:
        scores: dict[str, list[BenchmarkScore]] = {own.name: [] for own in systems.extractors}
        shared: dict[str, list[tuple[Clip, Floats]]] = {name: [] for name in scores}
        fused: dict[str, list[BenchmarkScore]] = defaultdict(list)
        for corpus, target in corpora.items():
            # Corpora on the same audio, such as sex and age, share their vectors.
            scratch = output.scratch / digest([(clip.key, clip.audio) for clip in target.clips])[:16]
            scratch.mkdir(exist_ok=True)
            embedded = embed_clips(experiment, target.clips, systems, replace(output, scratch=scratch))
            dataset = plan_target(experiment, target, embedded=embedded)[0]
            degraded = replace(target, conditions=conditions) if corpus in (settings.degrade or names[:1]) else target
            for extractor, system in zip(systems.extractors, embedded.systems, strict=True):
                alone = replace(embedded, systems=[system], makers={system.name: extractor})
                results = score_target(experiment, degraded, alone, scratch).findings.results
                for warning in results.warnings:
                    log.warning("%s, %s: %s", corpus, system.name, warning.message)
                scores[system.name] += _on_unseen_speakers(corpus, results)
                if dataset.classes and _published_folds(folds[corpus], dataset).folds:
                    published = replace(target, division=partial(_published_folds, folds[corpus]))
                    findings = score_target(experiment, published, alone, scratch).findings
                    tests, predicted = [fold.outer.test for fold in findings.plan.folds], findings.outcomes
                    by_fold = [
                        UAR(findings.dataset.targets[test], own.prediction.values, len(dataset.classes))
                        for test, own in zip(tests, predicted, strict=True)
                    ]
                    facts = None, None, sum(map(len, tests)), not findings.results.speaker_independent
                    mean = float(np.mean(by_fold))  # as EmoBox reports it
                    scores[system.name].append(BenchmarkScore(EMOBOX, corpus, "clean", UAR.title, mean, *facts))
                emotions = _shared_emotions(corpus, dataset)
                shared[system.name] += zip(
                    emotions.values(), system.read(list(emotions), extractor.blocks), strict=True
                )
            if settings.fuse:
                rivals = [replace(system, role=CANDIDATE) for system in embedded.systems]
                results = score_target(experiment, target, replace(embedded, systems=rivals), scratch).findings.results
                for name, score in _fusion(corpus, results):
                    fused[name].append(score)
        for name, clips in shared.items():
            scores[name] += _across_corpora(experiment, name, clips, output)
        descriptions = {name: condition.description for name, condition in conditions.items()}
        synthetic = any(clip.synthetic for target in corpora.values() for clip in target.clips)
        write_benchmark(scores, fused, descriptions, synthetic, output.files)

    lists = [{fold: list(map(sorted, sides)) for fold, sides in own.items()} for own in folds.values()]
    inputs = [names, settings, lists, *inputs_of(experiment, list(corpora.values()), systems)]
    cached_stage(experiment.destination, experiment.command, inputs, write, BENCHMARK_FILES)


def _on_unseen_speakers(corpus: str, results: Results) -> Iterator[BenchmarkScore]:
    """The classifiers learn from clean clips alone, also where they are tested on degraded ones."""
    metric, sample = results.main.title, results.condition_sample
    yield BenchmarkScore(UNSEEN, corpus, "clean", metric, results.score, *results.interval, results.data.scored)
    for name, value in (results.conditions or {}).items():
        assert sample
        yield BenchmarkScore(DEGRADED, corpus, name, metric, value, *sample.intervals[name], sample.clips)


def _fusion(corpus: str, results: Results) -> Iterator[tuple[str, BenchmarkScore]]:
    if fusion := results.fusion:
        log.info("%s: the commonest choice of the folds is %s", corpus, listed(fusion.scored_members))
        score = BenchmarkScore(
            FUSION, corpus, "clean", results.main.title, fusion.score, *fusion.interval, results.data.scored
        )
        yield "the best single model on validation data", score._replace(score=fusion.single_score, low=None, high=None)
        yield FUSION, score
        low, high = fusion.paired.interval
        yield "the difference", score._replace(score=fusion.paired.difference, low=low, high=high)


def _published_folds(lists: FoldLists, dataset: Dataset) -> Division:
    """It has no folds if the lists do not name the corpus's files."""
    names, testable = np.array([PurePath(clip.audio.source).stem for clip in dataset.clips]), _may_be_tested(dataset)
    sides = {name: [np.isin(names, list(side)) & dataset.labelled for side in pair] for name, pair in lists.items()}
    folds = [
        nested_fold(dataset, name, np.flatnonzero(train), np.flatnonzero(test & testable))
        for name, (train, test) in sides.items()
        if train.any() and (test & testable).any()
    ]
    return Division(EMOBOX, folds)


def _shared_emotions(corpus: str, dataset: Dataset) -> Mapping[str, Clip]:
    """By key, a sample of the clips that are angry, happy, sad or neutral. It is empty if the corpus lacks one."""
    labels = {
        next((name for name in names if name in dataset.classes), None): shared
        for shared, names in _SHARED_EMOTIONS.items()
    }
    if None in labels:
        return {}
    rows = np.flatnonzero(_may_be_tested(dataset) & [clip.label in labels for clip in dataset.clips])
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_CLIPS_ACROSS])
    return {
        clip.key: Clip(
            f"{corpus}/{clip.key}", clip.audio, f"{corpus}/{clip.speaker or ''}", labels[clip.label], corpus=corpus
        )
        for clip in (dataset.clips[row] for row in rows.tolist())
    }


def _across_corpora(
    experiment: Experiment, name: str, pairs: Sequence[tuple[Clip, Floats]], output: Output
) -> Iterator[BenchmarkScore]:
    """Test each corpus on a classifier of all others. No corpus is standardised apart."""
    if len({clip.corpus for clip, _ in pairs}) < 2:
        return
    vectors, target = {clip.key: vector for clip, vector in pairs}, [clip for clip, _ in pairs]
    system = System(
        name, CANDIDATE, {}, {"all": len(pairs[0][1])}, lambda keys, _: np.array([vectors[k] for k in keys])
    )
    across = Target("label", "", target, ScoreSettings(cross_corpus=True))
    for own in score_target(experiment, across, Embedded([system]), output.scratch).findings.results.corpora or []:
        yield BenchmarkScore(ACROSS, own.group, "clean", UAR.title, own.score, *own.interval, own.clips)


def _may_be_tested(dataset: Dataset) -> Bools:
    """An extractor may have learned from the audio of a corpus's training split, so no protocol tests it."""
    is_training = np.array([split_role(clip.split or "") == "train" for clip in dataset.clips])
    return np.asarray(~is_training | is_training.all())
