"""Stage 5: the strength of enrolment, and each classifier's point and sharpness, from corpora left out in turn."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from check import degraded, table
from scipy.special import softmax
from train import (
    AROUSAL,
    CORPORA,
    EMOTIONS,
    NEUTRAL,
    NEUTRAL_SHARE,
    ORDINARY,
    Clips,
    arousal_scores,
    balance,
    emotion_scores,
    slope_of,
)

from pyparaling.classifier.calm import HALFWAY_CLIPS, CalmPoint, logarithms, point_of, shares_of
from pyparaling.classifier.stored import CLASSIFIER_FILE, StoredClassifier
from pyparaling.data.loading import load_data
from pyparaling.embed.vectors import open_vectors
from pyparaling.io.stored import write_json
from pyparaling.runtime.arrays import Bools, Floats, Ints
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.metrics import CCC
from pyparaling.scoring.model import Scaler
from pyparaling.scoring.results import CANDIDATE
from pyparaling.scoring.selection import Outcome
from pyparaling.scoring.splitters import nested_fold
from pyparaling.scoring.systems import System, score_system
from pyparaling.settings.scoring import ScoreSettings

CONDITIONS = ("telephone", "noise", "room")  # users' audio is seldom as clean as these corpora
HALFWAYS, COUNTS, DRAWS = (0.5, 1, 2, 3, 5), (1, 3, 6), 10
SHARES = np.arange(16) / 10  # of a classifier's usual log posteriors, as its point
FITTED_SPEAKERS = {"cremad": 20, "emodb": 5}


@dataclass(frozen=True, eq=False)
class Trial:
    """A corpus, as a classifier that has not seen its speakers hears it."""

    name: str
    group: str  # in which the recall of neutral is counted
    posteriors: Floats
    labels: Ints  # in the order of EMOTIONS
    speakers: np.ndarray
    usual: Floats  # the classifier's mean log posteriors, for ordinary speech or for neutral clips


class Choice(NamedTuple):
    share: float
    sharpness: float
    trials: list[Trial]  # of the corpora that name their speakers


def draws(labels: Ints, speakers: np.ndarray, count: int, calm: int = NEUTRAL) -> Iterator[tuple[Ints, Ints]]:
    """For each speaker and draw: `count` clips of the class `calm`, and the speaker's other clips."""
    random = np.random.default_rng(0)
    for speaker in np.unique(speakers):
        own = np.flatnonzero(speakers == speaker)
        for _ in range(DRAWS if (labels[own] == calm).sum() > count else 0):
            chosen = random.choice(own[labels[own] == calm], count, replace=False)
            yield chosen, np.setdiff1d(own, chosen)


@cache
def shifts(trial: Trial, halfway: float, count: int) -> tuple[Ints, Floats, Floats]:
    """The tested rows of all draws, and their shifts with the shares 0 and 1. Other shares lie on that line."""
    calm, rest = zip(*draws(trial.labels, trial.speakers, count), strict=True)
    points = CalmPoint(list(0 * trial.usual)), CalmPoint(list(trial.usual))
    by_point = ([point.shift(trial.posteriors[own], halfway=halfway) for own in calm] for point in points)
    return np.concatenate(rest), *(np.repeat(own, list(map(len, rest)), axis=0) for own in by_point)


def enrolled(trial: Trial, share: float, halfway: float = HALFWAY_CLIPS, count: int = 3) -> tuple[Floats, Ints]:
    """The posteriors and the labels of all draws."""
    rows, none, whole = shifts(trial, halfway, count)
    return CalmPoint([]).apply(trial.posteriors[rows], none + share * (whole - none)), trial.labels[rows]


def figures(posteriors: Floats, labels: Ints) -> tuple[float, float]:
    """The UAR and the recall of neutral. For arousal: 100 times the CCC, and the neutral clips below one half."""
    if posteriors.shape[1] == 2:
        return 100 * CCC(AROUSAL[labels], posteriors[:, 0]), 100 * np.mean(posteriors[labels == NEUTRAL, 0] < 0.5)
    recalls = 100 * np.bincount(labels, posteriors.argmax(axis=1) == labels) / np.bincount(labels)
    return recalls.mean(), recalls[NEUTRAL]


