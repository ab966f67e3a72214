"""Scores of unseen speakers in real rooms and noises, which training never meets. See docs/robustness.md."""

import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import scipy.signal
from in_memory import Study, degraded_corpus, heard, run_study

from pyparaling.augment.corpus import CONDITIONS, Condition
from pyparaling.augment.degradations import add_noise, recordings_in, rms
from pyparaling.data.loading import load_data
from pyparaling.embed.extractor import Runtime
from pyparaling.embed.models import load_extractor
from pyparaling.runtime.jobs import core_count
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.results import CANDIDATE
from pyparaling.scoring.scorer import DegradedSample
from pyparaling.settings.scoring import ScoreSettings
from pyparaling.stages.systems import NamedExtractor

FOLDER = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("data", type=FOLDER)
@click.option("--rirs", type=FOLDER, required=True, help="Recorded room impulse responses.")
@click.option("--noise", type=FOLDER, required=True, help="Recorded noises.")
@click.option("--voices", type=FOLDER, required=True, help="Speech of other people, for babble.")
@click.option("--model", help="The extractor, if not the default one.")
def main(data, rirs, noise, voices, model):
    """Print a Markdown table of the UAR on DATA, with every clip degraded in each of five ways."""
    clips, extractor = load_data(data), load_extractor(model, Runtime())
    dataset, embedding = (
        Dataset.of(clips, regression=False),
        NamedExtractor("", CANDIDATE, extractor, extractor.recommended),
    )
    rooms, noises, talkers = (
        [recording.excerpt(6, 0) for recording in recordings_in(folder, "")] for folder in (rirs, noise, voices)
    )

    def in_room(samples, voices, random):
        room = rooms[random.integers(len(rooms))]
        return scipy.signal.fftconvolve(samples, room)[np.abs(room).argmax() :][: len(samples)]

    def in_noise(samples, voices, random):
        return add_noise(samples, np.resize(noises[random.integers(len(noises))], len(samples)), rms(samples), 10)

    def in_babble(samples, voices, random):
        return CONDITIONS["babble"].apply(samples, [talkers[n] for n in random.permutation(len(talkers))[:6]], random)

    recorded = {"babble": in_babble, "noise": in_noise, "room": in_room}
    conditions = CONDITIONS | {name: Condition("", apply) for name, apply in recorded.items()}
    (plain,), rows = heard(clips, [embedding], threads=core_count()).systems, np.arange(len(clips))
    with tempfile.TemporaryDirectory() as work:
        degraded = degraded_corpus(clips, embedding, work)
        copies, vectors = degraded.training_copies(plain), degraded.under(conditions, rows).vectors
    vectors = {"clean": plain.read(dataset.keys, extractor.recommended), **vectors}
    sample = DegradedSample(rows, vectors, {})
    click.echo(f"| Training | {' | '.join(vectors)} | mean of the five |\n|---|{'--:|' * (len(vectors) + 1)}")
    for name, system, folds in (
        ("--no-augment", plain, None),
        ("--augment", replace(plain, copies=copies), None),
        ("--augment, on half of the speakers", replace(plain, copies=copies), 2),
    ):
        study = Study(dataset, [system], ScoreSettings(folds=folds), degraded=sample, measurements=None)
        scores = list(run_study(study, core_count()).results.conditions.values())
        click.echo(f"| {name} | {' | '.join(f'{score:.1f}' for score in [*scores, np.mean(scores[1:])])} |")


if __name__ == "__main__":
    main()
