"""Small studies of real voices. With random labels nothing may be found, and a planted effect must be reported as it
is. See docs/methods.md.
"""

import multiprocessing
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import click
import numpy as np
from in_memory import Study, degraded_corpus, heard, trial_of
from sklearn.decomposition import PCA
from sklearn.metrics import recall_score, roc_auc_score
from threadpoolctl import threadpool_limits

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.data.loading import load_data
from pyparaling.diagnostics.findings import diagnose
from pyparaling.embed.extractor import Runtime
from pyparaling.embed.models import load_extractor
from pyparaling.scoring.adaptation import Start
from pyparaling.scoring.dataset import Dataset, speaker_means
from pyparaling.scoring.metrics import METRICS, SIGNIFICANCE, metrics_for
from pyparaling.scoring.model import DecisionRule, LinearModel, Scaler, apply_threshold
from pyparaling.scoring.results import BASELINE, CANDIDATE
from pyparaling.scoring.systems import System
from pyparaling.scoring.training import Copies
from pyparaling.settings.scoring import ScoreSettings
from pyparaling.stages.systems import NamedExtractor

UNEQUAL, VERY_UNEQUAL = tuple(range(1, 17)), (2, 2, 4, 8, 20, 40)  # numbers of clips to draw from
DETECTION = {"positive": "0"}
# Their chance is the best that can be done without hearing the clips, so a useless classifier falls short of it.
ONE_SIDED = ("accuracy", "f1", "mae")
_LABEL_NOISE = 0.7  # in regression, against an effect of deviation 1


@dataclass(frozen=True)
class Design:
    speakers: int | tuple  # or their number in each class
    clips: int | tuple  # of each speaker
    classes: int = 2  # zero for regression
    of_speakers: bool = True  # else each clip has a label of its own
    settings: dict = field(default_factory=dict)
    choose_blocks: bool = False
    degraded: bool = False
    adapted: bool = False  # from a classifier of the direction in which the voices differ most
    large: int = 0  # speakers of the first class who give all their clips
    visits: bool = False  # a speaker's values vary by 1%
    own_folds: int = 0  # the table has so many folds of speakers, without regard to the labels
    effect: float = 0  # the vectors move with the label, by this share of the difference between two other voices
    fused: int = 1  # systems, each with its own part of the vectors
    unit: bool = False  # each speaker comes twice, and each visit has a label of its own
    real: bool = False  # the labels are the data's own, and each speaker gives clips of one class


