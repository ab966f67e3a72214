"""What degraded copies gain in training, over several corpora and divisions into folds. See docs/robustness.md."""

import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from in_memory import Study, degraded_corpus, heard, trial_of

from pyparaling.data.loading import load_data
from pyparaling.data.selection import in_turns
from pyparaling.embed.extractor import Runtime
from pyparaling.embed.models import load_extractor
from pyparaling.runtime.jobs import core_count
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.results import CANDIDATE
from pyparaling.settings.scoring import ScoreSettings
from pyparaling.stages.systems import NamedExtractor

MOST_CLIPS, FOLDS = 1000, 5


def scores(dataset, system, sample, seed):
    """The UAR of all clean clips, and the mean UAR of a sample under the five degradations."""
    study = trial_of(Study(dataset, [system], ScoreSettings(folds=FOLDS, seed=seed)), core_count())
    _, *degraded = study.scorer.conditions(study.outcomes, study.scored, {study.scored[0].name: sample})[0].values()
    return study.scorer.score(study.scored[0].best()).score, np.mean(degraded)


@click.command()
@click.argument("corpora", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--model", help="The extractor, if not the default one.")
@click.option("--divisions", default=3, help="How many ways the speakers are dealt into five folds.")
def main(corpora, model, divisions):
    """Print a Markdown table with a row for each of the CORPORA, of which at most 1000 clips are used."""
    extractor, rows = load_extractor(model, Runtime()), []
    named = NamedExtractor("", CANDIDATE, extractor, extractor.recommended)
    click.echo("| Corpus | Clean | Gain | Degraded | Gain |\n|---|--:|--:|--:|--:|")

    def echo(name, plain, augmented):
        cells = (f"{own:.1f} | {other - own:+.1f}" for own, other in zip(plain, augmented, strict=True))
        click.echo(f"| {name} | {' | '.join(cells)} |")

    for corpus in corpora:
        clips = load_data(corpus)
        clips = [clips[row] for row in np.sort(in_turns([clip.speaker for clip in clips])[:MOST_CLIPS])]
        dataset, (plain,) = Dataset.of(clips, regression=False), heard(clips, [named], threads=core_count()).systems
        with tempfile.TemporaryDirectory() as work:
            degraded = degraded_corpus(clips, named, work)
            augmented = replace(plain, copies=degraded.training_copies(plain))
            sample = degraded.test_sample(plain, np.arange(len(clips)))
        by_seed = [[scores(dataset, own, sample, n + 1) for own in (plain, augmented)] for n in range(divisions)]
        rows.append(np.mean(by_seed, axis=0))
        echo(corpus.stem, *rows[-1])
    echo("mean", *np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
