"""Commands that score, fit and predict."""

import sys
from pathlib import Path
from typing import Any

import click

from pyparaling.cli import options
from pyparaling.cli.options import EXISTING, PATH, POSITIVE

_baseline = click.option(
    "--baseline",
    type=EXISTING,
    multiple=True,
    help="VECTORS to test against. X-vectors and openSMILE are so anyway.",
)
_control = click.option("--control", type=EXISTING, multiple=True, help="VECTORS to show beside the result.")


def _score(
    data: Path,
    sources: list[tuple[Path, str | None]],
    out: Path,
    choosing: bool,
    baseline: Any,
    control: Any,
    settings: Any,
    skip_bad: bool,
    jobs: Any,
    reading: Any,
) -> None:
    from pyparaling.corpora.data import load_data
    from pyparaling.stages.score import score_corpus

    sources += [(path, "baseline") for path in baseline] + [(path, "control") for path in control]
    _print(score_corpus(load_data(data, reading), sources, out, choosing, settings, skip_bad, jobs.count), out)


def _print(results: Any, out: Path) -> None:
    from pyparaling.report.console import summary

    click.echo(f"{summary(results)}\nThe report: {out / 'report.html'}")


@click.command()
@click.argument("data", type=PATH)
@click.argument("vectors", type=PATH)
@click.argument("out", type=PATH)
@_baseline
@_control
@options.scoring
@options.skip_bad
@options.local_jobs
@options.reading
def evaluate(data: Path, vectors: Path, out: Path, **rest: Any) -> None:
    """Score VECTORS as they are, by a linear SVM on unseen speakers."""
    _score(data, [(vectors, "candidate")], out, False, **rest)


@click.command()
@click.argument("data", type=PATH)
@click.argument("vectors", type=PATH, nargs=-1, required=True)
@click.argument("out", type=PATH)
@_baseline
@_control
@options.scoring
@options.skip_bad
@options.local_jobs
@options.reading
def study(data: Path, vectors: tuple[Path, ...], out: Path, **rest: Any) -> None:
    """Choose layers, aggregations and systems without the test data, then score and compare them."""
    _score(data, [(path, None) for path in vectors], out, True, **rest)


@click.command()
@click.argument("data", type=PATH)
@click.argument("out", type=PATH)
@click.option(
    "--model", "models", metavar="M", multiple=True, help="Once for each, as in embed.  [default: the shipped ones]"
)
@options.scoring
@options.runtime
@options.skip_bad
@options.local_jobs
@options.reading
def compare(data: Path, out: Path, models: tuple[str, ...], runtime: Any, reading: Any, **rest: Any) -> None:
    """Time and score each model's recommended set, and chart the one against the other."""
    from pyparaling.corpora.data import load_data
    from pyparaling.embed.models import load_extractor
    from pyparaling.nnet.folder import shipped_names
    from pyparaling.stages.compare import compare_models

    clips, extractors = load_data(data, reading), [load_extractor(name, runtime) for name in models or shipped_names()]
    _print(compare_models(clips, extractors, out, **rest), out)


@click.command()
@click.argument("data", type=PATH)
@click.argument("out", type=PATH)
@options.model
@options.blocks
@click.option("--controls/--no-controls", default=True, help="Score the untrained network and filter banks too.")
@options.fitting
@options.runtime
@options.skip_bad
@options.local_jobs
@options.reading
def fit(
    data: Path,
    out: Path,
    model: str | None,
    layers: Any,
    pool: Any,
    skip_bad: bool,
    reading: Any,
    **rest: Any,
) -> None:
    """From labelled audio to a speaker-independent score, a report and a classifier."""
    from pyparaling.corpora.data import load_data
    from pyparaling.embed.models import load_extractor
    from pyparaling.embed.stage import EmbedSettings
    from pyparaling.stages.fit import fit_corpus

    clips, extractor = load_data(data, reading), load_extractor(model, rest["runtime"])
    embedding = EmbedSettings(tuple(extractor.choose_blocks(layers, pool)), skip_bad=skip_bad)
    _print(fit_corpus(clips, extractor, out, embedding, **rest), out)


@click.command()
@click.argument("folder", metavar="MODEL", type=EXISTING)
@click.argument("data", type=PATH)
@click.option("--timeline", is_flag=True, help="Label a sliding window along each clip.")
@click.option("--window", type=POSITIVE, help="Seconds; implies --timeline.  [default: the training clips' median]")
@click.option("--hop", type=POSITIVE, help="Seconds; implies --timeline.  [default: half the window]")
@click.option("--vectors", type=EXISTING, help="The output of embed for DATA, in place of its audio.")
@click.option("--model", metavar="M", help="Where the classifier's extractor lies now, if it has moved.")
@options.runtime
@options.skip_bad
@options.local_jobs
@options.reading
def predict(
    folder: Path,
    data: Path,
    timeline: bool,
    window: float | None,
    hop: float | None,
    vectors: Path | None,
    model: str | None,
    runtime: Any,
    skip_bad: bool,
    jobs: Any,
    reading: Any,
) -> None:
    """Print each clip's label and posteriors as CSV. MODEL is the output of fit."""
    from pyparaling.base.tables import write_rows
    from pyparaling.classify.classifier import Classifier
    from pyparaling.corpora.data import load_data
    from pyparaling.stages.predict import extractor_of, header, predict_audio, predict_stored, window_and_hop

    classifier, clips = Classifier.load(folder), load_data(data, reading)
    windows = window_and_hop(classifier, window, hop) if timeline or window or hop else None
    if vectors and windows:
        raise click.UsageError("a timeline needs the audio; drop --vectors")
    if vectors:
        rows = predict_stored(classifier, clips, vectors)
    else:
        extractor = extractor_of(classifier, folder, runtime, model)
        rows = predict_audio(classifier, extractor, clips, windows, skip_bad, jobs.count)
    write_rows(sys.stdout, header(classifier, bool(windows)), rows)


COMMANDS = (evaluate, study, compare, fit, predict)