DESIGNS = {
    "6 speakers with 8 clips": Design(6, 8),
    "12 speakers with 1 clip": Design(12, 1),
    "12 speakers with 8 clips": Design(12, 8),
    "40 speakers with 4 clips": Design(40, 4),
    "13 speakers with 2 to 40 clips": Design(13, VERY_UNEQUAL),
    "1 speaker with 80 clips, and 29 with 2": Design(30, 2, large=1),
    "4 of 16 speakers in one class": Design((4, 12), 6, settings=DETECTION),
    "3 classes, 12 speakers": Design(12, 6, 3),
    "3 classes of 3 to 6 speakers": Design((3, 4, 6), UNEQUAL, 3),
    "5 classes, 30 speakers with unequal clips": Design(30, UNEQUAL, 5),
    "labels of clips, 6 speakers": Design(6, 6, of_speakers=False, settings=DETECTION),
    "labels of clips, 4 classes, unequal clips": Design(12, UNEQUAL, 4, of_speakers=False),
    "a threshold": Design(12, 8, settings=DETECTION),
    "a threshold for a sensitivity": Design(20, 3, settings=DETECTION | {"sensitivity": 0.8}),
    "a threshold, in the data's own folds": Design(16, 4, settings=DETECTION, own_folds=4),
    "the vote": Design(12, 8, settings={"decision": "svm"}),
    "downsampling": Design(12, UNEQUAL, settings={"balance": "downsample"}),
    "block selection": Design(10, 4, choose_blocks=True),
    "degraded copies": Design(12, 4, degraded=True),
    "`--init`": Design(12, 4, adapted=True),
    "`--init`, labels of 20 clips": Design(5, 4, of_speakers=False, adapted=True),
    "regression": Design(12, 4, 0),
    "regression with repeated visits": Design(12, 4, 0, visits=True),
    "regression in the data's own folds": Design(12, 4, 0, own_folds=4),
    "fusion": Design(12, 4, fused=3),
    "fusion with a threshold, labels of clips": Design(8, 6, of_speakers=False, settings=DETECTION, fused=3),
    "fusion of regressors": Design(12, 4, 0, fused=3),
    "`--metric accuracy`": Design((6, 10), 4, settings={"metric": "accuracy"}),
    "`--metric f1`": Design((4, 5, 7), 4, 3, settings={"metric": "f1"}),
    "`--metric auc`, with fusion": Design(12, 4, settings={"metric": "auc"}, fused=2),
    "`--metric spearman`": Design(12, 4, 0, settings={"metric": "spearman"}),
    "`--metric pearson`": Design(12, 4, 0, settings={"metric": "pearson"}),
    "`--metric mae`": Design(12, 4, 0, settings={"metric": "mae"}),
    "`--unit`, with a threshold": Design(12, 6, settings=DETECTION, unit=True),
    "`--unit`, regression": Design(12, 6, 0, unit=True),
}
EFFECTS = {
    "real labels: 4 classes of 3 to 6 speakers": Design((3, 4, 5, 6), UNEQUAL, 4, real=True),
    "real labels: 4 classes of 3 to 12 speakers": Design((3, 8, 10, 12), UNEQUAL, 4, real=True),
    "real labels: 4 and 8 speakers": Design((4, 8), UNEQUAL, real=True),
    "4 classes of 3 to 6 speakers, with 2 to 80 clips": Design((3, 5, 6, 6), VERY_UNEQUAL, 4, large=3, effect=0.45),
    "4 of 12 speakers in one class, with unequal clips": Design((4, 8), UNEQUAL, effect=0.35),
    "a threshold, 20 speakers": Design(20, 4, settings=DETECTION, effect=0.25),
    "a threshold, 40 speakers": Design(40, 2, settings=DETECTION, effect=0.25),
    "regression, 20 speakers": Design(20, 4, 0, effect=0.2),
    "fusion, 20 speakers": Design(20, 4, effect=0.25, fused=3),
}
PAIRS = {
    "random labels": Design(12, 4),
    "a weak effect": Design(20, 4, effect=0.15),
    "a strong effect": Design(20, 4, effect=0.35),
    "labels of clips": Design(10, 12, of_speakers=False, effect=0.2),
    "regression": Design(20, 4, 0, effect=0.2),
}


@dataclass(frozen=True)
class Voices:
    vectors: np.ndarray  # the default model's
    layers: dict  # by block, to select from
    copies: Copies  # of some rows
    speakers: list  # the rows of each
    labels: np.ndarray  # the data's own, numbered

    @classmethod
    def of(cls, clips, most_clips=80):
        by_speaker, own_labels = defaultdict(list), {clip.key: clip.label or "" for clip in clips}
        for row in np.random.default_rng(0).permutation(len(clips)):
            by_speaker[clips[row].speaker].append(replace(clips[row], label=str(row % 2)))
        clips = [clip for own in by_speaker.values() for clip in own[:most_clips]]
        dataset, extractor = Dataset.of(clips, regression=False), load_extractor(None, Runtime())
        blocks = extractor.choose_blocks([2, 4], ["mean", "std"])
        voices = NamedExtractor("voices", CANDIDATE, extractor, extractor.recommended)
        system, pooled = heard(clips, [voices, voices._replace(name="layers", blocks=blocks)], threads=2).systems
        with tempfile.TemporaryDirectory() as work:
            copies = degraded_corpus(clips, voices, work).training_copies(system)
        layers = {block: pooled.read(dataset.keys, [block]) for block in blocks}
        rows = [np.flatnonzero(dataset.speakers == speaker) for speaker in np.unique(dataset.speakers)]
        labels = np.unique([own_labels[key] for key in dataset.keys], return_inverse=True)[1]
        return cls(system.read(dataset.keys, extractor.recommended), layers, copies, rows, labels)

    @cached_property
    def start(self):
        scaler = Scaler.of(self.vectors)
        direction = PCA(1, random_state=0).fit(scaler.apply(self.vectors)).components_.T
        return Start("start", LinearModel(scaler, direction, np.zeros(1), DecisionRule(2, np.eye(1, 2))), ["0", "1"])