def best_share(trials: Sequence[Trial], halfway: float = HALFWAY_CLIPS) -> tuple[float, float]:
    """The best mean score at which each group keeps three quarters of its neutral clips, and its share."""
    groups, found = np.array([trial.group for trial in trials]), []
    for share in SHARES:
        results = np.mean([[figures(*enrolled(own, share, halfway, n)) for own in trials] for n in COUNTS], axis=0)
        recall = min(results[groups == group, 1].mean() for group in groups)
        found.append((min(recall, 100 * NEUTRAL_SHARE), results[:, 0].mean(), share))
    return max(found)[1:]


def show(title: str, trials: Sequence[Trial], share: float) -> None:
    names = np.array([trial.name for trial in trials])
    pairs = np.array([[*figures(own.posteriors, own.labels), *figures(*enrolled(own, share))] for own in trials])
    rows = [[name, *pairs[names == name].mean(axis=0)] for name in dict.fromkeys(names)]
    table(f"{title}: share {share:g}", ["tested", "score", "neutral", "score, enrolled", "neutral, enrolled"], rows)


def usual_rows(data: Clips, is_arousal: bool, corpora: Sequence[str]) -> Bools:
    """Ordinary speech has a middling arousal, which gives no direction to move in."""
    return np.isin(data.sources, corpora) & (data.labels == NEUTRAL) if is_arousal else data.sources == ORDINARY


def left_out(data: Clips, sounds: Sequence[Floats], train: Callable, wanted: Floats) -> list[Trial]:
    """Each corpus in each of its `sounds`, calibrated as in stage 3. RESD names no speakers, so it is one."""
    scaler, runs, is_arousal = Scaler.of(data.matrix), [], wanted.shape[1] == 2
    scaled, to_scores = scaler.apply(data.matrix), np.array([[0.5, -0.5]]) if is_arousal else np.eye(len(EMOTIONS))
    for corpus in CORPORA:
        others, rows = [other for other in CORPORA if other != corpus], data.sources == corpus
        weights, bias = (part @ to_scores for part in train(data, scaled, others))
        usual = scaled[usual_rows(data, is_arousal, others)].mean(axis=0) @ weights + bias
        runs.append((corpus, rows, [scaler.apply(own[rows]) @ weights + bias for own in sounds], usual))
    sides = [(scores[0], wanted[data.labels[rows]], balance(data.labels[rows])) for _, rows, scores, _ in runs]
    slope = pooled_slope(sides) if is_arousal else min(slope_of(*side) for side in sides)
    speakers = np.where(data.sources == "resd", "resd", data.speakers)
    return [
        Trial(corpus, corpus, softmax(slope * own, axis=1), data.labels[rows], speakers[rows], slope * usual)
        for corpus, rows, scores, usual in runs
        for own in scores
    ]


def pooled_slope(sides: Sequence[tuple[Floats, Floats, Floats]]) -> float:
    return slope_of(*map(np.concatenate, zip(*sides, strict=True)))


def choose(data: Clips, sounds: Sequence[Floats], classifier: StoredClassifier) -> Choice:
    is_arousal = not classifier.classes
    wanted = np.column_stack([AROUSAL, 1 - AROUSAL]) if is_arousal else np.eye(len(EMOTIONS))
    trials = left_out(data, sounds, arousal_scores if is_arousal else emotion_scores, wanted)
    named = [trial for trial in trials if trial.name != "resd"]
    _, share = best_share(named)
    results = (enrolled(trial, share) for trial in trials)
    sharpness = pooled_slope([(logarithms(found), wanted[labels], balance(labels)) for found, labels in results])
    show(f"{classifier.name}, with the sharpness {sharpness:.2f}", trials, share)
    return Choice(share, round(sharpness, 2), named)


