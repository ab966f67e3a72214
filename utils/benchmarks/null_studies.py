"""Small studies of real voices with random labels, in which nothing may be found. See docs/scoring.md."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import click
import numpy as np
from in_memory import Study, degraded_corpus, heard, run_study
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.data.loading import load_data
from pyparaling.embed.extractor import Runtime
from pyparaling.embed.models import load_extractor
from pyparaling.scoring.adaptation import Start
from pyparaling.scoring.dataset import Dataset, ScoreSettings
from pyparaling.scoring.model import DecisionRule, LinearModel, Scaler
from pyparaling.scoring.results import CANDIDATE
from pyparaling.scoring.scorer import Scorer
from pyparaling.scoring.systems import System
from pyparaling.scoring.training import Copies
from pyparaling.stages.experiment import Embedding

MOST_CLIPS = 16  # of one speaker


@dataclass(frozen=True)
class Design:
    speakers: int
    clips: int | None  # of each speaker; None draws from 1 to MOST_CLIPS
    classes: int = 2  # zero for regression
    of_speakers: bool = True  # else each clip has a label of its own
    first_class: float | None = None  # its share, if the classes differ in size
    settings: dict = field(default_factory=dict)
    choose_blocks: bool = False
    degraded: bool = False
    adapted: bool = False  # from a classifier of the direction in which the voices differ most


DESIGNS = {
    "6 speakers with 8 clips": Design(6, 8),
    "12 speakers with 1 clip": Design(12, 1),
    "12 speakers with 8 clips": Design(12, 8),
    "20 speakers with 8 clips": Design(20, 8),
    "40 speakers with 4 clips": Design(40, 4),
    "13 speakers with unequal clips": Design(13, None),
    "4 of 16 speakers in one class": Design(16, 6, first_class=0.25),
    "3 classes, 12 speakers": Design(12, 6, 3),
    "5 classes, 30 speakers with unequal clips": Design(30, None, 5),
    "labels of clips, 6 speakers": Design(6, 6, of_speakers=False),
    "labels of clips, 4 classes, unequal clips": Design(12, None, 4, of_speakers=False),
    "a threshold": Design(12, 8, settings={"positive": "0"}),
    "a threshold for a sensitivity": Design(20, 3, settings={"positive": "0", "sensitivity": 0.8}),
    "the vote": Design(12, 8, settings={"decision": "svm"}),
    "downsampling": Design(12, None, settings={"balance": "downsample"}),
    "block selection": Design(10, 4, choose_blocks=True),
    "degraded copies": Design(12, 4, degraded=True),
    "regression": Design(12, 4, 0),
    "`--init`": Design(12, 4, adapted=True),
    "`--init`, labels of 20 clips": Design(5, 4, of_speakers=False, adapted=True),
}


@dataclass(frozen=True)
class Voices:
    vectors: np.ndarray  # the default model's
    layers: dict  # by block, to select from
    copies: Copies  # with a row for each vector
    speakers: list  # the rows of each

    @classmethod
    def of(cls, clips, most_clips=MOST_CLIPS):
        by_speaker = defaultdict(list)
        for row in np.random.default_rng(0).permutation(len(clips)):
            by_speaker[clips[row].speaker].append(replace(clips[row], label=str(row % 2)))
        clips, extractor = (
            [clip for own in by_speaker.values() for clip in own[:most_clips]],
            load_extractor(None, Runtime()),
        )
        dataset, blocks = Dataset.of(clips, regression=False), extractor.choose_blocks([2, 4], ["mean", "std"])
        voices = Embedding("voices", CANDIDATE, extractor, extractor.recommended)
        system, pooled = heard(clips, [voices, voices._replace(name="layers", blocks=blocks)], threads=2).systems
        with tempfile.TemporaryDirectory() as work:
            copies = degraded_corpus(clips, voices, work).training_copies(system)
        keys, speakers = [dataset.keys[row] for row in copies.rows], dataset.speakers[copies.rows]
        layers = {block: pooled.read(keys, [block]) for block in blocks}
        rows = [np.flatnonzero(speakers == speaker) for speaker in np.unique(speakers)]
        return cls(system.read(keys, extractor.recommended), layers, copies, rows)

    @cached_property
    def start(self):
        scaler = Scaler.of(self.vectors)
        direction = PCA(1, random_state=0).fit(scaler.apply(self.vectors)).components_.T
        return Start("start", LinearModel(scaler, direction, np.zeros(1), DecisionRule(2, np.eye(1, 2))), ["0", "1"])

    def study(self, rows, speakers, labels, design):
        facts = zip(rows, speakers, labels, strict=True)
        clips = [Clip(str(row), Audio(str(row)), f"s{speaker}", str(label)) for row, speaker, label in facts]
        matrices = self.layers if design.choose_blocks else {"all": self.vectors}
        system = System(
            "voices",
            "candidate",
            {"name": "voices", "kind": "other"},
            {block: matrix.shape[1] for block, matrix in matrices.items()},
            lambda keys, blocks: np.concatenate([matrices[block][list(map(int, keys))] for block in blocks], axis=1),
        )
        if design.degraded:
            copies = Copies(np.arange(len(rows)), self.copies.shifts[rows], self.copies.contrasts[rows])
            system = replace(system, copies=copies)
        if design.adapted:
            system = replace(system, start=self.start)
        settings = ScoreSettings(not design.classes, **design.settings)
        dataset = Dataset.of(clips, settings.regression)
        return Study(dataset, [system], settings, design.choose_blocks, measurements=None)

    def null_study(self, design, seed):
        random = np.random.default_rng(seed)
        chosen = [
            random.permutation(self.speakers[speaker])[: design.clips or random.integers(1, MOST_CLIPS + 1)]
            for speaker in random.permutation(len(self.speakers))[: design.speakers]
        ]
        speakers = np.repeat(np.arange(design.speakers), list(map(len, chosen)))
        units = speakers if design.of_speakers else np.arange(len(speakers))
        order = random.permutation(units.max() + 1)
        if design.first_class:
            labels = (order >= design.first_class * len(order)).astype(int)
        else:
            labels = order % design.classes if design.classes else order
        return self.study(np.concatenate(chosen), speakers, labels[units], design)


def outcome_of(study):
    """The lead over chance, the AUC if there are two classes, and whether the report says "above chance"."""
    findings = run_study(study, 1)
    results, auc = findings.results, np.nan
    if len(results.classes or ()) == 2:
        scorer = Scorer(findings.dataset, findings.plan, positive=0)
        rows, predictions = findings.speakers or (scorer.rows, findings.predictions.of(scorer.rows))
        auc = scorer.figures(rows, predictions).metrics["auc"]
    return results.score - results.chance, auc, results.is_above_chance


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--studies", default=50, show_default=True, help="For each design.")
@click.option("--design", "only", type=click.Choice(DESIGNS), help="Run this design alone.")
def main(data, studies, only):
    """Print a Markdown table of null studies on DATA, which needs at least 40 speakers."""
    voices, of_classes = Voices.of(load_data(data)), []
    click.echo("| Design | Lead over chance | Its standard error | AUC | Above chance |\n|---|--:|--:|--:|--:|")

    def show(name, outcomes):
        leads, aucs, claims = np.array(outcomes).T
        auc = "" if np.isnan(aucs).all() else f"{np.nanmean(aucs):.2f}"
        error = leads.std(ddof=1) / np.sqrt(len(leads))
        click.echo(f"| {name} | {leads.mean():+.2f} | {error:.2f} | {auc} | {claims.mean():.1%} |")

    for number, (name, design) in enumerate(DESIGNS.items()):
        if only not in (None, name):
            continue
        with threadpool_limits(1):
            outcomes = [outcome_of(voices.null_study(design, [number, seed])) for seed in range(studies)]
        of_classes += outcomes if design.classes else []
        show(name, outcomes)
    if not only:
        show("all with classes", of_classes)


if __name__ == "__main__":
    main()