class Draw:
    """One study of a design. The speakers that it does not use are new ones."""

    def __init__(self, voices, design, seed):
        self.voices, self.design, self.random = voices, design, np.random.default_rng(seed)
        count, order = np.sum(design.speakers), self.random.permutation(len(voices.speakers))
        self.others = list(order[count:])
        sizes = self.random.choice(np.atleast_1d(design.clips), count)
        labels = self._labels(count if design.of_speakers else sizes.sum())
        if design.large:
            sizes[np.flatnonzero(labels == 0)[: design.large]] = 80
        chosen = [self._rows(*own) for own in zip(order, sizes, labels, strict=False)]
        self.rows, self.who = np.concatenate(chosen), np.repeat(np.arange(count), list(map(len, chosen)))
        self.causes = labels[self.who] if design.of_speakers else labels[: len(self.who)]
        self.labels = self.causes
        if not design.classes:
            self.labels = 50 + 10 * (self.causes + _LABEL_NOISE * self.random.normal(size=count)[self.who])
            self.labels *= 1 + 0.01 * design.visits * self.random.normal(size=len(self.who))
        self.visit = np.arange(len(self.who)) % 2
        if design.unit:  # a third of the speakers keep their label
            changed = (self.visit == 1) & (self.who % 3 > 0)
            later = self._labels(count) if design.classes else 50 + 12 * self._labels(count)
            self.labels = np.where(changed, later[self.who], self.labels)
        pulling = [self.others.pop() for _ in range(max(design.classes, 2) if design.effect else 0)]
        self.directions = design.effect * np.array([voices.vectors[voices.speakers[n]].mean(axis=0) for n in pulling])

    def _labels(self, count):
        design = self.design
        if not design.classes:
            return self.random.normal(size=count)
        if isinstance(design.speakers, tuple):
            return self.random.permutation(np.repeat(np.arange(design.classes), design.speakers))
        return self.random.permutation(count) % design.classes

    def _rows(self, speaker, count, label=None):
        rows = self.voices.speakers[speaker]
        rows = rows[self.voices.labels[rows] == label] if self.design.real else rows
        return self.random.permutation(np.intersect1d(rows, self.voices.copies.rows) if self.design.degraded else rows)[
            :count
        ]

    def _moved(self, rows, causes):
        vectors, directions = self.voices.vectors[rows], self.directions
        if not self.design.effect:
            return vectors
        shifts = directions[causes] if self.design.classes else causes[:, None] * (directions[0] - directions[1])
        return np.float32(vectors + shifts)

    def _system(self, rows, role=CANDIDATE):
        matrices = {"all": self._moved(rows, self.causes)}
        if self.design.choose_blocks:
            matrices = {block: matrix[rows] for block, matrix in self.voices.layers.items()}
        return System(
            role,
            role,
            {"name": "voices", "kind": "other"},
            {block: matrix.shape[1] for block, matrix in matrices.items()},
            lambda keys, blocks: np.concatenate([matrices[block][list(map(int, keys))] for block in blocks], axis=1),
            start=self.voices.start if self.design.adapted else None,
        )

    def study(self):
        design, system = self.design, self._system(self.rows)
        clips = [
            Clip(
                str(n),
                Audio(str(n)),
                f"s{who}",
                str(label),
                fold=str(who % design.own_folds) if design.own_folds else None,
                columns={"visit": str(self.visit[n])},
            )
            for n, (who, label) in enumerate(zip(self.who, self.labels, strict=True))
        ]
        if design.degraded:
            copies = self.voices.copies
            own = np.searchsorted(copies.rows, self.rows)
            system = replace(system, copies=Copies(np.arange(len(own)), copies.shifts[own], copies.contrasts[own]))
        settings = ScoreSettings(not design.classes, unit=("speaker", "visit") * design.unit, **design.settings)
        systems = [self._part(system, number) for number in range(design.fused)] if design.fused > 1 else [system]
        return Study(Dataset.of(clips, settings.regression), systems, settings, design.choose_blocks)

    def _part(self, system, number):
        columns = np.arange(system.widths["all"])[number :: self.design.fused]
        return replace(
            system, name=str(number), widths={"all": len(columns)}, read=lambda *what: system.read(*what)[:, columns]
        )

    def twin(self):
        """An equally good system: the same effect, on the voices of other people."""
        rows = [
            np.resize(self._rows(n, size), size) for n, size in zip(self.others, np.bincount(self.who), strict=False)
        ]
        return self._system(np.concatenate(rows), BASELINE)

    def on_new_speakers(self, outcome):
        """The figures of clips and of speakers. Each new speaker is tried with each class, or with ten values."""
        design, sizes = self.design, np.atleast_1d(self.design.clips)
        causes = np.arange(design.classes) if design.classes else np.zeros(10)
        parts = [self._rows(speaker, self.random.choice(sizes), cause) for speaker in self.others for cause in causes]
        who, causes = np.repeat(np.arange(len(parts)), list(map(len, parts))), np.tile(causes, len(self.others))
        labels = causes
        if not design.classes:
            causes = self.random.normal(size=len(causes))
            labels = 50 + 10 * (causes + _LABEL_NOISE * self.random.normal(size=len(causes)))
        vectors, model = self._moved(np.concatenate(parts), causes[who]), outcome.model
        if design.fused > 1:
            vectors = np.hstack([vectors[:, int(own.system) :: design.fused] for own in outcome.parts])
        predicted = model.predict(vectors)
        means = speaker_means(predicted.evidence, who)[1]
        decided = means.argmax(axis=1) if design.classes else means[:, 0]
        if threshold := model.rule.threshold:
            decided = apply_threshold(means, 0, threshold.for_speakers)
        return self._figures(labels[who], predicted.values, predicted.evidence), self._figures(labels, decided, means)

    def _figures(self, labels, decided, evidence):
        classes = self.design.classes
        figures = {metric.name: metric(1.0 * labels, 1.0 * decided, classes) for metric in metrics_for(classes)}
        if "positive" in self.design.settings:
            figures["auc"] = roc_auc_score(labels == 0, evidence[:, 0])
            figures["sensitivity"], figures["specificity"] = 100 * recall_score(labels, decided, average=None)
        return figures