def store(data: Clips, classifier: StoredClassifier, choice: Choice) -> None:
    """Only the record changes. The arrays stay as they are."""
    usual = shares_of(classifier.model.predict(data.matrix[usual_rows(data, not classifier.classes, CORPORA)]))
    chosen = {"point": point_of(usual, choice.share), "sharpness": choice.sharpness}
    write_json(classifier.folder / CLASSIFIER_FILE, classifier.record | {"enrolment": chosen})


def fitted(data: Clips, rows: Ints) -> tuple[Outcome, Floats]:
    """The SVM that `fit` would store for these rows, and its held-out posteriors for the neutral ones."""
    dataset = Dataset.of([data.clips[row] for row in rows], False)
    fold = nested_fold(dataset, "all", np.arange(len(rows)), rows[:0])
    system = System("", CANDIDATE, {}, {"all": data.matrix.shape[1]}, lambda keys, blocks: data.matrix[rows])
    (outcome,) = score_system(system, dataset, [fold], ScoreSettings(), False, 1).best()
    return outcome, outcome.held_out.posteriors[dataset.targets[fold.inner_test_rows] == NEUTRAL]


def choose_for_fit(data: Clips, sounds: Sequence[Floats]) -> list[Trial]:
    """A classifier of some speakers of one corpus is tested on its other speakers, and on the other corpus."""
    trials = []
    for corpus, count in FITTED_SPEAKERS.items():
        trains = np.isin(data.speakers, np.unique(data.speakers[data.sources == corpus])[:count])
        outcome, neutral = fitted(data, np.flatnonzero(trains))
        for tested in FITTED_SPEAKERS:
            rows, usual = (data.sources == tested) & ~trains, logarithms(neutral).mean(axis=0)
            found = (outcome.model.predict(own[rows]).posteriors for own in sounds)
            name, labels, speakers = f"{corpus} to {tested}", data.labels[rows], data.speakers[rows]
            trials += [Trial(name, "all", own, labels, speakers, usual) for own in found]
    show("Classifiers of fit", trials, best_share(trials)[1])
    return trials


def training_clips(clips: Path, vectors: Path) -> Clips:
    return Clips([clip for clip in load_data(clips) if clip.columns["use"] == "train"], open_vectors(vectors))


@click.command()
@click.argument("clips", type=click.Path(exists=True, path_type=Path))
@click.argument("vectors", type=click.Path(exists=True, path_type=Path))
@click.argument("ready", type=click.Path(exists=True, path_type=Path))
@click.option("--large", nargs=2, type=click.Path(exists=True, path_type=Path), help="Its clips and its vectors.")
def main(clips: Path, vectors: Path, ready: Path, large: tuple[Path, Path] | None) -> None:
    data = training_clips(clips, vectors)
    neutral = (data.speakers[(data.sources == corpus) & (data.labels == NEUTRAL)] for corpus in FITTED_SPEAKERS)
    if min(max(Counter(own).values()) for own in neutral) <= max(COUNTS):
        click.echo("The speakers have too few neutral clips, so these classifiers will not take --enrol")
        return
    emotion, arousal = (StoredClassifier.load(ready / name) for name in ("emotion-v1", "arousal-v1"))
    acted = np.flatnonzero(np.isin(data.sources, CORPORA))
    sounds = [data.matrix, *(data.matrix.copy() for _ in CONDITIONS)]
    for matrix, condition in zip(sounds[1:], CONDITIONS, strict=True):
        matrix[acted] = degraded(data, acted, emotion, condition)
    store(data, emotion, choice := choose(data, sounds, emotion))
    store(data, arousal, choose(data, sounds, arousal))
    if large:  # too slow for choices of its own, and trained and calibrated by the same rules
        store(training_clips(*large), StoredClassifier.load(ready / "emotion-large-v1"), choice)
    kinds = choice.trials, choose_for_fit(data, sounds)
    scores = {halfway: [best_share(trials, halfway)[0] for trials in kinds] for halfway in HALFWAYS}
    rows = [[halfway, *own, np.mean(own)] for halfway, own in scores.items()]
    table("The UAR by the strength, with 1, 3 and 6 calm clips", ["halfway at", "emotion-v1", "fit", "mean"], rows, 2)


if __name__ == "__main__":
    main()
