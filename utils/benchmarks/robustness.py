"""Scores of unseen speakers in real rooms and noises, which training never meets. See docs/robustness.md."""

import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import scipy.signal

from pyparaling.audio.loader import read_samples
from pyparaling.augment.corpus import CONDITIONS
from pyparaling.augment.degradations import Degrader, add_noise, recordings_in, rms
from pyparaling.data.loading import load_data
from pyparaling.data.validation import validate_audio
from pyparaling.embed.extractor import Runtime
from pyparaling.embed.models import load_extractor
from pyparaling.runtime.cache import Output
from pyparaling.runtime.jobs import Jobs, core_count
from pyparaling.scoring.dataset import Dataset, ScoreSettings
from pyparaling.scoring.scorer import DegradedSample
from pyparaling.stages.robustness import DegradedCorpus

FOLDER = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("data", type=FOLDER)
@click.option("--rirs", type=FOLDER, required=True, help="Recorded room impulse responses.")
@click.option("--noise", type=FOLDER, required=True, help="Recorded noises.")
@click.option("--voices", type=FOLDER, required=True, help="Speech of other people, for babble.")
@click.option("--model", help="The extractor, if not the default one.")
def main(data, rirs, noise, voices, model):
    """Print a Markdown table of the UAR on DATA, with every clip degraded in each of five ways."""
    jobs, extractor = Jobs(core_count()), load_extractor(model, Runtime())
    audio = validate_audio(load_data(data), False, jobs.count)
    dataset = Dataset.of(audio.clips, regression=False)
    rows = {key: row for row, key in enumerate(dataset.keys)}
    rooms, noises, talkers = (
        [recording.excerpt(6, 0) for recording in recordings_in(folder, "")] for folder in (rirs, noise, voices)
    )

    def degrade(clip):
        random, samples = np.random.default_rng(rows[clip.key]), read_samples(clip.audio)
        babble = [talkers[pick] for pick in random.permutation(len(talkers))[:BABBLE_VOICES]]
        copies = {name: condition.apply(samples, babble, random) for name, condition in CONDITIONS.items()}
        copies["noise"] = add_noise(
            samples, np.resize(noises[random.integers(len(noises))], len(samples)), rms(samples), 10
        )
        room = rooms[random.integers(len(rooms))]
        copies["room"] = scipy.signal.fftconvolve(samples, room)[np.abs(room).argmax() :][: len(samples)]
        return list(copies.values())

    with tempfile.TemporaryDirectory() as work:
        extraction = Extraction(extractor, extractor.recommended, Output(*[Path(work)] * 3), jobs)
        plain = extraction.of_clips(audio, extractor.description["name"], "embedding")
        copies = DegradedCorpus(audio, dataset, extraction, Degrader(), seed=0).training_copies(plain)
        degraded = extraction.of_copies(audio.groups(10), degrade, "degrading")
    vectors = {"clean": plain.read(dataset.keys, extractor.recommended)}
    vectors |= dict(zip(CONDITIONS, degraded.swapaxes(0, 1), strict=True))
    sample = DegradedSample(np.arange(len(rows)), vectors, {})
    click.echo(f"| Training | {' | '.join(vectors)} | mean of the five |\n|---|{'--:|' * (len(vectors) + 1)}")
    for name, system, folds in (
        ("--no-augment", plain, None),
        ("the default", replace(plain, copies=copies), None),
        ("the default, on half of the speakers", replace(plain, copies=copies), 2),
    ):
        study = Study(dataset, [system], ScoreSettings(folds=folds), degraded=sample, measurements=None)
        scores = list(run_study(study, jobs.count).results.conditions.values())
        click.echo(f"| {name} | {' | '.join(f'{score:.1f}' for score in [*scores, np.mean(scores[1:])])} |")


if __name__ == "__main__":
    main()