def levels_of(results):
    """The figures of the clips, and those that the verdict leads with."""
    return results, results.lead


def null_outcome(study):
    """By name, at both levels: the lead over chance, and whether the interval lies above it, and below it."""
    results = diagnose(trial_of(study, 1), None).results
    chances = {"uar": results.diagnostic_chance, "auc": 0.5, "ccc": 0, "spearman": 0, "pearson": 0}
    levels, found = levels_of(results), {}
    for name in [
        name for name in (*chances, *ONE_SIDED) if name in results.metrics and name in (*chances, results.metric)
    ]:
        sign, found[name] = METRICS[name].sign, []
        for own, best in zip(levels, (results.chance, results.lead_chance), strict=True):
            lead, *ends = sign * (np.array([own.metrics[name], *own.intervals[name]]) - chances.get(name, best))
            found[name].append((lead, min(ends) > 0, max(ends) < 0))
    if change := results.visits and results.visits.change:
        found["change"] = [(change.value, change.interval[0] > 0, change.interval[1] < 0)] * 2
    return found


def null_study(voices, design, seed):
    return null_outcome(Draw(voices, design, seed).study())


def effect_study(voices, design, seed):
    """By name: the reported figure, the stored classifier's, and whether the interval covers that; at both levels."""
    draw = Draw(voices, design, seed)
    trial = trial_of(replace(draw.study(), refit=True), 1)
    levels = list(zip(levels_of(diagnose(trial, None).results), draw.on_new_speakers(trial.refitted), strict=True))
    return {
        name: [
            (own.metrics[name], true[name], own.intervals[name][0] <= true[name] <= own.intervals[name][1])
            for own, true in levels
        ]
        for name in levels[0][1]
    }


def paired_study(voices, design, seed):
    """Whether the p-value, and whether the interval, tells two equal systems apart."""
    draw = Draw(voices, design, seed)
    study = draw.study()
    test = diagnose(trial_of(replace(study, systems=[*study.systems, draw.twin()]), 1), None).results.baseline.paired
    return {"paired": [test.p_value < SIGNIFICANCE, not test.interval[0] <= 0 <= test.interval[1]]}


def gathered(outcomes):
    """By name: studies × the rest."""
    names = dict.fromkeys(name for outcome in outcomes for name in outcome)
    return {name: np.array([own[name] for own in outcomes if name in own], float) for name in names}


_inherited = {}  # the workers get the voices by forking, since they are large


def _run_in_worker(run, design, seed):
    with threadpool_limits(1):
        return run(_inherited["voices"], design, seed)


def print_tables(voices, studies, only=None):
    _inherited["voices"] = voices

    def outcomes(run, designs):
        for number, (name, design) in enumerate(designs.items()):
            if only is None or only in name:
                with multiprocessing.get_context("fork").Pool() as pool:
                    yield name, pool.starmap(_run_in_worker, [(run, design, [number, seed]) for seed in range(studies)])

    def row(*cells):
        click.echo(f"| {' | '.join(cells)} |")

    def null_rows(name, own, names):
        for figure, values in gathered(own).items():
            if figure in names:
                (clips, lead), digits = values.mean(axis=0), 1 if figure in ("uar", *ONE_SIDED) else 2
                error = values[:, 1, 0].std(ddof=1) / np.sqrt(len(values))
                above, below = np.maximum(clips, lead)[1:]
                numbers = f"{lead[0]:+.{digits}f}", f"{error:.{digits}f}", f"{clips[0]:+.{digits}f}"
                row(name, figure, *numbers, f"{above:.1%}", f"{below:.1%}")

    row("Design", "Figure", "Lead over chance", "Its standard error", "Lead of the clips", "Above", "Below")
    everything = []
    for name, own in outcomes(null_study, DESIGNS):
        null_rows(name, own, ("uar", "auc", "spearman", "change", *ONE_SIDED))
        everything += own
    null_rows("all", everything, ("uar", "auc", "ccc", "spearman", "pearson", "change", *ONE_SIDED))
    row("Design", "Figure", "Reported", "On new speakers", "Covered", "Clips: reported", "On new speakers", "Covered")
    for name, own in outcomes(effect_study, EFFECTS):
        for figure, values in gathered(own).items():
            levels, digits = values.mean(axis=0)[::-1], 1 if values.max() > 1 else 2
            row(
                name,
                figure,
                *(cell for a, b, c in levels for cell in (f"{a:.{digits}f}", f"{b:.{digits}f}", f"{c:.0%}")),
            )
    row("Two equal systems", "p < 0.05", "The interval excludes zero")
    for name, own in outcomes(paired_study, PAIRS):
        row(name, *(f"{share:.1%}" for share in gathered(own)["paired"].mean(axis=0)))


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--studies", default=50, show_default=True, help="For each design.")
@click.option("--design", "only", help="Run only the designs whose names hold this text.")
def main(data, studies, only):
    """Print tables of studies on DATA, which needs at least 60 speakers."""
    print_tables(Voices.of(load_data(data)), studies, only)


if __name__ == "__main__":
    main()
